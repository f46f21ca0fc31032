//! What every store must do.

use std::sync::Arc;

use a2akit_core::TaskState::*;
use a2akit_core::protocol::Version;
use a2akit_core::{
    Artifact, ErrorKind, Id, Message, Part, Task, TaskArtifactUpdateEvent,
    TaskPushNotificationConfig, TaskStatusUpdateEvent, Timestamp,
};
use serde_json::json;

use super::{Scribe, chunk, status};
use crate::storage::{Commit, Storage, StorageKey, TaskQuery, Webhook};

pub(super) async fn events_make_the_task(store: &dyn Storage) {
    let mut scribe = Scribe::begin(store, "events", "c").await;
    scribe.assert_is_in(store).await;
    // The inner key means something to serde_json.
    let data = json!({"big": u64::MAX, "small": i64::MIN, "real": 0.1, "inner": {"$serde_json::private::RawValue": 1}, "\0": [null, "a\r\nb\u{2028}"]});
    let parts = [Part::data(&data).unwrap(), Part::raw(vec![0, 255, 10]), Part::text("東京\0\n")];
    let whole = TaskArtifactUpdateEvent::new(Artifact::new(parts).id("whole").name("n"));
    let progress = status(Working, 5).message(Message::agent("Half way"));
    let steps = [
        vec![chunk("a")],
        (0..300).map(|index| chunk(format!("{index} ").repeat(20))).collect(),
        vec![
            whole.into(),
            TaskStatusUpdateEvent::new(progress).metadata("k", 1).into(),
            chunk("b"),
        ],
        vec![Message::user("More").into(), chunk("x".repeat(3 << 20))],
        vec![TaskArtifactUpdateEvent::new(Artifact::new("replaced").id("out")).into()],
    ];
    for events in steps {
        scribe.write(store, events, |_| {}).await;
        scribe.assert_is_in(store).await;
    }
    for draft in 0..150 {
        let draft = Artifact::new(format!("{draft:>20000}")).id("out");
        scribe.write(store, vec![TaskArtifactUpdateEvent::new(draft).into()], |_| {}).await;
    }
    scribe.assert_is_in(store).await;
    scribe.settle(store, Completed, 9).await;
    scribe.assert_is_in(store).await;
    for skips_artifacts in [false, true] {
        let query = TaskQuery {
            owner: "events".into(),
            page_size: 9,
            skips_artifacts,
            ..Default::default()
        };
        let mut listed = all_pages(store, query).await;
        listed
            .iter_mut()
            .filter(|_| skips_artifacts)
            .for_each(|it| it.artifacts.clone_from(&scribe.expected.artifacts));
        assert_eq!(listed, std::slice::from_ref(&scribe.expected));
    }
}

pub(super) async fn messages_come_back_in_order(store: &dyn Storage) {
    let context = StorageKey::new(&"messages".into(), &"\0".repeat(1024).into());
    assert_eq!(store.messages(&context, 5).await.unwrap(), []);
    let said: Vec<_> =
        (0..150).map(|index| Arc::new(Message::user(format!("\0{index}")))).collect();
    for messages in said.chunks(70) {
        let commit =
            Commit { messages: messages.to_vec(), ..Commit::new(context.clone(), context.clone()) };
        store.commit(commit).await.unwrap();
    }
    assert_eq!(store.messages(&context, usize::MAX).await.unwrap(), said);
    assert_eq!(store.messages(&context, 3).await.unwrap(), said[147..]);
    assert_eq!(store.messages(&context, 0).await.unwrap(), []);
    assert!(store.get(&context).await.unwrap().is_none(), "messages alone make no task");
}

pub(super) fn webhook(id: &str, version: Version) -> Webhook {
    let config = TaskPushNotificationConfig::new("https://hooks.example/a").token("t");
    let config =
        TaskPushNotificationConfig { id: id.into(), ..config.authentication("Bearer", "s") };
    Webhook { posted: 1, is_behind: version == Version::V0_3, ..Webhook::new(config, version) }
}

pub(super) async fn webhooks_are_replaced(store: &dyn Storage) {
    let mut scribe = Scribe::begin(store, "webhooks", "c").await;
    assert_eq!(store.webhooks(&scribe.key).await.unwrap(), []);
    let both = [webhook("z", Version::V1_0), webhook("a", Version::V0_3)];
    for webhooks in [&both[..], &both[1..], &[]] {
        scribe.write(store, vec![], |commit| commit.webhooks = Some(webhooks.to_vec())).await;
        scribe.write(store, vec![chunk("a")], |_| {}).await;
        assert_eq!(store.webhooks(&scribe.key).await.unwrap(), webhooks);
    }
    let missing = store.webhooks(&scribe.context).await.unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::TaskNotFound);
}

async fn all_pages(store: &dyn Storage, mut query: TaskQuery) -> Vec<Task> {
    let mut tasks = Vec::new();
    loop {
        let page = store.list(&query).await.unwrap();
        assert!(page.tasks.len() <= query.page_size);
        for (task, token) in page.tasks {
            tasks.push(Task::clone(&task));
            query.page_token = token;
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
        let mut scribe = Scribe::begin(store, "lists", ["even", "odd"][index % 2]).await;
        scribe.write(store, vec![chunk("x".repeat(index * 200))], |_| {}).await;
        // Times go back and forth, and are often equal.
        scribe.settle(store, [Completed, InputRequired, Failed][index % 3], index as i64 % 7).await;
        tasks.push(scribe.expected);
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
            let (owner, context_id) = ("lists".into(), context_id.clone());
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
        owner: "lists".into(),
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

pub(super) async fn callers_and_agents_are_apart(store: &dyn Storage, other_agent: &dyn Storage) {
    let mut scribe = Scribe::begin(store, "ab", "c").await;
    scribe
        .write(store, vec![], |commit| commit.messages = vec![Message::user("Mine").into()])
        .await;
    for (store, owner, context) in [(store, "a", "bc"), (store, "", "c"), (other_agent, "ab", "c")]
    {
        let (owner, context) = (Id::from(owner), Id::from(context));
        let task = StorageKey::new(&owner, scribe.key.id());
        assert!(store.get(&task).await.unwrap().is_none() && store.webhooks(&task).await.is_err());
        assert_eq!(store.messages(&StorageKey::new(&owner, &context), 9).await.unwrap(), []);
        for context_id in [None, Some(context)] {
            let query =
                TaskQuery { owner: owner.clone(), context_id, page_size: 9, ..Default::default() };
            assert_eq!(all_pages(store, query).await, []);
        }
    }
}
