//! The stores. Those on PostgreSQL need the feature `postgres-tests`.

mod contract;
mod crashes;
mod damage;
mod fairness;
mod fixture;
mod growth;
mod opening;
mod outages;
#[cfg(feature = "postgres-tests")]
mod postgres_urls;
#[cfg(feature = "postgres-tests")]
mod replicas;
mod retention;
mod shutdown;
mod support;
