//! What the engine does apart from requests: waking and recovering tasks, periodic checks, and shutdown.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use a2akit_core::{A2AError, TaskState, Timestamp};
use futures::StreamExt;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::cancel::cancel;
use super::commands::Command;
use super::event_log::LogHolder;
use super::owner::Owners;
use super::{errors, saved_request};
use crate::executor::TaskOwner;
use crate::storage::{StorageKey, TaskQuery};

/// How often a durable store is asked for tasks that other processes have left.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const DUE_TASKS_AT_ONCE: usize = 1000;
const LOADS_AT_ONCE: usize = 64;
/// How long a start or a shutdown waits for the failure of interrupted turns to be stored.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);
const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// Starts the loops, which do not keep the engine alive.
pub(super) fn start(owners: &Arc<Owners>) {
    let services = &owners.services;
    let stopped = || services.stopped.clone();
    tokio::spawn(stopped().run_until_cancelled_owned(schedule(Arc::downgrade(owners))));
    tokio::spawn(stopped().run_until_cancelled_owned(serve_replicas(Arc::downgrade(owners))));
    tokio::spawn(stopped().run_until_cancelled_owned(services.webhooks.clone().dispatch()));
    let period = (services.limits.stall_timeout / 12)
        .clamp(Duration::from_millis(10), Duration::from_secs(5));
    let owners = Arc::downgrade(owners);
    tokio::spawn(async move {
        loop {
            sleep(period).await;
            let Some(owners) = owners.upgrade() else { return };
            tidy(&owners).await;
        }
    });
}

async fn schedule(owners: Weak<Owners>) {
    while let Some(owners) = owners.upgrade() {
        // The store reports its own outages.
        let mut pause = take_up_due_tasks(&owners).await.unwrap_or(POLL_INTERVAL);
        if owners.services.ownership.is_durable() {
            pause = pause.min(POLL_INTERVAL);
        }
        let changed = owners.services.schedule_changed.clone();
        drop(owners);
        _ = timeout(pause, changed.notified()).await;
    }
}

/// Sees to the tasks that the last process left, so that no caller finds them still running.
pub(super) async fn recover_at_start(owners: &Arc<Owners>) -> Result<(), A2AError> {
    // On a store that can only be read, the server starts anyway and the scheduler goes on trying.
    timeout(STORE_TIMEOUT, take_up_due_tasks(owners)).await.map_or(Ok(()), |taken| taken.map(drop))
}

/// Gives an owner to each task that needs one: it is due for a wake-up, or its process has gone.
/// Gives the time until the next is due.
async fn take_up_due_tasks(owners: &Arc<Owners>) -> Result<Duration, A2AError> {
    let (services, storage) = (&owners.services, owners.services.storage());
    let _scheduling = services.scheduling.lock().await;
    let mut tried = HashSet::new();
    while !services.is_stopping() {
        let now = storage.now();
        let due = storage.due(now, DUE_TASKS_AT_ONCE).await?;
        let until =
            |time: Timestamp| Duration::from_millis(time.unix_millis().abs_diff(now.unix_millis()));
        let pause = due.next_wake.map_or(Duration::MAX, until);
        if due.tasks.is_empty() {
            return Ok(pause);
        }
        let untried = due.tasks.into_iter().filter(|task| tried.insert(task.clone()));
        let tasks: Vec<StorageKey> = untried.take(services.turns.free()).collect();
        if tasks.is_empty() {
            return Ok(pause.min(POLL_INTERVAL));
        }
        let recover = |task: StorageKey| {
            let (done, is_done) = oneshot::channel();
            owners.of(&task).notify(Command::Recover(done));
            async { _ = is_done.await }
        };
        futures::stream::iter(tasks).for_each_concurrent(LOADS_AT_ONCE, recover).await;
    }
    Ok(Duration::MAX)
}

