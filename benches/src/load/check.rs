//! Checks that each reply is the right one. It shares no type with any server under test.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

const COMPLETED: &str = "TASK_STATE_COMPLETED";

#[derive(Deserialize)]
struct Reply<T> {
    id: Option<u64>,
    result: Option<T>,
    error: Option<Box<serde_json::Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
enum Event<'a> {
    Message { role: &'a str, parts: [Part<'a>; 1] },
    Task(Task<'a>),
    StatusUpdate { status: Status<'a> },
    ArtifactUpdate { artifact: Artifact<'a> },
}

#[derive(Deserialize)]
struct Task<'a> {
    id: &'a str,
    status: Status<'a>,
    #[serde(default)]
    artifacts: Vec<Artifact<'a>>,
}

#[derive(Deserialize)]
struct Status<'a> {
    state: &'a str,
}

#[derive(Deserialize)]
struct Artifact<'a> {
    #[serde(borrow)]
    parts: [Part<'a>; 1],
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

fn result<'a, T: Deserialize<'a>>(json: &'a [u8], request_id: u64) -> Result<T> {
    // Checking the UTF-8 once is quicker than serde_json's check of each string.
    let json = str::from_utf8(json)?;
    let reply: Reply<T> =
        serde_json::from_str(json).with_context(|| format!("unexpected reply {json:.300}"))?;
    if let Some(error) = reply.error {
        bail!("error {error}");
    }
    ensure!(reply.id == Some(request_id), "request {request_id} got the id {:?}", reply.id);
    reply.result.context("a reply has no result")
}

/// Checks for an agent's Message that holds `text`.
pub fn echo(json: &[u8], request_id: u64, text: &str) -> Result<()> {
    match result(json, request_id)? {
        Event::Message { role: "ROLE_AGENT", parts: [part] } if part.text == text => Ok(()),
        _ => bail!("the reply is not an agent's message with the text that was sent"),
    }
}

/// Checks for the outcome of the `task` script, and returns the task's id.
pub fn new_task(json: &[u8], request_id: u64) -> Result<&str> {
    match result(json, request_id)? {
        Event::Task(task) => completed(&task),
        _ => bail!("the reply is not a task"),
    }
}

/// Checks GetTask's reply for the `task` script's task with the id `task_id`.
pub fn stored_task(json: &[u8], request_id: u64, task_id: &str) -> Result<()> {
    ensure!(completed(&result(json, request_id)?)? == task_id, "the reply is another task");
    Ok(())
}

fn completed<'a>(task: &Task<'a>) -> Result<&'a str> {
    ensure!(task.status.state == COMPLETED, "the task is {}", task.status.state);
    match &task.artifacts[..] {
        [Artifact { parts: [part] }] if part.text == "ok" => Ok(task.id),
        _ => bail!("the task's output is not one artifact with the text `ok`"),
    }
}

/// Follows the event stream of the `stream` script: each chunk once, in order, and then the end.
pub struct Stream {
    request_id: u64,
    unfinished_line: Vec<u8>,
    chunks: u32,
    completed: bool,
}

impl Stream {
    pub fn new(request_id: u64) -> Self {
        Self { request_id, unfinished_line: Vec::new(), chunks: 0, completed: false }
    }

    /// Takes the next bytes of the stream, which may be cut anywhere.
    pub fn read(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if self.unfinished_line.is_empty() {
                self.line(&bytes[..end])?;
            } else {
                let mut line = std::mem::take(&mut self.unfinished_line);
                line.extend_from_slice(&bytes[..end]);
                self.line(&line)?;
            }
            bytes = &bytes[end + 1..];
        }
        self.unfinished_line.extend_from_slice(bytes);
        Ok(())
    }

    fn line(&mut self, line: &[u8]) -> Result<()> {
        let Some(json) = line.strip_prefix(b"data:") else {
            return Ok(());
        };
        ensure!(!self.completed, "an event came after the task had completed");
        match result(json, self.request_id)? {
            Event::ArtifactUpdate { artifact: Artifact { parts: [Part { text }] } } => {
                let number = text.strip_suffix(' ').and_then(|number| number.parse().ok());
                ensure!(number == Some(self.chunks), "chunk {} is {text:?}", self.chunks);
                self.chunks += 1;
            }
            Event::Task(Task { status, .. }) | Event::StatusUpdate { status } => {
                self.completed = status.state == COMPLETED;
            }
            Event::Message { .. } => bail!("a message came in a task's stream"),
        }
        Ok(())
    }

    /// Checks that the stream was whole.
    pub fn end(self, chunks: u32) -> Result<()> {
        ensure!(self.chunks == chunks, "{} of {chunks} chunks came", self.chunks);
        ensure!(self.completed, "the stream ended before the task had completed");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn reply(result: Value) -> Vec<u8> {
        json!({"jsonrpc": "2.0", "id": 7, "result": result}).to_string().into_bytes()
    }

    fn follow(numbers: &[u32], state: &str) -> Result<()> {
        let chunk =
            |n| json!({"artifactUpdate": {"artifact": {"parts": [{"text": format!("{n} ")}]}}});
        let end = json!({"statusUpdate": {"status": {"state": state}}});
        let mut stream = Stream::new(7);
        for event in numbers.iter().map(chunk).chain([end]) {
            let frame = [&b": comment\ndata: "[..], &reply(event), b"\n\n"].concat();
            frame.chunks(5).try_for_each(|piece| stream.read(piece))?;
        }
        stream.end(3)
    }

    #[test]
    fn only_a_whole_stream_passes() {
        follow(&[0, 1, 2], COMPLETED).unwrap();
        for numbers in [&[0, 1][..], &[0, 2, 1], &[0, 1, 1, 2], &[0, 1, 2, 3]] {
            assert!(follow(numbers, COMPLETED).is_err(), "{numbers:?}");
        }
        assert!(follow(&[0, 1, 2], "TASK_STATE_FAILED").is_err());
    }

    #[test]
    fn an_echo_must_answer_its_own_request() {
        let json = reply(json!({"message": {"role": "ROLE_AGENT", "parts": [{"text": "echo a"}]}}));
        echo(&json, 7, "echo a").unwrap();
        assert!(echo(&json, 8, "echo a").is_err());
        assert!(echo(&json, 7, "echo b").is_err());
        let error = echo(br#"{"id":7,"error":{"code":-32603}}"#, 7, "echo a").unwrap_err();
        assert!(error.to_string().contains("-32603"));
    }

    #[test]
    fn a_task_must_be_completed_with_its_output() {
        let task = |state, text| {
            let artifact = json!({"parts": [{"text": text}]});
            json!({"id": "t", "status": {"state": state}, "artifacts": [artifact]})
        };
        assert_eq!(new_task(&reply(json!({"task": task(COMPLETED, "ok")})), 7).unwrap(), "t");
        assert!(stored_task(&reply(task(COMPLETED, "ok")), 7, "other").is_err());
        assert!(stored_task(&reply(task(COMPLETED, "no")), 7, "t").is_err());
        assert!(stored_task(&reply(task("TASK_STATE_WORKING", "ok")), 7, "t").is_err());
    }
}
