//! Calls over raw JSON-RPC, so that no client mends a stream or repeats a send. Each records what
//! it is shown, and any error that a fault does not excuse.

use std::sync::Arc;
use std::time::Duration;

use a2akit::ErrorKind;
use a2akit_tests::{Raw, envelope};
use reqwest::Response;
use serde_json::{Value, json};

use crate::record::Record;
use crate::sighting::{Sighting, Snapshot, items, string};

/// It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Why a call has no result.
#[derive(Debug, PartialEq)]
pub enum Miss {
    /// The server says that the call never ran.
    Refused,
    /// Another try may work, though this one may have run.
    Transient,
    /// The task has ended already.
    Ended,
    /// A violation, which has been recorded.
    Wrong,
}

/// A replica, or the balancer.
pub struct Door {
    raw: Raw,
    keeps_connections: bool,
    record: Arc<Record>,
}

impl Door {
    pub fn new(url: String, keeps_connections: bool, record: Arc<Record>) -> Self {
        Self { raw: Raw::new(url), keeps_connections, record }
    }

    async fn post(&self, call: &Value, key: Option<&str>) -> Result<Response, Miss> {
        let mut request = self.raw.post(call).timeout(PATIENCE);
        if let Some(key) = key {
            request = request.header("Idempotency-Key", key);
        }
        if !self.keeps_connections {
            request = request.header("Connection", "close");
        }
        request.send().await.map_err(|error| self.broken(call, &error))
    }

    fn wrong(&self, call: &Value, what: impl std::fmt::Display) -> Miss {
        self.record.violation(format!("{call} got {what}"));
        Miss::Wrong
    }

    fn broken(&self, call: &Value, error: &reqwest::Error) -> Miss {
        if error.is_timeout() {
            return self.wrong(call, "stuck");
        }
        self.record.count("connections lost or refused");
        Miss::Transient
    }

    fn result(&self, call: &Value, reply: &[u8]) -> Result<Value, Miss> {
        let parsed = serde_json::from_slice::<Value>(reply);
        let mut reply = parsed.map_err(|_| self.wrong(call, String::from_utf8_lossy(reply)))?;
        let Some(error) = reply.get("error") else { return Ok(reply["result"].take()) };
        let reason = items(&error["data"]).find_map(|detail| detail["reason"].as_str());
        let kind = ErrorKind::from_code(error["code"].as_i64().unwrap_or_default(), reason);
        if kind.is_transient() {
            self.record.count("retryable errors");
            return Err(Miss::Refused);
        }
        if kind == ErrorKind::OutcomeUnknown {
            if !items(&error["data"]).any(|detail| detail["metadata"]["taskId"].is_string()) {
                return Err(self.wrong(call, format!("{error}, which names no task")));
            }
            self.record.count("unknown outcomes");
            return Err(Miss::Transient);
        }
        let message = string(&error["message"]);
        let ending =
            message.strip_prefix("task ").and_then(|it| it.split_once(" has already ended as "));
        let (id, state) = ending.ok_or_else(|| self.wrong(call, error))?;
        self.record.of_task(id, |shown| shown.endings.push(state.to_uppercase()));
        Err(Miss::Ended)
    }

    pub async fn call(
        &self,
        method: &str,
        params: Value,
        key: Option<&str>,
    ) -> Result<Value, Miss> {
        let call = envelope(method, params);
        let body = self.post(&call, key).await?.bytes().await;
        self.result(&call, &body.map_err(|error| self.broken(&call, &error))?)
    }

    pub fn note(&self, task: &Value) -> Snapshot {
        let task = Snapshot::read(task);
        self.record.of_task(&task.id, |shown| shown.answers.push(task.clone()));
        task
    }

    pub async fn send(&self, params: &Value, key: Option<&str>) -> Result<Snapshot, Miss> {
        let reply = self.call("SendMessage", params.clone(), key).await;
        if key.is_none() && reply == Err(Miss::Refused) {
            self.record.note_retryable(string(&params["message"]["messageId"]));
        }
        Ok(self.note(&reply?["task"]))
    }

    pub async fn get(&self, id: &str) -> Result<Snapshot, Miss> {
        Ok(self.note(&self.call("GetTask", json!({"id": id}), None).await?))
    }

