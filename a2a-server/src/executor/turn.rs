//! One run of an executor, and its link to the code that owns its task.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use a2akit_core::{A2AError, Event, Message, Metadata, SendMessageConfiguration, Task, Timestamp};
use futures::task::AtomicWaker;
use tokio_util::sync::CancellationToken;

use crate::handler::CallInfo;
use crate::storage::{Storage, StorageKey};

/// The private entry with the cause of a task's failure.
pub(crate) const FAILURE_ENTRY: &str = "failure";

/// Why an executor is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TurnReason {
    /// A message has arrived.
    Message,
    /// A crash or a shutdown cut off an earlier run for the same message.
    Interruption,
    /// The time has come until which an earlier run for the same message was suspended.
    WakeUp,
    /// The task is being cancelled.
    Cancel,
}

/// The request that began a turn.
#[derive(Clone)]
pub(crate) struct TurnRequest {
    pub(crate) call: CallInfo,
    pub(crate) message: Arc<Message>,
    pub(crate) configuration: SendMessageConfiguration,
    pub(crate) metadata: Metadata,
    pub(crate) task: StorageKey,
    pub(crate) context: StorageKey,
}

/// What held when a message to an existing task was accepted, which may be long before its turn.
/// It is attached to the message's call, and stored with it.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Acceptance {
    pub(crate) time: Timestamp,
    /// The id of the task's status message, which is the question that the sender could see.
    pub(crate) question: Option<a2akit_core::Id>,
}

impl TurnRequest {
    /// A request with no configuration or metadata, for a task that exists.
    pub(crate) fn new(call: CallInfo, key: &StorageKey, task: &Task, message: Message) -> Self {
        Self {
            call,
            message: Arc::new(message),
            configuration: SendMessageConfiguration::default(),
            metadata: Metadata::default(),
            task: key.clone(),
            context: StorageKey::new(key.owner(), &task.context_id),
        }
    }
}

pub(crate) struct Turn {
    pub(crate) request: TurnRequest,
    pub(crate) reason: TurnReason,
    pub(crate) token: CancellationToken,
    /// Whether it only serves `check_message`, for a message that has not been accepted.
    pub(super) is_check: bool,
    pub(super) joined_text: OnceLock<String>,
    /// Why some of its writes were not stored.
    pub(super) failure: OnceLock<A2AError>,
    task: OnceLock<Arc<Task>>,
    is_stopped: AtomicBool,
    on_stop: AtomicWaker,
}

impl Turn {
    pub(crate) fn new(request: TurnRequest, reason: TurnReason) -> Self {
        Self {
            request,
            reason,
            token: CancellationToken::new(),
            is_check: false,
            joined_text: OnceLock::new(),
            failure: OnceLock::new(),
            task: OnceLock::new(),
            is_stopped: AtomicBool::new(false),
            on_stop: AtomicWaker::new(),
        }
    }

    pub(crate) fn for_check(request: TurnRequest, task: Arc<Task>) -> Self {
        Self { is_check: true, ..Self::new(request, TurnReason::Message) }.with_task(task)
    }

    pub(crate) fn with_task(self, task: Arc<Task>) -> Self {
        self.set_task(task);
        self
    }

    /// Sets the task as it stands when the turn starts.
    pub(crate) fn set_task(&self, task: Arc<Task>) {
        _ = self.task.set(task);
    }

    pub(crate) fn task(&self) -> Option<&Task> {
        self.task.get().map(Arc::as_ref)
    }

    /// Signals the token, and has the run dropped.
    pub(crate) fn stop(&self, failure: Option<A2AError>) {
        if let Some(failure) = failure {
            _ = self.failure.set(failure);
        }
        self.token.cancel();
        self.is_stopped.store(true, SeqCst);
        self.on_stop.wake();
    }

    pub(crate) fn stopped(&self) -> impl Future<Output = ()> {
        std::future::poll_fn(|context| {
            self.on_stop.register(context.waker());
            if self.is_stopped.load(SeqCst) { Poll::Ready(()) } else { Poll::Pending }
        })
    }
}

/// Something that an executor adds to its task's journal.
pub(crate) enum Write {
    Event(Box<Event>),
    Journal(Box<JournalWrite>),
    /// A message for the context, which the caller does not see.
    Message(Arc<Message>),
}

/// Changes that are stored together or not at all.
#[derive(Default)]
pub(crate) struct JournalWrite {
    /// Private entries, each with its JSON, or with `None` to remove it.
    pub(crate) entries: Vec<(String, Option<String>)>,
    pub(crate) event: Option<Event>,
    pub(crate) suspension: Option<Suspension>,
}

/// Ends a turn with its task unfinished.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Suspension {
    pub(crate) wake_at: Option<Timestamp>,
}

/// The only way from an executor to its task. The engine implements it.
pub(crate) trait TaskOwner: Send + Sync {
    fn environment(&self) -> &Environment;

    /// Takes or refuses a write, and gives the batch that the writer has to wait for, if any.
    fn write(self: Arc<Self>, turn: &Arc<Turn>, write: Write) -> Result<Option<u64>, A2AError>;

    /// The batch with the task's latest write, unless that is finished.
    fn latest_batch(&self) -> Option<u64>;

    /// Ready once a batch is stored or lost.
    fn poll_finished(&self, batch: u64, context: &Context<'_>) -> Poll<()>;
}

/// What all turns of one agent share.
pub(crate) struct Environment {
    pub(crate) storage: Arc<dyn Storage>,
    pub(super) is_resumable: bool,
    #[cfg(feature = "mqtt")]
    pub(crate) broker: OnceLock<Arc<super::BrokerLink>>,
    pub(super) shutdown: CancellationToken,
    /// The same as the token says, without its lock.
    is_stopping: AtomicBool,
}

impl Environment {
    pub(crate) fn new(storage: Arc<dyn Storage>, is_resumable: bool) -> Self {
        Self {
            storage,
            is_resumable,
            #[cfg(feature = "mqtt")]
            broker: OnceLock::new(),
            shutdown: CancellationToken::new(),
            is_stopping: AtomicBool::new(false),
        }
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    pub(crate) fn begin_shutdown(&self) {
        self.is_stopping.store(true, SeqCst);
        self.shutdown.cancel();
    }
}
