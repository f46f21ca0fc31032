use a2akit_mqtt_registry::Directory;
use tokio::io::BufReader;

use crate::support::guide::{ADDRESS, listed, sample_card};
use crate::support::{AGENT, BrokerProcess, Shell, TOKEN, agent, line_with, server};

#[tokio::test]
async fn acknowledged_cards_and_deletes_survive_a_kill() {
    let data = Shell::new(&[]);
    let mut broker = BrokerProcess::start(&data).await;
    let shell = Shell::new(&["--broker", &broker.url]);
    shell.write("card.json", sample_card());
    let _live = agent(&broker.url).await;
    for address in ["a/b/deleted", ADDRESS] {
        shell.run(&format!("registry register card.json {address}")).await.text();
    }
    shell.run("registry delete a/b/deleted").await.text();
    // SIGKILL.
    broker.process.kill().await.unwrap();

    let broker = BrokerProcess::start(&data).await;
    let shell = Shell::new(&["--broker", &broker.url]);
    assert_eq!(listed(&shell, "").await, [AGENT, ADDRESS]);
    assert_eq!(listed(&shell, "--status offline").await, [AGENT, ADDRESS]);
}

#[tokio::test]
async fn a_user_in_the_file_logs_in_with_a_hashed_password() {
    let data = Shell::new(&[]);
    let hash = data.run_with_input("hash-password", "s3cret\r\n").await.text();
    let user = format!("name = 'ops'\nprefix = 'com.example'\npassword_hash = '{}'", hash.trim());
    data.write("broker.toml", format!("[[users]]\n{user}"));
    let broker = BrokerProcess::start(&data).await;
    let login = |user| Shell::new(&["--broker", &broker.url.replace("//", user)]);

    let refused = login("//ops:s3cre7@").run("registry list").await.fails_with("refused the login");
    assert!(!refused.stderr.contains("s3cre7"));
    let shell = login("//ops:s3cret@");
    shell.write("card.json", sample_card());
    shell.run(&format!("registry register card.json {ADDRESS}")).await.text();
    shell.run("registry register card.json com.other/a/b").await.fails_with("NotAuthorized");
    assert_eq!(listed(&shell, "").await, [ADDRESS]);

    let _live = server(&shell.common[1]).start_without_http().await.unwrap();
    let send = format!("send -a {AGENT} --stream count");
    assert_eq!(shell.run(&format!("{send} --id com.example/tools/cli")).await.text(), "1 2\n");
    shell.run(&send).await.fails_with("NotAuthorized");
    let chat = format!("chat -a {AGENT} --id com.example/tools/chat");
    assert!(shell.run_with_input(&chat, "ask\ntea\n").await.text().ends_with("You chose tea\n"));
}

#[tokio::test]
async fn a_broker_that_cannot_start_names_the_cause() {
    let shell = Shell::new(&["--port", "0", "--dashboard-port", "0", "--data-dir", "."]);
    shell.run("broker --host 0.0.0.0").await.fails_with("has no users");
    shell.run("broker --dashboard-host 0.0.0.0").await.fails_with("--allow-plaintext");
    shell.run("broker --tls-name localhost").await.fails_with("--tls-name needs `tls`");
    shell.run("broker --config missing.toml").await.fails_with("missing.toml");
    shell.write("broker.toml", "[a2a_registry]\nvalidate = true");
    shell.run("broker").await.fails_with("line 2, column 1: unknown field `validate`");
}

#[tokio::test]
async fn a_limit_that_is_reached_is_logged_by_its_name() {
    let data = Shell::new(&[]);
    data.write("broker.toml", "[listener]\nmax_clients = 1\nmax_retained_bytes = 1");
    let mut broker = BrokerProcess::start(&data).await;
    let mut log = BufReader::new(broker.process.stderr.take().unwrap());
    let admin = Shell::new(&["--admin-url", &broker.admin_url, "--admin-token", TOKEN]);
    admin.write("card.json", sample_card());
    admin.run("registry register card.json a/b/c").await.fails_with("max_retained_bytes");
    line_with(&mut log, "max_retained_bytes is reached").await;

    let _only_client = Directory::connect(&broker.url).await.unwrap();
    Shell::new(&["--broker", &broker.url]).run("registry list").await.fails_with("QuotaExceeded");
    line_with(&mut log, "max_clients is reached").await;
}
