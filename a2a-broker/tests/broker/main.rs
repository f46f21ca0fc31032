//! The broker, as its owner and a bare MQTT client see it.

mod lifecycle;
mod messages;
mod raw_client;
