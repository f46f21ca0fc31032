//! Code that runs around every call of an agent.

use std::fmt;
use std::sync::Arc;

use a2akit_core::{A2AError, Request};
use async_trait::async_trait;
use futures::future::BoxFuture;

use super::{CallInfo, Reply};

/// Sees every authenticated call of an agent, on every binding.
///
/// A layer can refuse the call, attach values for the executor, or change the request or the reply.
/// Add one with [`A2AServer::layer`](crate::A2AServer::layer). For one that only looks at the call
/// and does not wait, [`layer_fn`] is shorter.
///
/// ```
/// use std::time::Instant;
///
/// use a2akit_core::{A2AError, Request};
/// use a2akit_server::{CallInfo, Layer, Next, Reply};
///
/// struct Timing;
///
/// #[async_trait::async_trait]
/// impl Layer for Timing {
///     async fn call(&self, call: CallInfo, request: Request, next: Next<'_>) -> Result<Reply, A2AError> {
///         let (operation, began) = (call.operation(), Instant::now());
///         let reply = next.run(call, request).await;
///         println!("{} took {:?}", operation.name(), began.elapsed());
///         reply
///     }
/// }
/// ```
#[async_trait]
pub trait Layer: Send + Sync + 'static {
    /// Answers the call, usually by passing it to `next`. The request has not been validated yet.
    async fn call(
        &self,
        call: CallInfo,
        request: Request,
        next: Next<'_>,
    ) -> Result<Reply, A2AError>;
}

/// The layers after this one, and then the agent.
#[derive(Clone, Copy)]
pub struct Next<'a> {
    layers: &'a [Arc<dyn Layer>],
    innermost: &'a dyn Innermost,
}

/// What a call reaches after the last layer.
pub(crate) trait Innermost: Sync {
    fn answer(&self, call: CallInfo, request: Request) -> BoxFuture<'_, Result<Reply, A2AError>>;
}

impl<'a> Next<'a> {
    pub(crate) fn new(layers: &'a [Arc<dyn Layer>], innermost: &'a dyn Innermost) -> Self {
        Self { layers, innermost }
    }

    /// Passes the call on.
    pub fn run(self, call: CallInfo, request: Request) -> BoxFuture<'a, Result<Reply, A2AError>> {
        match self.layers.split_first() {
            Some((layer, layers)) => layer.call(call, request, Self { layers, ..self }),
            None => self.innermost.answer(call, request),
        }
    }
}

impl fmt::Debug for Next<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Next").field("layers", &self.layers.len()).finish_non_exhaustive()
    }
}

/// Makes a layer of a function that runs before each call. An error refuses the call.
///
/// ```
/// use a2akit_core::{A2AError, ErrorKind};
///
/// let writers_only = a2akit_server::layer_fn(|call, request| {
///     if request.as_send().is_some() && !call.caller().has_scope("write") {
///         return Err(A2AError::new(ErrorKind::PermissionDenied, "sending needs the scope write"));
///     }
///     Ok(())
/// });
/// ```
pub fn layer_fn<F>(before: F) -> impl Layer
where
    F: Fn(&mut CallInfo, &Request) -> Result<(), A2AError> + Send + Sync + 'static,
{
    FnLayer(before)
}

struct FnLayer<F>(F);

#[async_trait]
impl<F> Layer for FnLayer<F>
where
    F: Fn(&mut CallInfo, &Request) -> Result<(), A2AError> + Send + Sync + 'static,
{
    async fn call(
        &self,
        mut call: CallInfo,
        request: Request,
        next: Next<'_>,
    ) -> Result<Reply, A2AError> {
        (self.0)(&mut call, &request)?;
        next.run(call, request).await
    }
}
