//! The bindings, which turn bytes into a request and a reply into bytes.
//!
//! A binding only frames. It calls an [`Endpoint`](crate::endpoint::Endpoint), and so serves any
//! [`Handler`](crate::Handler). It may depend on `endpoint` and `handler`, and on nothing in `host`
//! or `engine`.

pub(crate) mod http;
#[cfg(feature = "mqtt")]
pub(crate) mod mqtt;
