//! One task as the store holds it.

use a2akit_core::{Id, Size, TaskState};

use super::journal::Journal;
use crate::storage::TaskHead;
use crate::storage::page_cursor::PageCursor;
use crate::storage::task_builder::TaskBuilder;

/// What a task's id, map entry and index entries take.
const RECORD_BYTES: usize = 320;

pub(super) struct Record {
    pub(super) body: Body,
    pub(super) context_id: Id,
    pub(super) position: PageCursor,
    pub(super) state: TaskState,
    pub(super) version: u64,
    /// Most tasks have none.
    pub(super) journal: Option<Box<Journal>>,
}

pub(super) enum Body {
    Whole(Box<Whole>),
    Packed(Box<[u8]>),
}

#[derive(Default)]
pub(super) struct Whole {
    pub(super) builder: TaskBuilder,
    pub(super) size: Size,
}

/// Decides whether and when a task may be dropped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// It runs, or has a wake-up time or a queued message by which it will.
    Running,
    Waiting,
    Ended,
}

impl Record {
    /// The record of a task that has had no event yet.
    pub(super) fn new(context_id: Id) -> Self {
        Self {
            body: Body::Whole(Box::default()),
            context_id,
            position: PageCursor::default(),
            state: TaskState::default(),
            version: 0,
            journal: None,
        }
    }

    pub(super) fn stage(&self) -> Stage {
        if self.state.is_terminal() {
            Stage::Ended
        } else if self.state.is_waiting() && !self.journal.as_deref().is_some_and(Journal::will_run)
        {
            Stage::Waiting
        } else {
            Stage::Running
        }
    }

    pub(super) fn head(&self) -> TaskHead {
        let size = match &self.body {
            Body::Whole(whole) => Some(whole.size),
            Body::Packed(_) => None,
        };
        let journal = self.journal.as_deref().map(Journal::head).unwrap_or_default();
        TaskHead { version: self.version, size, ..journal }
    }

    pub(super) fn bytes(&self) -> usize {
        let body = match &self.body {
            Body::Whole(whole) => size_of::<Whole>() + whole.size.memory(),
            Body::Packed(bytes) => bytes.len(),
        };
        RECORD_BYTES + body + self.journal.as_deref().map_or(0, Journal::bytes)
    }
}
