//! The beginnings of the topics of the A2A over MQTT profile. An address follows each.

pub(crate) const DISCOVERY: &str = "$a2a/v1/discovery/";
pub(crate) const REQUEST: &str = "$a2a/v1/request/";
pub(crate) const REPLY: &str = "$a2a/v1/reply/";
pub(crate) const EVENT: &str = "$a2a/v1/event/";

/// Whether `path` is `prefix`, or continues it after a slash.
pub(crate) fn is_within(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
