//! Tasks in the order of their latest status, for listing.

use std::collections::VecDeque;

use a2akit_core::{Id, TaskState};

use crate::storage::TaskQuery;
use crate::storage::page_cursor::PageCursor;

#[derive(Clone)]
pub(super) struct Listed {
    pub(super) position: PageCursor,
    pub(super) state: TaskState,
    pub(super) task_id: Id,
}

/// A task's move in a timeline, which happens whenever its status is set.
#[derive(Clone)]
pub(super) struct Move {
    pub(super) from: Option<(PageCursor, TaskState)>,
    pub(super) to: Option<Listed>,
}

/// A sorted deque: tasks arrive and change near its back, and expire near its front.
#[derive(Default)]
pub(super) struct Timeline(VecDeque<Listed>);

impl Timeline {
    pub(super) fn update(&mut self, Move { from, to }: Move) {
        if let Some((old, _)) = from {
            let index = self.index_of(old);
            if self.0.get(index).is_some_and(|listed| listed.position == old) {
                self.0.remove(index);
            }
        }
        if let Some(new) = to {
            // Most contexts have one task, where a deque would make room for four.
            self.0.reserve_exact(usize::from(self.0.is_empty()));
            self.0.insert(self.index_of(new.position), new);
        }
    }

    /// How many tasks match, and the latest of them before `after`: one more than a page holds.
    pub(super) fn page(
        &self,
        query: &TaskQuery,
        after: Option<PageCursor>,
    ) -> (usize, impl Iterator<Item = &Listed>) {
        let since =
            query.since.map(|since| PageCursor { unix_millis: since.unix_millis(), tick: 0 });
        let start = since.map_or(0, |since| self.index_of(since));
        let end = after.map_or(self.0.len(), |after| self.index_of(after)).max(start);
        let state = query.state;
        let matches = move |listed: &&Listed| state.is_none_or(|state| listed.state == state);
        let total = match query.state {
            Some(_) => self.0.range(start..).filter(matches).count(),
            None => self.0.len() - start,
        };
        let latest = self.0.range(start..end).rev().filter(matches);
        (total, latest.take(query.page_size.saturating_add(1)))
    }

    /// The index of the first task at or after `position`.
    fn index_of(&self, position: PageCursor) -> usize {
        // A binary search over a long timeline misses the cache, and the answer is rarely far back.
        const NEAR: usize = 8;
        let later =
            self.0.iter().rev().take(NEAR).take_while(|listed| listed.position >= position).count();
        match later {
            NEAR => self.0.partition_point(|listed| listed.position < position),
            _ => self.0.len() - later,
        }
    }
}