    pub async fn cancel(&self, id: &str) -> Result<Snapshot, Miss> {
        Ok(self.note(&self.call("CancelTask", json!({"id": id}), None).await?))
    }

    pub async fn page(&self, mut query: Value) -> Result<Page, Miss> {
        query["includeArtifacts"] = true.into();
        let page = self.call("ListTasks", query, None).await?;
        Ok(Page {
            tasks: items(&page["tasks"]).map(|task| self.note(task)).collect(),
            total: page["totalSize"].as_u64().unwrap_or_default() as usize,
            next: string(&page["nextPageToken"]),
        })
    }

    pub async fn open(&self, method: &str, params: Value) -> Result<Stream<'_>, Miss> {
        let call = envelope(method, params);
        let response = self.post(&call, None).await?;
        if response.headers().get("content-type").is_none_or(|it| it != "text/event-stream") {
            let body = response.bytes().await.map_err(|error| self.broken(&call, &error))?;
            let result = self.result(&call, &body)?;
            return Err(self.wrong(&call, result));
        }
        let mut events = Events { door: self, call, response, unread: Vec::new() };
        match events.next().await? {
            Some((id, first @ Sighting::Task(_))) => Ok(Stream { id, seen: vec![first], events }),
            first => Err(self.wrong(&events.call, format!("a stream that opens with {first:?}"))),
        }
    }
}

pub struct Page {
    pub tasks: Vec<Snapshot>,
    pub total: usize,
    pub next: String,
}

struct Events<'a> {
    door: &'a Door,
    call: Value,
    response: Response,
    unread: Vec<u8>,
}

impl Events<'_> {
    async fn next(&mut self) -> Result<Option<(String, Sighting)>, Miss> {
        let Self { door, call, response, unread } = self;
        loop {
            while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = unread.drain(..=end).collect();
                if let Some(reply) = line.strip_prefix(b"data: ") {
                    let event = door.result(call, reply)?;
                    return Sighting::read(&event).map(Some).ok_or_else(|| door.wrong(call, event));
                }
            }
            match response.chunk().await.map_err(|error| door.broken(call, &error))? {
                Some(bytes) => unread.extend_from_slice(&bytes),
                None => return Ok(None),
            }
        }
    }
}

/// A stream that has shown its task.
#[must_use]
pub struct Stream<'a> {
    pub id: String,
    seen: Vec<Sighting>,
    events: Events<'a>,
}

impl Stream<'_> {
    /// Gives the number of updates, if the stream has ended without an error.
    pub async fn read_to_end(mut self) -> Result<usize, Miss> {
        let door = self.events.door;
        let outcome = loop {
            match self.events.next().await {
                Ok(Some((id, sighting))) if id == self.id => self.seen.push(sighting),
                Ok(None) if self.is_settled() => break Ok(self.seen.len() - 1),
                Ok(other) => {
                    let what = format!("{other:?} after {:?} of {}", self.seen.last(), self.id);
                    break Err(door.wrong(&self.events.call, what));
                }
                Err(miss) => break Err(miss),
            }
        };
        door.record.count(if outcome.is_ok() { "streams read to the end" } else { "streams cut" });
        door.record.of_task(&self.id, |shown| shown.streams.push(self.seen));
        outcome
    }

    fn is_settled(&self) -> bool {
        self.seen.last().and_then(Sighting::status).is_some_and(|status| !status.is_running())
    }
}

/// Tries for as long as the miss is transient. `attempt` is given the number of earlier tries.
pub async fn persist<T, F: Future<Output = Result<T, Miss>>>(
    record: &Record,
    what: &str,
    attempt: impl Fn(usize) -> F,
) -> Result<T, Miss> {
    let (began, mut tries) = (tokio::time::Instant::now(), 0);
    while began.elapsed() < PATIENCE {
        match attempt(tries).await {
            Err(Miss::Refused | Miss::Transient) => tokio::time::sleep(RETRY_PAUSE).await,
            outcome => return outcome,
        }
        tries += 1;
    }
    record.violation(format!("it never happened: {what}"));
    Err(Miss::Wrong)
}
