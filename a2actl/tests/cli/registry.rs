use a2akit_broker::Broker;
use tokio::io::BufReader;

use crate::shell_and_broker;
use crate::support::guide::{self, ADDRESS, listed, sample_card};
use crate::support::{AGENT, Shell, TOKEN, agent, line_with};

#[tokio::test]
async fn the_guides_steps_work_over_mqtt() {
    let (shell, broker) = shell_and_broker().await;
    guide::register_list_get_stats_and_delete(&shell, &broker.url).await;
}

#[tokio::test]
async fn the_guides_steps_work_through_the_admin_api() {
    let (_data, broker) = shell_and_broker().await;
    let shell = Shell::new(&["--admin-url", &broker.admin_url, "--token", TOKEN]);
    guide::register_list_get_stats_and_delete(&shell, &broker.url).await;

    let _live = agent(&broker.url).await;
    shell.run(&format!("registry delete {AGENT}")).await.text();
    assert!(listed(&shell, "").await.is_empty());
    let api_key = format!("key:{TOKEN}");
    let as_for_emqx = Shell::new(&["--admin-url", &broker.admin_url, "--admin-token", &api_key]);
    assert!(listed(&as_for_emqx, "").await.is_empty());
    let stranger = Shell::new(&["--admin-url", &broker.admin_url, "--admin-token", "s3cret"]);
    assert!(!stranger.run("registry list").await.fails_with("401").stderr.contains("s3cret"));
}

#[tokio::test]
async fn a_running_agent_is_not_displaced_unawares() {
    let (shell, broker) = shell_and_broker().await;
    guide::a_running_agent_is_not_displaced_unawares(&shell, &broker.url).await;
}

#[tokio::test]
async fn a_refusal_gives_the_brokers_reason() {
    let (shell, _broker) = shell_and_broker().await;
    shell.write("card.json", r#"{"name": "Loose", "url": "https://loose.example"}"#);
    shell.run("registry register card.json").await.fails_with("org_id is missing");
    shell.run("registry register card.json a b c").await.fails_with("version is missing");
    shell.run("registry get a/b").await.fails_with("three parts");
}

#[tokio::test]
async fn watch_prints_the_agents_and_then_each_change() {
    let (shell, broker) = shell_and_broker().await;
    shell.write("card.json", sample_card());
    shell.run(&format!("registry register card.json {ADDRESS}")).await.text();
    let mut watch = shell.spawn("registry watch");
    let mut lines = BufReader::new(watch.stdout.take().unwrap());
    assert!(line_with(&mut lines, ADDRESS).await.starts_with("added"));
    agent(&broker.url).await.shutdown().await;
    assert!(line_with(&mut lines, AGENT).await.contains("online (agent)"));
    assert!(line_with(&mut lines, AGENT).await.starts_with("removed"));
}

#[tokio::test]
async fn a_list_of_ten_thousand_cards_is_complete() {
    let broker = Broker::start("127.0.0.1:0").await.unwrap();
    let card = sample_card().to_string();
    for number in 0..10_000 {
        let address = format!("org/unit/agent-{number}").parse().unwrap();
        broker.registry().register(&address, card.clone()).await.unwrap();
    }
    assert_eq!(listed(&Shell::new(&["--broker", &broker.url()]), "").await.len(), 10_000);
}
