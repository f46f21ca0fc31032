//! Reading an agent's JSON, on any binding that carries it.

use a2akit_core::jsonrpc::Received;
use a2akit_core::{A2AError, Id, json};
use serde::Deserialize;

use crate::failure::{about_task, unreadable};

/// Reads the replies of one call, in order.
///
/// JavaScript agents cut text by UTF-16 units, so a chunk can end in the first half of an emoji and
/// the next begin with the second. No Rust string can hold a half, so the first is moved to the
/// second, and a half that has no partner becomes U+FFFD.
#[derive(Default)]
pub(super) struct ReplyReader {
    /// Whether a later reply may bring the partner of a half at the end of this one's text.
    is_stream: bool,
    held_half: Option<u16>,
}

impl ReplyReader {
    pub(super) fn for_stream() -> Self {
        Self { is_stream: true, held_half: None }
    }

    /// Reads text whose bounds have been checked.
    pub(super) fn read<T>(
        &mut self,
        text: &str,
        read: impl Fn(&str) -> Received<T>,
    ) -> Received<T> {
        read(text).or_else(|problem| match self.pair_halves(text) {
            Some(mended) => read(&mended),
            None => Err(problem),
        })
    }

    /// The text with no lone surrogate, or `None` if it has none.
    fn pair_halves(&mut self, text: &str) -> Option<String> {
        let halves = lone_surrogates(text);
        let ends_string = |at: usize| text[at + ESCAPE_BYTES..].starts_with('"');
        let begins_string = |at: usize| text[..at].ends_with('"');
        let mut mended = String::with_capacity(text.len());
        let mut copied = 0;
        for (index, &(at, unit)) in halves.iter().enumerate() {
            mended += &text[copied..at];
            copied = at + ESCAPE_BYTES;
            let may_find_partner = match halves.get(index + 1) {
                Some(&(next, unit)) => !is_first_half(unit) && begins_string(next),
                None => self.is_stream,
            };
            match self.held_half.take() {
                Some(first) if !is_first_half(unit) && begins_string(at) => {
                    mended.extend(char::decode_utf16([first, unit]).flatten());
                }
                _ if is_first_half(unit) && ends_string(at) && may_find_partner => {
                    self.held_half = Some(unit);
                }
                _ => mended.push(char::REPLACEMENT_CHARACTER),
            }
        }
        (!halves.is_empty()).then(|| mended + &text[copied..])
    }
}

/// The length of `\uXXXX`.
const ESCAPE_BYTES: usize = 6;

fn is_first_half(unit: u16) -> bool {
    (0xd800..0xdc00).contains(&unit)
}

/// The position and the value of each escaped surrogate that is not part of a pair.
fn lone_surrogates(text: &str) -> Vec<(usize, u16)> {
    let surrogate_at = |at: usize| {
        let digits = text.get(at..at + ESCAPE_BYTES)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok().filter(|unit| (0xd800..0xe000).contains(unit))
    };
    let mut lone = Vec::new();
    let mut next = 0;
    for at in memchr::memchr_iter(b'\\', text.as_bytes()) {
        if at < next {
            continue;
        }
        next = at + 2;
        let Some(unit) = surrogate_at(at) else { continue };
        let after = surrogate_at(at + ESCAPE_BYTES);
        if is_first_half(unit) && after.is_some_and(|second| !is_first_half(second)) {
            next = at + 2 * ESCAPE_BYTES;
        } else {
            lone.push((at, unit));
        }
    }
    lone
}

/// The error for a reply that has the wrong shape. It names the reply's task, if that can be found.
pub(super) fn unreadable_reply(text: &str, problem: json::ReadError) -> A2AError {
    let task_id = json::read::<TaskName>(text).ok().and_then(TaskName::into_id);
    about_task(unreadable(problem), task_id.as_ref())
}

/// The fields of a reply that can name its task.
#[derive(Deserialize)]
struct TaskName {
    #[serde(alias = "task", alias = "statusUpdate", alias = "artifactUpdate")]
    result: Option<Box<TaskName>>,
    #[serde(rename = "taskId")]
    task_id: Option<Id>,
    /// A task's, unless it is the id of a JSON-RPC call.
    id: Option<Box<serde_json::value::RawValue>>,
}

impl TaskName {
    fn into_id(self) -> Option<Id> {
        match self.result {
            Some(inner) => inner.into_id(),
            None => self.task_id.or_else(|| json::read(self.id?.get()).ok()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn escaped(units: &[u16]) -> String {
        format!("\"{}\"", units.iter().map(|unit| format!("\\u{unit:04x}")).collect::<String>())
    }

    fn read<T: serde::de::DeserializeOwned>(reader: &mut ReplyReader, text: &str) -> T {
        reader.read(text, |text| json::read(text).map(Ok)).unwrap().unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

        #[test]
        fn text_that_was_cut_by_utf16_units_comes_back_whole(text in "[a\\\\\"😀🌦天]{1,12}", size in 1..5_usize) {
            let units: Vec<u16> = text.encode_utf16().collect();
            let chunks: Vec<String> = units.chunks(size).map(escaped).collect();
            let mut stream = ReplyReader::for_stream();
            let streamed: String = chunks.iter().map(|it| read::<String>(&mut stream, it)).collect();
            let stored: Vec<String> = read(&mut ReplyReader::default(), &format!("[{}]", chunks.join(",")));
            prop_assert_eq!([&streamed, &stored.concat()], [&text; 2]);
        }
    }

    #[test]
    fn a_half_with_no_partner_is_the_replacement_character() {
        let text = r#"["a\ud83d b", "\ude00", "\\ud83d", "c\ud83d"]"#;
        let read: Vec<String> = read(&mut ReplyReader::default(), text);
        assert_eq!(read, ["a\u{fffd} b", "\u{fffd}", "\\ud83d", "c\u{fffd}"]);
    }
}
