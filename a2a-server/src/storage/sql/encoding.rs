//! The stored forms. A change to any of them needs a migration.

use a2akit_core::protocol::Version;
use a2akit_core::{
    A2AError, CancelTaskRequest, ErrorKind, Event, Id, SendMessageRequest,
    TaskPushNotificationConfig, TaskState, Timestamp, json,
};
use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::storage::{Answer, Commit, Errand, Lease, Outcome, Release, StorageKey, Webhook};

/// Output up to this size shares its row with other events, and so is read by a list that skips it.
const MIXED_ROW_BYTES: usize = 4096;

pub(super) type Key = [u8; 16];

fn hash(parts: &[&str]) -> Key {
    let mut digest = Context::new(&SHA256);
    for part in parts {
        digest.update(&(part.len() as u64).to_be_bytes());
        digest.update(part.as_bytes());
    }
    digest.finish().as_ref().first_chunk().copied().unwrap_or_default()
}

pub(super) fn request_hash(request: &SendMessageRequest) -> Key {
    hash(&[&encode(request)])
}

/// The agent whose rows these are.
pub(super) struct Agent {
    pub(super) name: String,
}

impl Agent {
    pub(super) fn task(&self, key: &StorageKey) -> Key {
        hash(&["task", &self.name, key.owner(), key.id()])
    }

    pub(super) fn context(&self, key: &StorageKey) -> Key {
        hash(&["context", &self.name, key.owner(), key.id()])
    }

    pub(super) fn retry_key(&self, key: &StorageKey) -> Key {
        hash(&["retry", &self.name, key.owner(), key.id()])
    }

    /// Stands for all of one caller's tasks.
    pub(super) fn scope(&self, owner: &Id) -> Key {
        hash(&["scope", &self.name, owner])
    }

    /// The name of its notifications' channel.
    pub(super) fn channel(&self) -> String {
        format!("a2a_{:032x}", u128::from_be_bytes(hash(&["channel", &self.name])))
    }
}

pub(super) fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the model's maps have string keys")
}

pub(super) fn decode<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, A2AError> {
    json::read(text).map_err(|cause| {
        A2AError::new(ErrorKind::Internal, "a record in the agent's store is damaged")
            .with_source(cause)
    })
}

/// A state's number in the protocol.
pub(super) fn state_number(state: TaskState) -> i64 {
    state as i64
}

/// Events that share a row.
pub(super) struct Run {
    pub(super) first_version: u64,
    pub(super) last_version: u64,
    pub(super) is_output: bool,
    pub(super) lines: String,
}

fn runs_of(events: &[Event], after: u64) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for (event, version) in events.iter().zip(after + 1..) {
        let (line, is_output) = (encode(event), matches!(event, Event::ArtifactUpdate(_)));
        let fits = |run: &&mut Run| {
            run.is_output == is_output
                || is_output && run.lines.len() + line.len() < MIXED_ROW_BYTES
        };
        match runs.last_mut().filter(fits) {
            Some(run) => {
                run.lines.extend(["\n", &line]);
                run.last_version = version;
            }
            None => {
                runs.push(Run {
                    first_version: version,
                    last_version: version,
                    is_output,
                    lines: line,
                });
            }
        }
    }
    runs
}

/// A task's new place in lists.
pub(super) struct Head {
    pub(super) scope: Key,
    pub(super) earlier_state: Option<TaskState>,
    pub(super) state: TaskState,
    pub(super) status_time: i64,
    pub(super) bytes: usize,
}

/// A commit in its stored form. Its sender encodes it, so that the committer need not.
pub(super) struct Rows {
    pub(super) name: StorageKey,
    pub(super) task: Key,
    pub(super) context: Key,
    pub(super) is_new_task: bool,
    pub(super) head: Option<Head>,
    pub(super) runs: Vec<Run>,
    pub(super) messages: Vec<String>,
    pub(super) webhooks: Option<String>,
    pub(super) answer: Option<(Key, String)>,
    pub(super) lease: Option<Lease>,
    pub(super) release: Option<Release>,
    pub(super) is_new_work: bool,
}

