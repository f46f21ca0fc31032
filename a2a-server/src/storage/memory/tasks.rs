use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind, Event, Id, Reducer, Size, Task, TaskState, Timestamp};

use indexmap::map::Entry;

use super::packing::{pack, unpack};
use super::timeline::{Listed, Timeline};
use super::{InMemoryStorage, Records, Tick};
use crate::storage::place::Place;
use crate::storage::{StorageKey, StoredTask, TaskPage, TaskQuery, Webhook};

/// What a task's id, map entry and index entries take.
const RECORD_BYTES: usize = 320;
const UNPACKED_A_SHARD: usize = 8;

#[derive(Default)]
pub(super) struct Shard {
    records: Records<Record>,
    by_owner: foldhash::HashMap<Id, Timeline>,
    pub(super) ended: BTreeMap<Tick, StorageKey>,
    pub(super) waiting: BTreeMap<Tick, StorageKey>,
    /// Packed tasks that have just ended or been read, and so are likely to be read, by their ticks.
    unpacked: [Option<(Tick, Arc<Task>)>; UNPACKED_A_SHARD],
}

struct Record {
    body: Body,
    context_id: Id,
    place: Place,
    state: TaskState,
    version: u64,
    webhooks: Box<[Webhook]>,
}

enum Body {
    Whole(Box<Whole>),
    Packed(Box<[u8]>),
}

#[derive(Default)]
struct Whole {
    task: Arc<Task>,
    /// Chunks that came while a reader held the task, and so would have had to copy it.
    unapplied: Vec<Event>,
    reducer: Reducer,
    bytes: usize,
}

impl Whole {
    fn catch_up(&mut self) {
        for event in std::mem::take(&mut self.unapplied) {
            self.reducer.apply(Arc::make_mut(&mut self.task), event);
        }
    }

    fn apply(&mut self, event: Event) {
        if matches!(event, Event::ArtifactUpdate(_)) && Arc::strong_count(&self.task) > 1 {
            return self.unapplied.push(event);
        }
        self.catch_up();
        self.reducer.apply(Arc::make_mut(&mut self.task), event);
    }
}

impl Record {
    fn bytes(&self) -> usize {
        let webhooks = bytes_of(&self.webhooks);
        RECORD_BYTES
            + webhooks
            + match &self.body {
                Body::Whole(whole) => whole.bytes,
                Body::Packed(bytes) => bytes.len(),
            }
    }
}

fn slot_of(key: &StorageKey) -> usize {
    key.carried_hash() as usize % UNPACKED_A_SHARD
}

fn bytes_of(webhooks: &[Webhook]) -> usize {
    let bytes = |Webhook { config, .. }: &Webhook| {
        let header = config
            .authentication
            .as_ref()
            .map_or(0, |it| it.scheme.len() + it.credentials.expose().len());
        size_of::<Webhook>()
            + config.id.len()
            + config.url.len()
            + config.token.expose().len()
            + header
    };
    webhooks.iter().map(bytes).sum()
}

/// A task's move in the indexes, which happens whenever its status is set.
pub(super) struct Move {
    pub(super) from: Option<(Place, TaskState)>,
    pub(super) to: Option<Listed>,
}

impl Shard {
    fn queue_for(&mut self, state: TaskState) -> Option<&mut BTreeMap<Tick, StorageKey>> {
        match state {
            _ if state.is_terminal() => Some(&mut self.ended),
            _ if state.is_waiting() => Some(&mut self.waiting),
            _ => None,
        }
    }

    fn reindex(&mut self, key: &StorageKey, Move { from, to }: &Move) {
        if let Some((place, state)) = from {
            self.queue_for(*state).map(|queue| queue.remove(&place.tick));
        }
        if let Some(to) = to {
            self.queue_for(to.state).map(|queue| queue.insert(to.place.tick, key.clone()));
        }
        let timeline = self.by_owner.entry(key.owner().clone()).or_default();
        timeline.update(from.map(|(place, _)| place), to.clone());
        if timeline.is_empty() {
            self.by_owner.remove(key.owner());
        }
    }
}

