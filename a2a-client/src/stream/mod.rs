//! The stream of an answer, which mends itself when its connection breaks.
//!
//! `resume` reaches the task again, and `catch_up` works out the events that were missed. They call
//! the agent through a `Route`, and know nothing of the client.

mod catch_up;
mod position;
mod resume;
mod stored_answer;

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use a2akit_core::protocol::IDEMPOTENCY_EXTENSION;
use a2akit_core::{A2AError, Event, Role, Task, TaskState};
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use parking_lot::Mutex;

use self::catch_up::missed_events;
pub(crate) use self::position::Position;
use self::resume::resume;
use self::stored_answer::with_stored_answer;
use crate::failure::{about_task, remote};
use crate::route::Route;
use crate::task_builder::TaskBuilder;
use crate::transport::Events;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The events of one answer, each once and in order.
///
/// If the connection breaks, the stream reaches its task again and yields what it missed. It ends
/// only after a message, or with its task ended or waiting. Anything else is an error that holds
/// the task's id. Dropping it does not cancel the task.
///
/// A chunk that was missed has `last_chunk` only if its task had completed by then, so take the
/// stream's end as the end of every artifact.
#[must_use = "a stream does nothing until it is read"]
pub struct EventStream {
    route: Route,
    source: Source,
    /// Events that have arrived, and come before any more from the source.
    ready: VecDeque<Event>,
    /// The task as the events yielded so far have left it.
    built: TaskBuilder,
    /// A subscription to a waiting task goes on until the task's status has changed.
    awaits_next_turn: bool,
    /// Whether the agent may close the stream here: it has just asked for credentials.
    may_close: bool,
    /// How long to wait before resuming. It grows while resuming brings nothing new.
    pause: Duration,
    conversation: Option<Arc<Mutex<Position>>>,
}

enum Source {
    Open(Events),
    Broken,
    Resuming(BoxFuture<'static, Result<(Task, Option<Events>), A2AError>>),
    Ended,
}

impl EventStream {
    /// The stream of a send. With no `rest`, a task that is still under way is followed.
    pub(crate) fn answer(route: Route, first: Event, rest: Option<Events>) -> Self {
        let is_whole = first.state().is_some_and(TaskState::is_settled);
        let source =
            rest.map_or(if is_whole { Source::Ended } else { Source::Broken }, Source::Open);
        Self {
            built: TaskBuilder::new(route.settings().reply_bytes),
            route,
            source,
            ready: [first].into(),
            awaits_next_turn: false,
            may_close: false,
            pause: Duration::ZERO,
            conversation: None,
        }
    }

    pub(crate) fn subscription(route: Route, first: Event, rest: Events) -> Self {
        let awaits_next_turn = matches!(&first, Event::Task(task) if task.state().is_waiting());
        Self { awaits_next_turn, ..Self::answer(route, first, Some(rest)) }
    }

    /// The stream of a send that was retried, and so opened with a task that is already under way.
    /// It yields what the first attempt would have.
    pub(crate) fn joined_late(
        route: Route,
        seen: Task,
        snapshot: Task,
        rest: Option<Events>,
    ) -> Self {
        let asked = snapshot.history.iter().rposition(|message| message.role == Role::User);
        let opening = Task {
            id: snapshot.id.clone(),
            context_id: snapshot.context_id.clone(),
            status: if seen.id.is_empty() { TaskState::Submitted } else { TaskState::Working }
                .into(),
            history: snapshot.history[..asked.map_or(0, |index| index + 1)].to_vec(),
            ..seen
        };
        let is_settled = snapshot.state().is_settled();
        let missed = missed_events(&opening, snapshot);
        let mut stream = Self::answer(route, opening.into(), rest);
        stream.ready.extend(missed);
        if is_settled {
            stream.source = Source::Ended;
        }
        stream
    }

    /// The task with every event so far applied, or `None` if the answer is a message.
    pub fn task(&self) -> Option<&Task> {
        self.built.task.as_ref()
    }

    /// Gives up the stream for its task.
    pub fn into_task(self) -> Option<Task> {
        self.built.task
    }

    /// Keeps a conversation up to date, and gives it the route to the agent that answered.
    pub(crate) fn report_to(&mut self, position: Arc<Mutex<Position>>) -> Route {
        position.lock().update(self.ready.front().and_then(Event::context_id), None);
        self.conversation = Some(position);
        self.route.clone()
    }

