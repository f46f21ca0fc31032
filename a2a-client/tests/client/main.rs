//! The client against our own server, other people's agents, and networks that fail.

mod answers;
mod frozen;
mod settings;
