//! Looking for an answer that an agent has stored and never streamed.

use a2akit_core::{Request, Task};

use crate::route::Route;
use crate::transport::Call;

/// The agent's stored copy of a task that has completed, if that has an answer. Otherwise the task
/// stands as it was streamed, as an agent may complete with nothing and need not keep its tasks.
pub(crate) async fn with_stored_answer(route: Route, streamed: Task) -> Task {
    let call = Call::new(route.peer(), Request::GetTask((&streamed.id).into()));
    match call.unary::<Task>().await {
        Ok(stored) if stored.state() == streamed.state() && !stored.answer().is_empty() => stored,
        _ => streamed,
    }
}
