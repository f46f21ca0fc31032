//! Server-sent events.
//!
//! eventsource-stream takes quadratic time over unfinished lines and over many events at once,
//! panics on a byte order mark, and has no size limit. So it is given one whole, valid line at a time.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use a2akit_core::{A2AError, ErrorKind};
use bytes::{Buf, Bytes};
use eventsource_stream::{EventStreamError, Eventsource};
use futures::{Stream, StreamExt};
use reqwest::header::CONTENT_TYPE;

use crate::failure::invalid_response;

pub(crate) fn is_event_stream(response: &reqwest::Response) -> bool {
    let declared = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    response.status().is_success()
        && declared.is_some_and(|it| it.to_ascii_lowercase().contains("text/event-stream"))
}

/// The types of event by which servers keep a connection open. Their data is not A2A's.
const KEEP_ALIVES: [&str; 4] = ["ping", "heartbeat", "keepalive", "keep-alive"];

/// Whether a chunk, which begins at the start of a line, is a keep-alive and nothing else.
pub(crate) fn is_keep_alive(chunk: &[u8]) -> bool {
    if let Some(name) = chunk.strip_prefix(b"event:") {
        return KEEP_ALIVES.iter().any(|it| name.trim_ascii_start().starts_with(it.as_bytes()));
    }
    let mut lines = chunk.split(|byte| matches!(byte, b'\n' | b'\r'));
    chunk.starts_with(b":") && lines.all(|line| line.is_empty() || line.starts_with(b":"))
}

/// The data of each event that has any.
pub(crate) fn data(
    chunks: impl Stream<Item = Result<Bytes, A2AError>> + Unpin,
    max_event_bytes: usize,
) -> impl Stream<Item = Result<String, A2AError>> {
    whole_sse_lines(chunks, max_event_bytes).eventsource().filter_map(|event| {
        std::future::ready(match event {
            Ok(event) if KEEP_ALIVES.contains(&&*event.event) => None,
            Ok(event) => (!event.data.trim().is_empty()).then_some(Ok(event.data)),
            // A model's replies share the lines' reader, but not this setting.
            Err(EventStreamError::Transport(error)) if error.kind() == ErrorKind::LimitExceeded => {
                Some(Err(A2AError::new(error.kind(), format!("{error} (reply_bytes)"))))
            }
            Err(EventStreamError::Transport(error)) => Some(Err(error)),
            Err(problem) => Some(Err(invalid_response(format_args!(
                "is no event stream: {:.200}",
                problem.to_string()
            )))),
        })
    })
}

/// The `data` and `event` lines and the blank ones, each ending in a line feed.
pub fn whole_sse_lines(
    chunks: impl Stream<Item = Result<Bytes, A2AError>> + Unpin,
    max_event_bytes: usize,
) -> impl Stream<Item = Result<String, A2AError>> {
    Lines {
        chunks,
        chunk: Bytes::new(),
        line: Vec::new(),
        event_bytes: 0,
        max_event_bytes,
        after_cr: false,
    }
}

struct Lines<S> {
    chunks: S,
    chunk: Bytes,
    line: Vec<u8>,
    /// The size of the current event's earlier lines.
    event_bytes: usize,
    max_event_bytes: usize,
    /// A line feed that comes next belongs to the line that has just ended.
    after_cr: bool,
}

impl<S> Lines<S> {
    /// Moves bytes from the chunk to the line, and tells whether the line is whole.
    fn fill_line(&mut self) -> Result<bool, A2AError> {
        if std::mem::take(&mut self.after_cr) && self.chunk[0] == b'\n' {
            self.chunk.advance(1);
        }
        let end = memchr::memchr2(b'\n', b'\r', &self.chunk);
        let length = end.unwrap_or(self.chunk.len());
        if self.event_bytes + self.line.len() + length > self.max_event_bytes {
            let problem = format!("an event is over the limit of {} bytes", self.max_event_bytes);
            return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
        }
        self.line.reserve(length + 2);
        self.line.extend_from_slice(&self.chunk[..length]);
        self.after_cr = self.chunk.get(length) == Some(&b'\r');
        self.chunk.advance(end.map_or(length, |end| end + 1));
        Ok(end.is_some())
    }

