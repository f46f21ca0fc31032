//! What keeps the broker and the dashboard up.

use a2actl::Dashboard;
use a2akit_broker::Broker;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::shell_and_broker;
use crate::support::guide::{ADDRESS, sample_card};
use crate::support::{TOKEN, in_time};

fn address(url: &str) -> &str {
    url.split('/').nth(2).unwrap()
}

#[tokio::test]
async fn both_listen_on_loopback_and_a_request_may_have_2_mib() {
    let (_shell, broker) = shell_and_broker().await;
    assert!([&broker.url, &broker.admin_url].iter().all(|url| url.contains("//127.0.0.1:")));
    let url = format!("{}api/v5/a2a/cards/card/{ADDRESS}", broker.admin_url);
    let body = json!({"card": sample_card().to_string()}).to_string();
    for (size, status) in [(2 << 20, 204), ((2 << 20) + 1, 413)] {
        let request = reqwest::Client::new().post(&url).bearer_auth(TOKEN);
        let padded = body.clone() + &" ".repeat(size - body.len());
        let response = request.header("content-type", "application/json").body(padded).send();
        assert_eq!(response.await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn the_dashboard_closes_a_connection_that_never_finishes_its_headers() {
    let broker = Broker::start("127.0.0.1:0").await.unwrap();
    let dashboard = Dashboard::of(&broker).start("127.0.0.1:0").await.unwrap();
    for start in ["", "GET / HTTP/1.1\r\nHost: loc"] {
        let mut socket = TcpStream::connect(address(&dashboard.url())).await.unwrap();
        socket.write_all(start.as_bytes()).await.unwrap();
        tokio::time::pause();
        let mut answer = String::new();
        _ = in_time(socket.read_to_string(&mut answer)).await;
        assert!(!answer.contains("200"), "{answer}");
        tokio::time::resume();
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn both_outlast_running_out_of_descriptors() {
    const LIMIT: usize = 48;
    let (shell, broker) = shell_and_broker().await;
    let id = broker.process.id().unwrap();
    let mut prlimit = tokio::process::Command::new("prlimit");
    prlimit.args([format!("--pid={id}"), format!("--nofile={LIMIT}")]);
    assert!(prlimit.status().await.unwrap().success());

    let mut crowd = Vec::new();
    for url in [&broker.url, &broker.admin_url].repeat(LIMIT) {
        crowd.push(TcpStream::connect(address(url)).await.unwrap());
    }
    in_time(async {
        while std::fs::read_dir(format!("/proc/{id}/fd")).unwrap().count() < LIMIT {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    })
    .await;
    drop(crowd);

    shell.write("card.json", sample_card());
    shell.run(&format!("registry register card.json {ADDRESS}")).await.text();
    let url = format!("{}api/v5/a2a/cards/card/{ADDRESS}", broker.admin_url);
    let card = in_time(reqwest::Client::new().get(url).bearer_auth(TOKEN).send()).await;
    assert_eq!(card.unwrap().status(), 200);
}