impl Rows {
    pub(super) fn of(commit: Commit, agent: &Agent) -> Self {
        let head = commit.events.iter().rev().find_map(Event::status).map(|status| Head {
            scope: agent.scope(commit.task.owner()),
            earlier_state: commit.earlier_state,
            state: status.state,
            status_time: status.timestamp.map_or(0, Timestamp::unix_millis),
            bytes: commit.size.bytes,
        });
        let stored = |webhooks: Vec<Webhook>| {
            encode(&webhooks.into_iter().map(StoredWebhook::from).collect::<Vec<_>>())
        };
        Self {
            task: agent.task(&commit.task),
            context: agent.context(&commit.context),
            name: commit.task,
            is_new_task: commit.version == 0,
            head,
            runs: runs_of(&commit.events, commit.version),
            messages: commit.messages.iter().map(encode).collect(),
            webhooks: commit.webhooks.map(stored),
            answer: commit
                .answer
                .map(|it| (agent.retry_key(&it.0), encode(&StoredOutcome::from(it.1)))),
            lease: commit.lease,
            release: commit.release,
            is_new_work: commit.is_new_work,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.runs.iter().map(|run| &run.lines).chain(&self.messages).map(String::len).sum()
    }
}

#[derive(Serialize, Deserialize)]
struct StoredWebhook {
    config: TaskPushNotificationConfig,
    is_v0_3: bool,
    is_behind: bool,
    posted: u64,
}

impl From<Webhook> for StoredWebhook {
    fn from(Webhook { config, version, is_behind, posted }: Webhook) -> Self {
        Self { config, is_v0_3: version == Version::V0_3, is_behind, posted }
    }
}

impl From<StoredWebhook> for Webhook {
    fn from(StoredWebhook { config, is_v0_3, is_behind, posted }: StoredWebhook) -> Self {
        Self {
            config,
            version: if is_v0_3 { Version::V0_3 } else { Version::V1_0 },
            is_behind,
            posted,
        }
    }
}

pub(super) fn webhooks_from(text: &str) -> Result<Vec<Webhook>, A2AError> {
    Ok(decode::<Vec<StoredWebhook>>(text)?.into_iter().map(Webhook::from).collect())
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredOutcome {
    Task(Id),
    Message { context_id: Id, message_id: Id },
    Error { code: i64, reason: String, message: String },
}

impl From<Outcome> for StoredOutcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Ok(Answer::Task(task_id)) => Self::Task(task_id),
            Ok(Answer::Message { context_id, message_id }) => {
                Self::Message { context_id, message_id }
            }
            Err(error) => Self::Error {
                code: error.kind().code(),
                reason: error.kind().reason().into(),
                message: error.message().into(),
            },
        }
    }
}

pub(super) fn outcome_from(text: &str) -> Outcome {
    match decode(text)? {
        StoredOutcome::Task(task_id) => Ok(Answer::Task(task_id)),
        StoredOutcome::Message { context_id, message_id } => {
            Ok(Answer::Message { context_id, message_id })
        }
        StoredOutcome::Error { code, reason, message } => {
            Err(A2AError::new(ErrorKind::from_code(code, Some(&reason)), message))
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredErrand {
    Turn,
    Cancel(CancelTaskRequest),
    SetWebhook(StoredWebhook),
    RemoveWebhook(Id),
}

pub(super) fn encode_errand(errand: Errand) -> String {
    encode(&match errand {
        Errand::Turn => StoredErrand::Turn,
        Errand::Cancel(metadata) => {
            StoredErrand::Cancel(CancelTaskRequest { metadata, ..Default::default() })
        }
        Errand::SetWebhook(webhook) => StoredErrand::SetWebhook(webhook.into()),
        Errand::RemoveWebhook(id) => StoredErrand::RemoveWebhook(id),
    })
}

pub(super) fn errand_from(text: &str) -> Result<Errand, A2AError> {
    Ok(match decode(text)? {
        StoredErrand::Turn => Errand::Turn,
        StoredErrand::Cancel(request) => Errand::Cancel(request.metadata),
        StoredErrand::SetWebhook(webhook) => Errand::SetWebhook(webhook.into()),
        StoredErrand::RemoveWebhook(id) => Errand::RemoveWebhook(id),
    })
}
