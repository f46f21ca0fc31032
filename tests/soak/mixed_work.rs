//! The soak itself. `A2A_SOAK_SECONDS` sets its length, and `--nocapture` shows its figures.

use std::time::{Duration, Instant};

use a2akit::prelude::*;
use a2akit::protocol::MQTT;
use a2akit_tests::*;
use futures::future::try_join_all;
use tokio::net::TcpListener;
use tokio::process::Command;

use crate::agent::{Census, PROGRAM, WatchedAgent};
use crate::work;

/// Enough to fill the store, and then to compare two stretches.
const LEAST_ROUNDS: usize = 6;
/// The rounds from one restart of the broker, and one set of stalled sockets, to the next.
const UPSET_EVERY: usize = 8;
/// What the allocator may keep, beyond the memory of the earlier stretch.
const SLACK_KIB: usize = 8 << 10;

#[tokio::test(flavor = "multi_thread")]
async fn mixed_work_leaves_memory_level_and_nothing_behind() -> Result<()> {
    let length = Duration::from_secs(setting("A2A_SOAK_SECONDS").unwrap_or(0));
    // A long run is about time passing, and need not fill a core.
    let pause = (length / 600).min(Duration::from_secs(2));
    let mut broker = TestBroker::start(BrokerKind::Embedded).await;
    let mut command = Command::new(PROGRAM);
    command.args(["--broker", &broker.url(), "--allow-webhook-host", "127.0.0.1"]);
    let mut agent = WatchedAgent::start(command).await;
    let idle = agent.census().await;
    println!("idle: {idle:?}");

    let ((refusing, _port), mute) = (refusing_url(), TcpListener::bind("127.0.0.1:0").await?);
    let dead_webhooks = [refusing, format!("http://{}", mute.local_addr()?)];
    let directory = Directory::connect(broker.url()).await?;
    let by_broker = A2AClient::builder().binding(MQTT).discover(&directory, Query::agent("small"));
    let mut clients = vec![by_broker.await?];
    for way in Way::OVER_HTTP {
        clients.push(way.builder().connect(&agent.url).await?);
    }

    let (began, mut history, mut stalled) = (Instant::now(), Vec::new(), Vec::new());
    while history.len() < LEAST_ROUNDS || began.elapsed() < length {
        if history.len() % UPSET_EVERY == 1 {
            soon(work::broker_restart(&clients[0], &mut broker)).await?;
            stalled = work::stalled_sockets(agent.address()).await?;
        }
        soon(try_join_all(clients.iter().map(|it| work::calls(it, &dead_webhooks)))).await?;
        soon(work::cut_stream(agent.address())).await?;
        tokio::time::sleep(pause).await;
        let census = agent.census().await;
        println!("{:5} s: {census:?}", began.elapsed().as_secs());
        history.push(census);
    }

    // The stalled sockets and the caller on the broker stay, so the agent must tidy up by itself.
    clients.truncate(1);
    drop(mute);
    // The engine's upkeep starts with the first task, and stays.
    let is_idle =
        |now: &Census| now.descriptors <= idle.descriptors && now.futures <= idle.futures + 1;
    println!("after {} rounds: {:?}", history.len(), agent.until(is_idle).await);
    drop(stalled);
    for status in [TaskState::Submitted, TaskState::Working] {
        let running = clients[0].list_tasks(ListTasksRequest { status, ..Default::default() });
        assert_eq!(running.await?.tasks, []);
    }
    assert_level(&history);
    Ok(())
}

fn assert_level(history: &[Census]) {
    let full = history.iter().position(|it| it.stored_bytes > SMALL_STORE_BYTES * 3 / 4);
    let since_full = &history[full.expect("the store never filled")..];
    assert!(since_full.iter().all(|it| it.stored_bytes < SMALL_STORE_BYTES * 5 / 4));
    let median = |stretch: &[Census]| {
        let mut sizes: Vec<_> = stretch.iter().map(|it| it.memory_kib).collect();
        *sizes.select_nth_unstable(stretch.len() / 2).1
    };
    let (earlier, later) = since_full.split_at(since_full.len() / 2);
    let (earlier, later) = (median(earlier), median(later));
    assert!(later <= earlier + SLACK_KIB, "memory grew from {earlier} to {later} KiB");
}
