//! Example agents and clients.
