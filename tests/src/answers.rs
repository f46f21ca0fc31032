//! An agent that gives its answers in the shapes of other frameworks, for every reader of ours.

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::FakeAgent;

/// One way to give an answer. The agent gives it for a message that is its name.
#[derive(Clone, Debug)]
pub struct AnswerSample {
    /// The message that asks for it.
    pub name: &'static str,
    /// The text that a user should see.
    pub answer: &'static str,
    /// Text that the stream takes back, which a terminal has printed by then.
    pub retracted: Option<&'static str>,
    /// The stored task.
    task: Value,
    /// The stream, after its opening task.
    events: Vec<Value>,
    /// Whether a blocking send waits for the task.
    waits: bool,
}

fn text(text: &str) -> Value {
    json!({"text": text})
}

fn said(id: &str, parts: Value) -> Value {
    json!({"messageId": id, "role": "ROLE_AGENT", "parts": parts})
}

fn asked() -> Value {
    json!({"messageId": "u", "role": "ROLE_USER", "parts": [text("How warm?")]})
}

fn status(state: &str, message: Value) -> Value {
    json!({"state": format!("TASK_STATE_{state}"), "message": message})
}

fn update(state: &str, message: Value) -> Value {
    json!({"statusUpdate": {"taskId": "t", "contextId": "c", "status": status(state, message)}})
}

fn artifact(parts: Value) -> Value {
    json!({"artifactId": "a", "parts": parts})
}

fn chunk(parts: Value, append: bool) -> Value {
    json!({"artifactUpdate": {"taskId": "t", "artifact": artifact(parts), "append": append}})
}

impl AnswerSample {
    /// A task in this state, streamed as its artifacts and then its status.
    fn new(name: &'static str, answer: &'static str, status: Value, artifacts: &[Value]) -> Self {
        let chunks = artifacts.iter().map(|it| json!({"artifactUpdate": {"artifact": it}}));
        let events = chunks.chain([json!({"statusUpdate": {"status": status}})]).collect();
        let task = json!({"id": "t", "contextId": "c", "status": status, "artifacts": artifacts});
        Self { name, answer, retracted: None, task, events, waits: true }
    }

    fn completed(name: &'static str, parts: Value) -> Self {
        Self::new(name, "Ten degrees.", status("COMPLETED", Value::Null), &[artifact(parts)])
    }

    fn streamed_as(self, events: impl IntoIterator<Item = Value>) -> Self {
        let last = self.events.last().cloned();
        Self { events: events.into_iter().chain(last).collect(), ..self }
    }

    /// A task that has said these messages as progress, and has nothing else.
    fn in_history(name: &'static str, answer: &'static str, messages: &[Value]) -> Self {
        let mut sample = Self::new(name, answer, status("COMPLETED", Value::Null), &[]);
        let earlier = [said("old", json!([text("An earlier answer.")])), asked()];
        sample.task["history"] = [&earlier, messages].concat().into();
        sample.streamed_as(messages.iter().map(|message| update("WORKING", message.clone())))
    }

