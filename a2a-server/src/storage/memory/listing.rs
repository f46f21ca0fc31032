//! A page of tasks, merged from the shards' timelines.

use std::cmp::Reverse;

use a2akit_core::{A2AError, Id};

use super::InMemoryStorage;
use super::timeline::{Listed, Timeline};
use crate::storage::page_cursor::PageCursor;
use crate::storage::{ListedTask, StorageKey, TaskPage, TaskQuery};

/// The latest matches of the timelines so far.
struct Matches<'a> {
    query: &'a TaskQuery,
    after: Option<PageCursor>,
    total: usize,
    latest: Vec<(Id, Listed)>,
}

impl Matches<'_> {
    fn add(&mut self, owner: &Id, timeline: &Timeline) {
        let (total, latest) = timeline.page(self.query, self.after);
        self.total += total;
        self.latest.extend(latest.map(|listed| (owner.clone(), listed.clone())));
        if self.latest.len() / 16 > self.query.page_size {
            self.keep_one_page();
        }
    }

    /// Keeps one task more than a page holds, which tells whether another page follows.
    fn keep_one_page(&mut self) {
        self.latest.sort_by_key(|(_, listed)| Reverse(listed.position));
        self.latest.truncate(self.query.page_size.saturating_add(1));
    }
}

pub(super) fn page(store: &InMemoryStorage, query: &TaskQuery) -> Result<TaskPage, A2AError> {
    let after = PageCursor::from_token(&query.page_token)?;
    let mut matches = Matches { query, after, total: 0, latest: Vec::new() };
    match (&query.owner, &query.context_id) {
        (Some(owner), Some(context_id)) => {
            let context = StorageKey::new(owner, context_id);
            let shard = store.contexts.of(&context);
            if let Some(timeline) = shard.get(owner).and_then(|it| it.timeline(&context)) {
                matches.add(owner, timeline);
            }
        }
        (Some(owner), None) => {
            for shard in store.tasks.each() {
                if let Some(tasks) = shard.owners.get(owner) {
                    matches.add(owner, &tasks.timeline);
                }
            }
        }
        (None, Some(context_id)) => {
            for shard in store.contexts.each() {
                for (owner, owned) in shard.iter() {
                    if let Some(timeline) =
                        owned.records.timeline(&StorageKey::new(owner, context_id))
                    {
                        matches.add(owner, timeline);
                    }
                }
            }
        }
        (None, None) => {
            for shard in store.tasks.each() {
                for (owner, owned) in shard.owners.iter() {
                    matches.add(owner, &owned.records.timeline);
                }
            }
        }
    }
    matches.keep_one_page();

    let has_more = matches.latest.len() > query.page_size;
    let fetch = |(owner, listed): (Id, Listed)| {
        let key = StorageKey::new(&owner, &listed.task_id);
        let task = store.tasks.of(&key).find(&key, usize::MAX)?.task;
        Some(ListedTask { task, owner: Some(owner), page_token: listed.position.token() })
    };
    let tasks = matches.latest.into_iter().take(query.page_size).filter_map(fetch).collect();
    Ok(TaskPage { tasks, has_more, total: matches.total })
}
