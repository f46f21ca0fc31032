//! The topics that the broker knows, and topic filters.

// The beginnings of the topics of the A2A over MQTT profile. An address follows each.
pub(crate) const DISCOVERY: &str = "$a2a/v1/discovery/";
pub(crate) const REQUEST: &str = "$a2a/v1/request/";
pub(crate) const REPLY: &str = "$a2a/v1/reply/";
pub(crate) const EVENT: &str = "$a2a/v1/event/";

/// Where the broker names itself, as Mosquitto does. A directory learns from it that retained
/// messages come ahead of its marker.
pub(crate) const VERSION: &str = "$SYS/broker/version";

/// Whether `path` is `prefix`, or continues it after a slash.
pub(crate) fn is_within(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether this is the topic of a request or of a reply.
pub(crate) fn is_call(topic: &str) -> bool {
    topic.starts_with(REQUEST) || topic.starts_with(REPLY)
}

/// Whether the filter `wide` matches every topic that `narrow`, a filter or a topic, does.
pub(crate) fn covers(wide: &str, narrow: &str) -> bool {
    if narrow.starts_with('$') && wide.starts_with(['+', '#']) {
        return false;
    }
    let mut narrow = narrow.split('/');
    for level in wide.split('/') {
        match (level, narrow.next()) {
            ("#", _) => return true,
            ("+", Some(other)) if other != "#" => {}
            (level, Some(other)) if level == other => {}
            _ => return false,
        }
    }
    narrow.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_covers_only_what_is_no_wider() {
        for (wide, covered, not_covered) in [
            ("a/+/c", &["a/b/c", "a/+/c", "a//c"][..], &["a/#", "+/b/c", "a/b/c/d", "a/b"][..]),
            ("a/#", &["a", "a/#", "a/+/c"], &["ab", "#"]),
            ("a/+", &["a/b"], &["a/#", "a"]),
            ("#", &["#", "a/b"], &["$a2a/v1/request/a/b/c"]),
        ] {
            assert!(covered.iter().all(|it| covers(wide, it)), "{wide}");
            assert!(!not_covered.iter().any(|it| covers(wide, it)), "{wide}");
        }
    }
}
