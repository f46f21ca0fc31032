//! An agent for tests and benchmarks. The first word of a message chooses what it does.
//!
//! | Text | The agent |
//! |---|---|
//! | `echo …` | replies with one message that holds the same parts |
//! | `weigh` | replies with the number of bytes in the message's files |
//! | `task` | works, adds one artifact with the text `ok`, and completes |
//! | `sleep MS` | does the same after a wait |
//! | `stream N [MS]` | works, sends N chunks of one artifact MS apart, and completes |
//! | `hold` | works until it is cancelled |
//! | `ask` | asks for input, and completes with the answer as its artifact |
//! | `linger MS` | does the same, and goes on running for MS after its question |
//! | `fail`, `panic` | works, then returns an error or panics |
//! | `quit` | works, then returns with the task unfinished |
//! | `silent` | returns without sending anything |

use std::time::Duration;

use a2akit::prelude::*;
use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Serves the scripted agent.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
}

/// Serves the agent with the options of the command line.
#[tokio::main]
pub async fn main() -> Result<()> {
    Args::parse().server.serve(server(), "com.example/demo/scripted").await
}

/// The agent with its card.
pub fn server() -> A2AServer {
    let card = AgentCard::new("Scripted", "Does what the first word of a message says", "0.1.0")
        .skill(AgentSkill::new("scripted", "Scripted", "Runs a script").examples(["stream 5 200"]));
    A2AServer::new(executor_fn(execute), card)
}

/// Runs the script that the message names.
pub async fn execute(context: RequestContext, events: SessionEventProcessor) -> Result<()> {
    if context.task().is_some() {
        events.artifact("answer", context.text()).await?;
        return events.complete().await;
    }
    let parts = &context.message().parts;
    let mut words = parts.iter().find_map(Part::as_text).unwrap_or_default().split_whitespace();
    let script = words.next().unwrap_or_default();
    match script {
        "echo" => return events.send_message(parts.clone()).await,
        "weigh" => {
            let weight: usize = parts.iter().filter_map(Part::as_raw).map(|file| file.len()).sum();
            return events.send_message(weight.to_string()).await;
        }
        "ask" => return events.input_required("What is the answer?").await,
        "linger" => {
            events.input_required("What is the answer?").await?;
            pause(number(words.next())?).await;
            return Ok(());
        }
        "silent" => return Ok(()),
        "task" | "sleep" | "stream" | "hold" | "fail" | "panic" | "quit" => {}
        _ => return events.reject("Begin with echo, task, sleep, stream, hold or ask.").await,
    }

    events.status(TaskState::Working).await?;
    match script {
        "stream" => stream(&events, number(words.next())?, number(words.next())?).await?,
        "hold" => std::future::pending().await,
        "fail" => bail!("internal detail"),
        "panic" => panic!("internal detail"),
        "quit" => return Ok(()),
        "sleep" => {
            pause(number(words.next())?).await;
            events.artifact("result", "ok").await?;
        }
        _ => events.artifact("result", "ok").await?,
    }
    events.complete().await
}

async fn stream(events: &SessionEventProcessor, chunks: u64, gap_ms: u64) -> Result<()> {
    let Some(last) = chunks.checked_sub(1) else { return Ok(()) };
    let mut writer = events.artifact_writer("count");
    for index in 0..last {
        writer.write(format!("{index} ")).await?;
        pause(gap_ms).await;
    }
    writer.finish(format!("{last} ")).await
}

async fn pause(milliseconds: u64) {
    if milliseconds > 0 {
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    }
}

fn number(word: Option<&str>) -> Result<u64, A2AError> {
    let parsed = word.map_or(Ok(0), str::parse);
    parsed.map_err(|_| A2AError::invalid_param("message.parts", "the script takes whole numbers"))
}
