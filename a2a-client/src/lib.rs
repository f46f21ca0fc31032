//! The A2A client of a2akit.
