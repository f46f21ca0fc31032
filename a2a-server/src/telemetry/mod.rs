//! How a server is observed: its spans, its metrics, and the log that `serve` sets up.
//!
//! With no metrics and no subscriber for the spans, a call costs a few branches. This module may
//! depend on `handler`. The routes that show metrics and probes are in `host`.

mod call;
mod log;
mod meters;
#[cfg(feature = "otlp")]
mod otlp;
mod turn;

pub(crate) use call::CallWatch;
pub(crate) use log::{Log, START_TARGET};
pub(crate) use meters::Meters;
pub(crate) use turn::{TurnLabel, TurnWatch};
