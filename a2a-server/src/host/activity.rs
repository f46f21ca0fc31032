//! Telling whether a connection is reading headers, answering a request or idle, which hyper does
//! not say.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use axum::body::HttpBody;
use hyper::body::{Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// The connection is new, or a part of a request's headers has arrived.
    Headers,
    /// A request is being answered, which may take any time.
    Busy,
    /// Every request has been answered, and no other has begun.
    Idle,
}

/// What a connection's socket and requests report, from which its phase follows.
#[derive(Default)]
pub(super) struct Activity {
    pub(super) begun: AtomicUsize,
    /// How many [`OpenRequest`]s there are.
    open: AtomicUsize,
    /// Whether bytes have arrived since a request last ended.
    has_new_bytes: AtomicBool,
    /// In HTTP/2, bytes between requests are pings and the like.
    is_http2: AtomicBool,
}

impl Activity {
    pub(super) fn phase(&self) -> Phase {
        let begun = self.begun.load(Relaxed);
        if self.open.load(Relaxed) > 0 {
            Phase::Busy
        } else if begun == 0 || (self.has_new_bytes.load(Relaxed) && !self.is_http2.load(Relaxed)) {
            Phase::Headers
        } else {
            Phase::Idle
        }
    }
}

/// Keeps a connection busy. A request's body has one and so has its response's, as a refused
/// request may still be arriving after its response has gone.
pub(super) struct OpenRequest(Arc<Activity>);

impl OpenRequest {
    pub(super) fn begin(activity: &Arc<Activity>, version: http::Version) -> Self {
        activity.begun.fetch_add(1, Relaxed);
        activity.is_http2.store(version == http::Version::HTTP_2, Relaxed);
        activity.open.fetch_add(1, Relaxed);
        Self(activity.clone())
    }
}

impl Clone for OpenRequest {
    fn clone(&self) -> Self {
        self.0.open.fetch_add(1, Relaxed);
        Self(self.0.clone())
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.0.has_new_bytes.store(false, Relaxed);
        self.0.open.fetch_sub(1, Relaxed);
    }
}

pub(super) struct TrackedBody<Body> {
    pub(super) body: Body,
    pub(super) _open: OpenRequest,
}

impl<Body: HttpBody + Unpin> HttpBody for TrackedBody<Body> {
    type Data = Body::Data;
    type Error = Body::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Body::Data>, Body::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pub(super) struct TrackedSocket<Socket> {
    pub(super) socket: Socket,
    pub(super) activity: Arc<Activity>,
}

impl<Socket: AsyncRead + Unpin> AsyncRead for TrackedSocket<Socket> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.socket).poll_read(context, buffer);
        if read.is_ready() {
            self.activity.has_new_bytes.store(true, Relaxed);
        }
        read
    }
}

impl<Socket: AsyncWrite + Unpin> AsyncWrite for TrackedSocket<Socket> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
