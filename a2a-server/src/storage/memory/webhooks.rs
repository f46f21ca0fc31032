//! One task's webhooks, and the events that they have not had yet.

use std::collections::VecDeque;

use a2akit_core::{Event, Id, Measure};

use crate::storage::{Changes, Webhook, WebhookProgress};

/// A webhook that falls further behind than this gets the whole task instead.
const MAX_UNPOSTED_BYTES: usize = 8 << 20;
const EVENTS_AT_ONCE: usize = 256;

#[derive(Default)]
pub(super) struct Webhooks {
    list: Vec<Claimable>,
    /// The task's latest events, each with the memory that it takes.
    unposted: VecDeque<(Event, usize)>,
    unposted_bytes: usize,
}

struct Claimable {
    webhook: Webhook,
    is_claimed: bool,
}

impl Claimable {
    fn is_owed(&self, version: u64) -> bool {
        !self.is_claimed && self.webhook.posted < version
    }
}

/// In each method, `version` is the task's.
impl Webhooks {
    pub(super) fn list(&self) -> Vec<Webhook> {
        self.list.iter().map(|it| it.webhook.clone()).collect()
    }

    fn find(&mut self, id: &Id) -> Option<&mut Claimable> {
        self.list.iter_mut().find(|it| it.webhook.config.id == *id)
    }

    pub(super) fn set(&mut self, webhook: Webhook) {
        match self.find(&webhook.config.id) {
            Some(known) => {
                known.webhook.config = webhook.config;
                known.webhook.version = webhook.version;
            }
            None => {
                self.list.reserve_exact(1);
                self.list.push(Claimable { webhook, is_claimed: false });
            }
        }
    }

    pub(super) fn remove(&mut self, id: &Id, version: u64) {
        self.list.retain(|it| it.webhook.config.id != *id);
        self.drop_posted(version);
    }

    pub(super) fn are_owed(&self, version: u64) -> bool {
        self.list.iter().any(|it| it.is_owed(version))
    }

    pub(super) fn claim(&mut self, version: u64, limit: usize) -> Vec<Webhook> {
        let mut claimed = Vec::new();
        for owed in self.list.iter_mut().filter(|it| it.is_owed(version)).take(limit) {
            owed.is_claimed = true;
            claimed.push(owed.webhook.clone());
        }
        claimed
    }

    pub(super) fn update(
        &mut self,
        id: &Id,
        progress: WebhookProgress,
        version: u64,
    ) -> Option<Webhook> {
        let known = self.find(id).filter(|it| it.is_claimed)?;
        known.is_claimed = !progress.releases;
        known.webhook.posted = progress.posted;
        known.webhook.is_behind = progress.is_behind;
        let webhook = known.webhook.clone();
        self.drop_posted(version);
        Some(webhook)
    }

    /// Keeps the task's next events, if it has a webhook.
    pub(super) fn keep(&mut self, events: &[Event]) {
        if self.list.is_empty() {
            return;
        }
        for event in events {
            let bytes = size_of::<Event>() + event.size().memory();
            self.unposted.push_back((event.clone(), bytes));
            self.unposted_bytes += bytes;
        }
        while self.unposted_bytes > MAX_UNPOSTED_BYTES {
            self.drop_oldest();
        }
    }

    fn drop_posted(&mut self, version: u64) {
        let unposted = self.list.iter().map(|it| version.saturating_sub(it.webhook.posted)).max();
        while self.unposted.len() as u64 > unposted.unwrap_or(0) {
            self.drop_oldest();
        }
        if self.unposted.is_empty() {
            self.unposted.shrink_to_fit();
        }
    }

    fn drop_oldest(&mut self) {
        self.unposted_bytes -= self.unposted.pop_front().map_or(0, |(_, bytes)| bytes);
    }

    pub(super) fn changes(&self, after: u64, version: u64) -> Changes {
        let wanted = version.saturating_sub(after) as usize;
        let Some(first) = self.unposted.len().checked_sub(wanted) else {
            return Changes { version, ..Changes::default() };
        };
        let events = self.unposted.range(first..).take(EVENTS_AT_ONCE);
        Changes {
            events: events.map(|(event, _)| event.clone()).collect(),
            version,
            has_more: wanted > EVENTS_AT_ONCE,
            is_held: false,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.unposted_bytes + self.list.iter().map(|it| bytes_of(&it.webhook)).sum::<usize>()
    }
}

fn bytes_of(Webhook { config, .. }: &Webhook) -> usize {
    let header = config
        .authentication
        .as_ref()
        .map_or(0, |it| it.scheme.len() + it.credentials.expose().len());
    size_of::<Claimable>()
        + config.id.len()
        + config.url.len()
        + config.token.expose().len()
        + header
}
