//! What an agent keeps of a conversation. It is all in the context's message storage, so it belongs
//! to one caller, and lasts as long as the server's store does.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind, IntoParts, Message, Part, Role};
use a2akit_server::RequestContext;
use serde::{Deserialize, Serialize};

use crate::run::Question;
use crate::{ChatMessage, clip};

/// The key in a message's metadata that marks it as a [`Record`], and names its task.
const RECORD_OF: &str = "a2akit.record";
/// The key in a record's metadata that gives its format.
const FORMAT_KEY: &str = "a2akit.record-format";
/// Records outlive the program. Raise this with any change that an older one would misread.
const FORMAT: u64 = 1;
/// How far back a waiting task's record is looked for at first. It is usually among the last few.
const LAST_MESSAGES: usize = 16;
/// How far back earlier tasks are looked for at first. Progress messages count too.
const RECENT_MESSAGES: usize = 1024;

/// A task's exchange with the model, at the end of a turn.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) messages: Vec<ChatMessage>,
    pub(crate) questions: VecDeque<Question>,
}

impl Record {
    pub(crate) async fn save(&self, context: &RequestContext) -> Result<(), A2AError> {
        // The server gives a role to every message of a caller or an executor, so a message with
        // none cannot be forged.
        let message =
            Message::new(Role::Unspecified, Part::data(self)?).metadata(FORMAT_KEY, FORMAT);
        context
            .message_storage()
            .save(message.metadata(RECORD_OF, context.task_id().as_str()))
            .await
    }

    /// The record that the context's task waits on, or an empty one.
    pub(crate) async fn waiting(context: &RequestContext) -> Result<Self, A2AError> {
        if context.task().is_none() {
            return Ok(Self::default());
        }
        let own = Some(context.task_id().as_str());
        look_back(context, LAST_MESSAGES, |stored| {
            let record = stored.iter().rfind(|it| task_of(it) == own).map(|it| Self::read(it));
            let is_found = record.is_some();
            Ok((record.transpose()?.unwrap_or_default(), is_found))
        })
        .await
    }

    fn read(message: &Message) -> Result<Self, A2AError> {
        let unreadable = |problem: &str| {
            let problem = format!("the agent's stored record of this conversation {problem}");
            A2AError::new(ErrorKind::Internal, problem)
        };
        match message.metadata.get(FORMAT_KEY).and_then(|format| format.as_u64()) {
            Some(FORMAT) => {}
            Some(format) => {
                return Err(unreadable(&format!(
                    "has format {format}, and this a2akit reads format {FORMAT}: upgrade it"
                )));
            }
            None => return Err(unreadable("does not name its format")),
        }
        let data = message.parts.first().and_then(Part::as_data);
        Self::deserialize(data.ok_or_else(|| unreadable("is empty"))?)
            .map_err(|cause| unreadable("is damaged").with_source(cause))
    }

    /// The user's words and the agent's last ones, without files and tools, each cut after `bytes`.
    fn gist(&self, bytes: usize) -> Option<Vec<ChatMessage>> {
        let cut = |text: String| {
            if text.len() > bytes { format!("{}\n[Cut]", clip(&text, bytes)) } else { text }
        };
        let question = self.questions.front().map(|question| question.text.clone());
        let text = cut(question.or_else(|| self.messages.last().map(ChatMessage::text))?);
        // Some servers refuse an empty message.
        let words = Some(cut(self.messages.first()?.text())).filter(|words| !words.is_empty());
        let asked = ChatMessage::User(words.as_deref().unwrap_or("[a file or data]").into_parts());
        Some(vec![asked, ChatMessage::Assistant { text, tool_calls: Vec::new() }])
    }
}

fn task_of(message: &Message) -> Option<&str> {
    message.metadata.get(RECORD_OF).filter(|_| message.role == Role::Unspecified)?.as_str()
}

/// The conversation's other tasks, as many of the latest as fit in `budget`, oldest first.
///
/// A task is taken whole or as its gist, since servers refuse a call without its result.
pub(crate) async fn recall(
    context: &RequestContext,
    budget: usize,
) -> Result<Vec<ChatMessage>, A2AError> {
    look_back(context, RECENT_MESSAGES, |stored| fit(stored, context.task_id().as_str(), budget))
        .await
}

/// Gives `read` ever more of the latest messages, until it says that it has enough or has had all.
async fn look_back<T>(
    context: &RequestContext,
    mut count: usize,
    read: impl Fn(&[Arc<Message>]) -> Result<(T, bool), A2AError>,
) -> Result<T, A2AError> {
    loop {
        let stored = context.message_storage().latest(count).await?;
        let (found, is_enough) = read(&stored)?;
        if is_enough || stored.len() < count {
            return Ok(found);
        }
        count = count.saturating_mul(8);
    }
}

/// What `stored` has of other tasks than `own`, and whether one was left out for want of room.
fn fit(
    stored: &[Arc<Message>],
    own: &str,
    mut budget: usize,
) -> Result<(Vec<ChatMessage>, bool), A2AError> {
    let (mut seen, mut is_full, cut_after) = (HashSet::from([own]), false, budget / 4);
    let latest = stored.iter().rev().filter(|it| task_of(it).is_some_and(|id| seen.insert(id)));
    let mut tasks = Vec::new();
    for message in latest {
        let record = Record::read(message)?;
        let left_after =
            |messages: &[ChatMessage]| budget.checked_sub(serde_json::to_vec(messages).ok()?.len());
        let fitting = if record.questions.is_empty()
            && let Some(left) = left_after(&record.messages)
        {
            Some((left, record.messages))
        } else {
            let mut gists =
                [usize::MAX, cut_after].into_iter().filter_map(|bytes| record.gist(bytes));
            gists.find_map(|gist| Some((left_after(&gist)?, gist)))
        };
        let Some((left, messages)) = fitting else {
            is_full = true;
            break;
        };
        tasks.push(messages);
        budget = left;
    }
    Ok((tasks.into_iter().rev().flatten().collect(), is_full))
}
