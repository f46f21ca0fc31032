//! Webhooks as they are stored.

use a2akit_core::TaskPushNotificationConfig;
use a2akit_core::protocol::Version;

/// A task's webhook. It goes when the task does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Webhook {
    /// Where and how to post, with its id filled in.
    pub config: TaskPushNotificationConfig,
    /// The version of A2A in which it was set, and so in which it is posted to.
    pub version: Version,
    /// Whether it was given up on, and so must get the whole task before any further update.
    pub is_behind: bool,
    /// Its cursor: the version of the task that it has been told of.
    pub posted: u64,
}

impl Webhook {
    /// A webhook that has been told nothing yet.
    pub fn new(config: TaskPushNotificationConfig, version: Version) -> Self {
        Self { config, version, is_behind: false, posted: 0 }
    }
}

/// How far the replica that has claimed a webhook has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WebhookProgress {
    /// The new [`Webhook::posted`].
    pub posted: u64,
    /// The new [`Webhook::is_behind`].
    pub is_behind: bool,
    /// Whether the claim ends.
    pub releases: bool,
}
