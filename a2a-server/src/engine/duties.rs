//! What a replica does for the others: their errands, and the tasks of those that have gone.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use a2akit_core::{A2AError, CancelTaskRequest, ErrorKind, Id};
use futures::{StreamExt, TryStreamExt};

use super::{Engine, detached};
use crate::Caller;
use crate::handler::CallInfo;
use crate::storage::{Errand, StorageKey, Ticket};

const ORPHAN_CHECK: Duration = Duration::from_millis(500);
const RECOVERIES_AT_ONCE: usize = 64;

/// Runs until the engine has gone or closed.
pub(super) async fn attend(engine: Weak<Engine>) {
    let Some((storage, closed)) =
        engine.upgrade().map(|it| (it.storage.clone(), it.closed.clone()))
    else {
        return;
    };
    let Some(coordinator) = storage.coordinator() else { return };
    let errands = async {
        let (mut fence, mut begun) = (coordinator.fence(), HashSet::new());
        loop {
            let tickets = coordinator.tickets().await;
            let Some(engine) = engine.upgrade() else { return };
            if std::mem::replace(&mut fence, coordinator.fence()) != fence {
                engine.drop_lost_leases();
            }
            // The store reports its own outages.
            let Ok(tickets) = tickets else { continue };
            let earlier = std::mem::take(&mut begun);
            for ticket in tickets {
                begun.insert(ticket.id.clone());
                let is_known = earlier.contains(&ticket.id);
                tokio::spawn(engine.clone().serve_ticket(ticket, is_known));
            }
        }
    };
    let orphans = async {
        loop {
            tokio::time::sleep(ORPHAN_CHECK).await;
            let Some(engine) = engine.upgrade() else { return };
            _ = engine.recover_orphans().await;
        }
    };
    closed.run_until_cancelled(futures::future::join(errands, orphans)).await;
}

impl Engine {
    /// Fails the tasks that were running on a replica which has gone, and resumes their webhooks.
    pub(crate) async fn recover_orphans(self: &Arc<Self>) -> Result<(), A2AError> {
        let Some(coordinator) = self.coordinator() else { return Ok(()) };
        let mut tried = HashSet::new();
        while self.turns.refuse_if_stopping().is_ok() {
            let mut orphans = coordinator.orphans().await?;
            orphans.retain(|task| tried.insert(task.clone()));
            if orphans.is_empty() {
                break;
            }
            let recover = |task: StorageKey| {
                let live = self.live_task(task);
                detached::finish(async move {
                    match live.hold(None, None).await {
                        Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                        // One task that cannot be read must not keep the others from their end.
                        Err(error) => tracing::error!(task = %live.key.id(), "{error:?}"),
                        Ok(_) => {}
                    }
                    Ok(())
                })
            };
            let recoveries = futures::stream::iter(orphans).map(Ok);
            recoveries.try_for_each_concurrent(RECOVERIES_AT_ONCE, recover).await?;
        }
        Ok(())
    }

    fn drop_lost_leases(&self) {
        for live in self.live_tasks() {
            tokio::spawn(async move {
                let mut writer = live.writer().await;
                let fence = live.engine.coordinator().map(|it| it.fence());
                if writer.state.lease.take_if(|lease| Some(lease.fence) != fence).is_some() {
                    let problem = "this server was cut off from its store, and has lost the task";
                    writer.break_off(A2AError::new(ErrorKind::Unavailable, problem));
                }
            });
        }
    }

    async fn serve_ticket(self: Arc<Self>, ticket: Ticket, is_known: bool) {
        let (owner, task_id): (&Id, _) = (ticket.task.owner(), ticket.task.id().clone());
        let live = self.live_task(ticket.task.clone());
        // The replica that asked sees from the task how it went.
        match ticket.errand {
            Some(Errand::Turn) | None => return live.writer().await.note_wanted(),
            Some(_) if is_known => return,
            Some(Errand::Cancel(metadata)) => {
                let turn = live.writer().await.state.turn.as_ref().map(|it| it.context.clone());
                let caller = turn.map_or_else(|| Caller::new(owner), |it| it.caller().clone());
                let request = CancelTaskRequest { metadata, ..task_id.into() };
                _ = self
                    .cancel(CallInfo::new(caller, a2akit_core::Operation::CancelTask), request)
                    .await;
            }
            Some(Errand::SetWebhook(webhook)) => _ = self.add_webhook(owner, webhook).await,
            Some(Errand::RemoveWebhook(id)) => _ = self.remove_webhook(ticket.task, id).await,
        }
        self.coordinator().inspect(|coordinator| coordinator.withdraw(&ticket.id));
    }
}
