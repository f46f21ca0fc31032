//! Lists of tasks.

use a2akit_core::TaskState::*;
use a2akit_core::{Id, Task, Timestamp};

use super::test_task::{TestTask, chunk};
use crate::storage::{Storage, TaskQuery};

pub(super) async fn all_pages(store: &dyn Storage, mut query: TaskQuery) -> Vec<Task> {
    let mut tasks = Vec::new();
    loop {
        let page = store.list(&query).await.unwrap();
        assert!(page.tasks.len() <= query.page_size);
        for listed in page.tasks {
            tasks.push(Task::clone(&listed.task));
            query.page_token = listed.page_token;
        }
        if !page.has_more {
            assert_eq!(page.total, tasks.len(), "the total of {query:?}");
            return tasks;
        }
    }
}

pub(super) async fn tasks_are_listed_in_pages(store: &dyn Storage) {
    let mut tasks = Vec::new();
    for index in 0..45 {
        let mut task = TestTask::begin(store, "lists", ["even", "odd"][index % 2]).await;
        task.write(store, vec![chunk("x".repeat(index * 200))], |_| {}).await;
        // Times go back and forth, and are often equal.
        task.settle(store, [Completed, InputRequired, Failed][index % 3], index as i64 % 7).await;
        tasks.push(task.expected);
    }
    tasks.sort_by_key(|task| task.status.timestamp);
    tasks.reverse();

    let since = Timestamp::from_unix_millis(4);
    for (context_id, state, since) in [
        (None, None, None),
        (None, Some(InputRequired), None),
        (None, Some(Working), None),
        (None, None, since),
        (Some(Id::from("odd")), None, None),
        (Some(Id::from("even")), Some(Failed), since),
    ] {
        let matches = |task: &&Task| {
            context_id.as_ref().is_none_or(|id| *id == task.context_id)
                && state.is_none_or(|state| state == task.state())
                && task.status.timestamp >= since
        };
        let expected: Vec<_> = tasks.iter().filter(matches).cloned().collect();
        for (page_size, enough_bytes) in [(4, None), (usize::MAX, None), (100, Some(1))] {
            let (owner, context_id) = (Some("lists".into()), context_id.clone());
            let query = TaskQuery {
                owner,
                context_id,
                state,
                since,
                page_size,
                enough_bytes,
                ..Default::default()
            };
            assert_eq!(all_pages(store, query).await, expected);
        }
    }

    let query = TaskQuery {
        owner: Some("lists".into()),
        page_size: 50,
        skips_artifacts: true,
        ..Default::default()
    };
    let bare = |task: Task| Task { artifacts: Vec::new(), ..task };
    let listed = all_pages(store, query.clone()).await;
    assert!(listed.into_iter().map(bare).eq(tasks.into_iter().map(bare)));
    let refusal = store.list(&TaskQuery { page_token: "天気".into(), ..query }).await.unwrap_err();
    assert_eq!(refusal.field(), Some("pageToken"));
}

/// The store must have no tasks yet.
pub(super) async fn every_callers_tasks_are_listed(store: &dyn Storage) {
    let mut tasks = Vec::new();
    for index in 0..24 {
        let (owner, context) = (["", "a", "\0天気"][index % 3], ["even", "odd"][index % 2]);
        let mut task = TestTask::begin(store, owner, context).await;
        task.settle(store, [Completed, InputRequired][index / 12], index as i64).await;
        assert_eq!(store.owners_of(task.key.id()).await.unwrap(), [owner]);
        tasks.insert(0, task);
    }
    assert!(store.owners_of(&"missing".into()).await.unwrap().is_empty());
    for context_id in [None, Some(Id::from("odd"))] {
        for (state, since) in
            [(None, None), (Some(Completed), None), (None, Timestamp::from_unix_millis(7))]
        {
            let query = TaskQuery {
                context_id: context_id.clone(),
                state,
                since,
                page_size: 5,
                ..Default::default()
            };
            let expected = tasks.iter().map(|task| task.expected.clone()).filter(|task| {
                context_id.as_ref().is_none_or(|id| *id == task.context_id)
                    && state.is_none_or(|state| state == task.state())
                    && task.status.timestamp >= since
            });
            assert_eq!(all_pages(store, query).await, expected.collect::<Vec<_>>());
        }
    }
    let page = store.list(&TaskQuery { page_size: 99, ..Default::default() }).await.unwrap();
    let owners = page.tasks.iter().map(|listed| listed.owner.as_ref());
    assert!(owners.eq(tasks.iter().map(|task| Some(task.key.owner()))));
}
