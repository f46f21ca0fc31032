//! The one rule for what an agent has answered, wherever in its task it has put that.

mod live;
mod marks;

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

pub use live::{AnswerUpdate, LiveAnswer};

use crate::model::join;
use crate::{
    Artifact, Data, Message, Part, PartContent, Role, SendMessageResponse, Task, TaskState,
};

/// What an agent has to say: its result, its question, or the reason why it has no result.
///
/// | The task | Its answer |
/// |---|---|
/// | Has completed, or still runs | Its artifacts and its status message. Where the artifacts have text, the message's text is only a [remark](Self::remark) |
/// | Waits, or ended without a result | Its artifacts and its status message, which is the question or the reason |
/// | Has completed or waits, with neither | The agent's last message since the caller's, or its messages together where they are the chunks of one text |
///
/// Reasoning and records of tool calls are left out, and so is whatever the status message repeats
/// of the artifacts. `Display` gives the whole answer as text, for a model or a log.
///
/// ```
/// use a2akit_core::{Artifact, Task, TaskState, TaskStatus};
///
/// let status = TaskStatus::new(TaskState::Completed).message("Done.");
/// let task = Task::new(status).artifact(Artifact::new("It is Paris."));
/// assert_eq!(task.answer().text(), "It is Paris.");
/// assert_eq!(task.answer().remark(), "Done.");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Answer<'a> {
    artifacts: &'a [Artifact],
    /// What a message adds to the artifacts.
    said: Vec<Cow<'a, Part>>,
    /// Whether `said` holds the chunks of one text, and not parts that were given apart.
    is_said_in_chunks: bool,
    /// A question or a reason, which is the answer's text whatever the artifacts hold.
    leading_text: Option<Cow<'a, str>>,
    remark: Cow<'a, str>,
}

impl Part {
    fn is_for_reader(&self) -> bool {
        !self.is_reasoning() && !self.is_tool_record()
    }

    fn is_blank(&self) -> bool {
        self.as_text().is_some_and(|text| text.trim().is_empty())
    }
}

fn for_reader(parts: &[Part]) -> impl Iterator<Item = &Part> {
    parts.iter().filter(|part| part.is_for_reader())
}

fn has_content(parts: &[Part]) -> bool {
    for_reader(parts).any(|part| !part.is_blank())
}

/// A part of a question, with the words in place of the data that a framework has wrapped them in.
fn unwrapped(part: &Part) -> Cow<'_, Part> {
    match part.as_json().and_then(marks::question_in) {
        Some(words) => Cow::Owned(Part::text(words)),
        None => Cow::Borrowed(part),
    }
}

fn text_of<'a>(parts: impl IntoIterator<Item = &'a Part>, between: &str) -> Cow<'a, str> {
    join(parts.into_iter().filter_map(Part::as_text).map(Cow::from), between)
}

/// A text without its white space, as agents join the pieces of a repeated text with line breaks,
/// spaces or nothing.
fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|character| !character.is_whitespace())
}

/// Where the chunks begin that end with the last message, if the messages have any chunks.
///
/// An agent that gives two messages one id marks its chunks that way. Otherwise the sign is a space
/// where two messages meet, and earlier messages may then be the pieces of the first word.
fn chunk_starts(messages: &[Message]) -> Option<ChunkStarts> {
    let mut seen = HashSet::new();
    let mut ids = messages.iter().map(|it| &it.message_id).filter(|id| !id.is_empty());
    if ids.any(|id| !seen.insert(id)) {
        let last_id = &messages.last()?.message_id;
        let is_other =
            |it: &Message| it.message_id != *last_id && for_reader(&it.parts).next().is_some();
        let certain = messages.iter().rposition(is_other).map_or(0, |index| index + 1);
        return (certain + 1 < messages.len())
            .then_some(ChunkStarts { certain, earliest: certain });
    }
    let certain = messages.windows(2).position(|pair| {
        pair[0].answer().said_text().ends_with(' ') || pair[1].answer().said_text().starts_with(' ')
    })?;
    let earliest = messages[..certain].iter().rposition(|it| !is_token(it)).map_or(0, |it| it + 1);
    Some(ChunkStarts { certain, earliest })
}

