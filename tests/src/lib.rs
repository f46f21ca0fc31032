//! End-to-end tests of a2akit.
