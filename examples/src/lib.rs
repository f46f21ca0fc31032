//! The example agents, apart from the programs that serve them, so that each can be used again.

pub mod assistant;
pub mod concierge;
pub mod greeting;
pub mod iot_ops;
pub mod transcript;
pub mod weather;