/// Indexes into a turn's messages.
struct ChunkStarts {
    /// The first message that an id or a space shows to be a chunk.
    certain: usize,
    /// The first of the tokens just before that one.
    earliest: usize,
}

/// Whether a message looks like one token of a model, and not like a sentence of its own.
fn is_token(message: &Message) -> bool {
    let text = message.answer().said_text();
    let is_one_character = text.trim().chars().nth(1).is_none();
    let ends_sentence = text.ends_with(['.', '!', '?', ':', '…', '。', '！', '？']);
    for_reader(&message.parts).all(|part| part.as_text().is_some())
        && (is_one_character || !(text.contains(char::is_whitespace) || ends_sentence))
}

impl<'a> Answer<'a> {
    /// The answer as text: the question or the reason where there is one, and otherwise the result.
    /// An answer with data and no text gives the data as JSON.
    pub fn text(&self) -> Cow<'a, str> {
        if let Some(text) = &self.leading_text {
            return text.clone();
        }
        let texts = self.outputs().map(Artifact::text).chain([self.said_text()]);
        let text = join(texts.filter(|text| !text.is_empty()), "\n");
        if !text.trim().is_empty() || self.parts().all(|part| part.as_json().is_none()) {
            return text;
        }
        let data: Vec<&str> = self.parts().filter_map(Part::as_json).map(Data::json).collect();
        data.join("\n").into()
    }

    /// Every part of the answer, in order: text, data and files.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        let outputs = self.outputs().flat_map(|artifact| for_reader(&artifact.parts));
        outputs.chain(self.said.iter().map(|part| &**part))
    }

    /// What the status message says beside the result, such as "Done.", or nothing.
    pub fn remark(&self) -> &str {
        &self.remark
    }

    /// Whether the agent has given nothing but white space.
    pub fn is_empty(&self) -> bool {
        self.parts().all(Part::is_blank)
    }

    fn separator(&self) -> &'static str {
        if self.is_said_in_chunks { "" } else { "\n" }
    }

    fn outputs(&self) -> impl Iterator<Item = &'a Artifact> + use<'a> {
        self.artifacts.iter().filter(|artifact| !artifact.is_question())
    }

    fn said_text(&self) -> Cow<'a, str> {
        let texts = self.said.iter().filter_map(|part| match part {
            Cow::Borrowed(part) => part.as_text().map(Cow::Borrowed),
            Cow::Owned(part) => part.as_text().map(|text| Cow::Owned(text.to_owned())),
        });
        join(texts, self.separator())
    }

    /// What the task's status says, which for a task that waits is its question.
    fn in_status(task: &'a Task) -> Self {
        let parts = task.status.message.as_ref().map_or(&[][..], |message| &message.parts);
        if !task.state().is_waiting() {
            return Self {
                said: for_reader(parts).map(Cow::Borrowed).collect(),
                ..Self::default()
            };
        }
        let in_artifact = task.artifacts.iter().rfind(|artifact| artifact.is_question());
        let parts = in_artifact.filter(|_| parts.is_empty()).map_or(parts, |it| &it.parts);
        // Here a tool call is one that the caller has to answer.
        let said = parts.iter().filter(|part| !part.is_reasoning()).map(unwrapped).collect();
        Self { said, ..Self::default() }
    }

    fn in_artifacts_and_status(task: &'a Task) -> Self {
        let mut answer = Self { artifacts: &task.artifacts, ..Self::default() };
        let mut status = Self::in_status(task);
        if status.is_empty() {
            return answer;
        }
        let is_result = task.state() == TaskState::Completed || !task.state().is_settled();
        if !is_result {
            answer.leading_text = Some(status.text()).filter(|text| !text.is_empty());
        }

        let words = status.said_text();
        let outputs = text_of(answer.parts(), "");
        let said: String = letters(&words).collect();
        let is_repeated = |text: &str| letters(text).eq(said.chars());
        let is_repeat =
            is_repeated(&outputs) || answer.outputs().any(|artifact| is_repeated(&artifact.text()));
        let is_remark = is_result && !outputs.trim().is_empty();
        #[expect(clippy::mutable_key_type, reason = "the cache of a Data is not in its hash")]
        let mut known = HashSet::new();
        if status.parts().any(|part| part.as_text().is_none()) {
            known.extend(answer.parts().map(|part| &part.content));
        }
        status.said.retain(|part| match &part.content {
            PartContent::Text(_) => !is_repeat && !is_remark,
            content => !known.contains(content),
        });
        if is_remark && !is_repeat {
            answer.remark = words;
        }
        Self { said: status.said, ..answer }
    }

    /// Some agents say their answer as progress, and then complete with nothing more.
    fn in_history(history: &'a [Message]) -> Self {
        let asked = history.iter().rposition(|message| message.role == Role::User);
        let turn = &history[asked.map_or(0, |index| index + 1)..];
        let Some(last) = turn.iter().rposition(|message| has_content(&message.parts)) else {
            return Self::default();
        };
        let whole = turn[last].answer();
        let Some(ChunkStarts { certain, earliest }) = chunk_starts(&turn[..=last]) else {
            return whole;
        };
        let parts_of = |chunks: &'a [Message]| chunks.iter().flat_map(|it| for_reader(&it.parts));
        // Some agents say the whole after its chunks, and some say all of it so far each time.
        let text = whole.text();
        let repeats = |chunks| {
            let earlier = text_of(parts_of(chunks), "");
            !earlier.trim().is_empty() && text.starts_with(&*earlier)
        };
        let is_repeated_from = |first: usize| {
            repeats(&turn[first..last])
                || (repeats(&turn[first..=first]) && repeats(&turn[last - 1..last]))
        };
        if is_repeated_from(certain) || is_repeated_from(earliest) {
            return whole;
        }
        let said = parts_of(&turn[earliest..=last]).map(Cow::Borrowed).collect();
        Self { said, is_said_in_chunks: true, ..Self::default() }
    }
}

