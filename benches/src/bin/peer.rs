//! The scripted agent's `echo`, `task`, `stream` and `hold` on the official Rust SDK, at its fastest.

use std::{sync::Arc, time::Duration};

use a2a::{
    A2AError, Artifact, Message, Part, Role, StreamResponse, TaskArtifactUpdateEvent, TaskState,
    TaskStatus, TaskStatusUpdateEvent,
};
use a2a_server::{
    AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore,
    jsonrpc::jsonrpc_router,
};
use axum::Router;
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct Scripted;

impl AgentExecutor for Scripted {
    fn execute(&self, mut context: ExecutorContext) -> Events {
        let Some(message) = context.message.take() else {
            return only(Err(A2AError::invalid_params("no message")));
        };
        let mut words = message.text().unwrap_or_default().split(' ');
        match words.next() {
            Some("echo") => {
                let mut reply = Message::new(Role::Agent, message.parts);
                reply.context_id = Some(context.context_id);
                only(Ok(StreamResponse::Message(reply)))
            }
            Some("task") => {
                let artifact = chunk(&context, "ok".to_owned(), false, true);
                task(&context, stream::iter([artifact]))
            }
            Some("stream") => {
                let mut number = || words.next().map_or(Ok(0), str::parse);
                match (number(), number()) {
                    (Ok(count), Ok(gap)) => counted(context, count, Duration::from_millis(gap)),
                    _ => only(Err(A2AError::invalid_params("stream takes whole numbers"))),
                }
            }
            Some("hold") => task(&context, stream::pending()),
            _ => only(Err(A2AError::invalid_params("unknown script"))),
        }
    }

    fn cancel(&self, context: ExecutorContext) -> Events {
        only(Ok(status(&context, TaskState::Canceled)))
    }
}

fn only(event: Result<StreamResponse, A2AError>) -> Events {
    stream::iter([event]).boxed()
}

fn counted(context: ExecutorContext, count: u64, gap: Duration) -> Events {
    let context = Arc::new(context);
    let ids = Arc::clone(&context);
    let chunks = stream::iter(0..count).then(move |index| {
        let chunk = chunk(&ids, format!("{index} "), index > 0, index + 1 == count);
        async move {
            if gap.is_zero() || index == 0 {
                // The SDK buffers 32 events and fails the stream of a reader that is further behind.
                tokio::task::yield_now().await;
            } else {
                tokio::time::sleep(gap).await;
            }
            chunk
        }
    });
    task(&context, chunks)
}

/// Works, sends `chunks`, and completes.
fn task(
    context: &ExecutorContext,
    chunks: impl Stream<Item = StreamResponse> + Send + 'static,
) -> Events {
    let working = stream::iter([status(context, TaskState::Working)]);
    let completed = stream::iter([status(context, TaskState::Completed)]);
    working.chain(chunks).chain(completed).map(Ok).boxed()
}

fn status(context: &ExecutorContext, state: TaskState) -> StreamResponse {
    let (task_id, context_id) = context.task_info();
    let status = TaskStatus { state, message: None, timestamp: None };
    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id,
        context_id,
        status,
        metadata: None,
    })
}

fn chunk(context: &ExecutorContext, text: String, append: bool, last: bool) -> StreamResponse {
    let (task_id, context_id) = context.task_info();
    StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
        task_id,
        context_id,
        artifact: Artifact {
            artifact_id: "output".to_owned(),
            name: None,
            description: None,
            parts: vec![Part::text(text)],
            metadata: None,
            extensions: None,
        },
        append: Some(append),
        last_chunk: Some(last),
        metadata: None,
    })
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let handler = DefaultRequestHandler::new(Scripted, InMemoryTaskStore::new());
    a2akit_benches::serve(Router::new().nest("/a2a", jsonrpc_router(Arc::new(handler)))).await
}
