//! The Responses API, used without state: the server stores nothing, and gets the whole conversation
//! with each request.
//!
//! It wants a reply's encrypted reasoning items back, in their places among its text and its calls. So
//! a reply's `Reasoning` lists its output items in order. The answer's text and the calls are in the
//! message itself, where a hook may change them, and the list only marks their places.

mod reply;
mod request;

pub(super) use self::reply::Reader;
pub(super) use self::request::Body;

const API: &str = "responses";
/// What stands in the list for the reply's text, and for its next call.
const TEXT_MARK: &str = "text";
const CALL_MARK: &str = "call";