impl fmt::Display for Answer<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outputs = self.outputs().map(|it| render(for_reader(&it.parts), ""));
        let said = render(self.said.iter().map(|part| &**part), self.separator());
        let blocks = outputs.chain([said]).filter(|block| !block.is_empty());
        formatter.write_str(&join(blocks.map(Cow::from), "\n"))
    }
}

/// Parts as text. Neighbouring text parts have `between` between them, and any other part has a
/// line of its own.
fn render<'a>(parts: impl Iterator<Item = &'a Part>, between: &str) -> String {
    let mut text = String::new();
    let mut follows_text = false;
    for part in parts.filter(|part| part.as_text() != Some("")) {
        let is_text = part.as_text().is_some();
        if !text.is_empty() && !text.ends_with('\n') {
            text += if is_text && follows_text { between } else { "\n" };
        }
        follows_text = is_text;
        match &part.content {
            PartContent::Text(words) => text += words,
            PartContent::Data(data) => text += data.json(),
            PartContent::Url(url) => text += &format!("[file at {url}]"),
            PartContent::Raw(bytes) => text += &format!("[file of {} bytes]", bytes.len()),
        }
    }
    text
}

impl Message {
    /// The message as an agent's answer, which leaves out its reasoning.
    pub fn answer(&self) -> Answer<'_> {
        Answer { said: for_reader(&self.parts).map(Cow::Borrowed).collect(), ..Answer::default() }
    }
}

impl Task {
    /// What the agent has answered. See [`Answer`] for the rule.
    pub fn answer(&self) -> Answer<'_> {
        let answer = Answer::in_artifacts_and_status(self);
        let owes_answer = self.state().is_settled() && !self.state().is_failure();
        if owes_answer && answer.is_empty() {
            let said = Answer::in_history(&self.history);
            if !said.is_empty() {
                return said;
            }
        }
        answer
    }
}

impl SendMessageResponse {
    /// What the agent has answered. See [`Answer`] for the rule.
    pub fn answer(&self) -> Answer<'_> {
        match self {
            Self::Task(task) => task.answer(),
            Self::Message(message) => message.answer(),
        }
    }
}
