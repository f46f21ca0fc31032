//! What an agent keeps of a conversation. It is all in the context's message storage, so it belongs
//! to one caller, and lasts as long as the server's store does.
//!
//! Each reply and each result is saved once, as soon as it exists, so that it is remembered however
//! its task ends. `record` has the stored formats, and `history` puts records together again. This
//! module depends on `model`.

mod history;
mod record;

use std::collections::HashSet;
use std::sync::Arc;

use a2akit_core::{A2AError, Message};
use a2akit_server::RequestContext;

pub(crate) use self::history::History;
pub(crate) use self::record::{OpenQuestion, Record};
use crate::ChatMessage;
use crate::model::content::placeholder;

/// How many of the latest messages are read at first. Progress messages count too.
const FIRST_PAGE: usize = 32;

/// The conversation of one task.
pub(crate) struct Memory {
    context: RequestContext,
    /// The model that records of format 1, which do not name theirs, are taken to be from.
    model: String,
    budget: usize,
}

impl Memory {
    pub(crate) fn new(context: &RequestContext, model: &str, budget: usize) -> Self {
        Self { context: context.clone(), model: model.to_owned(), budget }
    }

    /// Saves a round's input and reply, or one result of its calls. Saving either again replaces it.
    pub(crate) async fn save(
        &self,
        round: usize,
        mut messages: Vec<ChatMessage>,
    ) -> Result<(), A2AError> {
        if self.budget == 0 {
            return Ok(());
        }
        for message in &mut messages {
            let ChatMessage::User(parts) = message else { continue };
            // A file that no later task could be shown is not stored a second time.
            for part in parts {
                if part.as_raw().is_some_and(|bytes| bytes.len() > self.budget / 2) {
                    *part = placeholder(part, "which is no longer at hand");
                }
            }
        }
        self.store(&Record { round, messages, ..Record::default() }).await
    }

    /// Saves a summary of the records up to the one whose message has the id `through`.
    pub(crate) async fn save_summary(&self, text: &str, through: &str) -> Result<(), A2AError> {
        let messages = vec![ChatMessage::user(text)];
        self.store(&Record { messages, summarizes: Some(through.into()), ..Record::default() })
            .await
    }

    async fn store(&self, record: &Record) -> Result<(), A2AError> {
        self.context.message_storage().save(record.to_message(self.context.task_id())?).await
    }

    /// The latest summary and the records after it, or of those, the latest `most_bytes`.
    pub(crate) async fn load(&self, most_bytes: usize) -> Result<History, A2AError> {
        let mut history = History::new(self.context.task_id().as_str());
        if self.budget == 0 {
            return Ok(history);
        }
        let mut pages = Pages::new(&self.context);
        let mut summarized = None;
        let mut whole_tasks = HashSet::new();
        let mut bytes = 0;
        while bytes <= most_bytes
            && let Some(message) = pages.next().await?
        {
            if summarized.as_deref() == Some(message.message_id.as_str()) {
                break;
            }
            let Some(task) = record::task_of(&message) else { continue };
            // A record of format 1 repeats all the earlier ones of its task.
            if record::is_whole_task(&message) && !whole_tasks.insert(task.to_owned()) {
                continue;
            }
            let record = Record::read(&message, &self.model)?;
            match record.summarizes {
                Some(through) if summarized.is_none() => {
                    history.summary = record.messages.first().map(ChatMessage::text);
                    summarized = Some(through);
                }
                Some(_) => {}
                None => bytes += history.add_older(&message.message_id, task, record),
            }
        }
        Ok(history)
    }

    /// The record of format 1 on which this task was left waiting, if there is one.
    pub(crate) async fn waiting_record(&self) -> Result<Option<Record>, A2AError> {
        let mut pages = Pages::new(&self.context);
        while let Some(message) = pages.next().await? {
            let is_own = record::task_of(&message) == Some(self.context.task_id().as_str());
            if is_own && record::is_whole_task(&message) {
                let record = Record::read(&message, &self.model)?;
                return Ok((!record.questions.is_empty()).then_some(record));
            }
        }
        Ok(None)
    }
}

/// A context's messages, from the latest back. The store gives only the latest so many, so each page
/// is a multiple of the last, which keeps the cost in proportion to what is read.
struct Pages<'a> {
    context: &'a RequestContext,
    /// The current page's messages that are yet to be given, oldest first.
    unread: Vec<Arc<Message>>,
    last_given: Option<Arc<Message>>,
    /// `None` once a page has reached the first message.
    next_size: Option<usize>,
}

impl<'a> Pages<'a> {
    fn new(context: &'a RequestContext) -> Self {
        Self { context, unread: Vec::new(), last_given: None, next_size: Some(FIRST_PAGE) }
    }

    async fn next(&mut self) -> Result<Option<Arc<Message>>, A2AError> {
        while self.unread.is_empty()
            && let Some(size) = self.next_size
        {
            let mut page = self.context.message_storage().latest(size).await?;
            self.next_size = (page.len() >= size).then(|| size.saturating_mul(4));
            if let Some(last) = &self.last_given {
                // Messages may have been added since, so the place is found by the message itself.
                page.truncate(page.iter().position(|message| message == last).unwrap_or(0));
            }
            self.unread = page;
        }
        self.last_given = self.unread.pop();
        Ok(self.last_given.clone())
    }
}
