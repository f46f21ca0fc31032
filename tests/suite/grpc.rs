//! What is particular to gRPC. The other scenarios run over it too.

use std::future::poll_fn;
use std::pin::pin;

use a2akit::prelude::*;
use a2akit::protocol::{GRPC, Version};
use a2akit::{AgentInterface, Request, ServerHandle, SubscribeToTaskRequest, grpc, json};
use a2akit_tests::*;
use axum::body::HttpBody;
use axum::http::StatusCode;
use axum::response::IntoResponse;

const WAY: Way = Way(GRPC, Version::V1_0);

fn card_at(address: &str) -> AgentCard {
    let mut card = AgentCard::new("Other", "", "1").interface(AgentInterface::new(address, GRPC));
    card.capabilities.streaming = Some(true);
    card
}

fn framed(request: Request) -> Vec<u8> {
    let mut frame = Vec::new();
    grpc::write_request(&mut frame, &request).unwrap();
    frame
}

fn post(server: &ServerHandle, method: &str) -> reqwest::RequestBuilder {
    let http = reqwest::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
    http.post(format!("{}{}{method}", server.url(), grpc::SERVICE_PATH))
}

#[tokio::test]
async fn the_card_gives_a_host_and_port_unless_the_agent_is_under_a_path() {
    let address = |card: AgentCard| {
        card.supported_interfaces
            .into_iter()
            .find(|it| it.protocol_binding == GRPC)
            .map(|it| it.url)
    };
    let server = start(scripted::server()).await;
    assert_eq!(address(server.card()), Some(server.local_addr().to_string()));
    for (url, expected) in
        [("https://agents.example", Some("agents.example:443")), ("https://agents.example/a", None)]
    {
        let public = start(scripted::server().public_url(url)).await;
        assert_eq!(address(public.card()).as_deref(), expected);
    }
    for address in [server.local_addr().to_string(), format!("{}/a2a/grpc?x", server.url())] {
        let client = A2AClient::builder().resolve(card_at(&address)).await.unwrap();
        assert_eq!(client.ask("task").await.unwrap().text(), "ok");
    }
}

#[tokio::test]
async fn a_malformed_call_gets_its_status_and_no_version_means_1_0() {
    let server = start(scripted::server()).await;
    let get = framed(Request::GetTask("missing".into()));
    let (gzip, compressed) = (("grpc-encoding", "gzip"), b"\x01\0\0\0\0".to_vec());
    let usual = ("content-type", "application/grpc+proto");
    for (method, header, body, status, reason) in [
        ("GetTask", usual, get.clone(), (200, "5"), "not found"),
        ("GetTask", ("a2a-version", "0.3"), get.clone(), (200, "9"), "only in A2A 1.0"),
        ("GetTask", ("content-type", "text/plain"), get.clone(), (415, "3"), "Content-Type"),
        ("GetTasks", usual, get.clone(), (200, "12"), "no method"),
        ("GetTask", usual, Vec::new(), (200, "3"), "one whole message"),
        ("GetTask", usual, get[..8].to_vec(), (200, "3"), "one whole message"),
        ("GetTask", usual, get.repeat(2), (200, "3"), "one whole message"),
        ("GetTask", gzip, compressed.clone(), (200, "12"), "turn compression off"),
        ("GetTask", usual, compressed, (200, "13"), "flagged as compressed"),
        ("GetTask", gzip, get.clone(), (200, "5"), "not found"),
        ("GetTask", ("grpc-timeout", "soon"), get.clone(), (200, "5"), "not found"),
        ("GetTask", usual, b"\0\0\0\0\x01\xff".to_vec(), (200, "3"), "not protobuf"),
        ("GetTask", usual, vec![0; 5], (200, "3"), "id: is required"),
        ("GetTask", usual, vec![0; 33 << 20], (200, "8"), "33554432 bytes (request_bytes)"),
    ] {
        let request = post(&server, method).header(header.0, header.1).header(usual.0, usual.1);
        let reply = request.body(body).send().await.unwrap();
        let error = grpc::read_status(reply.headers()).unwrap().unwrap_err();
        let code = reply.headers()["grpc-status"].to_str().unwrap();
        assert_eq!((reply.status().as_u16(), code), status, "{error}");
        assert!(error.message().contains(reason), "{error}");
        assert_eq!(reply.headers()["grpc-accept-encoding"], "identity");
    }
}

