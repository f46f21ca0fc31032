//! Callers that stall, send too much or stay too long.

use std::sync::Arc;
use std::time::Duration;

use a2akit::prelude::*;
use a2akit::{Limits, ServerHandle};
use a2akit_tests::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;

const SHORT: Duration = Duration::from_millis(100);

async fn limited(limits: Limits) -> ServerHandle {
    start(scripted::server().limits(limits)).await
}

/// Sends these bytes, and gives all that comes back until the server closes the connection.
async fn exchange(server: &ServerHandle, bytes: impl AsRef<[u8]>) -> String {
    let mut socket = TcpStream::connect(server.local_addr()).await.unwrap();
    socket.write_all(bytes.as_ref()).await.unwrap();
    let mut answer = String::new();
    _ = soon(socket.read_to_string(&mut answer)).await;
    answer
}

#[tokio::test]
async fn headers_may_take_30_s_and_a_connection_may_idle_for_75_s() {
    const REQUEST: &str = "HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let server = start(scripted::server()).await;
    let (url, clock, limit) = (server.url(), StoppedClock::stop(), Duration::from_secs(30));
    let idle_limit = Duration::from_secs(75);
    // A lone P could still begin HTTP/2.
    for (earlier, begun, limit) in [
        (0, "", limit),
        (0, "P", limit),
        (0, "POST", limit),
        (1, "POST", limit),
        (1, "", idle_limit),
    ] {
        let open = async || {
            let mut connection = Connection::to(&url).await;
            for _ in 0..earlier {
                connection.send(REQUEST).await;
                connection.head().await;
            }
            connection.send(begun).await;
            connection
        };
        let (mut timely, mut late) = (open().await, open().await);
        Connection::catch_up(&url).await;
        clock.pass(limit - MOMENT).await;
        timely.send(&http_head("Content-Length: 0")[begun.len()..]).await;
        assert!(timely.head().await.starts_with("HTTP/1.1 "), "{earlier} {begun}");
        clock.pass(2 * MOMENT).await;
        assert_eq!(late.rest().await, "");
    }
}

#[tokio::test]
async fn the_late_body_of_a_refused_request_does_not_shorten_the_idle_time() {
    let server = start(scripted::server()).await;
    let (url, clock) = (server.url(), StoppedClock::stop());
    let mut connection = Connection::to(&url).await;
    connection.send("POST /a2a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n").await;
    assert!(connection.head().await.starts_with("HTTP/1.1 415"));
    connection.send("{}").await;
    Connection::catch_up(&url).await;
    clock.pass(Duration::from_secs(75) - MOMENT).await;
    connection.send(&http_head("Content-Length: 0")).await;
    assert!(connection.rest().await.contains("HTTP/1.1 200"));
}

#[tokio::test]
async fn neither_a_long_call_nor_a_reply_that_is_read_late_counts_as_idle() {
    const FILE_BYTES: usize = 12 << 20;
    let executor = executor_fn(|_, events| async move {
        tokio::time::sleep(3 * SHORT).await;
        events.send_message(Part::raw(vec![0; FILE_BYTES])).await
    });
    let limits = Limits { idle_timeout: SHORT, ..Limits::default() };
    let server = start(A2AServer::new(executor, AgentCard::default()).limits(limits)).await;
    let http = || reqwest::Client::builder().no_proxy();
    for http in [http(), http().http2_prior_knowledge()] {
        let request = http.build().unwrap().post(server.url()).header("A2A-Version", "1.0");
        let response = request.json(&envelope("SendMessage", user_message("go"))).send().await;
        let_pass(5).await;
        Connection::catch_up(&server.url()).await;
        assert!(response.unwrap().bytes().await.unwrap().len() > FILE_BYTES);
    }
}

