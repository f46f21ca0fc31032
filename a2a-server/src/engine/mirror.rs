//! Showing this replica's readers what other replicas write.

use std::borrow::Cow;
use std::sync::{Arc, Weak};
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Measure, TaskState};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::task::AbortHandle;

use super::LiveTask;
use super::log::Item;
use super::outbox::to_show;
use super::writer::Writer;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// Copies a task's new events from the store to its log, for as long as it is kept.
pub(super) struct Mirror {
    copying: AbortHandle,
    /// The state that it last showed, unless it has shown that turn's end too.
    state: Option<TaskState>,
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.copying.abort();
    }
}

impl Writer<'_> {
    /// Makes sure that the log gets every event after `version`, whoever writes it.
    pub(super) fn mirror_after(&mut self, version: u64) {
        let Some(coordinator) = self.live.engine.coordinator() else { return };
        if self.state.lease.is_none() && self.state.flight.is_none() {
            self.state.shown_version = version;
        }
        let copying = copy(Arc::downgrade(self.live), coordinator.watch(&self.live.key));
        let copying = tokio::spawn(copying).abort_handle();
        self.state.mirror = Some(Mirror { copying, state: None });
    }

    /// Shows every stored event that the readers have not had.
    pub(super) async fn catch_up(&mut self) -> Result<(), A2AError> {
        while self.show_changes().await? {}
        Ok(())
    }

    /// Shows some of them, and tells whether there are more.
    async fn show_changes(&mut self) -> Result<bool, A2AError> {
        let (live, state) = (self.live, &mut *self.state);
        let (Some(coordinator), Some(mirror)) = (live.engine.coordinator(), &mut state.mirror)
        else {
            return Ok(false);
        };
        let changes = match coordinator.changes(&live.key, state.shown_version).await {
            Err(gone) if gone.kind() == ErrorKind::TaskNotFound => {
                state.mirror = None;
                self.show(Item::Abort(gone));
                return Ok(false);
            }
            changes => changes?,
        };
        let mut shown = Vec::new();
        for event in changes.events {
            state.shown_version += 1;
            mirror.state = event.state().or(mirror.state);
            let bytes = event.size().bytes;
            shown.extend(
                to_show(Cow::Owned(event), bytes).map(|item| (item, state.shown_version, bytes)),
            );
        }
        let has_paused = !changes.has_more && !changes.is_held;
        let pause = mirror.state.take_if(|state| has_paused && state.is_waiting());
        shown.extend(pause.map(|paused| (Item::Pause(paused), state.shown_version, 0)));
        self.show_all(shown);
        Ok(changes.has_more)
    }
}

async fn copy(live: Weak<LiveTask>, mut wakes: BoxStream<'static, ()>) {
    while wakes.next().await.is_some() {
        while let Some(live) = live.upgrade() {
            let mut writer = live.writer().await;
            if writer.land().await.is_err() || writer.state.lease.is_some() {
                break;
            }
            let shown = writer.show_changes().await;
            drop(writer);
            match shown {
                Ok(true) => {}
                Ok(false) => break,
                Err(_store_is_down) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }
}
