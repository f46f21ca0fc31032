//! Serving one connection, with the time-outs that `axum::serve` lacks.

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use futures::FutureExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::activity::{Activity, OpenRequest, Phase, TrackedBody, TrackedSocket};
use super::routes::Routes;
use crate::limits::Limits;

/// A gRPC client has one connection, and its cancel would wait behind hyper's default of 200.
const MAX_STREAMS_PER_CONNECTION: u32 = 65_536;
/// The most that an HTTP/1 connection reads at once, and so the limit on a request's headers. The
/// buffer outlives its request, so the memory budget cannot count it. hyper's own is 408 KiB.
const BUFFER_BYTES: usize = 128 << 10;
/// Longer time-outs are cut to this, so that adding one to the time cannot overflow.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(u32::MAX as u64);

/// What a listener's connections share.
pub(super) struct ConnectionServer {
    http: Builder<TokioExecutor>,
    routes: Routes,
    tls: Option<TlsAcceptor>,
    stopping: CancellationToken,
    /// Says what `stopping` does, and takes no lock to read.
    is_stopping: AtomicBool,
    header_timeout: Duration,
    idle_timeout: Duration,
    write_timeout: Duration,
}

impl ConnectionServer {
    pub(super) fn new(routes: Routes, tls: Option<TlsAcceptor>, limits: &Limits) -> Self {
        let header_timeout = limits.header_timeout.min(LONGEST_TIMEOUT);
        let mut http = Builder::new(TokioExecutor::new());
        // hyper's own time-out for headers also runs while a connection is idle.
        http.http1().header_read_timeout(None).max_buf_size(BUFFER_BYTES);
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(header_timeout)
            .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION);
        Self {
            http,
            routes,
            tls,
            stopping: CancellationToken::new(),
            is_stopping: AtomicBool::new(false),
            header_timeout,
            idle_timeout: limits.idle_timeout.min(LONGEST_TIMEOUT),
            // A stalled stream is cut off first, so that a reader which comes back sees the error.
            write_timeout: limits.stall_timeout.saturating_mul(2).min(LONGEST_TIMEOUT),
        }
    }

    /// Makes each connection close once it has answered the requests that it has.
    pub(super) fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
        self.stopping.cancel();
    }

    pub(super) async fn serve(self: Arc<Self>, socket: TcpStream, peer_address: SocketAddr) {
        _ = socket.set_nodelay(true);
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(self.write_timeout));
        let socket = Box::pin(socket);
        let Some(tls) = &self.tls else { return self.serve_http(socket, peer_address).await };
        // Boxed, so that plain connections do not carry the room for TLS.
        Box::pin(async {
            let handshake = timeout(self.header_timeout, tls.accept(socket));
            if let Some(Ok(Ok(socket))) = self.stopping.run_until_cancelled(handshake).await {
                self.serve_http(socket, peer_address).await;
            }
        })
        .await;
    }

    async fn serve_http<Socket>(&self, socket: Socket, peer_address: SocketAddr)
    where
        Socket: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let activity = Arc::new(Activity::default());
        let service = service_fn(|request: http::Request<Incoming>| {
            let open = OpenRequest::begin(&activity, request.version());
            let request = request.map(|body| Body::new(TrackedBody { body, _open: open.clone() }));
            self.routes.respond(request, peer_address).map(|response| {
                Ok::<_, Infallible>(response.map(|body| TrackedBody { body, _open: open }))
            })
        });
        let socket = TokioIo::new(TrackedSocket { socket, activity: activity.clone() });
        let mut connection = pin!(self.http.serve_connection(socket, service));
        let mut timer = pin!(sleep(self.header_timeout));
        let mut waiting = Waiting {
            phase: Phase::Headers,
            begun: 0,
            until: timer.deadline(),
            will_be_woken: false,
        };
        let mut stopping = pin!(self.stopping.cancelled().fuse());
        let mut is_first_poll = true;
        let ended = poll_fn(|context| {
            // The first poll has the task woken at shutdown, so the others need only read the flag.
            let may_stop = std::mem::take(&mut is_first_poll) || self.is_stopping.load(Relaxed);
            if may_stop && stopping.as_mut().poll(context).is_ready() {
                connection.as_mut().graceful_shutdown();
            }
            loop {
                if let Poll::Ready(ended) = connection.as_mut().poll(context) {
                    return Poll::Ready(ended);
                }
                match std::task::ready!(waiting.poll_expired(self, &activity, &mut timer, context))
                {
                    Phase::Headers => return Poll::Ready(Ok(())),
                    // The last reply may still be on its way to a slow reader.
                    Phase::Idle => connection.as_mut().graceful_shutdown(),
                    Phase::Busy => {}
                }
            }
        })
        .await;
        if let Err(cause) = ended {
            tracing::debug!("a connection ended: {cause}");
        }
    }
}

/// The time that a connection has left in its phase.
struct Waiting {
    phase: Phase,
    /// How many requests had begun when the phase did.
    begun: usize,
    until: Instant,
    /// Whether the timer has this task's waker, and need not be polled until it fires.
    will_be_woken: bool,
}

impl Waiting {
    /// Gives the phase whose time has run out, and then starts that time again.
    fn poll_expired(
        &mut self,
        server: &ConnectionServer,
        activity: &Activity,
        timer: &mut Pin<&mut Sleep>,
        context: &mut Context<'_>,
    ) -> Poll<Phase> {
        let (phase, begun) = (activity.phase(), activity.begun.load(Relaxed));
        // In HTTP/2 a request ends in another task, so a busy connection looks again now and then.
        let allowed = match phase {
            Phase::Headers => server.header_timeout,
            Phase::Busy => server.idle_timeout.max(Duration::from_secs(1)),
            Phase::Idle => server.idle_timeout,
        };
        if (phase, begun) != (self.phase, self.begun) {
            *self = Self { phase, begun, until: Instant::now() + allowed, ..*self };
        }
        // Moving the timer is costly, so a later time is set only when the earlier one has come.
        if self.until < timer.deadline() {
            timer.as_mut().reset(self.until);
        } else if self.will_be_woken && !timer.is_elapsed() {
            return Poll::Pending;
        }
        self.will_be_woken = false;
        // A task that has used up its turn would be told to yield, and the timer would not be set.
        while unconstrained(timer.as_mut()).poll_unpin(context).is_ready() {
            if timer.deadline() >= self.until {
                self.until = Instant::now() + allowed.max(Duration::from_secs(1));
                return Poll::Ready(phase);
            }
            timer.as_mut().reset(self.until);
        }
        self.will_be_woken = true;
        Poll::Pending
    }
}
