//! a2akit.
