//! The agent for the A2A project's conformance kit, which chooses a behaviour by how a message's id
//! begins. `docs/compatibility.md` has the result.

use std::time::Duration;

use a2akit::prelude::*;
use a2akit::{Authenticator, Caller, json};
use axum::http::HeaderMap;
use clap::Parser;

/// Long enough for the kit to subscribe to the task while it runs.
const SUBSCRIBE_TIME: Duration = Duration::from_secs(4);

/// Serves the agent for the conformance kit, on loopback.
#[derive(Parser)]
struct Args {
    /// The port to listen on
    #[arg(long, default_value_t = 8080)]
    port: u16,
}

/// The kit sends no credentials, yet asks for the extended card. So everyone is one known caller,
/// which is why this agent cannot be told to listen beyond loopback.
struct Everyone;

#[async_trait]
impl Authenticator for Everyone {
    async fn authenticate(&self, _: &HeaderMap) -> Result<Caller, A2AError> {
        Ok(Caller::new("kit"))
    }

    fn describe(&self, _: &mut AgentCard) {}
}

#[tokio::main]
async fn main() -> Result<()> {
    let card = AgentCard::new("Conformance", "Answers the A2A conformance kit", "0.1.0")
        .input_modes(["text/plain", "application/json"])
        .skill(
            AgentSkill::new("scenarios", "Scenarios", "Acts on the message's id").tags(["test"]),
        );
    let extended = card.clone().skill(AgentSkill::new("extra", "Extra", "Is on the extended card"));
    A2AServer::new(executor_fn(execute), card)
        .advertise_grpc()
        .authenticator(Everyone)
        .extended_card(extended)
        .allow_webhook_host("127.0.0.1")
        // The kit wants a pure 1.0 card, though it names no version.
        .without_v0_3()
        .serve(("127.0.0.1", Args::parse().port))
        .await
}

async fn execute(context: RequestContext, events: SessionEventProcessor) -> Result<()> {
    let id = &context.message().message_id;
    let is = |scenario: &str| id.strip_prefix("tck-").is_some_and(|id| id.starts_with(scenario));
    if is("message-response") {
        return events.send_message("Direct message response").await;
    }
    if is("input-required") {
        return events.status(TaskState::InputRequired).await;
    }
    if is("reject-task") {
        return events.reject("rejected").await;
    }

    events.status(TaskState::Working).await?;
    if id.starts_with("test-resubscribe") {
        tokio::time::sleep(SUBSCRIBE_TIME).await;
    } else if is("stream-artifact-chunked") {
        let mut writer = events.artifact_writer("output");
        writer.write("chunk-1 ").await?;
        writer.finish("chunk-2").await?;
    } else if let Some((_, part)) = outputs()?.into_iter().find(|(scenario, _)| is(scenario)) {
        events.artifact("output", part).await?;
    }
    events.send_message("Hello from TCK").await
}

/// The artifact that each scenario expects. The first that fits is taken.
fn outputs() -> Result<Vec<(&'static str, Part)>> {
    let file = |part: Part| part.filename("output.txt").media_type("text/plain");
    Ok(vec![
        ("artifact-text", Part::text("Generated text content")),
        ("artifact-file-url", file(Part::url("https://example.com/output.txt"))),
        ("artifact-file", file(Part::raw("output"))),
        ("artifact-data", Part::data(&json!({"key": "value", "count": 42}))?),
        ("stream-001", Part::text("Stream hello from TCK")),
        ("stream-003", Part::text("Stream task lifecycle")),
        ("stream-ordering", Part::text("Ordered output")),
        ("stream-artifact-text", Part::text("Streamed text content")),
        ("stream-artifact-file", file(Part::raw("output"))),
    ])
}