impl InMemoryStorage {
    pub(super) fn apply(
        &self,
        key: &StorageKey,
        context: &StorageKey,
        events: Vec<Event>,
        size: Size,
    ) -> Result<(), A2AError> {
        let shard = &mut *self.tasks.of(key);
        let (record, old_bytes) = match shard.records.entry(key.clone()) {
            Entry::Occupied(known) => {
                let bytes = known.get().bytes();
                (known.into_mut(), bytes)
            }
            Entry::Vacant(room) if matches!(events.first(), Some(Event::Task(_))) => {
                let (body, context_id) = (Body::Whole(Box::default()), context.id().clone());
                let (place, state, version, webhooks) = Default::default();
                (room.insert(Record { body, context_id, place, state, version, webhooks }), 0)
            }
            Entry::Vacant(_) => return Err(A2AError::task_not_found(key.id())),
        };
        let Body::Whole(whole) = &mut record.body else {
            return Err(A2AError::new(ErrorKind::Internal, "an ended task takes no events"));
        };
        let from = (record.version > 0).then_some((record.place, record.state));
        let sets_status = events.iter().any(|event| event.status().is_some());
        record.version += events.len() as u64;
        events.into_iter().for_each(|event| whole.apply(event));
        whole.bytes = size.memory();
        if !sets_status {
            self.resize(old_bytes, record.bytes());
            return Ok(());
        }

        whole.catch_up();
        let unix_millis = whole.task.status.timestamp.map_or(0, Timestamp::unix_millis);
        let (place, state) = (Place { unix_millis, tick: self.tick() }, whole.task.state());
        (record.place, record.state) = (place, state);
        if state.is_terminal()
            && let Some(packed) = pack(&*whole.task, size, [key.id(), context.id()])
        {
            shard.unpacked[slot_of(key)] = Some((place.tick, whole.task.clone()));
            record.body = Body::Packed(packed);
        }
        self.resize(old_bytes, record.bytes());
        let to = Some(Listed { place, state, task_id: key.id().clone() });
        self.move_task(shard, key, context, Move { from, to });
        Ok(())
    }

    pub(super) fn remove_task(&self, shard: &mut Shard, key: &StorageKey) {
        if let Some(record) = shard.records.swap_remove(key) {
            self.resize(record.bytes(), 0);
            shard.unpacked[slot_of(key)].take_if(|(tick, _)| *tick == record.place.tick);
            let context = StorageKey::new(key.owner(), &record.context_id);
            let from = Some((record.place, record.state));
            self.move_task(shard, key, &context, Move { from, to: None });
        }
    }

    fn move_task(&self, shard: &mut Shard, key: &StorageKey, context: &StorageKey, change: Move) {
        shard.reindex(key, &change);
        self.move_in_context(context, change);
    }

    pub(super) fn find(&self, key: &StorageKey) -> Option<StoredTask> {
        let shard = &mut *self.tasks.of(key);
        let record = shard.records.get_mut(key)?;
        let task = match (&mut record.body, &mut shard.unpacked[slot_of(key)]) {
            (Body::Whole(whole), _) => {
                whole.catch_up();
                &whole.task
            }
            (_, Some((tick, task))) if *tick == record.place.tick => task,
            (Body::Packed(bytes), slot) => {
                let task = Arc::new(unpack(bytes, [key.id(), &record.context_id]));
                &slot.insert((record.place.tick, task)).1
            }
        };
        Some(StoredTask { task: task.clone(), version: record.version })
    }

    pub(super) fn with_webhooks<T>(
        &self,
        key: &StorageKey,
        visit: impl FnOnce(&mut Box<[Webhook]>) -> T,
    ) -> Result<T, A2AError> {
        let mut shard = self.tasks.of(key);
        let record =
            shard.records.get_mut(key).ok_or_else(|| A2AError::task_not_found(key.id()))?;
        let (old_bytes, result) = (record.bytes(), visit(&mut record.webhooks));
        self.resize(old_bytes, record.bytes());
        Ok(result)
    }

    pub(super) fn page(&self, query: &TaskQuery) -> Result<TaskPage, A2AError> {
        let after = Place::from_token(&query.page_token)?;
        let page_of = |timeline: &Timeline| timeline.page(query, after);
        let pages: Vec<_> = match &query.context_id {
            Some(id) => self
                .with_timeline(&StorageKey::new(&query.owner, id), page_of)
                .into_iter()
                .collect(),
            None => self
                .tasks
                .each()
                .filter_map(|it| it.by_owner.get(&query.owner).map(page_of))
                .collect(),
        };
        let total = pages.iter().map(|(total, _)| total).sum();
        let mut latest: Vec<Listed> = pages.into_iter().flat_map(|(_, listed)| listed).collect();
        latest.sort_by_key(|listed| Reverse(listed.place));

        let has_more = latest.len() > query.page_size;
        let fetch = |listed: Listed| {
            let stored = self.find(&StorageKey::new(&query.owner, &listed.task_id))?;
            Some((stored.task, listed.place.token()))
        };
        let tasks = latest.into_iter().take(query.page_size).filter_map(fetch).collect();
        Ok(TaskPage { tasks, has_more, total })
    }
}