    /// Every sample.
    pub fn all() -> Vec<Self> {
        let ten = "Ten degrees.";
        let whole = || json!([text(ten)]);
        let says = |id, words| said(id, json!([text(words)]));
        let thought = json!({"text": "Let me see.", "metadata": {"adk_thought": true}});
        let tool_call =
            json!({"data": {"name": "measure"}, "metadata": {"adk_type": "function_call"}});
        let ends_saying = |name, parts: Value, artifacts: &[Value]| {
            Self::new(name, ten, status("COMPLETED", said("m", parts)), artifacts)
        };
        let asks = |name, answer, message, artifacts: &[Value]| {
            Self::new(name, answer, status("INPUT_REQUIRED", message), artifacts)
        };
        let chunks =
            || [chunk(json!([text("Ten ")]), true), chunk(json!([text("degrees.")]), true)];
        let interrupt = json!({"artifactId": "q", "name": "Interrupt", "parts": [{"data": {"id": "1", "value": "Where?"}}]});
        let adk_question = json!({
            "data": {"id": "1", "name": "adk_request_input", "args": {"message": "Where?"}},
            "metadata": {"adk_type": "function_call", "adk_is_long_running": true},
        });
        let old_form = json!({"artifactId": "a", "parts": [
            {"kind": "text", "text": ten}, {"kind": "file", "file": {"bytes": "YQ=="}},
        ]});
        let halves = [json!([text("Warm <first>")]), json!([text("<second> today")])];
        let cut_emoji = artifact(json!([halves[0][0], halves[1][0]]));
        let done = || status("COMPLETED", Value::Null);
        vec![
            Self::in_history("history", ten, &[says("m", ten)]),
            Self::in_history(
                "history-after-progress",
                ten,
                &[says("p", "Measuring"), says("m", ten)],
            ),
            Self::in_history("history-in-chunks", ten, &[says("m", "Ten "), says("m", "degrees.")]),
            Self::in_history("history-growing", ten, &[says("m", "Ten "), says("m", ten)]),
            Self::in_history(
                "history-then-thought",
                ten,
                &[says("m", ten), said("n", json!([thought]))],
            ),
            Self::in_history("history-of-an-earlier-turn", "", &[]),
            Self::in_history(
                "history-in-tokens",
                ten,
                &[says("m", "Ten"), says("n", " deg"), says("o", "rees.")],
            ),
            Self::in_history(
                "history-in-tokens-then-whole",
                ten,
                &[says("m", "Ten "), says("n", "degrees."), says("o", ten)],
            ),
            Self::in_history(
                "history-growing-twice",
                ten,
                &[says("m", "Ten "), says("n", "Ten deg"), says("o", ten)],
            ),
            Self::in_history("history-not-streamed", ten, &[says("m", ten)]).streamed_as([]),
            Self::completed("artifact-not-streamed", whole()).streamed_as([]),
            ends_saying("status", whole(), &[]),
            ends_saying("status-repeats", whole(), &[artifact(whole())]),
            ends_saying(
                "status-repeats-in-lines",
                json!([text("Ten"), text("degrees.")]),
                &[artifact(whole())],
            ),
            ends_saying("status-remarks", json!([text("Done.")]), &[artifact(whole())]),
            ends_saying(
                "status-beside-thought",
                json!([thought, text(ten)]),
                &[artifact(json!([thought]))],
            ),
            ends_saying("status-beside-empty-artifact", whole(), &[artifact(json!([text("")]))]),
            Self::completed("thought", json!([thought, text(ten)])),
            Self::completed("tool-call", json!([tool_call, text(ten)])),
            Self::completed("thought-in-chunks", json!([thought, thought, text(ten)])).streamed_as(
                [chunk(json!([thought]), true), chunk(json!([thought]), true)]
                    .into_iter()
                    .chain(chunks()),
            ),
            Self::completed("stored-in-chunks", json!([text("Ten "), text("degrees.")]))
                .streamed_as(chunks()),
            Self::completed("chunks-then-whole", whole())
                .streamed_as(chunks().into_iter().chain([chunk(whole(), false)])),
            Self::completed("chunks-then-task", whole()).streamed_as(chunks().into_iter().chain([
                json!({"task": {"id": "t", "status": done(), "artifacts": [artifact(whole())]}}),
            ])),
            Self::completed("chunks-around-progress", whole()).streamed_as({
                let [first, second] = chunks();
                [first, update("WORKING", says("p", "Measuring")), second]
            }),
            Self::completed("growing", whole()).streamed_as(
                ["Ten", "Ten deg", ten].map(|so_far| chunk(json!([text(so_far)]), false)),
            ),
            Self {
                retracted: Some("Two degrees."),
                ..Self::completed("replaced", whole()).streamed_as([
                    chunk(json!([text("Two degrees.")]), false),
                    chunk(whole(), false),
                ])
            },
            Self { waits: false, ..Self::completed("does-not-wait", whole()) },
            Self { events: Vec::new(), ..Self::completed("stream-stops-early", whole()) },
            Self {
                events: vec![
                    json!({"kind": "status-update", "taskId": "t", "status": {"state": "working"}}),
                    json!({"taskId": "t", "artifact": old_form}),
                    json!({"kind": "status-update", "taskId": "t", "status": done(), "final": true}),
                ],
                ..Self::new("bare-events", ten, done(), std::slice::from_ref(&old_form))
            },
            Self::new("old-words", ten, json!({"state": "completed"}), &[old_form]),
            Self::new("cut-emoji", "Warm 🌞 today", done(), &[cut_emoji])
                .streamed_as(halves.map(|parts| chunk(parts, true))),
            Self::new(
                "data",
                r#"{"degrees":10}"#,
                done(),
                &[artifact(json!([{"data": {"degrees": 10}}]))],
            ),
            Self::new("after-an-interrupt", ten, done(), &[interrupt.clone(), artifact(whole())]),
            asks(
                "question-in-data",
                r#"{"need":"city"}"#,
                said("m", json!([{"data": {"need": "city"}}])),
                &[],
            ),
            asks("question-as-call", "Where?", said("m", json!([adk_question])), &[]),
            asks("question-as-interrupt", "Where?", Value::Null, &[interrupt]),
            asks(
                "question-repeated",
                "Where?",
                says("m", "Where?"),
                &[artifact(json!([text("Where?")]))],
            ),
        ]
    }

    /// An agent that gives this answer to any message. Its card has a relative URL.
    pub async fn agent(&self) -> FakeAgent {
        let sample = self.clone();
        FakeAgent::start(move |request, _| sample.reply(request.method())).await
    }

    /// The card of [`agent`](Self::agent), with this URL.
    pub fn card(url: &str) -> Value {
        let interface = json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
        json!({
            "name": "Samples", "description": "Gives one answer", "version": "1", "url": url,
            "supportedInterfaces": [interface], "capabilities": {"streaming": true},
            "skills": [{"id": "answer", "name": "Answer", "description": "Answers"}],
        })
    }

    fn reply(&self, method: &str) -> Response {
        let submitted =
            json!({"id": "t", "contextId": "c", "status": status("SUBMITTED", Value::Null)});
        let result =
            |result: &Value| json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string();
        let mut media_type = "application/json";
        let body = match method {
            "" => Self::card("/rpc").to_string(),
            "SendMessage" => {
                result(&json!({"task": if self.waits { &self.task } else { &submitted }}))
            }
            "GetTask" => result(&self.task),
            "SendStreamingMessage" => {
                media_type = "text/event-stream";
                let opening = json!({"task": submitted});
                let events = [&opening].into_iter().chain(&self.events);
                events.map(|event| format!("data: {}\n\n", result(event))).collect()
            }
            _ => {
                json!({"id": 1, "error": {"code": -32601, "message": "no such method"}}).to_string()
            }
        };
        // No Rust string can hold half an emoji.
        let body = body.replace("<first>", "\\ud83c").replace("<second>", "\\udf1e");
        ([("content-type", media_type)], body).into_response()
    }
}
