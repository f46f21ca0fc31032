//! Workflows on the memory store and a paused clock. `tests/faults` kills real processes.

mod approvals;
#[cfg(feature = "mqtt")]
mod calls;
mod questions;
mod restarts;
mod steps;
mod support;
