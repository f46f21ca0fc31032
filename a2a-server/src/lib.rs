//! The A2A server of a2akit.
