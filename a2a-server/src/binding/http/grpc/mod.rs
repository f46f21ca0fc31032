//! The gRPC binding. It only frames requests and replies.

mod deadline;

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use a2akit_core::grpc::{self, MEDIA_TYPE, PREFIX_BYTES, SERVICE_PATH};
use a2akit_core::protocol::Version;
use a2akit_core::{A2AError, ErrorKind, Operation};
use axum::body::{Body, HttpBody};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use hyper::body::Frame;

use self::deadline::Deadline;
use super::body::receive_if;
use super::exchange::{Answer, Exchange};
use super::sse::PIECE_BYTES;
use crate::endpoint::{BudgetedStream, needs_version};
use crate::handler::Binding;

const NO_COMPRESSION: &str = "identity";

pub(super) async fn respond(mut exchange: Exchange, body: Body) -> Response {
    // To what is not a gRPC client, 200 would look like success.
    let is_grpc = grpc::has_media_type(&exchange.parts.headers);
    let status = if is_grpc { StatusCode::OK } else { StatusCode::UNSUPPORTED_MEDIA_TYPE };
    let mut deadline = Deadline::of(&exchange.parts.headers);
    let headers = [(CONTENT_TYPE, MEDIA_TYPE)];
    let reply = {
        let mut calling = pin!(call(&mut exchange, body));
        poll_fn(|context| {
            deadline.check(context)?;
            calling.as_mut().poll(context)
        })
        .await
    };
    let response = match reply.and_then(|reply| Frames::new(reply, &mut exchange, deadline)) {
        Ok(frames) => (headers, Body::new(frames)).into_response(),
        Err(error) => {
            let accepted = [("grpc-accept-encoding", NO_COMPRESSION)];
            (status, headers, accepted, grpc::write_status(Err(&error))).into_response()
        }
    };
    exchange.finish(response)
}

async fn call(exchange: &mut Exchange, body: Body) -> Result<Answer, A2AError> {
    let bytes = receive_if(exchange, body, check_content_type).await?;
    if exchange.version()? == Some(Version::V0_3) {
        return Err(needs_version("gRPC is served only in A2A 1.0"));
    }
    let name = exchange.parts.uri.path().strip_prefix(SERVICE_PATH).unwrap_or_default();
    let operation = Operation::ALL.iter().find(|it| it.name() == name).ok_or_else(|| {
        A2AError::new(ErrorKind::MethodNotFound, format!("there is no method \"{name:.100}\""))
    })?;
    let size = bytes.len();
    let message = only_message(bytes, &exchange.parts.headers)?;
    let limit = exchange.limits().json_bounds();
    let parse = move |bounds| grpc::read_request(*operation, message.clone(), bounds);
    let request = exchange.memory.parse(size, limit, parse)?;
    exchange.call(Binding::Grpc, Version::V1_0, request, size).await
}

/// A web page can post some other types across origins without asking.
fn check_content_type(request: &Parts) -> Result<(), A2AError> {
    grpc::has_media_type(&request.headers).then_some(()).ok_or_else(|| {
        let problem = format!("the Content-Type must be {MEDIA_TYPE}");
        A2AError::new(ErrorKind::ContentTypeNotSupported, problem)
    })
}

fn only_message(body: Bytes, headers: &HeaderMap) -> Result<Bytes, A2AError> {
    let is_compressed = body.first() == Some(&1);
    if is_compressed && headers.get("grpc-encoding").is_some_and(|it| it != NO_COMPRESSION) {
        // gRPC wants UNIMPLEMENTED for this, which is this kind's status.
        let problem = "this agent takes only the encoding identity; turn compression off";
        return Err(A2AError::new(ErrorKind::MethodNotFound, problem));
    }
    match grpc::message_length(&body)? {
        Some(length) if length == body.len() - PREFIX_BYTES => Ok(body.slice(PREFIX_BYTES..)),
        _ => Err(A2AError::new(ErrorKind::InvalidRequest, "the body must be one whole message")),
    }
}

/// A reply's messages, and then its status. All the events that are ready go out in one write.
struct Frames {
    unsent: Bytes,
    /// Gone once it has given its last event.
    events: Option<BudgetedStream>,
    /// Gone once it has been sent.
    outcome: Option<Result<(), A2AError>>,
    deadline: Deadline,
}

impl Frames {
    fn new(answer: Answer, exchange: &mut Exchange, deadline: Deadline) -> Result<Self, A2AError> {
        let (unsent, events) = match answer {
            Answer::Stream(events) => (Bytes::new(), Some(events)),
            Answer::Response { result, mut buffer } => {
                grpc::write_response(&mut buffer, &result)?;
                (exchange.memory.hold(buffer), None)
            }
        };
        Ok(Self { unsent, events, outcome: Some(Ok(())), deadline })
    }

    fn poll_refill(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let Some(events) = &mut self.events else { return Poll::Ready(()) };
        if !self.unsent.is_empty() {
            events.note_progress();
            return Poll::Ready(());
        }
        let encoded = match self.deadline.check(context) {
            Ok(()) => ready!(events.poll_encoded(context, |buffer, entry| {
                grpc::write_event(buffer, entry.event.borrowed())
            })),
            Err(passed) => {
                events.note_failure(&passed);
                Some(Err(passed))
            }
        };
        match encoded {
            Some(Ok(encoded)) => self.unsent = encoded,
            Some(Err(error)) => (self.events, self.outcome) = (None, Some(Err(error))),
            None => self.events = None,
        }
        Poll::Ready(())
    }
}

impl HttpBody for Frames {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        ready!(self.poll_refill(context));
        let trailers =
            |outcome: Result<(), A2AError>| grpc::write_status(outcome.as_ref().copied());
        let frame = match self.unsent.len().min(PIECE_BYTES) {
            0 => self.outcome.take().map(trailers).map(Frame::trailers),
            length => Some(Frame::data(self.unsent.split_to(length))),
        };
        Poll::Ready(frame.map(Ok))
    }
}
