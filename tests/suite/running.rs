//! Changing and calling a server while it runs, and serving a handler that is not the engine.

use std::sync::Arc;

use a2akit::prelude::*;
use a2akit::storage::InMemoryStorage;
use a2akit::{
    BearerTokens, Broker, CallInfo, Caller, Handler, Reply, ReplyStream, Request, Response,
};
use a2akit_tests::*;
use tokio::sync::{Notify, oneshot};

in_every_way!(any_handler_is_served_on_every_binding);

/// Keeps no task. It streams a count, and then fails.
#[derive(Clone, Default)]
struct Counter {
    has_shut_down: Arc<Notify>,
}

#[async_trait]
impl Handler for Counter {
    async fn call(&self, _: CallInfo, request: Request) -> Result<Reply, A2AError> {
        let send = match request {
            Request::SendMessage(send) => {
                let answer = Message::agent(send.message.text().to_uppercase());
                return Ok(Reply::Response(Response::SentMessage(answer.into())));
            }
            Request::SendStreamingMessage(send) => send,
            other => return Err(A2AError::task_not_found(other.task_id().unwrap())),
        };
        let mut task = Task::new(TaskState::Working);
        task.id = send.message.task_id.unwrap_or_else(Id::random);
        task.context_id = send.message.context_id.unwrap_or_else(Id::random);
        let (task_id, context_id) = (task.id.clone(), task.context_id.clone());
        let count = counted(300).into_iter().enumerate().map(move |(index, text)| {
            let chunk = TaskArtifactUpdateEvent::new(Artifact::new(text).id("count"));
            let (task_id, context_id) = (task_id.clone(), context_id.clone());
            Ok(TaskArtifactUpdateEvent { task_id, context_id, ..chunk.append(index > 0) }.into())
        });
        let failure = A2AError::new(ErrorKind::InvalidAgentResponse, "lost count");
        let events = [Ok(Event::Task(task))].into_iter().chain(count).chain([Err(failure)]);
        Ok(Reply::Stream(ReplyStream::new(futures::stream::iter(events))))
    }

    async fn shutdown(&self) {
        self.has_shut_down.notify_one();
    }
}

fn card(name: &str) -> AgentCard {
    AgentCard::new(name, "", "1")
}

async fn any_handler_is_served_on_every_binding(way: Way) {
    let counter = Counter::default();
    let server =
        start(way.prepare(A2AServer::from_handler(counter.clone(), card("Counter")))).await;
    let client = way.connect(way.builder(), &server).await;
    assert_eq!(client.ask("hello").await.unwrap().text(), "HELLO");
    assert_eq!(client.get_task("x").await.unwrap_err().kind(), ErrorKind::TaskNotFound);

    let mut events = client.stream("count").await.unwrap();
    assert!(chunks(&mut events).await.unwrap_err().message().contains("lost count"));
    assert_eq!(events.task().unwrap().artifacts[0].text(), counted(300).concat());
    server.shutdown().await;
    soon(counter.has_shut_down.notified()).await;
}

#[tokio::test]
async fn agents_are_mounted_and_removed_while_the_server_runs() {
    let server = start(scripted::server().authenticator(BearerTokens::new([("ann", "a")]))).await;
    let counter = Counter::default();
    for number in 0..10_000 {
        let agent = A2AServer::from_handler(counter.clone(), card(&number.to_string()));
        server.mount(&format!("agents/com.example/unit/{number}"), agent).await.unwrap();
    }
    let name = "agents/com.example/unit/9876";
    let url = server.mounted(name).unwrap().url();
    let builder = A2AClient::builder().bearer_token(server.url(), "a");
    let client = builder.connect(&url).await.unwrap();
    assert_eq!((&*client.card().name, &*client.ask("hi").await.unwrap().text()), ("9876", "HI"));
    let stranger = A2AClient::connect(&url).await.unwrap();
    assert_eq!(stranger.ask("hi").await.unwrap_err().kind(), ErrorKind::Unauthenticated);

    server.unmount(name).await.unwrap();
    soon(counter.has_shut_down.notified()).await;
    assert_eq!(Raw::new(&url).probe("/.well-known/agent-card.json").await, 404);
    assert!(server.unmount(name).await.is_err());
    server.mount(name, scripted::server()).await.unwrap();
    assert_eq!(client.ask("task").await.unwrap().text(), "ok");
}

