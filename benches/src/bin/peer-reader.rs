//! The official Rust SDK's client. For each number on standard input, it reads and checks a stream
//! of that many chunks from the JSON-RPC endpoint in its argument, and then prints an empty line.

use std::{env, io};

use a2a::{Message, Part, Role, SendMessageRequest, StreamResponse, TaskState};
use a2a_client::{A2AClient, jsonrpc::JsonRpcTransport};
use a2akit_benches::Counting;
use anyhow::{Context, Result, bail};
use futures::TryStreamExt;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let endpoint = env::args().nth(1).context("give the endpoint's URL")?;
    let client = A2AClient::new(JsonRpcTransport::new(Default::default(), endpoint));
    for line in io::stdin().lines() {
        read(&client, line?.parse()?).await?;
        println!();
    }
    Ok(())
}

async fn read(client: &A2AClient<JsonRpcTransport>, chunks: u32) -> Result<()> {
    let message = Message::new(Role::User, vec![Part::text(format!("stream {chunks}"))]);
    let request = SendMessageRequest { message, configuration: None, metadata: None, tenant: None };
    let mut events = client.send_streaming_message(&request).await?;
    let mut counting = Counting::default();
    while let Some(event) = events.try_next().await? {
        let status = match event {
            StreamResponse::ArtifactUpdate(update) => {
                let text = update.artifact.parts.first().and_then(Part::as_text);
                counting.chunk(text.unwrap_or_default())?;
                continue;
            }
            StreamResponse::Task(task) => task.status,
            StreamResponse::StatusUpdate(update) => update.status,
            StreamResponse::Message(_) => bail!("a message came in a task's stream"),
        };
        counting.status(status.state == TaskState::Completed)?;
    }
    counting.end(chunks)
}
