//! Chat Completions, as OpenAI and the many servers that imitate it speak it.

mod calls;
mod reasoning;
mod reply;
mod request;

pub(crate) use self::reasoning::take_reasoning_of_call;
pub(super) use self::reply::Reader;
pub(super) use self::request::Body;
