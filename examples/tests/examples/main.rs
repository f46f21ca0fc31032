//! The example agents in process, and the example programs as a user runs them.

mod assistant;
mod greeting;
mod programs;
mod question;
mod refund;
mod support_desk;
mod weather;

use a2akit::{ServerHandle, prelude::*};
use a2akit_examples::weather::{OpenMeteo, Weather, card};
use tokio::net::TcpSocket;

const FREE_PORT: &str = "127.0.0.1:0";

/// The weather agent, with its forecasts from `service_url`.
fn weather_server(service_url: &str) -> A2AServer {
    A2AServer::new(Weather { service: OpenMeteo::at(service_url).unwrap() }, card())
}

async fn start(server: A2AServer) -> ServerHandle {
    server.start(FREE_PORT).await.unwrap()
}

/// A URL that refuses connections for as long as the socket, which never listens, holds its port.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(FREE_PORT.parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// Asserts that `text` holds each of `pieces`, in their order.
#[track_caller]
fn assert_in_order(text: &str, pieces: &[&str]) {
    let mut rest = text;
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else {
            panic!("{piece:?} is missing or out of order in:\n{text}");
        };
        rest = after;
    }
}
