//! Everything that anyone was shown, what has gone wrong, and how often each thing has happened.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Mutex;

use crate::sighting::{Sighting, Snapshot, Status};

/// What was shown of one task.
#[derive(Debug, Default)]
pub struct Shown {
    /// The answers of sends, gets, lists and cancels.
    pub answers: Vec<Snapshot>,
    pub streams: Vec<Vec<Sighting>>,
    pub posts: Vec<Sighting>,
    /// The states that refusals said it had ended in.
    pub endings: Vec<String>,
}

#[derive(Default)]
pub struct Record {
    tasks: Mutex<HashMap<String, Shown>>,
    /// The ids of messages, sent only once, whose senders were told that they never ran.
    retryable: Mutex<HashSet<String>>,
    violations: Mutex<Vec<String>>,
    counts: Mutex<BTreeMap<&'static str, usize>>,
}

impl Record {
    pub fn of_task<T>(&self, id: &str, visit: impl FnOnce(&mut Shown) -> T) -> T {
        visit(self.tasks.lock().unwrap().entry(id.to_owned()).or_default())
    }

    pub fn was_posted(&self, id: &str, status: &Status) -> bool {
        self.of_task(id, |shown| shown.posts.iter().any(|post| post.status() == Some(status)))
    }

    pub fn note_retryable(&self, message_id: String) {
        self.retryable.lock().unwrap().insert(message_id);
    }

    pub fn was_called_retryable(&self, message_id: &str) -> bool {
        self.retryable.lock().unwrap().contains(message_id)
    }

    pub fn take_tasks(&self) -> HashMap<String, Shown> {
        std::mem::take(&mut self.tasks.lock().unwrap())
    }

    pub fn count(&self, what: &'static str) {
        self.add(what, 1);
    }

    pub fn add(&self, what: &'static str, times: usize) {
        *self.counts.lock().unwrap().entry(what).or_default() += times;
    }

    pub fn counts(&self) -> BTreeMap<&'static str, usize> {
        self.counts.lock().unwrap().clone()
    }

    pub fn violation(&self, what: String) {
        self.violations.lock().unwrap().push(what);
    }

    pub fn assert_no_violation(&self) {
        let violations = self.violations.lock().unwrap().clone();
        let first = violations[..violations.len().min(10)].join("\n\n");
        assert!(violations.is_empty(), "{} violations, first:\n{first}", violations.len());
    }
}
