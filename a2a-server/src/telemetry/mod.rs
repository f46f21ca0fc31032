//! How a server is watched: its spans, its metrics, its probes and the log of `serve`.
//!
//! Nothing here runs for each event. With no metrics and no subscriber for the spans, a call costs
//! a few branches.

mod call;
mod log;
mod meters;
#[cfg(feature = "otlp")]
mod otlp;
mod probes;
#[cfg(feature = "prometheus")]
mod prometheus;
mod settings;
mod turn;

pub(crate) use call::{Binding, CallWatch, watch_call};
pub(crate) use log::{Log, announce};
pub(crate) use meters::Meters;
pub(crate) use probes::probe_routes;
pub(crate) use settings::Watching;
pub(crate) use turn::{TurnLabel, TurnWatch};
