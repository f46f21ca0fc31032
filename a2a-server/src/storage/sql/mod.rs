//! The store on SQLite and PostgreSQL. One set of SQL serves both.
//!
//! Every write goes through the [`committer`], which puts all that is ready into one transaction.

mod committer;
mod coordination;
mod database;
mod encoding;
mod expiry;
#[cfg(feature = "sqlite")]
mod file;
mod group;
mod link;
mod listing;
mod options;
mod readers;
mod replay;
mod schema;
mod wakes;

use std::sync::Arc;

use a2akit_core::{A2AError, Message};
use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::DropGuard;

use self::committer::Replica;
use self::database::closed;
use self::encoding::{Rows, decode, webhooks_from};
use self::group::{Asked, Write};
use self::link::{Column, cells};
pub use self::options::SqlOptions;
use self::replay::Replay;
use super::{Commit, Coordinator, Storage, StorageKey, StoredTask, TaskPage, TaskQuery, Webhook};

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
    replica: Arc<Replica>,
    writes: mpsc::UnboundedSender<Write>,
    _stop: DropGuard,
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
        let (replica, writes) = committer::start(&options).await?;
        let stop = replica.stop.clone();
        tokio::spawn(stop.clone().run_until_cancelled_owned(expiry::run(replica.clone(), options)));
        #[cfg(feature = "postgres")]
        if replica.database.is_shared() {
            tokio::spawn(stop.clone().run_until_cancelled_owned(wakes::listen(replica.clone())));
        }
        Ok(Arc::new(Self { replica, writes, _stop: stop.drop_guard() }))
    }

    async fn ask<Q, A>(&self, write: fn(Asked<Q, A>) -> Write, question: Q) -> Result<A, A2AError> {
        let (reply, replied) = oneshot::channel();
        self.writes.send(write(Asked { question, answer: None, reply })).map_err(|_| closed())?;
        replied.await.map_err(|_| closed())?
    }
}

#[async_trait]
impl Storage for SqlStorage {
    async fn commit(&self, commit: Commit) -> Result<(), A2AError> {
        self.ask(Write::Commit, Box::new(Rows::of(commit, &self.replica.agent))).await
    }

    async fn get(&self, task: &StorageKey) -> Result<Option<StoredTask>, A2AError> {
        let mut replay = Replay::default();
        replay.finish(&self.replica.database, &self.replica.agent.task(task)).await?;
        Ok(replay.into_task())
    }

    async fn list(&self, query: &TaskQuery) -> Result<TaskPage, A2AError> {
        listing::page(&self.replica, query).await
    }

    async fn webhooks(&self, task: &StorageKey) -> Result<Vec<Webhook>, A2AError> {
        let sql = "SELECT COALESCE(w.webhooks, '[]') FROM a2a_tasks t
                   LEFT JOIN a2a_webhooks w ON w.task = t.task WHERE t.task = $1";
        let rows = self.replica.database.read(sql, &cells![&self.replica.agent.task(task)]).await?;
        webhooks_from(rows.first().ok_or_else(|| A2AError::task_not_found(task.id()))?.text(0))
    }

    async fn messages(
        &self,
        context: &StorageKey,
        count: usize,
    ) -> Result<Vec<Arc<Message>>, A2AError> {
        let sql = "SELECT message FROM a2a_messages WHERE context = $1 ORDER BY id DESC LIMIT $2";
        let context = self.replica.agent.context(context);
        let rows = self.replica.database.read(sql, &cells![&context, count]).await?;
        rows.iter().rev().map(|row| decode(row.text(0)).map(Arc::new)).collect()
    }

    fn is_writable(&self) -> bool {
        self.replica.is_well()
    }

    async fn sweep(&self) {
        self.replica.wakes.forget_unwatched();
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