#[tokio::test]
async fn a_connection_of_http_2_that_never_asks_is_closed() {
    let server = limited(Limits { header_timeout: SHORT, ..Limits::default() }).await;
    let mut socket = TcpStream::connect(server.local_addr()).await.unwrap();
    let no_settings = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    socket
        .write_all(&[b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", &no_settings[..]].concat())
        .await
        .unwrap();
    let ended = soon(socket.read_to_end(&mut Vec::new())).await;
    assert!(ended.err().is_none_or(|cause| cause.kind() == std::io::ErrorKind::ConnectionReset));
}

#[tokio::test]
async fn a_body_may_stall_for_60_s_at_a_time() {
    let server = start(scripted::server()).await;
    let (url, clock, limit) = (server.url(), StoppedClock::stop(), Duration::from_secs(60));
    let body = envelope("SendMessage", user_message("echo")).to_string();
    let head = http_head(&format!("Content-Length: {}", body.len()));
    let stall_after = async |pieces: &[&str]| {
        let mut connection = Connection::to(&url).await;
        for piece in pieces {
            connection.send(piece).await;
            Connection::catch_up(&url).await;
            clock.pass(limit - MOMENT).await;
        }
        connection
    };
    let mut slow = stall_after(&[&head, &body[..1]]).await;
    slow.send(&body[1..]).await;
    assert!(slow.head().await.starts_with("HTTP/1.1 200"));

    let mut stalled = stall_after(&[&head, &body[..1]]).await;
    clock.pass(2 * MOMENT).await;
    assert!(stalled.head().await.starts_with("HTTP/1.1 408"));
    // The server lingers for the rest of a body that it has refused.
    stalled.send(&body[1..]).await;
    assert!(stalled.rest().await.contains("no progress for 60s (stall_timeout)"));
}

#[tokio::test]
async fn every_binding_over_http_2_refuses_a_stalled_body_a_long_one_and_a_foreign_host() {
    let server = limited(Limits { stall_timeout: SHORT, ..Limits::default() }).await;
    let http = reqwest::Client::builder().no_proxy().http2_prior_knowledge();
    let http = http.resolve("rebound.example", server.local_addr()).build().unwrap();
    let grpc = format!("{}SendMessage", a2akit::grpc::SERVICE_PATH);
    for (path, media_type) in [
        ("/a2a", "application/json"),
        ("/a2a/message:send", "application/json"),
        (&grpc, "application/grpc"),
    ] {
        // No byte of a body is sent, so the last two refusals come from the headers alone.
        for (host, length, refusal) in [
            ("127.0.0.1", 32 << 20, "stall_timeout"),
            ("127.0.0.1", (32 << 20) + 1, "request_bytes"),
            ("rebound.example", 1, "loopback"),
        ] {
            let stalled = futures::stream::pending::<std::io::Result<String>>();
            let request = http.post(format!("http://{host}:{}{path}", server.local_addr().port()));
            let request = request.header("A2A-Version", "1.0").header("Content-Type", media_type);
            let request = request.header("Content-Length", length);
            let response = soon(request.body(reqwest::Body::wrap_stream(stalled)).send()).await;
            let response = response.unwrap();
            let answer = format!("{:?}", response.headers()) + &response.text().await.unwrap();
            assert!(answer.contains(refusal), "{answer}");
        }
    }
}

#[tokio::test]
async fn a_request_is_taken_at_the_limit_and_refused_past_it() {
    let body = format!("{:1000}", envelope("SendMessage", user_message("echo")).to_string());
    let server = limited(Limits { request_bytes: 1000, ..Limits::default() }).await;
    assert!(
        exchange(&server, http_head("Content-Length: 1000") + &body)
            .await
            .starts_with("HTTP/1.1 200")
    );
    for request in [
        http_head("Content-Length: 1001") + &body + " ",
        http_head("Transfer-Encoding: chunked") + &format!("3e8\r\n{body}\r\n1\r\n \r\n0\r\n\r\n"),
    ] {
        let answer = exchange(&server, request).await;
        assert!(
            answer.starts_with("HTTP/1.1 413") && answer.contains("limit of 1000 bytes"),
            "{answer}"
        );
    }
}

#[tokio::test]
async fn a_quiet_stream_gets_a_comment_every_15_s_even_before_its_first_event() {
    let cue = Arc::new(Notify::new());
    let quiet = || {
        let cue = cue.clone();
        let executor = executor_fn(move |_, events| {
            let cue = cue.clone();
            async move {
                cue.notified().await;
                events.send_message("at last").await
            }
        });
        A2AServer::new(executor, AgentCard::default())
    };
    let usual = start(quiet()).await;
    let off = start(quiet().limits(Limits { keep_alive: None, ..Limits::default() })).await;
    let (clock, period) = (StoppedClock::stop(), Duration::from_secs(15));
    let old = a2akit::json!({"message": {"messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "hello"}]}});
    for (server, comments, silence) in
        [(&usual, 0, period - MOMENT), (&usual, 2, period - MOMENT), (&off, 0, 100 * period)]
    {
        let raw = Raw::new(server.url());
        let post = |path| raw.request(reqwest::Method::POST, path);
        for request in [
            raw.post(envelope("SendStreamingMessage", user_message("hello"))),
            post("/a2a").json(&envelope("message/stream", old.clone())),
            post("/a2a/message:stream").header("A2A-Version", "1.0").json(&user_message("hello")),
        ] {
            // A connection in the pool could time out just as it is taken.
            let mut response = request.header("Connection", "close").send().await.unwrap();
            assert_eq!(response.headers()["x-accel-buffering"], "no");
            for _ in 0..comments {
                clock.pass(period + MOMENT).await;
                assert_eq!(soon(response.chunk()).await.unwrap().unwrap(), ": keep-alive\n\n");
            }
            clock.pass(silence).await;
            cue.notify_one();
            let rest = soon(response.text()).await.unwrap();
            assert!(rest.starts_with("data: ") && rest.contains("at last"), "{rest}");
        }
    }
}

#[tokio::test]
async fn the_client_has_no_time_out_for_a_quiet_agent() {
    let server = limited(Limits { keep_alive: None, ..Limits::default() }).await;
    let client = A2AClient::builder()
        .timeout(Duration::from_secs(1))
        .retries(0)
        .resolve(server.card())
        .await
        .unwrap();
    let streamed = async { chunks(&mut client.stream("sleep 1500").await?).await };
    let (asked, streamed) = tokio::join!(client.ask("sleep 1500"), streamed);
    assert_eq!((&*asked.unwrap().text(), streamed.unwrap()), ("ok", vec!["ok".to_owned()]));
}

#[tokio::test]
async fn a_stalled_reader_holds_up_neither_the_task_nor_shutdown() {
    let (server, client) = scripted_pair().await;
    let mut params = user_message("stream 60000");
    params["message"]["contextId"] = "c".into();
    let mut unread =
        Raw::new(server.url()).post(envelope("SendStreamingMessage", params)).send().await.unwrap();
    unread.chunk().await.unwrap();

    let task_id =
        client.list_tasks(ListTasksRequest::in_context("c")).await.unwrap().tasks.remove(0).id;
    if let Ok(mut events) = client.subscribe(&task_id).await {
        chunks(&mut events).await.unwrap();
    }
    assert_eq!(client.get_task(task_id).await.unwrap().text().matches(' ').count(), 60_000);
    soon(server.shutdown()).await;
}

const DRAFTS: usize = 24;

/// How many of an artifact's drafts a reader gets if it reads on only once the task has ended and
/// `pause` has passed. They are more than sockets hold, and a mended stream skips to the last.
async fn drafts_read(way: Way, limits: Limits, pause: Duration) -> usize {
    let executor = executor_fn(|_, events| async move {
        for letter in ('a'..).take(DRAFTS) {
            let draft = Artifact::new(letter.to_string().repeat(1 << 20)).id("draft");
            events.send_task_event(TaskArtifactUpdateEvent::new(draft)).await?;
        }
        events.complete().await
    });
    let server = A2AServer::new(executor, AgentCard::new("Drafts", "", "1")).limits(limits);
    let (_server, client) = way.serve(server).await;
    let mut unread = client.stream("go").await.unwrap();
    let task_id = unread.try_next().await.unwrap().unwrap().task_id().unwrap().clone();
    if let Ok(mut events) = client.subscribe(&task_id).await {
        chunks(&mut events).await.unwrap();
    }
    // A paused clock moves on only while nothing else can.
    tokio::time::pause();
    tokio::time::sleep(pause).await;
    tokio::time::resume();
    let read = chunks(&mut unread).await.unwrap().len();
    assert!(unread.task() == Some(&client.get_task(task_id).await.unwrap()));
    read
}

#[tokio::test]
async fn a_reader_that_falls_behind_is_cut_off_and_catches_up() {
    for way in Way::OVER_HTTP {
        let limits = Limits { task_bytes: 4 << 20, ..Limits::default() };
        assert!(drafts_read(way, limits, Duration::ZERO).await < DRAFTS, "{way:?}");
    }
}

#[tokio::test]
async fn a_reader_may_stall_only_for_stall_timeout() {
    // So long that the real time which the test takes does not count.
    let minutes = |count: u64| Duration::from_secs(60 * count);
    let limits = Limits {
        stall_timeout: minutes(60),
        header_timeout: minutes(600),
        idle_timeout: minutes(600),
        ..Limits::default()
    };
    for way in Way::OVER_HTTP {
        assert_eq!(drafts_read(way, limits.clone(), minutes(55)).await, DRAFTS, "{way:?}");
        assert!(drafts_read(way, limits.clone(), minutes(65)).await < DRAFTS, "{way:?}");
    }
}

#[tokio::test]
async fn shutdown_tells_open_streams_and_frees_the_port() {
    let server = limited(Limits { shutdown_grace: SHORT, ..Limits::default() }).await;
    let (address, client) = (server.local_addr(), A2AClient::connect(server.url()).await.unwrap());
    let mut events = client.stream("hold").await.unwrap();
    assert!(
        scripted::server().start(address).await.unwrap_err().message().contains("cannot listen on")
    );
    soon(server.shutdown()).await;

    chunks(&mut events).await.unwrap();
    let task = events.into_task().unwrap();
    assert_eq!((task.state(), task.text().contains("shut down")), (TaskState::Failed, true));
    let _again = scripted::server().start(address).await.unwrap();
    assert_eq!(client.ask("task").await.unwrap().text(), "ok");
}
