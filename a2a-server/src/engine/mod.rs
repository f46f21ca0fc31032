//! The task engine: the [`Handler`](crate::Handler) that runs an executor's turns, and checks,
//! stores and then shows their events.
//!
//! It may depend on `executor`, `handler`, `ownership`, `storage`, `webhook` and the memory budget
//! of `endpoint`, and none of those on it. Within it, each group below uses only the groups after it.
//!
//! | Modules | Job |
//! |---|---|
//! | `handler`, `maintenance` | The ways in: calls, and timers and shutdown |
//! | `send`, `cancel`, `query`, `streams`, `operators` | One kind of request each |
//! | `owner`, `services` | Performs a task's effects: commits, loads and runs of the executor |
//! | `state`, `queue`, `commands`, `outbox`, `batches` | Decides what happens to a task. Pure |
//! | The rest | Parts that those are built from |

mod batches;
mod cancel;
mod commands;
mod errors;
mod event_log;
mod handler;
mod idempotency;
mod maintenance;
mod operators;
mod outbox;
mod owner;
mod prepare;
mod query;
mod queue;
mod saved_request;
mod send;
mod services;
mod state;
#[cfg(test)]
mod state_tests;
mod streams;
mod summary;
mod task_memory;
mod turn;
mod turn_limit;

pub(crate) use handler::Engine;
