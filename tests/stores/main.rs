//! The stores. Those on PostgreSQL need the feature `postgres-tests`.

mod contract;
mod crashes;
mod fixture;
mod opening;
mod outages;
#[cfg(feature = "postgres-tests")]
mod replicas;
mod retention;
mod support;
