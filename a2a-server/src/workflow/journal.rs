//! Reads and writes a workflow's records, which are private entries of its task.

use std::collections::HashMap;
use std::time::Duration;

use a2akit_core::{TaskStatus, TaskStatusUpdateEvent, Timestamp};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::crash::CrashPoint;
use super::record::{PREFIX, RUN_KEY, RunRecord, STEP_PREFIX, StepRecord};
use crate::executor::{JournalWrite, Suspension};
use crate::{RequestContext, SessionEventProcessor};

/// Shorter than any lease.
const RECENT: Duration = Duration::from_millis(500);

pub(super) struct Journal {
    events: SessionEventProcessor,
    /// By key. An entry is `None` once this run has taken it, so that a name is used only once.
    entries: Mutex<HashMap<String, Option<String>>>,
    /// When the latest write that succeeded began. This process held the task at some time after that.
    confirmed_at: Mutex<Option<Instant>>,
    /// An executor that is not resumable ends its turn at a question, and gets no wake-up.
    can_suspend: bool,
    pub(super) crash_point: Option<CrashPoint>,
}

pub(super) enum Claim {
    New,
    Recorded(Box<StepRecord>),
    AlreadyUsed,
}

impl Journal {
    pub(super) async fn load(
        context: &RequestContext,
        events: SessionEventProcessor,
    ) -> Result<Self> {
        let mut entries = HashMap::new();
        if context.task().is_some() {
            let stored = context.entries(PREFIX).await?;
            entries.extend(stored.into_iter().map(|(key, value)| (key, Some(value))));
        }
        Ok(Self {
            events,
            can_suspend: context.is_resumable(),
            entries: Mutex::new(entries),
            confirmed_at: Mutex::new(None),
            crash_point: CrashPoint::current(context),
        })
    }

    /// A record that is not a step's.
    pub(super) fn read<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let entries = self.entries.lock();
        let value = entries.get(key).and_then(Option::as_deref);
        value.map(|value| parse(key, value)).transpose()
    }

    /// How many steps had an outcome when this run began.
    pub(super) fn finished_steps(&self) -> Result<usize> {
        let mut count = 0;
        for (key, value) in self.entries.lock().iter() {
            if let (true, Some(value)) = (key.starts_with(STEP_PREFIX), value) {
                count += usize::from(parse::<StepRecord>(key, value)?.outcome.is_some());
            }
        }
        Ok(count)
    }

    /// The unfinished calls that this run has not come to, such as those that new code has removed.
    #[cfg(feature = "mqtt")]
    pub(super) fn unclaimed_calls(&self) -> Vec<super::record::CallRecord> {
        let mut calls = Vec::new();
        for (key, value) in self.entries.lock().iter() {
            if let (true, Some(value)) = (key.starts_with(STEP_PREFIX), value)
                && let Ok(StepRecord { call: Some(call), outcome: None, .. }) = parse(key, value)
            {
                calls.push(*call);
            }
        }
        calls
    }

    /// Takes a step's key for this run.
    pub(super) fn claim(&self, key: &str) -> Result<Claim> {
        let earlier = self.entries.lock().insert(key.to_owned(), None);
        Ok(match earlier {
            None => Claim::New,
            Some(None) => Claim::AlreadyUsed,
            Some(Some(value)) => Claim::Recorded(parse(key, &value)?),
        })
    }

    /// Returns once the record is stored, after every event that was sent before it.
    pub(super) async fn write(&self, key: &str, record: &impl Serialize) -> Result<()> {
        self.write_with_status(key, record, None).await
    }

    pub(super) async fn write_with_status(
        &self,
        key: &str,
        record: &impl Serialize,
        status: Option<TaskStatus>,
    ) -> Result<()> {
        let event = status.map(|status| TaskStatusUpdateEvent::new(status).into());
        let write = JournalWrite { entries: vec![entry(key, record)?], event, suspension: None };
        let began = Instant::now();
        self.events.write(write).await?;
        *self.confirmed_at.lock() = Some(began);
        Ok(())
    }

    /// Whether a recent write shows that no other replica can have taken the task over.
    pub(super) fn is_confirmed(&self) -> bool {
        self.confirmed_at.lock().is_some_and(|began| began.elapsed() < RECENT)
    }

    /// Suspends the task, in one commit with what the next run must know and the caller must see.
    pub(super) async fn suspend(
        &self,
        record: Option<&RunRecord>,
        status: Option<TaskStatus>,
        wake_at: Option<Timestamp>,
    ) -> Result<()> {
        let write = JournalWrite {
            entries: Vec::from_iter(record.map(|record| entry(RUN_KEY, record)).transpose()?),
            event: status.map(|status| TaskStatusUpdateEvent::new(status).into()),
            suspension: self.can_suspend.then_some(Suspension { wake_at }),
        };
        Ok(self.events.write(write).await?)
    }
}

fn entry(key: &str, record: &impl Serialize) -> Result<(String, Option<String>)> {
    Ok((key.to_owned(), Some(serde_json::to_string(record)?)))
}

pub(super) fn parse<T: DeserializeOwned>(key: &str, value: &str) -> Result<T> {
    serde_json::from_str(value).with_context(|| format!("the record {key:?} cannot be read"))
}
