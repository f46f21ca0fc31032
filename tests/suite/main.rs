//! Servers, clients and the embedded broker together, over real sockets.

mod calls;
mod defaults;
mod discovery;
mod other_agents;
mod readme;
mod resolving;
mod resuming;
mod sockets;
mod wire;
