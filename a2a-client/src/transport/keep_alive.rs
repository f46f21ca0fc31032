//! Telling a frozen server from a quiet agent, by the keep-alives of its event stream.

use std::time::Duration;

use a2akit_core::protocol::KEEP_ALIVE_HEADER;
use a2akit_core::{A2AError, ErrorKind};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use reqwest::Response;
use tokio::time::Instant;
use url::Url;

use crate::failure::connection_error;
use crate::sse;

/// How many keep-alives in a row may be missing.
const MISSED_KEEP_ALIVES: u32 = 3;

/// The bytes of an event stream. It fails once keep-alives, which the server has promised or been
/// seen to send, have stopped for at least `min_silence`. Without any, it waits for ever.
pub(super) fn watched_bytes(
    response: Response,
    url: Url,
    min_silence: Duration,
) -> BoxStream<'static, Result<Bytes, A2AError>> {
    let promised = response.headers().get(KEEP_ALIVE_HEADER);
    let interval =
        promised.and_then(|it| Duration::try_from_secs_f64(it.to_str().ok()?.parse().ok()?).ok());
    let watch = Watch { response, url, min_silence, interval, is_between_lines: false };
    let next = async |mut watch: Watch| Ok(watch.next().await?.map(|bytes| (bytes, watch)));
    futures::stream::try_unfold(watch, next).boxed()
}

struct Watch {
    response: Response,
    url: Url,
    min_silence: Duration,
    /// The longest quiet that a keep-alive has ended.
    interval: Option<Duration>,
    /// False at the start too, as a comment there only opens the stream.
    is_between_lines: bool,
}

impl Watch {
    async fn next(&mut self) -> Result<Option<Bytes>, A2AError> {
        let mut quiet = Duration::ZERO;
        // Bytes that are ready need neither the clock nor a timer.
        let chunk = match self.response.chunk().now_or_never() {
            Some(chunk) => chunk,
            None => {
                let began = Instant::now();
                let chunk = self.wait().await?;
                quiet = began.elapsed();
                chunk
            }
        };
        let chunk = chunk.map_err(|cause| connection_error(&self.url, cause))?;
        if let Some(bytes) = &chunk {
            if self.is_between_lines && sse::is_keep_alive(bytes) {
                self.interval = self.interval.max(Some(quiet));
            }
            self.is_between_lines = matches!(bytes.last(), Some(b'\n' | b'\r'));
        }
        Ok(chunk)
    }

    async fn wait(&mut self) -> Result<reqwest::Result<Option<Bytes>>, A2AError> {
        let Some(interval) = self.interval else { return Ok(self.response.chunk().await) };
        let limit = interval.saturating_mul(MISSED_KEEP_ALIVES).max(self.min_silence);
        tokio::time::timeout(limit, self.response.chunk()).await.map_err(|_| {
            let place = a2akit_core::urls::shown(&self.url);
            let problem = format!("{place} has sent no keep-alive for {limit:.1?}");
            A2AError::new(ErrorKind::ConnectionLost, problem)
        })
    }
}
