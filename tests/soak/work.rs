//! What the callers of a soak do, each checking its answers.

use std::net::SocketAddr;

use a2akit::TaskPushNotificationConfig;
use a2akit::prelude::*;
use a2akit_tests::*;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};

/// Calls that end in every way that a call can. One task is left waiting.
pub async fn calls(client: &A2AClient, dead_webhooks: &[String]) -> Result<()> {
    assert_eq!(client.ask("echo").await?.text(), "echo");
    assert_eq!(client.ask(format!("task {}", "x".repeat(64 << 10))).await?.text(), "ok");
    assert_eq!(chunks(&mut client.stream("stream 10").await?).await?, counted(10));

    let mut conversation = client.conversation();
    conversation.ask("ask").await?;
    assert_eq!(conversation.ask("Kobe").await?.text(), "Kobe");
    assert_eq!(state_after(client, "ask").await?, TaskState::InputRequired);

    for script in ["panic", "fail"] {
        assert_eq!(state_after(client, script).await?, TaskState::Failed);
    }
    for url in dead_webhooks {
        let send = SendMessageRequest::new("task").webhook(TaskPushNotificationConfig::new(url));
        assert_eq!(state_after(client, send).await?, TaskState::Completed);
    }

    let mut dropped = client.stream("hold").await?;
    dropped.try_next().await?;
    let id = dropped.into_task().expect("a stream opens with its task").id;
    let unread = client.subscribe(&id).await?;
    assert_eq!(client.cancel_task(&id).await?.state(), TaskState::Canceled);
    drop(unread);
    Ok(())
}

async fn state_after(client: &A2AClient, send: impl Into<SendMessageRequest>) -> Result<TaskState> {
    Ok(client.send_message(send).await?.task().expect("a task").state())
}

/// A stream whose connection is reset part of the way through.
pub async fn cut_stream(agent: SocketAddr) -> Result<()> {
    let cut = |earlier| if earlier == 0 { Cut::ResetAfter(4000) } else { Cut::Never };
    let proxy = Proxy::start(agent, cut).await;
    let client = A2AClient::connect(proxy.url()).await?;
    assert_eq!(chunks(&mut client.stream("stream 30 1").await?).await?, counted(30));
    Ok(())
}

/// A stream over MQTT whose broker restarts under it.
pub async fn broker_restart(client: &A2AClient, broker: &mut TestBroker) -> Result<()> {
    let mut events = client.stream("stream 20 10").await?;
    events.try_next().await?;
    broker.restart().await;
    chunks(&mut events).await?;
    assert_eq!(events.into_task().expect("a task").text(), counted(20).concat());
    Ok(())
}

/// Connections that stall before, in and after their request. The agent has to close them.
pub async fn stalled_sockets(agent: SocketAddr) -> Result<Vec<TcpStream>> {
    let body = envelope("SendStreamingMessage", user_message("stream 1500")).to_string();
    let request = http_head(&format!("Content-Length: {}", body.len())) + &body;
    let mut sockets = Vec::new();
    for length in [0, 20, request.len() - 1, request.len()] {
        let socket = TcpSocket::new_v4()?;
        socket.set_recv_buffer_size(1024)?;
        let mut socket = socket.connect(agent).await?;
        socket.write_all(&request.as_bytes()[..length]).await?;
        sockets.push(socket);
    }
    Ok(sockets)
}
