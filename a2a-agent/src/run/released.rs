//! Goes on with a task that version 0.1 has left waiting. It has no journal, only a record of format 1.

use a2akit_core::{Message, Part};
use anyhow::{Context, Result};

use super::Run;
use super::calls::Call;
use super::toolbox::{Action, PlannedCall};
use super::transcript::Transcript;
use crate::memory::{OpenQuestion, Record};
use crate::peers::PeerTarget;
use crate::{ChatMessage, ToolRequest};

impl Run<'_> {
    /// Takes `answer` for the record's first question, and then asks the others one at a time.
    pub(crate) async fn resume_record(&mut self, record: Record, answer: Vec<Part>) -> Result<()> {
        let flow = self.flow.clone().context("only a task can be resumed")?;
        let plans = Vec::from_iter(record.questions.iter().map(|it| plan(it, &record.messages)));
        self.transcript = Transcript::resumed(record.messages);
        let mut first_answer = Some(answer);
        for (index, (question, plan)) in record.questions.iter().zip(&plans).enumerate() {
            let call = Call { run: self, plan, index };
            let answer = match first_answer.take() {
                Some(answer) => answer,
                None => flow.ask_parts(call.step_name("question"), question.text.as_str()).await?,
            };
            let result = match &question.asker {
                None => call.take_answer(answer).await?,
                Some(task) => {
                    let mut message = Message::user(answer).task_id(&task.id);
                    message.context_id.clone_from(&task.context_id);
                    let said = message.text().into_owned();
                    let target = PeerTarget::Addresses(vec![task.address.clone()]);
                    let mut reply = call.call_peer(&target, message).await?;
                    reply.add_earlier_question(&question.exchange, &question.text, &said);
                    call.end_with_peer(reply).await?
                }
            };
            self.add_result(plan, result);
        }
        Ok(())
    }
}

fn plan(question: &OpenQuestion, messages: &[ChatMessage]) -> PlannedCall {
    let name = messages.iter().rev().find_map(|message| match message {
        ChatMessage::Assistant { tool_calls, .. } => {
            tool_calls.iter().find(|call| call.id == question.call_id).map(|call| call.name.clone())
        }
        _ => None,
    });
    PlannedCall {
        id: question.call_id.clone(),
        request: ToolRequest::new(name.unwrap_or_default()),
        action: Action::AskUser(question.text.clone()),
    }
}
