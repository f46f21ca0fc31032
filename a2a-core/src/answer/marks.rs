//! How other frameworks mark what is not their result: reasoning, tool calls and questions.

use serde::Deserialize;

use crate::{Artifact, Data, Part};

impl Part {
    /// Whether the agent has marked this part as its model's reasoning, as Google ADK and
    /// pydantic-ai do.
    pub fn is_reasoning(&self) -> bool {
        let is_set = |key| self.metadata.get(key).is_some_and(|flag| *flag == true);
        let kind = || self.metadata.get("type").and_then(|kind| kind.as_str());
        !self.metadata.is_empty()
            && (is_set("adk_thought") || is_set("thought") || kind() == Some("thinking"))
    }

    /// Google ADK records each tool call and its result as a data part.
    pub(super) fn is_tool_record(&self) -> bool {
        let kind = self.metadata.get("adk_type").and_then(|kind| kind.as_str());
        // A long-running call is one that the caller has to answer.
        matches!(kind, Some("function_call" | "function_response"))
            && self.metadata.get("adk_is_long_running").is_none_or(|flag| *flag != true)
    }
}

impl Artifact {
    /// LangGraph asks its question in such an artifact, and leaves that in the task afterwards.
    pub(super) fn is_question(&self) -> bool {
        self.name.as_deref() == Some("Interrupt")
            && self.parts.iter().all(|part| part.as_json().is_some_and(Data::is_object))
    }
}

/// The words of a question that LangGraph or Google ADK has wrapped in data.
pub(super) fn question_in(data: &Data) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Interrupt {
        #[serde(rename = "id")]
        _id: String,
        value: String,
    }
    #[derive(Deserialize)]
    struct Call {
        name: String,
        args: Arguments,
    }
    #[derive(Deserialize)]
    struct Arguments {
        message: String,
    }
    if !data.is_object() {
        return None;
    }
    let call = || data.parse::<Call>().ok().filter(|call| call.name == "adk_request_input");
    let interrupt = data.parse::<Interrupt>().ok();
    interrupt.map(|it| it.value).or_else(|| call().map(|call| call.args.message))
}
