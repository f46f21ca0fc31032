//! Records as a conversation that every server takes: each call with its result, and each task whole.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::Record;
use crate::ChatMessage;

const NO_RESULT: &str = "[This call has no result. It still waits, or it was stopped.]";
const NO_ANSWER: &str = "[I have not finished this request.]";
const CONTINUED: &str = "[An earlier request goes on.]";

/// What is stored of a conversation since its latest summary.
pub(crate) struct History {
    own_task: String,
    pub(crate) summary: Option<String>,
    /// Oldest first.
    entries: VecDeque<Entry>,
}

struct Entry {
    message_id: String,
    task: String,
    round: usize,
    messages: Vec<ChatMessage>,
    bytes: usize,
}

impl Entry {
    fn is_result(&self) -> bool {
        matches!(self.messages.first(), Some(ChatMessage::Tool { .. }))
    }
}

impl History {
    pub(super) fn new(own_task: &str) -> Self {
        Self { own_task: own_task.to_owned(), summary: None, entries: VecDeque::new() }
    }

    /// Gives the record's size.
    pub(super) fn add_older(&mut self, message_id: &str, task: &str, record: Record) -> usize {
        let Record { round, messages, .. } = record;
        let bytes = messages.iter().map(ChatMessage::bytes).sum();
        let (message_id, task) = (message_id.to_owned(), task.to_owned());
        self.entries.push_front(Entry { message_id, task, round, messages, bytes });
        bytes
    }

    /// The size of what the model would be shown. The current task has its own budget.
    pub(crate) fn bytes(&self) -> usize {
        let others = self.entries.iter().filter(|entry| entry.task != self.own_task);
        self.summary.as_ref().map_or(0, String::len)
            + others.map(|entry| entry.bytes).sum::<usize>()
    }

    /// Takes out the oldest records, and leaves at most `bytes` that begin with a reply. It gives
    /// their messages, and the id of the last one.
    pub(crate) fn take_oldest(&mut self, bytes: usize) -> Option<(Vec<ChatMessage>, String)> {
        let mut first_kept = self.entries.len();
        let mut kept_bytes = 0;
        for (index, entry) in self.entries.iter().enumerate().rev() {
            kept_bytes += if entry.task == self.own_task { 0 } else { entry.bytes };
            if kept_bytes > bytes {
                break;
            }
            if !entry.is_result() {
                first_kept = index;
            }
        }
        let oldest = Vec::from_iter(self.entries.drain(..first_kept));
        let through = oldest.last()?.message_id.clone();
        Some((conversation(oldest), through))
    }

    /// The other tasks' messages, after the summary.
    pub(crate) fn into_messages(self) -> Vec<ChatMessage> {
        let summary = self.summary.map(|text| {
            ChatMessage::user(format!("[A summary of the earlier conversation]\n{text}"))
        });
        let others = self.entries.into_iter().filter(|entry| entry.task != self.own_task);
        summary.into_iter().chain(conversation(others)).collect()
    }
}

/// The messages of each round of a task.
type Rounds = BTreeMap<usize, Vec<ChatMessage>>;

/// Tasks can overlap in time. Each is kept together, at the place of its last record.
fn conversation(entries: impl IntoIterator<Item = Entry>) -> Vec<ChatMessage> {
    let mut tasks = HashMap::<String, (usize, Rounds)>::new();
    for (place, entry) in entries.into_iter().enumerate() {
        let is_result = entry.is_result();
        let (last_place, rounds) = tasks.entry(entry.task).or_default();
        *last_place = place;
        let round = rounds.entry(entry.round).or_default();
        if !is_result {
            round.clear();
        }
        round.extend(entry.messages);
    }
    let mut tasks = Vec::from_iter(tasks.into_values());
    tasks.sort_by_key(|(place, _)| *place);

    let mut messages = Vec::new();
    for (_, rounds) in tasks {
        let task = Vec::from_iter(rounds.into_values().flat_map(with_results));
        // Some servers demand that the user and the model take turns.
        if let Some(ChatMessage::Assistant { .. }) = task.first() {
            messages.push(ChatMessage::user(CONTINUED));
        }
        messages.extend(task);
        if let Some(ChatMessage::Tool { .. }) = messages.last() {
            messages.push(ChatMessage::assistant(NO_ANSWER));
        }
    }
    messages
}

/// Puts exactly one result after each call: the last that was saved, or a note that there is none.
fn with_results(round: Vec<ChatMessage>) -> Vec<ChatMessage> {
    let mut results = HashMap::new();
    let mut reversed = Vec::new();
    for message in round.into_iter().rev() {
        match &message {
            ChatMessage::Tool { call_id, text } => {
                results.entry(call_id.clone()).or_insert_with(|| text.clone());
                continue;
            }
            ChatMessage::Assistant { tool_calls, .. } => {
                reversed.extend(tool_calls.iter().rev().map(|call| ChatMessage::Tool {
                    call_id: call.id.clone(),
                    text: results.remove(&call.id).unwrap_or_else(|| NO_RESULT.into()),
                }));
            }
            ChatMessage::System(_) | ChatMessage::User(_) => {}
        }
        reversed.push(message);
    }
    // These came after their calls had been summarised.
    let mut late = Vec::from_iter(results);
    late.sort();
    let late = late.into_iter().map(|(_, text)| {
        ChatMessage::user(format!("[An earlier call of a tool has ended with this result]\n{text}"))
    });
    late.chain(reversed.into_iter().rev()).collect()
}
