//! The messages that have come for a workflow, and which wait each belongs to.
//!
//! A message fits only the question that stood when it was accepted, or the approval that it names.
//! So it can be offered again in any later run, and never answers anything else.

use a2akit_core::{Approval, Approver, Id, Message, Role, Timestamp};
use parking_lot::Mutex;

use super::record::UnreadMessage;
use crate::executor::Acceptance;
use crate::{RequestContext, TurnReason};

/// Some messages are never taken, such as an answer that was sent twice.
const KEPT_MESSAGES: usize = 64;

#[derive(Default)]
pub(super) struct Inbox(Mutex<Vec<Incoming>>);

pub(super) struct Incoming {
    pub(super) message: Message,
    pub(super) record: UnreadMessage,
}

impl Inbox {
    /// The messages that earlier runs have left, and the one that this turn is for.
    pub(super) fn new(context: &RequestContext, unread: &[UnreadMessage]) -> Self {
        let history = context.task().map_or(&[][..], |task| &task.history);
        let mut messages = Vec::new();
        for record in unread {
            if let Some(message) = history.get(record.history_index) {
                messages.push(Incoming { message: message.clone(), record: record.clone() });
            }
        }
        let history_index = match context.reason() {
            TurnReason::Message => Some(history.len()),
            _ => history.iter().rposition(|message| message.role == Role::User),
        };
        if let Some(acceptance) = context.call().attached::<Acceptance>()
            && let Some(history_index) = history_index
            && unread.iter().all(|known| known.history_index != history_index)
        {
            let record = UnreadMessage {
                history_index,
                sender: context.caller().name().map(str::to_owned),
                is_from_operator: context.caller().is_operator(),
                acceptance: acceptance.clone(),
            };
            messages.push(Incoming { message: context.message().clone(), record });
        }
        Self(Mutex::new(messages))
    }

    pub(super) fn unread(&self) -> Vec<UnreadMessage> {
        let messages = self.0.lock();
        let latest = &messages[messages.len().saturating_sub(KEPT_MESSAGES)..];
        latest.iter().map(|incoming| incoming.record.clone()).collect()
    }

    /// The first answer to this question that came in time.
    pub(super) fn take_answer(
        &self,
        question: &Id,
        deadline: Option<Timestamp>,
    ) -> Option<Incoming> {
        self.take(deadline, |incoming| {
            incoming.record.acceptance.question.as_ref() == Some(question)
                && Approval::decision(&incoming.message).is_none()
        })
    }

    /// The first decision on one of these approvals that came in time, from someone who may make it.
    pub(super) fn take_decision(
        &self,
        approvals: &[Approval],
        deadline: Option<Timestamp>,
    ) -> Option<(Incoming, bool)> {
        let incoming = self.take(deadline, |incoming| {
            let Some((id, _)) = Approval::decision(&incoming.message) else { return false };
            let is_operator = incoming.record.is_from_operator;
            approvals.iter().any(|approval| approval.id == id && may_decide(is_operator, approval))
        })?;
        let (_, is_approved) = Approval::decision(&incoming.message)?;
        Some((incoming, is_approved))
    }

    fn take(
        &self,
        deadline: Option<Timestamp>,
        fits: impl Fn(&Incoming) -> bool,
    ) -> Option<Incoming> {
        let mut messages = self.0.lock();
        let index = messages.iter().position(|incoming| {
            deadline.is_none_or(|deadline| incoming.record.acceptance.time < deadline)
                && fits(incoming)
        })?;
        Some(messages.remove(index))
    }
}

pub(super) fn may_decide(is_operator: bool, approval: &Approval) -> bool {
    approval.approver == Approver::Caller || is_operator
}
