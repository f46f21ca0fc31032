//! The example agents, apart from the programs that serve them, so that each can be used again.

pub mod assistant;
pub mod concierge;
pub mod crash_scene;
pub mod greeting;
pub mod iot_ops;
pub mod model;
pub mod refund;
pub mod steps;
pub mod support_desk;
pub mod transcript;
pub mod weather;

// The one page that needs a2actl as a library. A doc comment here would hide its name from failures.
#[cfg(doctest)]
#[doc = include_str!("../../docs/dashboard.md")]
mod dashboard {}