    /// Applies an event that is about to be yielded.
    fn apply(&mut self, event: &Event) -> Result<(), A2AError> {
        // Some agents open a later turn with the task as it was, so a waiting Task ends nothing.
        let is_last = match event {
            Event::Message(_) => self.built.task.is_none(),
            Event::Task(task) => task.state().is_terminal(),
            Event::StatusUpdate(update) => update.status.state.ends_stream(),
            Event::ArtifactUpdate(_) => false,
        };
        self.awaits_next_turn &= !matches!(event, Event::StatusUpdate(_));
        self.may_close =
            matches!(event, Event::StatusUpdate(update) if update.status.state.is_waiting());
        self.built.apply(event)?;
        if let Some(position) = self.conversation.as_ref().filter(|_| event.status().is_some()) {
            position.lock().update(event.context_id(), self.built.task.as_ref());
        }
        self.pause = Duration::ZERO;
        if is_last {
            self.end();
        }
        Ok(())
    }

    fn end(&mut self) {
        if let Source::Open(rest) = std::mem::replace(&mut self.source, Source::Ended) {
            // Reading to the end of the response lets its connection be used again.
            tokio::spawn(tokio::time::timeout(Duration::from_secs(1), rest.take(1).count()));
        }
    }

    /// The task as this event would leave it, if that is completed with nothing to show. Some agents
    /// store an answer that they never stream.
    fn completed_without_answer(&self, event: &Event) -> Option<Task> {
        let Event::StatusUpdate(update) = event else { return None };
        let task = self.task().filter(|task| {
            update.status.state == TaskState::Completed
                && task.artifacts.is_empty()
                && (update.task_id.is_empty() || update.task_id == task.id)
        })?;
        // An agent that declares this extension is a2akit's, whose streams have all that it stores.
        if self.route.peer().card.has_extension(IDEMPOTENCY_EXTENSION) {
            return None;
        }
        let mut task = task.clone();
        task.apply(event.clone());
        task.answer().is_empty().then_some(task)
    }

    fn start_resuming(&mut self) {
        let task_id = self.built.task.as_ref().map(|task| task.id.clone()).unwrap_or_default();
        self.source = Source::Resuming(resume(self.route.clone(), task_id, self.pause).boxed());
    }

    fn catch_up(&mut self, snapshot: Task, rest: Option<Events>) {
        let state = snapshot.state();
        self.ready.extend(missed_events(self.built.task.get_or_insert_default(), snapshot));
        let still_awaits =
            self.awaits_next_turn && !self.ready.iter().any(|event| event.status().is_some());
        self.pause = (self.pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.source = match rest {
            _ if state.is_terminal() || (state.is_waiting() && !still_awaits) => Source::Ended,
            Some(rest) => Source::Open(rest),
            // The agent can only be polled, which must not spin even while it brings news.
            None => {
                self.start_resuming();
                return;
            }
        };
    }

    fn failure(&mut self, error: A2AError) -> A2AError {
        self.source = Source::Ended;
        self.ready.clear();
        remote(about_task(error, self.task().map(|task| &task.id)))
    }
}

impl Stream for EventStream {
    type Item = Result<Event, A2AError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = &mut *self;
        let event = loop {
            if let Some(event) = this.ready.pop_front() {
                break event;
            }
            match &mut this.source {
                Source::Open(events) => match ready!(events.poll_next_unpin(context)) {
                    Some(Ok(event)) => match this.completed_without_answer(&event) {
                        Some(task) => {
                            let stored = with_stored_answer(this.route.clone(), task);
                            this.source = Source::Resuming(stored.map(|it| Ok((it, None))).boxed());
                        }
                        None => break event,
                    },
                    Some(Err(error)) if !error.kind().is_transient() => {
                        return Poll::Ready(Some(Err(this.failure(error))));
                    }
                    None if this.may_close => this.source = Source::Ended,
                    Some(Err(_)) | None => this.source = Source::Broken,
                },
                Source::Broken => this.start_resuming(),
                Source::Resuming(resuming) => match ready!(resuming.poll_unpin(context)) {
                    Ok((snapshot, rest)) => this.catch_up(snapshot, rest),
                    Err(error) => return Poll::Ready(Some(Err(this.failure(error)))),
                },
                Source::Ended => return Poll::Ready(None),
            }
        };
        Poll::Ready(Some(this.apply(&event).map(|()| event).map_err(|error| this.failure(error))))
    }
}

impl fmt::Debug for EventStream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("EventStream").field(&self.task().map(|task| &task.id)).finish()
    }
}
