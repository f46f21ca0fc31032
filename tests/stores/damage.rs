//! Damage is named, and costs only what it touches.

use std::os::unix::fs::FileExt;

use a2akit::storage::{Commit, Storage, StorageKey};

use crate::support::*;

on_every_database!(a_damaged_row_is_an_error_that_says_so, a_rejected_commit_fails_no_other,);

#[track_caller]
fn assert_names_damage(error: A2AError) {
    assert!(
        error.kind() == ErrorKind::Internal && error.message().contains("damaged"),
        "{error:?}"
    );
}

async fn a_damaged_row_is_an_error_that_says_so(store: TestStore) {
    let (server, client) = serve_on(SqlOptions::new(store.url(), "agent"), agent()).await;
    let large = format!("task {}", "x".repeat(999));
    let mut tasks = Vec::new();
    for text in ["task", "task", "stream 9 9", &large, "task"] {
        tasks.push(run(&client, text).await.id);
    }
    server.shutdown().await;

    let of = |id: &Id| format!("task IN (SELECT task FROM a2a_journal WHERE events LIKE '%{id}%')");
    let mut changes = vec![
        format!("UPDATE a2a_journal SET events = substr(events, 2) WHERE {}", of(&tasks[0])),
        format!("UPDATE a2a_journal SET last_version = -1 WHERE {}", of(&tasks[1])),
        format!("DELETE FROM a2a_journal WHERE first_version = 1 AND {}", of(&tasks[2])),
        "DELETE FROM a2a_parts".to_owned(),
    ];
    let sound = run_on_start(&store, "task").await;
    if matches!(store, TestStore::Sqlite(_)) {
        changes.push(format!("UPDATE a2a_tasks SET created = 'soon' WHERE {}", of(&tasks[4])));
    }
    sql(&store.url(), &changes.join(";")).await;

    let (mut process, client) = spawn_on(&store.url(), &["--store-name", "agent"]).await;
    for task in &tasks[..changes.len()] {
        assert_names_damage(client.get_task(task).await.unwrap_err());
        process.logged("the store is damaged").await;
    }
    assert_eq!(client.get_task(&sound.id).await.unwrap(), sound);
}

async fn run_on_start(store: &TestStore, text: &str) -> Task {
    let (server, client) = serve_on(SqlOptions::new(store.url(), "agent"), agent()).await;
    let task = run(&client, text).await;
    server.shutdown().await;
    task
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_page_is_named() {
    let store = TestStore::sqlite();
    let task = run_on_start(&store, "task {needle}").await;
    let path = store.url().replace("sqlite://", "");
    let bytes = std::fs::read(&path).unwrap();
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    for (index, page) in bytes.chunks(4096).enumerate() {
        if page.windows(8).any(|text| text == b"{needle}") {
            file.write_all_at(&[0xff; 4096], index as u64 * 4096).unwrap();
        }
    }
    drop(file);

    let (mut process, client) = spawn_on(&store.url(), &["--store-name", "agent"]).await;
    assert_names_damage(client.get_task(&task.id).await.unwrap_err());
    assert!(process.logged("the store is damaged").await.contains("malformed"));
    let refusal = client.ask("task").await.unwrap_err();
    assert!(refusal.message().contains("damaged"), "{refusal:?}");
}

/// Here the rejected one adds to a task that has expired.
async fn a_rejected_commit_fails_no_other(store: TestStore) {
    let storage = SqlStorage::open(store.url(), "agent").await.unwrap();
    let key = |index: usize| StorageKey::new(&Id::default(), &index.to_string().into());
    let commits = (0..20).map(|index| {
        let mut commit = Commit::new(key(index), key(index));
        let task = Task { id: key(index).id().clone(), ..Task::new(Completed) };
        (commit.events, commit.version) = match index {
            7 => (vec![Message::user("late").into()], 3),
            _ => (vec![task.into()], 0),
        };
        storage.commit(commit)
    });
    for (index, stored) in futures::future::join_all(commits).await.into_iter().enumerate() {
        assert_eq!(
            stored.err().map(|error| error.kind()),
            (index == 7).then_some(ErrorKind::TaskNotFound)
        );
        assert_eq!(storage.get(&key(index)).await.unwrap().is_some(), index != 7);
    }
}
