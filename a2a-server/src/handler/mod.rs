//! The boundary between a server and what it serves: the [`Handler`] trait, and the types of its
//! calls and replies.
//!
//! The bindings call a handler, and the task engine is one. This module knows neither. It depends
//! only on the protocol's types and on [`Caller`](crate::Caller).

mod call;
mod event;
mod layer;
mod stream;

use a2akit_core::{A2AError, AgentCard, Request, Response};
use async_trait::async_trait;

pub(crate) use call::requested_extensions;
pub use call::{Binding, CallInfo};
pub(crate) use event::{Entry, SharedEvent};
pub(crate) use layer::Innermost;
pub use layer::{Layer, Next, layer_fn};
pub(crate) use stream::EventSource;
pub use stream::ReplyStream;

/// Answers an agent's calls, on every binding.
///
/// Most agents implement [`AgentExecutor`](crate::AgentExecutor) instead, and let the server keep
/// their tasks. Implement this trait when the tasks are kept elsewhere, as they are for a proxy, and
/// serve it with [`A2AServer::from_handler`](crate::A2AServer::from_handler).
///
/// A call arrives authenticated, validated, within the limits and past the layers. The server
/// answers `GetExtendedAgentCard` itself.
///
/// ```
/// use a2akit_core::{A2AError, ErrorKind, Message, Request, Response};
/// use a2akit_server::{CallInfo, Handler, Reply};
///
/// struct Echo;
///
/// #[async_trait::async_trait]
/// impl Handler for Echo {
///     async fn call(&self, _call: CallInfo, request: Request) -> Result<Reply, A2AError> {
///         let Request::SendMessage(send) = request else {
///             return Err(A2AError::new(ErrorKind::UnsupportedOperation, "this agent only echoes"));
///         };
///         let answer = Message::agent(send.message.text().into_owned());
///         Ok(Reply::Response(Response::SentMessage(answer.into())))
///     }
/// }
/// ```
#[async_trait]
pub trait Handler: Send + Sync + 'static {
    /// Answers one call: with a stream if the operation
    /// [is streaming](a2akit_core::Operation::is_streaming), and otherwise with a response.
    ///
    /// The future is dropped if the caller hangs up. An error's kind, message, task id and
    /// `retry_after` reach the caller, and its source does not.
    async fn call(&self, call: CallInfo, request: Request) -> Result<Reply, A2AError>;

    /// Adds to the agent's cards what the handler itself provides, such as an extension.
    fn describe(&self, _card: &mut AgentCard) {}

    /// Runs once, before the agent takes calls. An error stops the server from starting.
    ///
    /// A [`router`](crate::A2AServer::router) and a [`local`](crate::A2AServer::local) agent have no
    /// start, and do not call it.
    async fn start(&self) -> Result<(), A2AError> {
        Ok(())
    }

    /// Whether the agent can take work now. `/readyz` asks this, so it must not block.
    fn is_ready(&self) -> bool {
        true
    }

    /// Finishes the work in progress and ends its streams. The server closes the connections that
    /// are left two seconds after this returns.
    async fn shutdown(&self) {}

    /// Drops the work in progress at once, as killing the process would. Only tests call it.
    async fn crash(&self) {}
}

/// What a [`Handler`] answers with.
#[derive(Debug)]
pub enum Reply {
    /// The result of an operation that does not stream.
    Response(Response),
    /// The events of `SendStreamingMessage` or `SubscribeToTask`.
    Stream(ReplyStream),
}