/// Cancels tasks for other replicas, and stops the turns whose leases this one has lost.
async fn serve_replicas(owners: Weak<Owners>) {
    let Some(mut news) = owners.upgrade().map(|owners| owners.services.ownership.news()) else {
        return;
    };
    while let Some(news) = news.next().await
        && let Some(owners) = owners.upgrade()
    {
        if let Some(fence) = news.new_fence {
            for owner in owners.all() {
                owner.notify(Command::Fenced(fence));
            }
        }
        for (task, request) in news.cancel_requests {
            let Some((call, metadata)) = saved_request::read_cancel(&request, task.id()) else {
                continue;
            };
            let owners = owners.clone();
            // The replica that asked sees from the task how it went.
            tokio::spawn(async move { cancel(&owners, &task, call, metadata).await });
        }
    }
}

async fn tidy(owners: &Owners) {
    let (services, now) = (&owners.services, Instant::now());
    services.keys.expire(now);
    services.storage().sweep().await;
    for owner in owners.all() {
        let has_readers = {
            let mut log = owner.log().lock();
            log.cut_off_stalled(now, services.limits.stall_timeout);
            log.has_readers()
        };
        // Nothing else would tell the subscribers of a waiting task, or a turn that waits for
        // credentials, that the task has expired. On a shared store, following the task does.
        let may_expire =
            has_readers && owner.is_idle() || owner.held_state().is_some_and(TaskState::is_waiting);
        if may_expire
            && !services.ownership.is_shared()
            && owner.latest_batch().is_none()
            && matches!(services.storage().head(&owner.key).await, Ok(None))
        {
            owner.notify(Command::Expired);
        }
    }
}

/// Refuses new turns, lets running ones finish for the grace period, and stops the rest.
pub(super) async fn shut_down(owners: &Arc<Owners>) {
    let services = &owners.services;
    services.environment.begin_shutdown();
    let is_finished = timeout(services.limits.shutdown_grace, until_idle(owners)).await.is_ok();
    services.close();
    if !is_finished {
        for owner in owners.all() {
            owner.notify(Command::Interrupt);
        }
        // A cancel that is under way ends its task properly.
        let patience = STORE_TIMEOUT.saturating_add(services.limits.cancel_timeout);
        if timeout(patience, until_idle(owners)).await.is_err() {
            for owner in owners.all().iter().filter(|owner| !owner.is_idle()) {
                tracing::warn!(task = %owner.key.id(), "the shutdown could not store the task's state");
            }
        }
    }
    end_streams(owners);
    services.webhooks.drain().await;
    log_forgotten_tasks(owners).await;
    stop(owners).await;
}

/// Drops every run as a kill would, and leaves the store as the next process would find it.
pub(super) async fn crash(owners: &Arc<Owners>) {
    let services = &owners.services;
    services.close();
    for owner in owners.all() {
        owner.notify(Command::Crash);
    }
    services.environment.begin_shutdown();
    end_streams(owners);
    _ = timeout(STORE_TIMEOUT, until_idle(owners)).await;
    stop(owners).await;
}

async fn until_idle(owners: &Owners) {
    while owners.services.turns.total() > 0 || owners.all().iter().any(|owner| !owner.is_idle()) {
        sleep(IDLE_CHECK_INTERVAL).await;
    }
}

fn end_streams(owners: &Owners) {
    for owner in owners.all() {
        owner.log().lock().abort(errors::shutting_down());
    }
}

async fn log_forgotten_tasks(owners: &Owners) {
    if owners.services.ownership.is_durable() {
        return;
    }
    let mut count = 0;
    for state in [
        TaskState::Submitted,
        TaskState::Working,
        TaskState::InputRequired,
        TaskState::AuthRequired,
    ] {
        let query = TaskQuery { state: Some(state), page_size: 1, ..TaskQuery::default() };
        count += owners.services.storage().list(&query).await.map_or(0, |page| page.total);
    }
    if count > 0 {
        tracing::warn!(
            "{count} unfinished tasks are only in memory, and are lost with this process"
        );
    }
}

async fn stop(owners: &Owners) {
    owners.services.stopped.cancel();
    owners.services.webhooks.release_all().await;
    owners.services.ownership.close().await;
}
