//! Streams and replies that a proxy cuts.

use std::time::Duration;

use a2akit::ServerHandle;
use a2akit::prelude::*;
use a2akit_tests::*;

in_every_http_way!(
    a_stream_cut_at_random_bytes_gives_each_chunk_once_in_order,
    a_send_whose_reply_is_lost_runs_once,
    a_cancel_whose_reply_is_lost_succeeds,
    a_conversation_goes_on_wherever_its_streams_are_cut,
    a_stream_that_cannot_be_resumed_fails_with_its_task_id,
);

/// A client that reaches the server only through the proxy.
async fn through(way: Way, proxy: &Proxy, server: &ServerHandle) -> A2AClient {
    let mut card = server.card();
    let (direct, proxied) = (server.local_addr().to_string(), proxy.url().replace("http://", ""));
    card.supported_interfaces.iter_mut().for_each(|it| it.url = it.url.replace(&direct, &proxied));
    way.builder().resume_timeout(Duration::from_secs(60)).resolve(card).await.unwrap()
}

/// Cuts most connections, at a random byte.
fn random_cuts(seed: u64) -> impl FnMut(usize) -> Cut {
    let mut random = fastrand::Rng::with_seed(seed);
    move |connection| {
        let scale = [600, 6000, 20_000][random.usize(..3)];
        match random.u64(1..scale) {
            _ if connection % 4 == 3 => Cut::After(20_000),
            bytes if random.bool() => Cut::After(bytes),
            bytes => Cut::ResetAfter(bytes),
        }
    }
}

async fn a_stream_cut_at_random_bytes_gives_each_chunk_once_in_order(way: Way) {
    let server = &start(scripted::server().open_task_list()).await;
    let run = |seed: u64| async move {
        let proxy = Proxy::start(server.local_addr(), random_cuts(seed)).await;
        let script = if seed.is_multiple_of(4) { "stream 300" } else { "stream 300 4" };
        let mut events = through(way, &proxy, server).await.stream(script).await.unwrap();
        assert_eq!(chunks(&mut events).await.unwrap(), counted(300), "seed {seed}");
        assert_eq!(events.task().unwrap().state(), TaskState::Completed);
        assert!(proxy.connections() > 1);
    };
    futures::future::join_all((0..24).map(run)).await;
    let direct = A2AClient::connect(server.url()).await.unwrap();
    assert_eq!(
        direct.list_tasks(Default::default()).await.unwrap().total_size,
        24,
        "no retry ran twice"
    );
}

async fn a_send_whose_reply_is_lost_runs_once(way: Way) {
    let server = start(scripted::server()).await;
    let proxy =
        Proxy::start(
            server.local_addr(),
            |connection| if connection < 2 { Cut::After(1) } else { Cut::Never },
        )
        .await;
    let client = through(way, &proxy, &server).await;
    assert_eq!(client.ask(Message::user("task").context_id("c")).await.unwrap().text(), "ok");
    let direct = A2AClient::connect(server.url()).await.unwrap();
    assert_eq!(direct.list_tasks(ListTasksRequest::in_context("c")).await.unwrap().total_size, 1);
}

async fn a_cancel_whose_reply_is_lost_succeeds(way: Way) {
    let (server, direct) = scripted_pair().await;
    let task_id = direct.ask("ask").await.unwrap().task().unwrap().id.clone();
    let proxy =
        Proxy::start(
            server.local_addr(),
            |connection| if connection < 1 { Cut::After(1) } else { Cut::Never },
        )
        .await;
    assert_eq!(
        through(way, &proxy, &server).await.cancel_task(task_id).await.unwrap().state(),
        TaskState::Canceled
    );
}

async fn a_conversation_goes_on_wherever_its_streams_are_cut(way: Way) {
    let server = &start(scripted::server()).await;
    let run = |bytes: u64| async move {
        // Even connections are cut. Odd ones carry about one whole answer, and so end too.
        let plan = move |connection: usize| {
            Cut::After(if connection.is_multiple_of(2) { bytes } else { 2000 })
        };
        let proxy = Proxy::start(server.local_addr(), plan).await;
        let mut chat = through(way, &proxy, server).await.conversation();
        chunks(&mut chat.stream("ask").await.unwrap()).await.unwrap();
        assert!(chat.is_waiting(), "cut at {bytes}");
        assert_eq!(
            chunks(&mut chat.stream("Osaka").await.unwrap()).await.unwrap(),
            ["Osaka"],
            "cut at {bytes}"
        );
    };
    futures::future::join_all((1..1500).step_by(50).map(run)).await;
}

async fn a_stream_that_cannot_be_resumed_fails_with_its_task_id(way: Way) {
    let server = start(way.prepare(scripted::server())).await;
    let proxy = Proxy::start(server.local_addr(), |_| Cut::Never).await;
    let client = way
        .builder()
        .resume_timeout(Duration::from_millis(200))
        .connect(proxy.url())
        .await
        .unwrap();
    let mut events = client.stream("hold").await.unwrap();
    drop(proxy);
    let error = chunks(&mut events).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.task_id()),
        (ErrorKind::ConnectionLost, Some(&events.task().unwrap().id))
    );
    assert!(events.try_next().await.unwrap().is_none());
}
