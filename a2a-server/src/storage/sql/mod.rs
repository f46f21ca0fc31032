//! The store on SQLite and PostgreSQL. One set of SQL serves both.
//!
//! - [`driver`] reaches either database, and [`schema`] has the tables.
//! - [`write`] has every write of the server's work, and the committer that groups them.
//! - [`tasks`], [`messages`], [`listing`] and [`webhooks`] read, on the connections of [`database`].
//! - [`liveness`], [`notifications`] and [`named_leases`] are for replicas, and so for PostgreSQL.

mod cache;
mod coordination;
mod database;
mod driver;
mod encoding;
mod errors;
mod expiry;
mod keys;
mod lines;
mod listing;
mod liveness;
mod messages;
mod named_leases;
mod notifications;
mod options;
mod owners;
mod replica;
mod schema;
mod sorted_json;
mod tasks;
mod webhooks;
mod write;

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Event, Id, Message, Timestamp};
use async_trait::async_trait;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::cache::StoredEvents;
use self::database::Database;
use self::errors::cannot_open;
pub use self::options::SqlOptions;
use self::owners::UnnamedOwners;
use self::replica::Replica;
use self::write::{
    CommitRows, WebhookAction, WebhookRow, WebhookWrite, Write, Writer, decode_webhook,
};
use super::{
    Changes, Commit, Committed, Coordinator, DueTasks, Storage, StorageKey, StoredTask, TaskHead,
    TaskPage, TaskQuery, Webhook, WebhookProgress,
};

/// How long shutdown waits for each step on a store that is in trouble.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

/// Keeps an agent's tasks in SQLite, for one process, or in PostgreSQL, for any number of replicas.
///
/// ```no_run
/// # async fn run(server: a2akit_server::A2AServer) -> anyhow::Result<()> {
/// use a2akit_server::storage::SqlStorage;
///
/// let storage = SqlStorage::open("sqlite://tasks.db", "weather").await?;
/// server.storage(storage).serve("127.0.0.1:8080").await
/// # }
/// ```
///
/// A value serves one server, which closes it at shutdown.
pub struct SqlStorage {
    id: Id,
    replica: Arc<Replica>,
    writer: Writer,
    unnamed_owners: UnnamedOwners,
    claiming_webhooks: tokio::sync::Mutex<()>,
    /// Cancelled once the committer has closed the connections.
    has_stopped: CancellationToken,
    _close_on_drop: DropGuard,
}

impl SqlStorage {
    /// Opens `sqlite://PATH` or `postgres://USER:PASSWORD@HOST/DATABASE`, and creates or migrates the
    /// tables. Only servers that give the same `agent` see each other's tasks.
    ///
    /// [`SqlOptions`] has further settings.
    pub async fn open(
        url: impl Into<String>,
        agent: impl Into<String>,
    ) -> Result<Arc<Self>, A2AError> {
        SqlOptions::new(url, agent).open().await
    }

    async fn start(options: SqlOptions) -> Result<Arc<Self>, A2AError> {
        let replica = Arc::new(Replica::new(Database::new(&options)?, &options));
        let mut connection = replica.database.connector.connect().await.map_err(cannot_open)?;
        let database_id = schema::migrate(&mut connection).await?;
        let unnamed_owners = UnnamedOwners::read(&mut connection).await.map_err(cannot_open)?;
        let (writer, has_stopped) = write::start(replica.clone(), connection).await?;

        let closing = || replica.closing.clone();
        tokio::spawn(closing().run_until_cancelled_owned(expiry::run(replica.clone(), options)));
        if replica.database.is_shared() {
            tokio::spawn(closing().run_until_cancelled_owned(liveness::monitor(replica.clone())));
            #[cfg(feature = "postgres")]
            tokio::spawn(
                closing().run_until_cancelled_owned(notifications::listen(replica.clone())),
            );
        }
        Ok(Arc::new(Self {
            id: keys::to_hex(&replica.agent.named("store", &database_id)).into(),
            _close_on_drop: closing().drop_guard(),
            replica,
            writer,
            unnamed_owners,
            claiming_webhooks: tokio::sync::Mutex::default(),
            has_stopped,
        }))
    }

    async fn write_webhook(
        &self,
        task: &StorageKey,
        webhook_id: &Id,
        action: WebhookAction,
    ) -> Result<Option<String>, A2AError> {
        let task = self.replica.agent.task(task);
        let write = WebhookWrite { task, webhook: keys::webhook_key(&task, webhook_id), action };
        Ok(self.writer.send(Write::Webhook(write)).await?.returned)
    }
}

#[async_trait]
impl Storage for SqlStorage {
    async fn commit(&self, commit: Commit) -> Result<Committed, A2AError> {
        let (replica, name) = (&self.replica, commit.task.clone());
        self.unnamed_owners.note(replica, name.owner());
        let has_ended =
            commit.events.iter().filter_map(Event::state).any(|state| state.is_terminal());
        let is_exclusive = !self.is_shared() || commit.release.is_none() || has_ended;
        let (version, bytes) = (commit.version, commit.size.memory());
        let (rows, events) = CommitRows::new(commit, replica);
        let (task, tick, has_events) = (rows.task, rows.tick, !events.is_empty());
        if has_events || !is_exclusive {
            replica.cache.distrust(&task);
        }
        let stored = match self.writer.send(Write::Commit(Box::new(rows))).await {
            Ok(stored) => stored,
            Err(error) if error.kind() == ErrorKind::Internal && has_events && version > 0 => {
                let has_expired = matches!(tasks::exists(replica, &name).await, Ok(false));
                return Err(if has_expired { A2AError::task_not_found(name.id()) } else { error });
            }
            Err(error) => return Err(error),
        };
        if has_events {
            replica
                .cache
                .add_commit(task, StoredEvents { events, version, tick, bytes, is_exclusive });
        }
        Ok(Committed { owes_webhooks: stored.returned.is_some() })
    }