    fn take_line(&mut self) -> Result<Option<String>, A2AError> {
        let mut line = String::from_utf8(std::mem::take(&mut self.line))
            .map_err(|cause| invalid_response(format_args!("is not UTF-8: {cause}")))?;
        if line.starts_with('\u{feff}') {
            line.remove(0);
        }
        if !line.is_empty() && !line.starts_with("data") && !line.starts_with("event") {
            return Ok(None);
        }
        self.event_bytes = if line.is_empty() { 0 } else { self.event_bytes + line.len() };
        line.push('\n');
        // The blank line that ends the event goes along, which halves the parser's rounds.
        if !self.after_cr && self.chunk.starts_with(b"\n") {
            self.chunk.advance(1);
            self.event_bytes = 0;
            line.push('\n');
        }
        Ok(Some(line))
    }
}

impl<S: Stream<Item = Result<Bytes, A2AError>> + Unpin> Stream for Lines<S> {
    type Item = Result<String, A2AError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if self.chunk.is_empty() {
                // An unfinished line at the end may have been cut short, so it is dropped.
                let Some(chunk) = ready!(self.chunks.poll_next_unpin(context)) else {
                    return Poll::Ready(None);
                };
                self.chunk = chunk?;
            } else if self.fill_line()?
                && let Some(line) = self.take_line()?
            {
                return Poll::Ready(Some(Ok(line)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, TryStreamExt};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(
        bytes: &[u8],
        chunk_size: usize,
        max_event_bytes: usize,
    ) -> Result<Vec<String>, A2AError> {
        let chunks = futures::stream::iter(
            bytes.chunks(chunk_size).map(|it| Ok(Bytes::copy_from_slice(it))),
        );
        data(chunks, max_event_bytes).try_collect().now_or_never().expect("nothing waits")
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_spelling_of_a_stream_gives_the_same_events(
            events in prop::collection::vec(prop::collection::vec("[a天🌦:]{1,6}", 1..3), 0..6),
            line_end in prop::sample::select(vec!["\n", "\r\n", "\r"]),
            start in prop::sample::select(vec!["", "\u{feff}"]),
            field in prop::sample::select(vec!["data:", "data: "]),
            chunk_size in prop_oneof![Just(1), 2..64_usize],
        ) {
            let mut text = start.to_owned();
            for lines in &events {
                lines.iter().for_each(|line| text += &format!("{field}{line}\n: comment\nid: 7\n"));
                text += "\ndata:\n\nevent: ping\ndata: 12:00\n\nevent: update\n";
            }
            let read = read(text.replace('\n', line_end).as_bytes(), chunk_size, 1000).unwrap();
            prop_assert_eq!(read, events.iter().map(|lines| lines.join("\n")).collect::<Vec<_>>());
        }

        #[test]
        fn noise_gives_no_more_than_it_holds(
            pieces in prop::collection::vec(prop::sample::select(vec![&b"data"[..], b":", b"\n", b"\r", b"\xef\xbb\xbf", b"\xff", b"x"]), 0..40),
            chunk_size in 1..16_usize,
        ) {
            let bytes = pieces.concat();
            prop_assert!(read(&bytes, chunk_size, 30).unwrap_or_default().concat().len() <= bytes.len());
        }
    }

    #[test]
    fn the_limit_counts_one_event_over_all_its_lines() {
        assert_eq!(read(&b"data: 1234\n\n".repeat(9), 5, 10).unwrap().len(), 9);
        let error = read(b"data: 1\ndata: 2\n\n", 5, 10).unwrap_err();
        assert_eq!(error.to_string(), "an event is over the limit of 10 bytes (reply_bytes)");
    }

    #[test]
    fn bytes_that_are_not_utf8_are_an_error_at_once() {
        assert!(read(b"data: \xff\n", 1, 100).unwrap_err().to_string().contains("not UTF-8"));
    }

    #[test]
    fn an_event_that_was_cut_short_is_not_delivered() {
        assert_eq!(read(b"data: 1\n\ndata: 2\n", 100, 100).unwrap(), ["1"]);
    }
}
