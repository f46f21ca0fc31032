//! Tasks in the order of their latest status, for listing.

use std::collections::VecDeque;

use a2akit_core::{Id, TaskState};

use crate::storage::TaskQuery;
use crate::storage::place::Place;

#[derive(Clone)]
pub(super) struct Listed {
    pub(super) place: Place,
    pub(super) state: TaskState,
    pub(super) task_id: Id,
}

/// A sorted deque: tasks arrive and change near its back, and expire near its front.
#[derive(Default)]
pub(super) struct Timeline(VecDeque<Listed>);

impl Timeline {
    /// Takes the task from the place that it had, and puts it where it now belongs.
    pub(super) fn update(&mut self, old: Option<Place>, new: Option<Listed>) {
        if let Some(old) = old {
            let index = self.index_of(old);
            if self.0.get(index).is_some_and(|listed| listed.place == old) {
                self.0.remove(index);
            }
        }
        if let Some(new) = new {
            // Most contexts have one task, where a deque would make room for four.
            self.0.reserve_exact(usize::from(self.0.is_empty()));
            self.0.insert(self.index_of(new.place), new);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many tasks match, and the latest of them before `after`: one more than a page holds.
    pub(super) fn page(&self, query: &TaskQuery, after: Option<Place>) -> (usize, Vec<Listed>) {
        let since = query.since.map(|since| Place { unix_millis: since.unix_millis(), tick: 0 });
        let start = since.map_or(0, |since| self.index_of(since));
        let end = after.map_or(self.0.len(), |after| self.index_of(after)).max(start);
        let matches = |listed: &&Listed| query.state.is_none_or(|state| listed.state == state);
        let total = match query.state {
            Some(_) => self.0.range(start..).filter(matches).count(),
            None => self.0.len() - start,
        };
        let latest = self.0.range(start..end).rev().filter(matches);
        (total, latest.take(query.page_size.saturating_add(1)).cloned().collect())
    }

    /// The index of the first task at or after `place`.
    fn index_of(&self, place: Place) -> usize {
        // A binary search over a long timeline misses the cache, and the answer is rarely far back.
        const NEAR: usize = 8;
        let later =
            self.0.iter().rev().take(NEAR).take_while(|listed| listed.place >= place).count();
        match later {
            NEAR => self.0.partition_point(|listed| listed.place < place),
            _ => self.0.len() - later,
        }
    }
}
