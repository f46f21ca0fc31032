//! The scripted agent's scripts, as the SDK's streams of events.

use std::time::Duration;

use a2a::*;
use futures::stream::{self, BoxStream, StreamExt};

pub type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

/// Makes the events of one task.
#[derive(Clone)]
pub struct Turn {
    pub task_id: String,
    pub context_id: String,
}

impl Turn {
    pub fn execute(self, message: Message, is_answer: bool) -> Events {
        let text = message.text().unwrap_or_default().to_owned();
        let words: Vec<&str> = text.split(' ').collect();
        match words[..] {
            _ if is_answer => {
                ready([self.chunk(text.clone(), false, true), self.end(TaskState::Completed)])
            }
            ["echo", ..] => reply(message.parts),
            ["weigh"] => {
                let weights = message.parts.iter().map(|part| match &part.content {
                    PartContent::Raw(bytes) => bytes.len(),
                    _ => 0,
                });
                reply(vec![Part::text(weights.sum::<usize>().to_string())])
            }
            ["ask"] => {
                let question = Message::new(Role::Agent, vec![Part::text("What is the answer?")]);
                ready([self.begin(), self.update(TaskState::InputRequired, Some(question))])
            }
            ["stream", chunks] => self.count(chunks.parse().unwrap(), 0),
            ["stream", chunks, gap] => self.count(chunks.parse().unwrap(), gap.parse().unwrap()),
            _ => ready([self.end(TaskState::Rejected)]),
        }
    }

    pub fn cancel(self) -> Events {
        ready([self.end(TaskState::Canceled)])
    }

    fn count(self, chunks: u64, gap_ms: u64) -> Events {
        let (first, last) = (ready([self.begin()]), ready([self.end(TaskState::Completed)]));
        let chunks = stream::iter(0..chunks).then(move |index| {
            let chunk = self.chunk(format!("{index} "), index > 0, index == chunks - 1);
            async move {
                tokio::time::sleep(Duration::from_millis(gap_ms)).await;
                Ok(chunk)
            }
        });
        first.chain(chunks).chain(last).boxed()
    }

    fn begin(&self) -> StreamResponse {
        StreamResponse::Task(Task {
            id: self.task_id.clone(),
            context_id: self.context_id.clone(),
            status: TaskStatus { state: TaskState::Working, message: None, timestamp: None },
            artifacts: None,
            history: None,
            metadata: None,
        })
    }

    fn end(&self, state: TaskState) -> StreamResponse {
        self.update(state, None)
    }

    fn update(&self, state: TaskState, message: Option<Message>) -> StreamResponse {
        StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id: self.task_id.clone(),
            context_id: self.context_id.clone(),
            status: TaskStatus { state, message, timestamp: None },
            metadata: None,
        })
    }

    fn chunk(&self, text: String, append: bool, is_last: bool) -> StreamResponse {
        StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id: self.task_id.clone(),
            context_id: self.context_id.clone(),
            artifact: super::convert(
                a2akit::json!({"artifactId": "result", "parts": [{"text": text}]}),
            ),
            append: Some(append),
            last_chunk: Some(is_last),
            metadata: None,
        })
    }
}

fn reply(parts: Vec<Part>) -> Events {
    ready([StreamResponse::Message(Message::new(Role::Agent, parts))])
}

fn ready<const N: usize>(events: [StreamResponse; N]) -> Events {
    stream::iter(events.map(Ok)).boxed()
}
