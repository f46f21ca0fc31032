//! The task engine's rules, in process. Time is paused, so a wait costs nothing and is exact.

mod answers;
mod cancel;
mod failures;
mod limits;
mod private;
mod properties;
mod resuming;
mod retries;
mod storage;
mod streams;
mod support;
mod turns;
