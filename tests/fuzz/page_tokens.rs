//! A page token is refused as a parameter, or leads to the rest of the list.

use a2akit::prelude::*;
use a2akit::storage::SqlStorage;
use a2akit::{ListTaskPushNotificationConfigsRequest, TaskPushNotificationConfig};
use a2akit_tests::*;

use crate::mutation::{self, pick};
use crate::run::{Outcomes, cases};

const ITEMS: usize = 5;

/// `page` gives the ids on a page of two, and the next token.
async fn fuzz_pages(page: impl AsyncFn(String) -> Result<(Vec<Id>, String), A2AError>) {
    let follow = async |mut token: String| {
        let (mut ids, mut tokens) = (Vec::new(), Vec::new());
        loop {
            let (more, next) = page(token).await?;
            ids.extend(more);
            if next.is_empty() {
                return Ok::<_, A2AError>((ids, tokens));
            }
            tokens.push(next.clone());
            assert!(tokens.len() < ITEMS, "the pages do not end");
            token = next;
        }
    };
    let ((all, tokens), mut outcomes) = (follow(String::new()).await.unwrap(), Outcomes::default());
    assert_eq!(all.len(), ITEMS);
    for mut rng in cases(300) {
        let sample = pick(&mut rng, &tokens);
        let token = mutation::text(&mut rng, sample);
        let followed = follow(token.clone()).await;
        outcomes.add(followed.is_ok());
        match followed {
            Ok((rest, _)) => assert!(all.ends_with(&rest), "{token:?}"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidParams, "{token:?}: {error}"),
        }
    }
    outcomes.assert_mixed();
}

async fn fuzz_tasks(server: A2AServer) {
    let agent = server.open_task_list().local();
    for _ in 0..ITEMS {
        agent.send_message("task").await.unwrap();
    }
    fuzz_pages(async |page_token| {
        let request = ListTasksRequest { page_token, page_size: Some(2), ..Default::default() };
        let page = agent.list_tasks(request).await?;
        Ok((page.tasks.into_iter().map(|task| task.id).collect(), page.next_page_token))
    })
    .await;
}

#[tokio::test]
async fn tasks_in_memory() {
    fuzz_tasks(scripted::server()).await;
}

on_every_database!(tasks_in_a_database);

async fn tasks_in_a_database(store: TestStore) {
    fuzz_tasks(scripted::server().storage(SqlStorage::open(store.url(), "a").await.unwrap())).await;
}

#[tokio::test]
async fn webhooks() {
    let ((_server, client), (url, _port)) = (Way::OVER_HTTP[0].scripted().await, refusing_url());
    let task_id = client.ask("ask").await.unwrap().task().unwrap().id.clone();
    for index in 0..ITEMS {
        let config = TaskPushNotificationConfig::new(format!("{url}/{index}")).task_id(&task_id);
        client.create_push_config(config).await.unwrap();
    }
    fuzz_pages(async |page_token| {
        let request = ListTaskPushNotificationConfigsRequest {
            page_token,
            page_size: 2,
            ..(&task_id).into()
        };
        let page = client.list_push_configs(request).await?;
        Ok((page.configs.into_iter().map(|config| config.id).collect(), page.next_page_token))
    })
    .await;
}
