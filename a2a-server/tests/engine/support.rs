use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub use a2akit_core::TaskState::*;
pub use a2akit_core::*;
pub use a2akit_server::storage::*;
pub use a2akit_server::*;
pub use anyhow::Result;
use async_trait::async_trait;
pub use futures::{StreamExt, TryStreamExt};
pub use tokio::time::{Duration, Instant, sleep, sleep_until};

/// The least time that a timer tells apart.
pub const TICK: Duration = Duration::from_millis(1);
/// How often the engine looks for what has stalled or expired.
pub const UPKEEP: Duration = Duration::from_secs(5);

pub type Events = futures::stream::BoxStream<'static, Result<Event, A2AError>>;

pub async fn seconds(count: u64) {
    sleep(Duration::from_secs(count)).await;
}

pub fn server(executor: impl AgentExecutor) -> A2AServer {
    A2AServer::new(executor, AgentCard::default())
}

pub fn agent<Turn>(
    execute: impl Fn(RequestContext, SessionEventProcessor) -> Turn + Send + Sync + 'static,
) -> LocalAgent
where
    Turn: Future<Output = Result<()>> + Send,
{
    LocalAgent::new(executor_fn(execute))
}

/// Does each word of the message in turn. A number is a wait in seconds, and a word that it does
/// not know is a chunk.
pub fn obedient() -> impl AgentExecutor {
    executor_fn(|context, events| async move {
        for word in context.text().split(' ') {
            match word {
                "work" => events.status(Working).await?,
                "ask" => events.input_required("?").await?,
                "auth" => events.auth_required("log in").await?,
                "done" => events.complete().await?,
                "say" => events.send_message("said").await?,
                "hold" => std::future::pending().await,
                "error" => anyhow::bail!("internal detail"),
                "panic" => std::panic::resume_unwind(Box::new("internal detail")),
                _ => match word.parse() {
                    Ok(count) => sleep(Duration::from_secs_f64(count)).await,
                    Err(_) => events.send_task_event(chunk(word)).await?,
                },
            }
        }
        Ok(())
    })
}

pub fn chunk(text: &str) -> TaskArtifactUpdateEvent {
    TaskArtifactUpdateEvent::new(Artifact::new(text).id("out")).append(true)
}

pub fn to(task: &Task, text: &str) -> Message {
    Message::user(text).task_id(&task.id)
}

pub async fn run(agent: &LocalAgent, request: impl Into<SendMessageRequest>) -> Task {
    agent.send_message(request).await.unwrap().task().expect("a task").clone()
}

pub async fn start(agent: &LocalAgent, message: impl Into<Message>) -> Task {
    run(agent, SendMessageRequest::new(message).return_immediately()).await
}

/// A stream in words: `[state]` for the Task, the state of each update, and each chunk.
pub async fn told(events: Events) -> String {
    let word = |event: Result<Event, A2AError>| match event {
        Ok(Event::Task(task)) => format!("[{}{}]", task.state(), output(&task)),
        Ok(Event::StatusUpdate(update)) => update.status.state.to_string(),
        Ok(other) => other.text().into_owned(),
        Err(error) => format!("{:?}!", error.kind()),
    };
    events.map(word).collect::<Vec<_>>().await.join(" ")
}

pub fn output(task: &Task) -> String {
    task.artifacts
        .iter()
        .flat_map(|it| &it.parts)
        .map(|it| format!(" {}", it.as_text().unwrap()))
        .collect()
}

pub fn history(task: &Task) -> Vec<String> {
    task.history.iter().map(|message| message.text().into_owned()).collect()
}

#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    pub fn add(&self) -> usize {
        self.0.fetch_add(1, SeqCst) + 1
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }
}

/// A store that takes its time, as a database does, and refuses the appends in a range.
#[derive(Default)]
pub struct SlowStorage {
    pub memory: InMemoryStorage,
    pub appends: Counter,
    pub refused: std::ops::Range<usize>,
}

async fn round_trip() {
    sleep(Duration::from_millis(300)).await;
}

#[async_trait]
impl Storage for SlowStorage {
    async fn commit(&self, commit: Commit) -> Result<Committed, A2AError> {
        round_trip().await;
        let refused = commit.events.iter().filter(|_| self.refused.contains(&self.appends.add()));
        if refused.count() > 0 {
            return Err(A2AError::new(ErrorKind::Unavailable, "the disk is full"));
        }
        let committed = self.memory.commit(commit).await;
        round_trip().await;
        committed
    }

    async fn get(&self, task: &StorageKey) -> Result<Option<StoredTask>, A2AError> {
        round_trip().await;
        let stored = self.memory.get(task).await;
        round_trip().await;
        stored
    }

    async fn head(&self, task: &StorageKey) -> Result<Option<TaskHead>, A2AError> {
        self.memory.head(task).await
    }

    async fn entries(
        &self,
        task: &StorageKey,
        prefix: &str,
    ) -> Result<Vec<(String, String)>, A2AError> {
        self.memory.entries(task, prefix).await
    }

    async fn changes(&self, task: &StorageKey, after: u64) -> Result<Changes, A2AError> {
        self.memory.changes(task, after).await
    }

    async fn owners_of(&self, task_id: &Id) -> Result<Vec<Id>, A2AError> {
        self.memory.owners_of(task_id).await
    }

    async fn due(&self, now: Timestamp, limit: usize) -> Result<DueTasks, A2AError> {
        self.memory.due(now, limit).await
    }

    fn now(&self) -> Timestamp {
        self.memory.now()
    }

    async fn set_webhook(&self, task: &StorageKey, webhook: Webhook) -> Result<(), A2AError> {
        self.memory.set_webhook(task, webhook).await
    }

    async fn remove_webhook(&self, task: &StorageKey, id: &Id) -> Result<(), A2AError> {
        self.memory.remove_webhook(task, id).await
    }

    async fn claim_webhooks(
        &self,
        limit: usize,
        skipped_owners: &[Id],
    ) -> Result<Vec<(StorageKey, Webhook)>, A2AError> {
        self.memory.claim_webhooks(limit, skipped_owners).await
    }

    async fn update_webhook(
        &self,
        task: &StorageKey,
        id: &Id,
        progress: WebhookProgress,
    ) -> Result<Option<Webhook>, A2AError> {
        self.memory.update_webhook(task, id, progress).await
    }

    async fn list(&self, query: &TaskQuery) -> Result<TaskPage, A2AError> {
        self.memory.list(query).await
    }

    async fn webhooks(&self, task: &StorageKey) -> Result<Vec<Webhook>, A2AError> {
        self.memory.webhooks(task).await
    }

    async fn messages(
        &self,
        context: &StorageKey,
        count: usize,
    ) -> Result<Vec<Arc<Message>>, A2AError> {
        self.memory.messages(context, count).await
    }
}
