//! The broker, as its owner and a bare MQTT client see it.

mod backlog;
mod config;
mod fixtures;
mod isolation;
mod lifecycle;
mod limits;
mod messages;
mod persistence;
mod policy;
mod raw_client;
mod sessions;
mod signatures;
mod status;
mod users;
