//! Private entries, the queue and wake-ups.

use a2akit_core::TaskState::*;

use super::test_task::TestTask;
use super::{due, time};
use crate::storage::{DueTasks, QueuedMessage, Storage, TaskHead};

async fn head(store: &dyn Storage, task: &TestTask) -> TaskHead {
    store.head(&task.key).await.unwrap().expect("the task is found")
}

pub(super) async fn entries_keep_their_order(store: &dyn Storage) {
    let mut task = TestTask::begin(store, "entries", "c").await;
    let new = TaskHead { size: None, ..head(store, &task).await };
    assert_eq!(new, TaskHead { version: 1, ..TaskHead::default() });
    let long_key = format!("step/\0天気%{}", "k".repeat(9000));
    let mut expected: Vec<(String, String)> = Vec::new();
    let many = (0..150).rev().map(|index| (format!("step/{index}"), Some(index.to_string())));
    for writes in [
        vec![
            ("z".into(), Some("1".into())),
            (long_key.clone(), Some(format!("{:?}", "v".repeat(99_000)))),
        ],
        many.collect(),
        vec![
            ("a".into(), Some("1".into())),
            ("z".into(), Some("22".into())),
            ("a".into(), Some("333".into())),
        ],
        vec![
            ("step/7".into(), None),
            ("never".into(), None),
            ("brief".into(), Some("1".into())),
            ("brief".into(), None),
        ],
        vec![("step/7".into(), Some("\"again\"".into()))],
    ] {
        for (key, value) in writes.clone() {
            match (expected.iter().position(|(known, _)| *known == key), value) {
                (Some(index), Some(value)) => expected[index].1 = value,
                (Some(index), None) => _ = expected.remove(index),
                (None, value) => expected.extend(value.map(|value| (key, value))),
            }
        }
        task.change(store, |commit| commit.entries = writes).await;
        assert_eq!(store.entries(&task.key, "").await.unwrap(), expected);
        let bytes: usize = expected.iter().map(|(key, value)| key.len() + value.len()).sum();
        assert_eq!(head(store, &task).await.entry_bytes, bytes);
    }
    task.settle(store, Completed, 1).await;
    task.assert_is_in(store).await;
    for prefix in ["step/1", "step/\0天気%", "%", "Z", &long_key] {
        let wanted: Vec<_> =
            expected.iter().filter(|(key, _)| key.starts_with(prefix)).cloned().collect();
        assert_eq!(store.entries(&task.key, prefix).await.unwrap(), wanted);
    }
}

pub(super) async fn the_queue_keeps_its_order(store: &dyn Storage) {
    let mut task = TestTask::begin(store, "queue", "c").await;
    let mut ids = Vec::new();
    for request in 0..4 {
        ids.push(task.enqueue(store, &request.to_string()).await);
    }
    let queue = async |task: &TestTask| {
        let TaskHead { queue, first_queued, .. } = head(store, task).await;
        (queue, first_queued)
    };
    assert_eq!(queue(&task).await, (ids.clone(), Some("0".into())));
    task.change(store, |commit| {
        commit.enqueued = Some(QueuedMessage { id: "brief".into(), request: "4".into() });
        commit.dequeued = vec![ids[0].clone(), ids[2].clone(), "brief".into()];
    })
    .await;
    assert_eq!(queue(&task).await, (vec![ids[1].clone(), ids[3].clone()], Some("1".into())));
    task.change(store, |commit| commit.dequeued = ids).await;
    assert_eq!(queue(&task).await, (Vec::new(), None));
}

pub(super) async fn a_task_is_due_at_its_wake_up(store: &dyn Storage) {
    let mut tasks = Vec::new();
    for (state, wake_at) in [(Working, 10), (InputRequired, 20), (Working, 30)] {
        let mut task = TestTask::begin(store, "\0wake-ups", "c").await;
        task.change(store, |commit| commit.wake_at = Some(Some(time(wake_at)))).await;
        task.settle(store, state, 1).await;
        assert_eq!(head(store, &task).await.wake_at, Some(time(wake_at)));
        tasks.push(task);
    }
    let keys: Vec<_> = tasks.iter().map(|task| task.key.clone()).collect();
    for (now, limit, count, next_wake) in
        [(9, 9, 0, Some(10)), (20, 9, 2, Some(30)), (30, 1, 1, None)]
    {
        let expected = DueTasks { tasks: keys[..count].to_vec(), next_wake: next_wake.map(time) };
        assert_eq!(store.due(time(now), limit).await.unwrap(), expected);
    }

    tasks[0].take_lease(store).await;
    if store.coordinator().is_some() {
        assert_eq!(due(store, 10).await, [], "a task that is held is not due");
    }
    tasks[0].change(store, |commit| commit.wake_at = Some(Some(time(40)))).await;
    tasks[0].settle(store, Working, 2).await;
    assert_eq!(due(store, 30).await, keys[1..]);
    for task in &mut tasks {
        task.take_lease(store).await;
        task.change(store, |commit| commit.wake_at = Some(None)).await;
        task.settle(store, Completed, 3).await;
    }
    assert_eq!(store.due(time(0), 9).await.unwrap(), DueTasks::default());
}
