//! The messages of one run.

use a2akit_core::Part;

use crate::ChatMessage;
use crate::model::content::{is_media, is_unreadable, placeholder};

#[derive(Default)]
pub(super) struct Transcript {
    messages: Vec<ChatMessage>,
    /// How many of them the model has taken or written.
    seen: usize,
    /// The model's question that the user has answered since its last reply.
    last_question: Option<String>,
}

impl Transcript {
    /// A transcript that ends with a reply, and any of its results.
    pub(super) fn resumed(messages: Vec<ChatMessage>) -> Self {
        Self { seen: messages.len(), messages, last_question: None }
    }

    pub(super) fn messages(&self) -> &[ChatMessage] {
        &self.messages
    }

    pub(super) fn push(&mut self, message: ChatMessage) {
        self.messages.push(message);
    }

    pub(super) fn push_reply(&mut self, reply: ChatMessage) {
        self.messages.push(reply);
        self.seen = self.messages.len();
        self.last_question = None;
    }

    /// A result must directly follow its call, even where the user has sent a file since.
    pub(super) fn push_result(&mut self, call_id: String, text: String) {
        let last = self.messages.iter().rposition(|it| !matches!(it, ChatMessage::User(_)));
        self.messages.insert(last.map_or(0, |at| at + 1), ChatMessage::Tool { call_id, text });
    }

    pub(super) fn set_last_question(&mut self, question: &str) {
        self.last_question = Some(question.to_owned());
    }

    pub(super) fn last_question(&self) -> Option<&str> {
        self.last_question.as_deref()
    }

    /// The user's messages since the last reply.
    pub(super) fn new_input(&self) -> impl Iterator<Item = &ChatMessage> {
        self.messages[self.seen..].iter().filter(|it| matches!(it, ChatMessage::User(_)))
    }

    /// Puts notes in the place of new files: those that no model reads, or else all that are not text.
    /// It tells whether there were any.
    pub(super) fn hide_new_files(&mut self) -> bool {
        self.hide_new(is_unreadable) || self.hide_new(is_media)
    }

    fn hide_new(&mut self, is_hidden: fn(&Part) -> bool) -> bool {
        let mut has_hidden = false;
        for message in &mut self.messages[self.seen..] {
            let ChatMessage::User(parts) = message else { continue };
            for part in parts.iter_mut().filter(|part| is_hidden(part)) {
                *part = placeholder(part, "which you cannot read yourself");
                has_hidden = true;
            }
        }
        has_hidden
    }

    /// If what follows the request is over `budget`, the oldest of it, so that half the budget is
    /// left. The rest begins with a reply, and has the last one however large it is.
    pub(super) fn overflow(&self, budget: usize) -> Option<&[ChatMessage]> {
        let after_request = self.messages.get(1..)?;
        if after_request.iter().map(bytes_without_media).sum::<usize>() <= budget {
            return None;
        }
        let (mut first_kept, mut kept_bytes) = (None, 0);
        for (index, message) in after_request.iter().enumerate().rev() {
            kept_bytes += bytes_without_media(message);
            if kept_bytes > budget / 2 && first_kept.is_some() {
                break;
            }
            if matches!(message, ChatMessage::Assistant { .. }) {
                first_kept = Some(index);
            }
        }
        let oldest = &after_request[..first_kept?];
        // An earlier summary alone is not worth another.
        oldest.iter().any(|it| matches!(it, ChatMessage::Assistant { .. })).then_some(oldest)
    }

    /// Puts a summary in the place of the first `count` messages after the request.
    pub(super) fn replace_oldest(&mut self, count: usize, summary: &str) {
        let count = count.min(self.seen.saturating_sub(1));
        let note = ChatMessage::user(format!("[A summary of your work on this so far]\n{summary}"));
        self.messages.splice(1..=count, [note]);
        self.seen = self.seen + 1 - count;
    }
}

/// An image or a PDF costs far fewer tokens than text of its size.
fn bytes_without_media(message: &ChatMessage) -> usize {
    match message {
        ChatMessage::User(parts) => {
            let others = parts.iter().filter(|part| !is_media(part));
            others.map(crate::model::bytes_of_part).sum()
        }
        other => other.bytes(),
    }
}
