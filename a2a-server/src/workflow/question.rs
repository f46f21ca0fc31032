//! Questions to the caller.

use std::time::Duration;

use a2akit_core::{Id, Message, Part, StepKind};
use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use super::operation::{Operation, perform};
use super::prompt::Prompt;
use super::{Configurable, StepErrorKind, StepName, Workflow};

/// A question that has not been asked. See [`Workflow::ask`].
pub type QuestionFuture<'a, T> = Configurable<'a, QuestionOptions, T>;

/// The options of a [`QuestionFuture`].
#[derive(Debug, Default)]
pub struct QuestionOptions {
    limit: Option<Duration>,
}

impl<T> QuestionFuture<'_, T> {
    /// Gives up after this long, with [`StepErrorKind::DeadlinePassed`].
    pub fn within(mut self, limit: Duration) -> Self {
        self.options.limit = Some(limit);
        self
    }
}

impl Workflow {
    /// Asks the caller, and waits for an answer that fits `T`. After one that does not, it says why
    /// and asks again.
    ///
    /// An answer is a data part, or text: any text for a `String`, `yes` or `no` for a `bool`, a
    /// variant's name for an enum, and otherwise JSON, such as a number.
    pub fn ask<'a, T: DeserializeOwned + Send + 'a>(
        &'a self,
        name: impl Into<StepName>,
        question: impl Into<Message>,
    ) -> QuestionFuture<'a, T> {
        self.question(name, question.into(), read_answer::<T>)
    }

    /// Asks the caller, and gives the answer's parts as they are, files included.
    pub fn ask_parts(
        &self,
        name: impl Into<StepName>,
        question: impl Into<Message>,
    ) -> QuestionFuture<'_, Vec<Part>> {
        self.question(name, question.into(), |answer| json_of(&answer.parts))
    }

    fn question<'a, T: DeserializeOwned + Send + 'a>(
        &'a self,
        name: impl Into<StepName>,
        question: Message,
        read: Reader,
    ) -> QuestionFuture<'a, T> {
        let name = self.full_name(name);
        Configurable::new(move |options| {
            perform(&self.run, name, StepKind::Question, move |operation| {
                ask(operation, options, question, read)
            })
        })
    }
}

/// Gives the JSON to record for an answer, or says why it does not fit.
type Reader = fn(&Message) -> Result<Box<RawValue>, String>;

async fn ask<T: DeserializeOwned>(
    mut operation: Operation<'_>,
    options: QuestionOptions,
    mut question: Message,
    read: Reader,
) -> Result<T> {
    let run = operation.run;
    operation.begin_wait(options.limit).await;
    let deadline = operation.record.deadline;
    if let Some(answer) = run.inbox.take_answer(&question_id(&operation), deadline) {
        match read(&answer.message) {
            Ok(json) => {
                operation.record.details.insert("answeredBy".into(), answer.record.sender.into());
                return operation.finish(json).await;
            }
            Err(problem) => {
                operation.record.add_error(problem);
                operation.record.attempts += 1;
                operation.save().await;
            }
        }
    }
    if let Some(problem) = operation.record.errors.last() {
        question.parts.insert(0, Part::text(format!("That answer does not fit: {problem}.")));
    }
    question.message_id = question_id(&operation);
    run.wait_for_person(Prompt::Question(question), deadline).await;
    let message = "nobody answered in time".to_owned();
    operation.finish_with_error(StepErrorKind::DeadlinePassed, message).await
}

fn question_id(operation: &Operation<'_>) -> Id {
    let round = operation.record.attempts.to_string();
    operation.run.keys.derive(&["question", operation.name(), &round])
}

fn read_answer<T: DeserializeOwned>(answer: &Message) -> Result<Box<RawValue>, String> {
    let mut problems = Vec::new();
    for reading in readings(answer) {
        match serde_json::from_str::<T>(&reading) {
            Ok(_) => return RawValue::from_string(reading).map_err(|problem| problem.to_string()),
            Err(problem) => problems.push(problem),
        }
    }
    // "A field is missing" or "the number is too large" says more than "it is a string".
    let problem = problems.iter().min_by_key(|it| it.to_string().starts_with("invalid type"));
    let Some(problem) = problem else { return Err("it has no text or data".into()) };
    // The position is in JSON that the caller may never have written.
    let position = format!(" at line {} column {}", problem.line(), problem.column());
    Err(problem.to_string().replace(&position, ""))
}

/// The JSON texts that an answer may mean, the most literal first.
fn readings(answer: &Message) -> Vec<String> {
    let data = answer.parts.iter().filter_map(Part::as_json);
    let mut readings: Vec<String> = data.map(|data| data.json().to_owned()).collect();
    let text = answer.text();
    let trimmed = text.trim();
    if trimmed.is_empty() {
        return readings;
    }
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let is_json = serde_json::from_str::<&RawValue>(trimmed).is_ok();
    let lowercase = trimmed.to_lowercase();
    readings.extend([quoted(&text), quoted(trimmed), quoted(&lowercase)]);
    match lowercase.trim_end_matches(['.', '!']) {
        "yes" | "y" | "true" => readings.push("true".into()),
        "no" | "n" | "false" => readings.push("false".into()),
        _ if is_json => readings.push(trimmed.to_owned()),
        _ => {}
    }
    readings
}

fn json_of(value: &impl Serialize) -> Result<Box<RawValue>, String> {
    to_raw_value(value).map_err(|problem| problem.to_string())
}
