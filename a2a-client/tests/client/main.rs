//! The client against our own server, other people's agents, and networks that fail.

mod answers;
mod frozen;
mod oauth;
mod other_agents;
mod resolving;
mod resuming;
mod settings;
