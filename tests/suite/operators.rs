//! Operators, who may act on every caller's tasks.

use a2akit::prelude::*;
use a2akit::protocol::{FAILURE_KEY, OPERATOR_EXTENSION, OWNER_KEY};
use a2akit::{BearerTokens, Caller, ClientBuilder, ServerHandle};
use a2akit_tests::*;

in_every_way!(an_operator_lists_gets_follows_and_cancels_every_callers_tasks);

fn guarded() -> A2AServer {
    scripted::server().authenticator(BearerTokens::new(["ann", "bob", "oncall"].map(|it| (it, it))))
}

/// Each caller's token is its name.
async fn client_of(
    name: &str,
    builder: ClientBuilder,
    way: Way,
    server: &ServerHandle,
) -> A2AClient {
    way.connect(builder.bearer_token(way.scope(server), name), server).await
}

async fn an_operator_lists_gets_follows_and_cancels_every_callers_tasks(way: Way) {
    let (server, _) = way.serve(guarded().operator("oncall")).await;
    let plain = async |name| client_of(name, way.builder(), way, &server).await;
    let (ann, bob, oncall) = (plain("ann").await, plain("bob").await, plain("oncall").await);
    let failed = ann.ask("fail").await.unwrap_err().task_id().unwrap().clone();
    let mut own_events = bob.stream("hold").await.unwrap();
    let held = own_events.try_next().await.unwrap().unwrap().task_id().unwrap().clone();

    let seen = oncall.get_task(&failed).await.unwrap();
    assert_eq!(seen.metadata[OWNER_KEY], "ann");
    assert!(seen.metadata[FAILURE_KEY].as_str().unwrap().contains("internal detail"));
    assert!(!format!("{:?}", ann.get_task(&failed).await.unwrap()).contains("internal detail"));
    assert_eq!(bob.get_task(&failed).await.unwrap_err().kind(), ErrorKind::TaskNotFound);

    // A2A 0.3 has no ListTasks.
    if !way.is_old() {
        let list = async |name, builder| {
            client_of(name, builder, way, &server)
                .await
                .list_tasks(ListTasksRequest::default())
                .await
        };
        let for_all = || way.builder().extension(OPERATOR_EXTENSION);
        let all = list("oncall", for_all()).await.unwrap().tasks;
        let mut owners: Vec<_> =
            all.iter().map(|it| it.metadata[OWNER_KEY].as_str().unwrap()).collect();
        owners.sort();
        assert_eq!(owners, ["ann", "bob"]);
        assert!(all.iter().any(|task| task.metadata.contains_key(FAILURE_KEY)));
        assert_eq!(list("oncall", way.builder()).await.unwrap().tasks, []);
        assert_eq!(list("ann", for_all()).await.unwrap_err().kind(), ErrorKind::PermissionDenied);
    }

    let asked = ann.ask("ask").await.unwrap().task().unwrap().id.clone();
    oncall.ask(Message::user("approved").task_id(&asked)).await.unwrap();
    assert_eq!(ann.get_task(asked).await.unwrap().text(), "approved");

    let mut followed = oncall.subscribe(&held).await.unwrap();
    assert_eq!(ann.cancel_task(&held).await.unwrap_err().kind(), ErrorKind::TaskNotFound);
    assert_eq!(oncall.cancel_task(&held).await.unwrap().state(), TaskState::Canceled);
    for events in [&mut followed, &mut own_events] {
        chunks(events).await.unwrap();
        assert_eq!(events.task().unwrap().state(), TaskState::Canceled);
    }
}

#[tokio::test]
async fn a_caller_is_an_operator_only_where_its_name_is_listed() {
    let agent = || {
        let executor = executor_fn(|context, events| async move {
            events.send_message(context.caller().is_operator().to_string()).await
        });
        A2AServer::new(executor, AgentCard::new("Mirror", "", "1"))
    };
    let tokens = || BearerTokens::new([("oncall", "secret")]);
    let main = agent().authenticator(tokens()).operator("oncall").operator("");
    let server =
        start(main.mount("heir", agent()).mount("own", agent().authenticator(tokens()))).await;
    for (name, expected) in [("heir", "true"), ("own", "false")] {
        let client = server.mounted(name).unwrap().client(Caller::new("oncall"));
        assert_eq!(client.ask("am I?").await.unwrap().text(), expected, "{name}");
    }
    assert_eq!(server.local().ask("am I?").await.unwrap().text(), "false");
}

#[tokio::test]
async fn each_call_of_an_operator_is_logged() {
    let options = ["--token", "ann=a,oncall=o", "--operator", "oncall"];
    let mut agent = AgentProcess::spawn(env!("CARGO_BIN_EXE_scripted-agent"), &options);
    let url = agent.url().await;
    let client = async |token| A2AClient::builder().bearer_token(&url, token).connect(&url).await;
    let waiting = client("a").await.unwrap().ask("ask").await.unwrap().task().unwrap().id.clone();
    client("o").await.unwrap().cancel_task(&waiting).await.unwrap();

    let log = agent.stop().await;
    let [line] = log.lines().filter(|line| line.contains("a2akit::audit")).collect::<Vec<_>>()[..]
    else {
        panic!("{log}")
    };
    for fact in ["operator=\"oncall\"", "CancelTask", waiting.as_str()] {
        assert!(line.contains(fact), "{line}");
    }
}
