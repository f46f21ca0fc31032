//! Tasks and messages come back as they were stored.

use std::sync::Arc;

use a2akit_core::TaskState::*;
use a2akit_core::{
    Artifact, Id, Message, Part, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent,
};
use serde_json::json;

use super::listing::all_pages;
use super::test_task::{TestTask, chunk, status};
use crate::storage::{Commit, Storage, StorageKey, TaskQuery};

pub(super) async fn events_make_the_task(store: &dyn Storage) {
    let mut task = TestTask::begin(store, "events", "c").await;
    task.assert_is_in(store).await;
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
        task.write(store, events, |_| {}).await;
        task.assert_is_in(store).await;
    }
    for draft in 0..150 {
        let draft = Artifact::new(format!("{draft:>20000}")).id("out");
        task.write(store, vec![TaskArtifactUpdateEvent::new(draft).into()], |_| {}).await;
    }
    task.assert_is_in(store).await;
    task.settle(store, Completed, 9).await;
    task.assert_is_in(store).await;
    for skips_artifacts in [false, true] {
        let query = TaskQuery {
            owner: Some("events".into()),
            page_size: 9,
            skips_artifacts,
            ..Default::default()
        };
        let mut listed = all_pages(store, query).await;
        listed
            .iter_mut()
            .filter(|_| skips_artifacts)
            .for_each(|it| it.artifacts.clone_from(&task.expected.artifacts));
        assert_eq!(listed, std::slice::from_ref(&task.expected));
    }
}

pub(super) async fn a_reader_keeps_the_task_that_it_got(store: &dyn Storage) {
    let mut task = TestTask::begin(store, "readers", "c").await;
    for history_length in [0, 1, 3, 99] {
        let (held, as_it_was) =
            (store.get(&task.key).await.unwrap().unwrap().task, task.expected.clone());
        let question = status(InputRequired, 1).message(Message::agent("More?"));
        let events = vec![
            Message::user("More").into(),
            chunk("a"),
            TaskStatusUpdateEvent::new(question).into(),
        ];
        task.write(store, events, |_| {}).await;

        let recent = store.get_recent(&task.key, history_length).await.unwrap().unwrap();
        let (history, whole) = (&recent.task.history, &task.expected.history);
        assert!(history.len() >= history_length.min(whole.len()) && whole.ends_with(history));
        assert_eq!(Task { history: whole.clone(), ..Task::clone(&recent.task) }, task.expected);
        assert_eq!((&*held, recent.version), (&as_it_was, task.version()));
    }
    task.assert_is_in(store).await;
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
    let found = async |id: &Id| store.message(&context, id).await.unwrap();
    let mention = Message::user("").metadata("messageId", said[3].message_id.as_str());
    let commit =
        Commit { messages: vec![mention.into()], ..Commit::new(context.clone(), context.clone()) };
    store.commit(commit).await.unwrap();
    assert_eq!(found(&said[3].message_id).await.as_ref(), Some(&said[3]));
    assert_eq!(found(&"other".into()).await, None);
    assert!(store.get(&context).await.unwrap().is_none(), "messages alone make no task");
}

/// A store may keep one copy of a message that is both in a task and in its context.
pub(super) async fn large_messages_come_back_whole(store: &dyn Storage) {
    let mut task = TestTask::begin(store, "large", "c").await;
    let file = Message::user([Part::raw(vec![7; 300_000]), Part::text("\t}")]);
    let same_id =
        Message { message_id: file.message_id.clone(), ..Message::user("y".repeat(9000)) };
    let question = Message::agent("z".repeat(9000));
    let events = vec![
        file.clone().task_id(task.key.id()).into(),
        same_id.clone().into(),
        TaskStatusUpdateEvent::new(status(InputRequired, 1).message(question.clone())).into(),
    ];
    let said = [file, same_id, question].map(Arc::new);
    task.write(store, events, |commit| commit.messages = said.to_vec()).await;
    task.assert_is_in(store).await;
    assert_eq!(store.messages(&task.context, 9).await.unwrap(), said);
    assert_eq!(
        store.message(&task.context, &said[0].message_id).await.unwrap().as_ref(),
        Some(&said[1])
    );
    let query = TaskQuery { owner: Some("large".into()), page_size: 9, ..Default::default() };
    assert_eq!(all_pages(store, query).await, [task.expected]);
}

pub(super) async fn callers_and_agents_are_apart(store: &dyn Storage, other_agent: &dyn Storage) {
    let mut task = TestTask::begin(store, "ab", "c").await;
    task.change(store, |commit| {
        commit.messages = vec![Message::user("Mine").into()];
        commit.entries = vec![("mine".into(), Some("1".into()))];
    })
    .await;
    assert!(store.id().is_none() || store.id() != other_agent.id());
    for (store, owner, context) in [(store, "a", "bc"), (store, "", "c"), (other_agent, "ab", "c")]
    {
        let (owner, context) = (Id::from(owner), Id::from(context));
        let key = StorageKey::new(&owner, task.key.id());
        assert!(store.get(&key).await.unwrap().is_none() && store.webhooks(&key).await.is_err());
        assert_eq!(store.head(&key).await.unwrap(), None);
        assert_eq!(store.entries(&key, "").await.unwrap(), []);
        assert_eq!(store.messages(&StorageKey::new(&owner, &context), 9).await.unwrap(), []);
        for context_id in [None, Some(context)] {
            let query = TaskQuery {
                owner: Some(owner.clone()),
                context_id,
                page_size: 9,
                ..Default::default()
            };
            assert_eq!(all_pages(store, query).await, []);
        }
    }
}
