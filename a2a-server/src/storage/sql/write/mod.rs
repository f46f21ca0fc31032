//! Every write of the server's work. The [`committer`] puts all that are ready into one
//! transaction, which is one round trip to the database.
//!
//! Each other module here has one kind of write, and makes the statements for any number of them.

mod committer;
mod group;
mod idempotency;
mod journal;
mod leases;
mod webhooks;

use a2akit_core::A2AError;
use tokio::sync::{mpsc, oneshot};

pub(super) use self::committer::start;
pub(super) use self::idempotency::{KeyAction, KeyWrite, is_expired, is_gone};
pub(super) use self::journal::{CommitRows, Counts};
pub(super) use self::leases::LeaseRequest;
pub(super) use self::webhooks::{
    WEBHOOK_JSON, WebhookAction, WebhookRow, WebhookWrite, decode_webhook,
};
use super::errors::closed;
use super::keys::Key;

pub(super) enum Write {
    Commit(Box<CommitRows>),
    Lease(LeaseRequest),
    Key(KeyWrite),
    Webhook(WebhookWrite),
}

impl Write {
    /// The key under which its statement returns a row for it.
    fn subject(&self) -> &Key {
        match self {
            Self::Commit(commit) => &commit.task,
            Self::Lease(request) => &request.task,
            Self::Key(write) => &write.key,
            Self::Webhook(write) => &write.webhook,
        }
    }

    /// The keys of the rows that it may change. No other write of its group may have one of them.
    fn keys(&self) -> impl Iterator<Item = &Key> {
        let others = match self {
            Self::Commit(commit) => [
                commit.answer.as_ref().map(|(key, _)| key),
                commit.webhook.as_ref().map(|(key, _)| key),
            ],
            // A claimed webhook is not changed by its task's commits.
            Self::Webhook(write) if !matches!(write.action, WebhookAction::Update(_)) => {
                [Some(&write.task), None]
            }
            _ => [None, None],
        };
        others.into_iter().flatten().chain([self.subject()])
    }

    /// Whether anyone outside this process may rely on it once it is stored.
    fn needs_sync(&self) -> bool {
        match self {
            Self::Commit(commit) => commit.needs_sync,
            // A webhook may get an event again, and leases and claims end with their process.
            Self::Webhook(write) => {
                matches!(write.action, WebhookAction::Set(_) | WebhookAction::Remove)
            }
            Self::Lease(_) => false,
            Self::Key(_) => true,
        }
    }

    /// Whether it should be refused in an outage, rather than wait for the end of it.
    fn is_new_work(&self) -> bool {
        match self {
            Self::Commit(commit) => commit.is_new_work,
            Self::Lease(_) => true,
            Self::Key(write) => !matches!(write.action, KeyAction::Free { .. }),
            Self::Webhook(write) => !matches!(write.action, WebhookAction::Update(_)),
        }
    }
}

/// A write that has been stored.
pub(super) struct Stored {
    /// The text of the row that its statement returned, if it did.
    pub(super) returned: Option<String>,
    pub(super) fence: u64,
}

/// A write on its way to the database.
struct Pending {
    write: Write,
    reply: oneshot::Sender<Result<Stored, A2AError>>,
    /// Set once a group that it was in has been rejected, to find the write that caused that.
    must_go_alone: bool,
}

impl Pending {
    fn answer(self, answer: Result<Stored, A2AError>) {
        // Its sender may not be waiting.
        _ = self.reply.send(answer);
    }
}

/// The way to the committer. Writes that have a key in common are stored in the order of sending.
pub(super) struct Writer(mpsc::UnboundedSender<Pending>);

impl Writer {
    /// The write is on its way when this returns, and dropping the future does not stop it.
    pub(super) fn send(
        &self,
        write: Write,
    ) -> impl Future<Output = Result<Stored, A2AError>> + use<> {
        let (reply, replied) = oneshot::channel();
        _ = self.0.send(Pending { write, reply, must_go_alone: false });
        async move { replied.await.map_err(|_| closed())? }
    }
}
