//! Cards on the broker: publishing an agent's own ([`registration`]), following everyone's
//! ([`directory`]), editing them as an operator ([`editor`]) and checking them ([`validation`]).
//!
//! This builds on `connection`. A registration and a directory each own a connection, which they
//! share with `calls`.

pub(crate) mod directory;
pub(crate) mod editor;
pub(crate) mod presence;
pub(crate) mod registration;
pub(crate) mod validation;
