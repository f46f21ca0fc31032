//! Events and messages as lines of A2A 1.0's JSON, with each large message stored once.
//!
//! A message is in its task's events and in its context. If its parts are large, they are a row of
//! `a2a_parts` instead, and a line refers to them: its JSON is followed by a tab, and then by a
//! comma-separated key for each of its messages, which is empty where the parts are in the line.

use std::collections::HashMap;

use a2akit_core::{A2AError, Event, Measure, Message, Part};
use serde::{Deserialize, Serialize};

use super::database::Database;
use super::driver::{Row, Statement};
use super::encoding::{decode, encode};
use super::errors::{ReadResult, damaged};
use super::keys::{Key, from_hex, hash, to_hex};

/// Below this, a row and a reference would take about as much as a second copy.
const LARGE_PARTS_BYTES: usize = 512;
/// More than this is decoded on a thread that serves no requests.
const BLOCKING_BYTES: usize = 256 << 10;

/// What a line can hold.
pub(super) trait Line: Clone + Serialize + for<'a> Deserialize<'a> + Send + 'static {
    fn messages(&self) -> impl Iterator<Item = &Message>;
    /// In the same order.
    fn messages_mut(&mut self) -> impl Iterator<Item = &mut Message>;
}

impl Line for Message {
    fn messages(&self) -> impl Iterator<Item = &Message> {
        std::iter::once(self)
    }

    fn messages_mut(&mut self) -> impl Iterator<Item = &mut Message> {
        std::iter::once(self)
    }
}

impl Line for Event {
    fn messages(&self) -> impl Iterator<Item = &Message> {
        let (history, other): (&[Message], _) = match self {
            Self::Task(task) => (&task.history, task.status.message.as_deref()),
            Self::Message(message) => (&[], Some(message)),
            Self::StatusUpdate(update) => (&[], update.status.message.as_deref()),
            Self::ArtifactUpdate(_) => (&[], None),
        };
        history.iter().chain(other)
    }

    fn messages_mut(&mut self) -> impl Iterator<Item = &mut Message> {
        let (history, other): (&mut [Message], _) = match self {
            Self::Task(task) => (&mut task.history, task.status.message.as_deref_mut()),
            Self::Message(message) => (&mut [], Some(message)),
            Self::StatusUpdate(update) => (&mut [], update.status.message.as_deref_mut()),
            Self::ArtifactUpdate(_) => (&mut [], None),
        };
        history.iter_mut().chain(other)
    }
}

/// Encodes the lines of one commit, and gathers the parts that they refer to.
pub(super) struct LineEncoder<'a> {
    context: &'a Key,
    /// The latest large message, which is likely to come again.
    latest: Option<(&'a Message, Key)>,
    pub(super) parts: HashMap<Key, String>,
}

impl<'a> LineEncoder<'a> {
    pub(super) fn new(context: &'a Key) -> Self {
        Self { context, latest: None, parts: HashMap::new() }
    }

    pub(super) fn encode(&mut self, value: &'a impl Line) -> String {
        let keys: Vec<Option<Key>> = value.messages().map(|message| self.key_of(message)).collect();
        if keys.iter().all(Option::is_none) {
            return encode(value);
        }
        let mut value = value.clone();
        for (message, _) in value.messages_mut().zip(&keys).filter(|(_, key)| key.is_some()) {
            message.parts.clear();
        }
        let keys: Vec<String> =
            keys.iter().map(|key| key.as_ref().map(to_hex).unwrap_or_default()).collect();
        format!("{}\t{}", encode(&value), keys.join(","))
    }

    fn key_of(&mut self, message: &'a Message) -> Option<Key> {
        if message.parts.size().bytes < LARGE_PARTS_BYTES {
            return None;
        }
        if let Some((latest, key)) = self.latest
            && latest.message_id == message.message_id
            && latest.parts == message.parts
        {
            return Some(key);
        }
        let parts = encode(&message.parts);
        let key = hash(&[&self.context[..], parts.as_bytes()]);
        self.parts.insert(key, parts);
        self.latest = Some((message, key));
        Some(key)
    }
}

/// A line's JSON, and the keys that follow it.
fn split(line: &str) -> (&str, impl Iterator<Item = Option<Key>>) {
    let (json, keys) = match line.ends_with('}') {
        true => (line, None),
        false => line.rsplit_once('\t').map_or((line, None), |(json, keys)| (json, Some(keys))),
    };
    (json, keys.into_iter().flat_map(|keys| keys.split(',')).map(from_hex))
}

/// The values of the lines in a column, for each row. NULL has none.
pub(super) async fn decode_rows<T: Line>(
    database: &Database,
    rows: Vec<Row>,
    column: usize,
) -> ReadResult<Vec<(Row, Vec<T>)>> {
    let (mut keys, mut bytes) = (Vec::new(), 0);
    for row in &rows {
        let lines = row.optional_text(column)?.unwrap_or_default();
        bytes += lines.len();
        keys.extend(lines.lines().flat_map(|line| split(line).1).flatten());
    }
    keys.sort_unstable();
    keys.dedup();
    let sql = "SELECT parts_key, parts FROM a2a_parts WHERE parts_key {in_keys}";
    let parts = database.run(&Statement::for_keys(sql, &keys)).await?;
    for row in &parts {
        bytes += row.text(1)?.len();
    }
    let decode_all = move || decode_with(rows, column, &parts);
    if bytes < BLOCKING_BYTES {
        return decode_all();
    }
    tokio::task::spawn_blocking(decode_all).await.map_err(|_| super::errors::closed())?
}

fn decode_with<T: Line>(
    rows: Vec<Row>,
    column: usize,
    parts: &[Row],
) -> ReadResult<Vec<(Row, Vec<T>)>> {
    let mut known: HashMap<Key, Vec<Part>> = HashMap::new();
    for row in parts {
        known.insert(row.key(0)?, decode(row.text(1)?)?);
    }
    let decode_line = |line: &str| -> Result<T, A2AError> {
        let (json, keys) = split(line);
        let mut value: T = decode(json)?;
        for (message, key) in value.messages_mut().zip(keys) {
            if let Some(key) = key {
                let parts =
                    known.get(&key).ok_or_else(|| damaged("a message's parts are missing"))?;
                message.parts.clone_from(parts);
            }
        }
        Ok(value)
    };
    let mut decoded = Vec::with_capacity(rows.len());
    for row in rows {
        let lines = row.optional_text(column)?.unwrap_or_default().lines();
        let values = lines.map(decode_line).collect::<Result<_, _>>()?;
        decoded.push((row, values));
    }
    Ok(decoded)
}
