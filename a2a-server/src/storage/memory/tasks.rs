use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use a2akit_core::{A2AError, Event, Id, Reducer, Size, Task, TaskState, Timestamp};

use super::timeline::{Listed, Timeline};
use super::{InMemoryStorage, Tick};
use crate::sharded::KeyMap;
use crate::storage::place::Place;
use crate::storage::{StorageKey, StoredTask, TaskPage, TaskQuery, Webhook};

/// What a task's map entry and index entries take.
const RECORD_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Shard {
    records: KeyMap<Record>,
    by_owner: foldhash::HashMap<Id, Timeline>,
    pub(super) ended: BTreeMap<Tick, StorageKey>,
    pub(super) waiting: BTreeMap<Tick, StorageKey>,
}

#[derive(Default)]
struct Record {
    task: Arc<Task>,
    /// Chunks that came while a reader held the task, and so would have had to copy it.
    unapplied: Vec<Event>,
    reducer: Reducer,
    version: u64,
    webhooks: Box<[Webhook]>,
    place: Place,
    bytes: usize,
}

impl Record {
    fn catch_up(&mut self) {
        for event in std::mem::take(&mut self.unapplied) {
            self.reducer.apply(Arc::make_mut(&mut self.task), event);
        }
    }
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
        let mut shard = self.tasks.of(key);
        let record = match shard.records.entry(key.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(room) if matches!(events.first(), Some(Event::Task(_))) => {
                room.insert(Record::default())
            }
            Entry::Vacant(_) => return Err(A2AError::task_not_found(key.id())),
        };
        let from = (record.version > 0).then(|| (record.place, record.task.state()));
        let sets_status = events.iter().any(|event| event.status().is_some());
        for event in events {
            if matches!(event, Event::ArtifactUpdate(_)) && Arc::strong_count(&record.task) > 1 {
                record.unapplied.push(event);
            } else {
                record.catch_up();
                record.reducer.apply(Arc::make_mut(&mut record.task), event);
            }
            record.version += 1;
        }
        let bytes = size.memory() + RECORD_BYTES;
        self.resize(std::mem::replace(&mut record.bytes, bytes), bytes);

        if sets_status {
            let unix_millis = record.task.status.timestamp.map_or(0, Timestamp::unix_millis);
            record.place = Place { unix_millis, tick: self.tick() };
            let to = Listed {
                place: record.place,
                state: record.task.state(),
                task_id: key.id().clone(),
            };
            self.move_task(&mut shard, key, context, Move { from, to: Some(to) });
        }
        Ok(())
    }

    pub(super) fn remove_task(&self, shard: &mut Shard, key: &StorageKey) {
        if let Some(record) = shard.records.remove(key) {
            self.resize(record.bytes + bytes_of(&record.webhooks), 0);
            let context = StorageKey::new(key.owner(), &record.task.context_id);
            let from = Some((record.place, record.task.state()));
            self.move_task(shard, key, &context, Move { from, to: None });
        }
    }

    fn move_task(&self, shard: &mut Shard, key: &StorageKey, context: &StorageKey, change: Move) {
        shard.reindex(key, &change);
        self.move_in_context(context, change);
    }

    pub(super) fn find(&self, key: &StorageKey) -> Option<StoredTask> {
        let mut shard = self.tasks.of(key);
        let record = shard.records.get_mut(key)?;
        record.catch_up();
        Some(StoredTask { task: record.task.clone(), version: record.version })
    }

    pub(super) fn with_webhooks<T>(
        &self,
        key: &StorageKey,
        visit: impl FnOnce(&mut Box<[Webhook]>) -> T,
    ) -> Result<T, A2AError> {
        let mut shard = self.tasks.of(key);
        let webhooks = &mut shard
            .records
            .get_mut(key)
            .ok_or_else(|| A2AError::task_not_found(key.id()))?
            .webhooks;
        let (old_bytes, result) = (bytes_of(webhooks), visit(webhooks));
        self.resize(old_bytes, bytes_of(webhooks));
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
