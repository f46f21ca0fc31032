//! The agent under `prlimit`.

use a2akit::prelude::*;
use a2akit_tests::*;
use futures::future::{join_all, try_join_all};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::agent::{PROGRAM, WatchedAgent};

async fn limited(limit: &str) -> WatchedAgent {
    let mut command = Command::new("prlimit");
    command.args([limit, PROGRAM]);
    WatchedAgent::start(command).await
}

async fn assert_serves(agent: &WatchedAgent) -> Result<()> {
    for way in Way::OVER_HTTP {
        assert_eq!(way.builder().connect(&agent.url).await?.ask("task").await?.text(), "ok");
    }
    Ok(())
}

#[tokio::test]
async fn the_server_outlasts_running_out_of_descriptors() -> Result<()> {
    let mut agent = limited("--nofile=32").await;
    let crowd = try_join_all((0..100).map(|_| TcpStream::connect(agent.address()))).await?;
    agent.until(|now| now.descriptors >= 32).await;
    drop(crowd);
    assert_serves(&agent).await
}

#[tokio::test]
async fn the_server_takes_as_many_descriptors_as_it_may() -> Result<()> {
    let mut agent = limited("--nofile=32:512").await;
    let _crowd = try_join_all((0..100).map(|_| TcpStream::connect(agent.address()))).await?;
    agent.until(|now| now.descriptors > 100).await;
    Ok(())
}

/// Held whole, the bodies would take more than twice the memory that the agent may have.
#[tokio::test(flavor = "multi_thread")]
async fn endless_bodies_are_refused_under_a_memory_cap() -> Result<()> {
    const CHUNK: usize = 1 << 20;
    let agent = limited(&format!("--data={}", 256 << 20)).await;
    let chunk = format!("{CHUNK:x}\r\n{}\r\n", " ".repeat(CHUNK));
    let flood = async |_| {
        let (mut reader, mut writer) = TcpStream::connect(agent.address()).await?.into_split();
        writer.write_all(http_head("Transfer-Encoding: chunked").as_bytes()).await?;
        let mut status = [0; 12];
        // The body is never ended, so an answer shows that the agent did not wait for all of it.
        let chunks = async {
            for _ in 0..64 {
                _ = writer.write_all(chunk.as_bytes()).await;
            }
        };
        tokio::join!(reader.read_exact(&mut status), chunks).0?;
        assert_eq!(&status, b"HTTP/1.1 413");
        Ok(())
    };
    soon(join_all((0..10).map(flood))).await.into_iter().collect::<Result<()>>()?;
    assert_serves(&agent).await
}

#[tokio::test(flavor = "multi_thread")]
async fn small_requests_that_would_swell_are_refused_under_a_memory_cap() -> Result<()> {
    let agent = limited(&format!("--data={}", 256 << 20)).await;
    // Each of these objects takes some hundred bytes once it is read.
    let swelling = Message::user("task").metadata("rows", vec![a2akit::json!({"": 0}); 40_000]);
    for way in Way::OVER_HTTP {
        let client = way.builder().connect(&agent.url).await?;
        for refusal in soon(join_all((0..4).map(|_| client.ask(swelling.clone())))).await {
            assert_eq!(refusal.unwrap_err().kind(), ErrorKind::LimitExceeded, "{way:?}");
        }
    }
    assert_serves(&agent).await
}
