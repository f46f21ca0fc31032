//! Benchmarks of a2akit beside the official SDK.
