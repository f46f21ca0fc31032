//! What an observer is shown of a task, read from the JSON without the types under test.

use serde_json::Value;

pub const SUBMITTED: &str = "TASK_STATE_SUBMITTED";
pub const WORKING: &str = "TASK_STATE_WORKING";
pub const WAITING: &str = "TASK_STATE_INPUT_REQUIRED";
pub const COMPLETED: &str = "TASK_STATE_COMPLETED";
pub const FAILED: &str = "TASK_STATE_FAILED";
pub const CANCELED: &str = "TASK_STATE_CANCELED";

pub fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(holder: &Value) -> String {
    items(&holder["parts"]).filter_map(|part| part["text"].as_str()).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Said {
    pub id: String,
    pub text: String,
}

impl Said {
    pub fn read(message: &Value) -> Self {
        Self { id: string(&message["messageId"]), text: text(message) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub state: String,
    pub time: String,
    pub message: Option<Said>,
}

impl Status {
    fn read(status: &Value) -> Self {
        let (state, time) = (string(&status["state"]), string(&status["timestamp"]));
        Self { state, time, message: status.get("message").map(Said::read) }
    }

    pub fn is_running(&self) -> bool {
        [SUBMITTED, WORKING].contains(&&*self.state)
    }

    pub fn has_ended(&self) -> bool {
        !self.is_running() && self.state != WAITING
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub id: String,
    pub status: Status,
    pub output: String,
    pub history: Vec<Said>,
}

impl Snapshot {
    pub fn read(task: &Value) -> Self {
        Self {
            id: string(&task["id"]),
            status: Status::read(&task["status"]),
            output: items(&task["artifacts"]).map(text).collect(),
            history: items(&task["history"]).map(Said::read).collect(),
        }
    }

    /// Every chunk of the scripted agent but a task's last ends with its only space.
    pub fn chunks(&self) -> impl Iterator<Item = &str> {
        self.output.split_inclusive(' ')
    }
}

#[derive(Clone, Debug)]
pub enum Sighting {
    Task(Snapshot),
    Status(Status),
    Chunk(String),
}

impl Sighting {
    /// An event of a stream or of a webhook, with its task's id.
    pub fn read(event: &Value) -> Option<(String, Self)> {
        if let Some(task) = event.get("task") {
            return Some((string(&task["id"]), Self::Task(Snapshot::read(task))));
        }
        if let Some(update) = event.get("statusUpdate") {
            return Some((
                string(&update["taskId"]),
                Self::Status(Status::read(&update["status"])),
            ));
        }
        let update = event.get("artifactUpdate")?;
        Some((string(&update["taskId"]), Self::Chunk(text(&update["artifact"]))))
    }

    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Task(Snapshot { status, .. }) | Self::Status(status) => Some(status),
            Self::Chunk(_) => None,
        }
    }
}
