//! What must hold after each round of faults, and at the end.

use std::collections::HashSet;

use futures::StreamExt;
use futures::future::join_all;
use serde_json::json;

use crate::callers::Callers;
use crate::record::Record;
use crate::sighting::{CANCELED, COMPLETED, FAILED, SUBMITTED, Snapshot, WAITING, WORKING};
use crate::wire::{Miss, persist};
use crate::{REPLICAS, story};

const PAGE: usize = 100;
const ANSWERS_AT_ONCE: usize = 16;

/// Every replica completes a task again, and the tasks that are running now come to an end.
pub async fn recovery(callers: &Callers) {
    let serve = async |replica| {
        let complete = async |_| {
            let task = callers.replica(replica).send(&callers.message("task"), None).await?;
            if task.status.state == COMPLETED { Ok(()) } else { Err(Miss::Transient) }
        };
        persist(&callers.record, &format!("the recovery of replica {replica}"), complete).await
    };
    join_all((0..REPLICAS).map(serve)).await;
    for state in [SUBMITTED, WORKING] {
        let read = |_| callers.balancer.page(json!({"status": state, "pageSize": PAGE}));
        let Ok(page) = persist(&callers.record, "a list of running tasks", read).await else {
            return;
        };
        join_all(page.tasks.iter().map(|task| callers.settled(&task.id))).await;
    }
}

pub async fn failed_tasks(callers: &Callers) -> usize {
    let read = |_| callers.balancer.page(json!({"status": FAILED, "pageSize": 1}));
    persist(&callers.record, "the total of failed tasks", read).await.map_or(0, |page| page.total)
}

/// Once the load has stopped.
pub async fn everything(callers: &Callers) {
    let record = &callers.record;
    recovery(callers).await;
    answer_waiting_tasks(callers).await;
    let stored = callers.list(json!({"pageSize": PAGE})).await.unwrap_or_default();
    check_totals(callers, &stored).await;
    let hooked = stored.iter().filter(|task| story::has_webhook(task));
    join_all(hooked.map(|task| callers.posted(task))).await;

    let (mut shown, mut first_messages) = (record.take_tasks(), HashSet::new());
    for task in &stored {
        let shown = shown.remove(&task.id).unwrap_or_default();
        match story::check(task, &shown) {
            Ok(repeats) => record.add("posts repeated", repeats),
            Err(problem) => record.violation(format!("{problem}: {task:?}, with {shown:?}")),
        }
        // No message is sent twice without a retry key.
        if !first_messages.insert(task.history.first().map(|message| &message.id)) {
            record.violation(format!("one message made a second task: {task:?}"));
        }
        if let Some(first) =
            task.history.first().filter(|first| record.was_called_retryable(&first.id))
        {
            record.violation(format!("{first:?} was refused as retryable, and made {task:?}"));
        }
        let has_failed = task.status.state == FAILED;
        record.count("tasks");
        record.add("posts", shown.posts.len());
        record.add("interrupted tasks", has_failed.into());
        record.add("interrupted tasks with output", (has_failed && !task.output.is_empty()).into());
        record.add(
            "interrupted tasks with a webhook",
            (has_failed && story::has_webhook(task)).into(),
        );
    }
    for (id, shown) in shown {
        record.violation(format!("{id} is not stored, after {shown:?}"));
    }
}

async fn answer_waiting_tasks(callers: &Callers) {
    let waiting = callers.list(json!({"status": WAITING, "pageSize": PAGE})).await;
    let answer = async |(number, task): (usize, Snapshot)| {
        let is_done = callers
            .answer(&task.id, number, false)
            .await
            .is_ok_and(|it| it.status.state == COMPLETED);
        callers.record.add("answers after the faults", is_done.into());
    };
    let waiting = futures::stream::iter(waiting.into_iter().flatten().enumerate());
    waiting.for_each_concurrent(ANSWERS_AT_ONCE, answer).await;
}

/// The totals are kept apart from the tasks, so a group that was stored twice or in part shows here.
async fn check_totals(callers: &Callers, stored: &[Snapshot]) {
    for state in [SUBMITTED, WORKING, WAITING, COMPLETED, FAILED, CANCELED] {
        let read = |_| callers.balancer.page(json!({"status": state, "pageSize": 1}));
        let total = persist(&callers.record, "a total", read).await.map(|page| page.total);
        let listed = stored.iter().filter(|task| task.status.state == state).count();
        if total != Ok(listed) {
            callers
                .record
                .violation(format!("{listed} tasks are {state}, with the total {total:?}"));
        }
    }
}

/// A run in which nothing happened would pass every other check.
pub fn assert_all_was_exercised(record: &Record) {
    let counts = record.counts();
    for what in [
        "answers after the faults",
        "answers on another replica",
        "cancels on another replica",
        "connections lost or refused",
        "contexts listed across replicas",
        "echoes repeated on another replica",
        "interrupted tasks",
        "posts",
        "queued messages that ran",
        "retryable errors",
        "sends repeated on every replica",
        "streams cut",
        "streams read to the end",
        "updates followed on another replica",
    ] {
        assert!(counts.get(what).is_some_and(|count| *count > 0), "there were no {what}");
    }
}
