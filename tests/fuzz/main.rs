//! Seeded mutations of valid input, through each decoder of ours.
//!
//! `A2A_FUZZ_CASES` sets how many each test tries, and `A2A_FUZZ_SEED` which.

mod cards;
mod mqtt;
mod mutation;
mod page_tokens;
mod replies;
mod requests;
mod run;
#[path = "../../a2a-core/tests/core/samples.rs"]
mod samples;
mod sse;
