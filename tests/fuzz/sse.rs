//! However a stream is cut into chunks, the client's reader agrees with a plain reading of it.

use bytes::Bytes;
use eventsource_stream::Eventsource;
use futures::{FutureExt, TryStreamExt, stream};

use crate::mutation;
use crate::run::fuzz;

const SAMPLE: &str = "\u{feff}data: {\"a\":1}\n\n: keep-alive\n\nevent: e\r\nid: 7\r\ndata:図\r\n\
    data:  two\r\n\r\nretry: 5\rdata\rdata: x\r\rdatabase: no\n\ndata: last\n\n";

/// By the HTML standard, except that any line may begin with a byte order mark.
fn expected(text: &str) -> Vec<String> {
    let (mut events, mut data) = (Vec::new(), Vec::new());
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        let line = line.strip_prefix('\u{feff}').unwrap_or(line);
        match line.split_once(':').unwrap_or((line, "")) {
            ("data", value) => data.push(value.strip_prefix(' ').unwrap_or(value)),
            _ if line.is_empty() => events.push(std::mem::take(&mut data).join("\n")),
            _ => {}
        }
    }
    events
}

#[test]
fn event_streams() {
    let make =
        |rng: &mut fastrand::Rng| (mutation::bytes(rng, SAMPLE.as_bytes()), rng.usize(1..40));
    fuzz(make, |(bytes, chunk_size)| {
        let chunks = bytes.chunks(*chunk_size).map(|chunk| Ok(Bytes::copy_from_slice(chunk)));
        let events = a2akit::whole_sse_lines(stream::iter(chunks), 1000).eventsource();
        let read = events.map_ok(|event| event.data).try_collect().now_or_never().unwrap();
        let Ok(read) = read else {
            assert!(std::str::from_utf8(bytes).is_err());
            return false;
        };
        let [read, expected] = [read, expected(&String::from_utf8_lossy(bytes))]
            .map(|events| Vec::from_iter(events.into_iter().filter(|data| !data.is_empty())));
        assert_eq!(read, expected);
        true
    });
}
