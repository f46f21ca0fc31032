//! The bindings that share a server's HTTP port: JSON-RPC, REST and gRPC, and the card.

mod body;
mod card;
mod exchange;
mod fasta2a;
#[cfg(feature = "grpc")]
mod grpc;
mod json_rpc;
mod reach;
mod rest;
mod routes;
mod sse;

pub(crate) use exchange::{Site, plain_error};
pub(crate) use reach::Reach;
pub(crate) use routes::{Route, fixed_routes};
