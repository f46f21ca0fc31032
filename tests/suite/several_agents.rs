//! Several agents on one server.

use std::sync::Arc;

use a2akit::prelude::*;
use a2akit::storage::InMemoryStorage;
use a2akit::{BearerTokens, Broker};
use a2akit_tests::*;

in_every_http_way!(
    each_agent_has_its_own_card_and_tasks,
    a_mounted_agent_is_guarded_like_the_main_one_unless_it_says_otherwise
);

fn named(name: &'static str) -> A2AServer {
    let executor = executor_fn(move |_, events| async move {
        events.artifact("name", name).await?;
        events.complete().await
    });
    A2AServer::new(executor, AgentCard::new(name, "", "1")).advertise_grpc()
}

/// The main agent's card, with this tenant on each interface.
fn as_tenant(mut card: AgentCard, tenant: &str) -> AgentCard {
    card.supported_interfaces
        .iter_mut()
        .for_each(|interface| interface.tenant = Some(tenant.into()));
    card
}

async fn each_agent_has_its_own_card_and_tasks(way: Way) {
    let (server, main) =
        way.serve(named("Main").mount("east", named("East")).mount("west", named("West"))).await;
    let east = way.builder().connect(format!("{}/east/a2a", server.url())).await.unwrap();
    let reply = east.ask("who?").await.unwrap();
    assert_eq!(
        [&*east.card().name, &reply.text(), &main.ask("who?").await.unwrap().text()],
        ["East", "East", "Main"]
    );
    let task_id = &reply.task().unwrap().id;
    assert_eq!(main.get_task(task_id).await.unwrap_err().kind(), ErrorKind::TaskNotFound);
    if way.is_old() {
        return;
    }
    let get = async |tenant| {
        way.builder()
            .resolve(as_tenant(server.card(), tenant))
            .await
            .unwrap()
            .get_task(task_id)
            .await
    };
    assert_eq!(get("east").await.unwrap().text(), "East");
    assert_eq!(get("west").await.unwrap_err().kind(), ErrorKind::TaskNotFound);
    assert_eq!(get("north").await.unwrap_err().kind(), ErrorKind::InvalidParams);
}

async fn a_mounted_agent_is_guarded_like_the_main_one_unless_it_says_otherwise(way: Way) {
    let main = named("Main").authenticator(BearerTokens::new([("me", "main")]));
    let own = named("Own").authenticator(BearerTokens::new([("me", "own")]));
    let server = start(
        main.mount("heir", named("Heir"))
            .mount("own", own)
            .mount("open", named("Open").allow_anonymous()),
    )
    .await;
    for (name, token, is_let_in) in [
        ("heir", "main", true),
        ("heir", "own", false),
        ("own", "own", true),
        ("own", "main", false),
        ("open", "x", true),
    ] {
        let builder = way.builder().bearer_token(server.url(), token);
        let by_path = builder.clone().connect(format!("{}/{name}", server.url())).await.unwrap();
        let by_tenant = builder.resolve(as_tenant(server.card(), name)).await.unwrap();
        for client in [by_path].into_iter().chain((!way.is_old()).then_some(by_tenant)) {
            let refusal = client.ask("who?").await.err().map(|error| error.kind());
            assert_eq!(
                refusal,
                (!is_let_in).then_some(ErrorKind::Unauthenticated),
                "{name} with {token}"
            );
        }
    }
}

#[tokio::test]
async fn each_agent_registers_and_clears_its_own_card() {
    let broker = Broker::start("127.0.0.1:0").await.unwrap();
    let east = named("East").registry(broker.url(), "org/unit/east");
    let server =
        start(named("Main").registry(broker.url(), "org/unit/main").mount("east", east)).await;
    let directory = Directory::connect(broker.url()).await.unwrap();
    for (agent, name) in [("main", "Main"), ("east", "East")] {
        assert_eq!(
            A2AClient::discover(&directory, Query::agent(agent))
                .await
                .unwrap()
                .ask("who?")
                .await
                .unwrap()
                .text(),
            name
        );
    }
    server.shutdown().await;
    assert!(Directory::connect(broker.url()).await.unwrap().list(&Query::all()).is_empty());
}

#[tokio::test]
async fn a_mount_that_could_not_work_is_an_error_at_start() {
    let storage = Arc::new(InMemoryStorage::default());
    for (server, cause) in [
        (named("Main").mount("a/{b}", named("A")), "needs a name"),
        (named("Main").mount("a", named("A")).mount("a", named("B")), "mounted twice"),
        (
            named("Main").mount("a", named("A").public_url("https://a.example")),
            "only the main server",
        ),
        (
            named("Main").storage(storage.clone()).mount("a", named("A").storage(storage)),
            "shares its storage",
        ),
    ] {
        let error = server.start("127.0.0.1:0").await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}
