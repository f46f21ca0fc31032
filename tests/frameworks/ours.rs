//! a2akit's side: two registered agents that follow the script, and the client.

use a2akit::prelude::*;
use a2akit::{
    Answer, Conversation, FinishReason, ModelRequest, ScriptedModel, ScriptedReply, ServerHandle,
    json,
};
use a2akit_tests::{BrokerKind, TestBroker, soon, start};

pub struct Agents {
    pub executor: ServerHandle,
    pub llm: ServerHandle,
    _broker: TestBroker,
}

impl Agents {
    pub async fn start() -> Self {
        let broker = TestBroker::start(BrokerKind::Embedded).await;
        let card = AgentCard::new("Atlas", "Knows capitals", "1.0.0").skill(AgentSkill::new(
            "capitals",
            "Capitals",
            "Names a country's capital",
        ));
        let executor = A2AServer::new(executor_fn(execute), card.clone());
        let look_up = tool_fn("look_up", "Looks at a map", |_: LookUp| async { Ok("Paris") });
        let llm = AIAgent::new(ScriptedModel::from_fn(reply), "scripted").tool(look_up);
        let llm = A2AServer::new(llm, card);
        Self {
            executor: start(executor.registry(broker.url(), "com.example/demo/executor")).await,
            llm: start(llm.registry(broker.url(), "com.example/demo/llm")).await,
            _broker: broker,
        }
    }
}

fn file() -> Part {
    Part::raw("Lyon").filename("city.txt").media_type("text/plain")
}

async fn execute(context: RequestContext, events: SessionEventProcessor) -> Result<()> {
    let text = context.text();
    // A framework that starts a new task for the answer must repeat the request with it.
    if text.contains("France") && (text.contains("#ask") || context.task().is_some()) {
        events.artifact("answer", "France has Paris.").await?;
    } else if text.contains("#ask") {
        return events.input_required("Which country?").await;
    } else if text.contains("#plain") {
        return events.send_message("It is Paris.").await;
    } else if text.contains("#stream") {
        let mut writer = events.artifact_writer("answer");
        for token in ["It ", "is ", "Par"] {
            writer.write(token).await?;
        }
        writer.finish("is.").await?;
    } else if text.contains("#file") {
        let has_file = context.message().parts.iter().any(|part| part.as_raw() == file().as_raw());
        let answer = if has_file { "The file says Lyon." } else { "No file came." };
        events.artifact("answer", answer).await?;
    } else if text.contains("#report") {
        events.artifact("answer", vec![Part::text("It is Paris."), file()]).await?;
    } else if text.contains("#fail") {
        return events.fail("the model is down").await;
    } else {
        return events.send_message("That is not in the script.").await;
    }
    events.complete().await
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct LookUp {}

fn reply(request: &ModelRequest) -> ScriptedReply {
    let seen = format!("{:?}", request.messages);
    if seen.contains("#ask") && seen.contains("France") {
        ScriptedReply::text("France has Paris.")
    } else if seen.contains("#ask") {
        ScriptedReply::call("ask_user", json!({"question": "Which country?"}))
    } else if seen.contains("#stream") && !seen.contains("look_up") {
        // Neither these words nor the tool's progress belong in the answer.
        ScriptedReply::text("Let me see. ").and_call("look_up", json!({}))
    } else if seen.contains("#file") {
        ScriptedReply::text(if seen.contains("Lyon") {
            "The file says Lyon."
        } else {
            "No file came."
        })
    } else if seen.contains("#fail") {
        ScriptedReply::text("It is").finish(FinishReason::Length)
    } else if seen.contains('#') {
        ScriptedReply::text("It is Paris.")
    } else {
        ScriptedReply::text("That is not in the script.")
    }
}

/// Talks to the agent at `url`, and gives what our user saw after each turn.
pub async fn converse(url: &str, turns: &[&str], stream: bool) -> Vec<String> {
    let client = soon(A2AClient::connect(url)).await.expect("the card can be read");
    let mut chat = client.conversation();
    let mut seen = Vec::new();
    for text in turns {
        let mut parts = vec![Part::text(*text)];
        if *text == "#file" {
            parts.push(file());
        }
        let answer = if stream {
            soon(streamed(&mut chat, parts)).await
        } else {
            soon(chat.ask(parts)).await.map(|reply| shown(&reply.answer())).map_err(Into::into)
        };
        seen.push(answer.unwrap_or_else(|error| format!("[error: {error}]")));
    }
    seen
}

async fn streamed(chat: &mut Conversation, parts: Vec<Part>) -> Result<String> {
    let mut events = chat.stream(parts).await?;
    while let Some(event) = events.try_next().await? {
        if let Event::Message(message) = event {
            return Ok(shown(&message.answer()));
        }
    }
    let task = events.into_task().expect("a stream has a message or a task");
    if task.state() == TaskState::Failed {
        bail!("{}", task.text());
    }
    Ok(shown(&task.answer()))
}

fn shown(answer: &Answer<'_>) -> String {
    let mut text = answer.text().trim_end_matches('\n').to_owned();
    for file in answer.parts().filter_map(Part::as_raw) {
        text += &format!("[file: {}]", String::from_utf8_lossy(file));
    }
    text
}
