//! The stores. Those on PostgreSQL need the feature `postgres-tests`.

mod contract;