#[tokio::test]
async fn a_deadline_ends_a_call_that_waits() {
    let server = start(scripted::server().advertise_grpc()).await;
    let hasty = WAY.connect(WAY.builder().header("grpc-timeout", "50m").retries(0), &server).await;
    let error = soon(hasty.ask("hold")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert!(error.message().contains("grpc-timeout"), "{error}");
}

#[tokio::test]
async fn a_deadline_ends_a_stream_and_not_its_task() {
    let (server, client) = WAY.scripted().await;
    let task_id = client.ask("ask").await.unwrap().task().unwrap().id.clone();
    let subscribe = SubscribeToTaskRequest { tenant: None, id: task_id.clone() };
    let request = post(&server, "SubscribeToTask").header("content-type", grpc::MEDIA_TYPE);
    let request = request.header("grpc-timeout", "20S");
    let opened = request.body(framed(Request::SubscribeToTask(subscribe))).send().await.unwrap();
    let mut frames = pin!(reqwest::Body::from(opened));
    let mut next =
        async || soon(poll_fn(|it| frames.as_mut().poll_frame(it))).await.unwrap().unwrap();
    assert!(next().await.is_data());
    let_pass(20).await;
    assert_eq!(next().await.trailers_ref().unwrap()["grpc-status"], "4");
    assert_eq!(client.get_task(task_id).await.unwrap().state(), TaskState::InputRequired);
}

#[tokio::test]
async fn an_integer_that_would_be_rounded_is_refused_in_both_directions() {
    let data = || Part::from(json!({"order": u64::MAX}));
    let executor = executor_fn(move |_, events| async move {
        events.artifact("order", data()).await?;
        events.complete().await
    });
    let (_server, client) =
        WAY.serve(A2AServer::new(executor, AgentCard::new("Orders", "", "1"))).await;
    let unsent = client.ask(data()).await.unwrap_err();
    assert_eq!(unsent.field(), Some("message.parts[0].data"));
    let streamed = async { chunks(&mut client.stream("go").await?).await };
    for error in [client.ask("go").await.unwrap_err(), streamed.await.unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::UnsupportedOperation);
        assert!(error.message().contains("parts[0].data holds an integer past 2^53"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn open_and_unread_streams_do_not_hold_up_their_connection() {
    let (_server, client) = WAY.scripted().await;
    let mut open = Vec::new();
    for _ in 0..250 {
        open.push(soon(client.stream("hold")).await.unwrap());
    }
    for _ in 0..4 {
        let asked = client.ask("ask").await.unwrap().task().unwrap().id.clone();
        open.push(client.subscribe(&asked).await.unwrap());
        soon(client.ask(Message::user("x".repeat(3 << 20)).task_id(asked))).await.unwrap();
    }
    let held = open[0].try_next().await.unwrap().unwrap().task_id().unwrap().clone();
    assert_eq!(soon(client.cancel_task(held)).await.unwrap().state(), TaskState::Canceled);
}

#[tokio::test]
async fn what_is_not_a_whole_grpc_reply_has_the_kind_that_retries_depend_on() {
    let framed = |body: &'static [u8]| ([("content-type", grpc::MEDIA_TYPE)], body).into_response();
    let agent = FakeAgent::start(move |_, index| match index {
        0 => (StatusCode::BAD_GATEWAY, "<h1>Bad gateway</h1>").into_response(),
        1 => "<h1>Welcome</h1>".into_response(),
        2 => framed(b"\0\0\0\0\x02\x12\0"),
        3 => framed(b"\x01\0\0\0\0"),
        _ => [("grpc-status", "14"), ("grpc-status-details-bin", "?")].into_response(),
    })
    .await;
    let client = A2AClient::builder().resolve(card_at(agent.url())).await.unwrap();
    use ErrorKind::*;
    for kind in
        [Unavailable, InvalidAgentResponse, ConnectionLost, InvalidAgentResponse, Unavailable]
    {
        let send =
            SendMessageRequest::new(Message { message_id: "m".into(), ..Message::user("a") });
        assert_eq!(client.send_message(send).await.unwrap_err().kind(), kind);
    }
    assert_eq!(agent.received().len(), 5, "a send that may have arrived is not repeated");

    let (url, _refusing) = refusing_url();
    let client = A2AClient::builder().retries(0).resolve(card_at(&url)).await.unwrap();
    assert_eq!(client.send_message("a").await.unwrap_err().kind(), Unreachable);
}
