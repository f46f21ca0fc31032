//! Work that must run to its end even if whoever began it goes away.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use a2akit_core::{A2AError, ErrorKind};
use futures::future::Either;
use tokio::task::JoinHandle;

/// Runs the work here for as long as it does not wait, and in a task of its own after that.
///
/// Most work never waits, and so costs no task. Work that queues for a lock has its place in the
/// queue by the time this returns. It comes boxed, so that a large future is not copied on its way.
pub(super) fn begin<T: Send + 'static>(
    mut work: Pin<Box<impl Future<Output = T> + Send + 'static>>,
) -> Either<T, JoinHandle<T>> {
    match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Either::Left(output),
        Poll::Pending => Either::Right(tokio::spawn(work)),
    }
}

/// Waits for work that dropping this future does not interrupt.
#[inline(always)]
pub(super) fn finish<T: Send + 'static>(
    work: impl Future<Output = Result<T, A2AError>> + Send + 'static,
) -> impl Future<Output = Result<T, A2AError>> {
    let begun = begin(Box::pin(tokio::task::coop::unconstrained(work)));
    async {
        match begun {
            Either::Left(output) => output,
            Either::Right(task) => outcome(task).await,
        }
    }
}

pub(super) async fn outcome<T>(task: JoinHandle<Result<T, A2AError>>) -> Result<T, A2AError> {
    let stopped = |cause| {
        A2AError::new(ErrorKind::Internal, "the server stopped the work").with_source(cause)
    };
    task.await.map_err(stopped)?
}
