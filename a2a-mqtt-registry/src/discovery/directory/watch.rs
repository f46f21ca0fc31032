use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::Stream;
use parking_lot::Mutex;

use super::{AgentEntry, Directory, Query};

/// How many changes may wait for a reader before they are merged.
const MAX_UNMERGED_CHANGES: usize = 1024;

/// A change among the agents that match a query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DirectoryEvent {
    /// The agent matched when the watch began, or has come to match.
    Added(Arc<AgentEntry>),
    /// The agent still matches, with this new card or status.
    Updated(Arc<AgentEntry>),
    /// The agent has gone, or no longer matches. This is the last entry that did.
    Removed(Arc<AgentEntry>),
    /// The reader fell far behind, so the changes that were waiting are merged into at most one
    /// for each agent. Applying them still gives the directory's contents.
    Lagged,
}

/// The endless stream of a [`Directory::watch`].
///
/// ```no_run
/// use a2akit_mqtt_registry::{Directory, DirectoryEvent, Query};
/// use futures::StreamExt;
///
/// # async fn example(directory: Directory) {
/// let mut changes = directory.watch(Query::all());
/// while let Some(change) = changes.next().await {
///     if let DirectoryEvent::Removed(agent) = change {
///         println!("{} has gone", agent.address);
///     }
/// }
/// # }
/// ```
#[must_use = "a stream does nothing unless it is polled"]
pub struct DirectoryWatch {
    backlog: Arc<Mutex<Backlog>>,
    _connected: Directory,
}

impl DirectoryWatch {
    pub(super) fn new(backlog: Arc<Mutex<Backlog>>, directory: Directory) -> Self {
        Self { backlog, _connected: directory }
    }
}

impl Stream for DirectoryWatch {
    type Item = DirectoryEvent;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<DirectoryEvent>> {
        let mut backlog = self.backlog.lock();
        let event = backlog.pop();
        backlog.reader = event.is_none().then(|| context.waker().clone());
        event.map_or(Poll::Pending, |event| Poll::Ready(Some(event)))
    }
}

impl fmt::Debug for DirectoryWatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = self.backlog.lock().query.clone();
        formatter.debug_struct("DirectoryWatch").field("query", &query).finish_non_exhaustive()
    }
}

/// What one address held before a change, and after it.
#[derive(Clone)]
pub(super) struct Change {
    pub before: Option<Arc<AgentEntry>>,
    pub after: Option<Arc<AgentEntry>>,
}

impl Change {
    fn entry(&self) -> Option<&Arc<AgentEntry>> {
        self.after.as_ref().or(self.before.as_ref())
    }
}

/// The changes that one reader has yet to take. Its size is bounded by the directory's.
pub(super) struct Backlog {
    query: Query,
    changes: VecDeque<Change>,
    merge_at: usize,
    lagged: bool,
    reader: Option<Waker>,
}

impl Backlog {
    pub fn new(query: Query, current: Vec<Arc<AgentEntry>>) -> Self {
        let added = |entry| Change { before: None, after: Some(entry) };
        let changes: VecDeque<_> = current.into_iter().map(added).collect();
        let merge_at = changes.len() + MAX_UNMERGED_CHANGES;
        Self { query, changes, merge_at, lagged: false, reader: None }
    }

    pub fn push(&mut self, change: &Change) {
        let [before, after] = [&change.before, &change.after]
            .map(|side| side.as_ref().filter(|entry| self.query.matches(entry)).cloned());
        if before.is_none() && after.is_none() {
            return;
        }
        self.changes.push_back(Change { before, after });
        if self.changes.len() > self.merge_at {
            self.merge();
        }
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }

    fn pop(&mut self) -> Option<DirectoryEvent> {
        if std::mem::take(&mut self.lagged) {
            return Some(DirectoryEvent::Lagged);
        }
        let Change { before, after } = self.changes.pop_front()?;
        match after {
            Some(entry) if before.is_some() => Some(DirectoryEvent::Updated(entry)),
            Some(entry) => Some(DirectoryEvent::Added(entry)),
            None => before.map(DirectoryEvent::Removed),
        }
    }

    fn merge(&mut self) {
        let waiting = self.changes.len();
        let mut net = BTreeMap::new();
        for change in self.changes.drain(..) {
            let Some(address) = change.entry().map(|it| it.address.clone()) else { continue };
            let after = change.after.clone();
            net.entry(address).or_insert(change).after = after;
        }
        self.changes = net.into_values().filter(|change| change.entry().is_some()).collect();
        self.lagged |= self.changes.len() < waiting;
        // Doubling keeps the cost of merging low for each change.
        self.merge_at = 2 * self.changes.len() + MAX_UNMERGED_CHANGES;
    }
}

#[cfg(test)]
mod tests {
    use super::super::index::tests::entry;
    use super::*;

    #[test]
    fn a_slow_reader_is_told_and_gets_the_net_changes() {
        let [old, new, gone] = [entry("a/b/1", "old"), entry("a/b/1", "new"), entry("a/b/2", "x")];
        let mut backlog = Backlog::new(Query::all(), Vec::new());
        backlog.push(&Change { before: Some(gone.clone()), after: None });
        backlog.push(&Change { before: Some(old), after: Some(new.clone()) });
        for n in 0..5 * MAX_UNMERGED_CHANGES {
            let passing = Some(entry(&format!("z/z/{n}"), "x"));
            backlog.push(&Change { before: None, after: passing.clone() });
            backlog.push(&Change { before: passing, after: None });
            assert!(backlog.changes.len() < 2 * MAX_UNMERGED_CHANGES);
        }
        let events: Vec<_> = std::iter::from_fn(|| backlog.pop()).collect();
        use DirectoryEvent::*;
        assert_eq!(events[..3], [Lagged, Updated(new), Removed(gone)]);
        for pair in events[3..].chunks(2) {
            assert!(matches!(pair, [Added(came), Removed(went)] if came == went));
        }
    }

    #[test]
    fn a_burst_of_distinct_agents_is_no_lag() {
        let mut backlog = Backlog::new(Query::all(), Vec::new());
        for n in 0..3 * MAX_UNMERGED_CHANGES {
            backlog.push(&Change { before: None, after: Some(entry(&format!("a/b/{n}"), "x")) });
        }
        let events: Vec<_> = std::iter::from_fn(|| backlog.pop()).collect();
        assert_eq!(events.len(), 3 * MAX_UNMERGED_CHANGES);
        assert!(events.iter().all(|event| matches!(event, DirectoryEvent::Added(_))));
    }
}