#[tokio::test]
async fn a_mount_that_could_not_work_is_refused_while_running_too() {
    let store = Arc::new(InMemoryStorage::default());
    let server = start(scripted::server()).await;
    server.mount("a", scripted::server().storage(store.clone())).await.unwrap();
    for (name, agent, cause) in [
        ("a", scripted::server(), "mounted twice"),
        ("b/../a", scripted::server(), "needs a name"),
        ("b", scripted::server().storage(store.clone()), "shares its storage"),
        ("b", scripted::server().cors(["https://app.example"]), "only the main server"),
        ("b", scripted::server().while_running(async |_| Ok(())), "before the start"),
    ] {
        let error = server.mount(name, agent).await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
    let agent = server.mounted("a").unwrap();
    server.shutdown().await;
    assert!(
        agent.mount("b", scripted::server()).await.unwrap_err().message().contains("shut down")
    );
}

#[tokio::test]
async fn a_new_card_is_served_on_http_and_on_the_broker_or_on_neither() {
    let broker = Broker::start("127.0.0.1:0").await.unwrap();
    let server = start(scripted::server().registry(broker.url(), "org/unit/agent")).await;
    let names = async || {
        let directory = Directory::connect(broker.url()).await.unwrap();
        let on_http = A2AClient::connect(server.url()).await.unwrap().card().name.clone();
        [on_http, directory.list(&Query::all())[0].card().name.clone()]
    };
    let raw = Raw::new(server.url());
    let old_tag = raw.card().send().await.unwrap().headers()["etag"].clone();

    server.set_card(card("Reader").input_modes(["application/pdf"])).await.unwrap();
    assert_eq!(names().await, ["Reader"; 2]);
    assert_eq!(raw.card().header("If-None-Match", old_tag).send().await.unwrap().status(), 200);
    let refusal = server.local().send_message("task").await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::ContentTypeNotSupported);

    let too_long = AgentCard::new("Long", "x".repeat(100_000), "1");
    assert!(server.set_card(too_long).await.unwrap_err().message().contains("shorten"));
    assert_eq!(names().await, ["Reader"; 2]);
    assert!(server.registration().unwrap().state().is_registered());
}

#[tokio::test]
async fn the_process_calls_its_own_agent_as_any_caller() {
    let (report, started) = oneshot::channel();
    let (_held, dropped) = oneshot::channel::<()>();
    let server = scripted::server().authenticator(BearerTokens::new([("ann", "a")]));
    let server = start(server.while_running(async |agent| {
        let (_held, reply) = (_held, agent.client(Caller::new("ann")).ask("task").await?);
        report.send(reply.task().unwrap().id.clone()).unwrap();
        std::future::pending().await
    }))
    .await;
    let task_id = soon(started).await.unwrap();

    let ann = A2AClient::builder().bearer_token(server.url(), "a").connect(server.url()).await;
    assert_eq!(ann.unwrap().get_task(&task_id).await.unwrap().text(), "ok");
    let refusal = server.client(Caller::new("bob")).get_task(task_id).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::TaskNotFound);
    server.shutdown().await;
    soon(dropped).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_local_agent_holds_a_conversation_and_stands_as_a_peer() {
    let peer = scripted::server().local();
    let mut chat = peer.conversation();
    assert_eq!(chat.ask("ask").await.unwrap().text(), "What is the answer?");
    assert_eq!(chat.ask("42").await.unwrap().text(), "42");
    assert_eq!(peer.ask("fail").await.unwrap_err().kind(), ErrorKind::TaskFailed);

    let front = LocalAgent::new(executor_fn(move |context, events| {
        let peer = peer.clone();
        async move {
            let mut answer = A2AClient::new(peer).await?.stream(context.text()).await?;
            events.send_message(chunks(&mut answer).await?.concat()).await
        }
    }));
    assert_eq!(front.ask("stream 3 1000").await.unwrap().text(), "0 1 2 ");
}
