//! Reads the events of a response.

use std::collections::VecDeque;
use std::mem;

use a2akit_core::{A2AError, json};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{API, CALL_MARK, TEXT_MARK};
use crate::model::http::Errors;
use crate::model::openai::stream::{ReadEvents, extend_refusal, usage};
use crate::schema::parse;
use crate::{FinishReason, ModelEvent, Reasoning, ToolCall};

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(default, rename = "type")]
    kind: String,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<Response<'a>>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    incomplete_details: Option<IncompleteDetails>,
}

#[derive(Deserialize)]
struct IncompleteDetails {
    reason: Option<String>,
}

#[derive(Default)]
pub(in crate::model::openai) struct Reader {
    model: String,
    token_limit: Option<u64>,
    /// The output items so far, as they go back to the server.
    items: Vec<Value>,
    /// Whether the text that arrives is the model's comment on its work, and not its answer.
    is_commentary: bool,
    refusal: String,
}

impl ReadEvents for Reader {
    fn read(
        &mut self,
        json: &str,
        output: &mut VecDeque<ModelEvent>,
        errors: &Errors,
    ) -> Result<(), A2AError> {
        let event: Event = json::read(json).map_err(|cause| errors.unreadable(cause))?;
        let delta = || {
            let delta = event.delta.map_or("null", RawValue::get);
            json::read::<String>(delta).map_err(|cause| errors.unreadable(cause))
        };
        let item = event.item.map_or("null", RawValue::get);
        let read_item = || parse(item).map_err(|cause| errors.unreadable(cause));
        match event.kind.as_str() {
            "response.output_text.delta" if !self.is_commentary => {
                output.push_back(ModelEvent::Text(delta()?));
            }
            "response.refusal.delta" => extend_refusal(&mut self.refusal, &delta()?),
            "response.output_item.added" => {
                self.is_commentary = read_item()?["phase"] == "commentary";
                output.push_back(ModelEvent::Buffered(0));
            }
            "response.output_item.done" => self.end_item(read_item()?, item.len(), output),
            "response.completed" | "response.incomplete" | "response.failed" => {
                let response = event.response.unwrap_or_default();
                return self.finish(&event.kind, response, output, errors);
            }
            kind if kind == "error" || event.error.is_some() => return Err(errors.broke_off(json)),
            // Other deltas come again, whole, when their item is done.
            _ => output.push_back(ModelEvent::Buffered(0)),
        }
        Ok(())
    }
}

impl Reader {
    pub(in crate::model::openai) fn new(model: &str, token_limit: Option<u64>) -> Self {
        Self { model: model.to_owned(), token_limit, ..Self::default() }
    }

    fn end_item(&mut self, mut item: Value, bytes: usize, output: &mut VecDeque<ModelEvent>) {
        let text = |key: &str| item[key].as_str().unwrap_or_default().to_owned();
        match item["type"].as_str() {
            Some("function_call") => {
                let (id, name, arguments) = (text("call_id"), text("name"), text("arguments"));
                let call = ToolCall { id, name, arguments, ..ToolCall::default() };
                output.extend([ModelEvent::Buffered(bytes), ModelEvent::ToolCall(call)]);
                self.items.push(json!({"mark": CALL_MARK}));
            }
            Some("message") if item["phase"] != "commentary" => {
                self.items.push(json!({"mark": TEXT_MARK, "phase": item["phase"]}));
            }
            _ => {
                // The status is only for output, and servers refuse it in some input items.
                if let Value::Object(fields) = &mut item {
                    fields.retain(|key, value| key != "status" && !value.is_null());
                }
                output.push_back(ModelEvent::Buffered(bytes));
                self.items.push(item);
            }
        }
    }

    fn finish(
        &mut self,
        kind: &str,
        response: Response<'_>,
        output: &mut VecDeque<ModelEvent>,
        errors: &Errors,
    ) -> Result<(), A2AError> {
        let counts = response.usage.and_then(|counts| usage(counts, "input", "output"));
        output.extend(counts.map(ModelEvent::Usage));
        // llama.cpp calls a response completed even if it has run into the limit.
        let is_at_limit =
            counts.zip(self.token_limit).is_some_and(|(it, limit)| it.output >= limit);
        let cause = response.incomplete_details.and_then(|details| details.reason);
        let reason = match (kind, cause.as_deref()) {
            ("response.failed", _) => {
                return Err(errors.broke_off(response.error.map_or("", RawValue::get)));
            }
            (_, Some("content_filter")) => FinishReason::Refused(mem::take(&mut self.refusal)),
            _ if !self.refusal.is_empty() => FinishReason::Refused(mem::take(&mut self.refusal)),
            ("response.incomplete", _) => FinishReason::Length,
            _ if is_at_limit => FinishReason::Length,
            _ => FinishReason::Done,
        };
        let is_plain_mark = |item: &Value| item["mark"].is_string() && item["phase"].is_null();
        if !self.items.iter().all(is_plain_mark) {
            let items = mem::take(&mut self.items).into();
            output.push_back(ModelEvent::Reasoning(Reasoning::new(API, &self.model, items)));
        }
        output.push_back(ModelEvent::Finish(reason));
        Ok(())
    }
}