    async fn get(&self, task: &StorageKey) -> Result<Option<StoredTask>, A2AError> {
        self.get_recent(task, usize::MAX).await
    }

    async fn get_recent(
        &self,
        task: &StorageKey,
        history_length: usize,
    ) -> Result<Option<StoredTask>, A2AError> {
        self.unnamed_owners.note(&self.replica, task.owner());
        Ok(tasks::get(&self.replica, task, history_length).await?)
    }

    async fn head(&self, task: &StorageKey) -> Result<Option<TaskHead>, A2AError> {
        Ok(tasks::head(&self.replica, task).await?)
    }

    async fn entries(
        &self,
        task: &StorageKey,
        prefix: &str,
    ) -> Result<Vec<(String, String)>, A2AError> {
        Ok(tasks::entries(&self.replica, task, prefix).await?)
    }

    async fn changes(&self, task: &StorageKey, after: u64) -> Result<Changes, A2AError> {
        Ok(tasks::changes(&self.replica, task, after).await?)
    }

    async fn list(&self, query: &TaskQuery) -> Result<TaskPage, A2AError> {
        if let Some(owner) = &query.owner {
            self.unnamed_owners.note(&self.replica, owner);
        }
        Ok(listing::page(&self.replica, query).await?)
    }

    async fn owners_of(&self, task_id: &Id) -> Result<Vec<Id>, A2AError> {
        Ok(owners::owners_of(&self.replica, task_id).await?)
    }

    async fn due(&self, now: Timestamp, limit: usize) -> Result<DueTasks, A2AError> {
        Ok(coordination::due(&self.replica, now, limit).await?)
    }

    async fn messages(
        &self,
        context: &StorageKey,
        count: usize,
    ) -> Result<Vec<Arc<Message>>, A2AError> {
        Ok(messages::latest(&self.replica, context, count).await?)
    }

    async fn message(
        &self,
        context: &StorageKey,
        message_id: &Id,
    ) -> Result<Option<Arc<Message>>, A2AError> {
        Ok(messages::find(&self.replica, context, message_id).await?)
    }

    async fn webhooks(&self, task: &StorageKey) -> Result<Vec<Webhook>, A2AError> {
        Ok(webhooks::list(&self.replica, task).await?)
    }

    async fn set_webhook(&self, task: &StorageKey, webhook: Webhook) -> Result<(), A2AError> {
        let action = WebhookAction::Set(WebhookRow::of(&webhook));
        match self.write_webhook(task, &webhook.config.id, action).await? {
            Some(_) => Ok(()),
            None => Err(A2AError::task_not_found(task.id())),
        }
    }

    async fn remove_webhook(&self, task: &StorageKey, webhook_id: &Id) -> Result<(), A2AError> {
        if !tasks::exists(&self.replica, task).await? {
            return Err(A2AError::task_not_found(task.id()));
        }
        self.write_webhook(task, webhook_id, WebhookAction::Remove).await.map(drop)
    }

    async fn claim_webhooks(
        &self,
        limit: usize,
        skipped_owners: &[Id],
    ) -> Result<Vec<(StorageKey, Webhook)>, A2AError> {
        let _one_at_a_time = self.claiming_webhooks.lock().await;
        Ok(webhooks::claim(&self.replica, &self.writer, limit, skipped_owners).await?)
    }

    async fn update_webhook(
        &self,
        task: &StorageKey,
        webhook_id: &Id,
        progress: WebhookProgress,
    ) -> Result<Option<Webhook>, A2AError> {
        let updated = self.write_webhook(task, webhook_id, WebhookAction::Update(progress)).await?;
        updated.as_deref().map(decode_webhook).transpose()
    }

    async fn sweep(&self) {
        self.replica.notifications.forget_unwatched();
    }

    fn id(&self) -> Option<Id> {
        Some(self.id.clone())
    }

    fn is_writable(&self) -> bool {
        self.replica.is_writable()
    }

    fn is_shared(&self) -> bool {
        self.replica.database.is_shared()
    }

    async fn try_lease(&self, name: &str) -> Result<bool, A2AError> {
        Ok(!self.is_shared() || named_leases::try_lease(&self.replica, name).await?)
    }

    async fn release_lease(&self, name: &str) -> Option<bool> {
        if !self.is_shared() {
            return None;
        }
        let releasing =
            tokio::time::timeout(SHUTDOWN_TIMEOUT, named_leases::release(&self.replica, name));
        Some(!matches!(releasing.await, Ok(Ok(false))))
    }

    fn coordinator(&self) -> Option<&dyn Coordinator> {
        Some(self)
    }
}

impl std::fmt::Debug for SqlStorage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("SqlStorage").field(&self.replica.agent.name).finish()
    }
}
