//! Servers, clients and the embedded broker together, over real sockets.

mod calls;
mod cards;
mod credentials;
mod defaults;
mod discovery;
mod expiry;
mod grpc;
mod jwt;
mod limits;
mod mqtt_calls;
mod mqtt_pools;
mod mqtt_wire;
mod negotiation;
mod oauth;
mod other_agents;
mod probes;
mod readme;
mod resolving;
mod rest;
mod resuming;
mod several_agents;
mod sockets;
mod tls;
mod v0_3;
mod webhooks;
mod wire;
