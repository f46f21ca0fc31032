use std::{env, process::Stdio, time::Duration};

use a2akit::{Approval, Broker, Subscription, json, prelude::*};
use a2akit_examples::weather::sample_server;
use axum::Json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::{process::Command, time::timeout};

use crate::{FREE_PORT, assert_in_order, closed_port, start, weather_server};

/// Only ends a test that hangs.
const PATIENCE: Duration = Duration::from_secs(120);

/// An example that `cargo test` has built beside this test. With `--test`, it builds none.
fn example(name: &str, args: &[&str]) -> Command {
    let test = env::current_exe().unwrap();
    let file = format!("examples/{name}{}", env::consts::EXE_SUFFIX);
    let program = test.ancestors().nth(2).unwrap().join(file);
    assert!(program.exists(), "{} is missing: run `cargo build --examples`", program.display());
    let mut command = Command::new(program);
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("A2A_")) {
        command.env_remove(name);
    }
    command.args(args).kill_on_drop(true);
    command
}

/// Runs an example to its end, and gives its standard output, or for a failure, its error after that.
async fn run(name: &str, args: &[&str], input: &str) -> Result<String, String> {
    let mut command = example(name, args);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = timeout(PATIENCE, child.wait_with_output()).await.unwrap().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(!stderr.contains('\u{1b}') && !stderr.contains("panicked"), "{stderr:?}");
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

#[tokio::test]
async fn the_demo_shows_the_whole_story() {
    let story = [
        "+ com.example/demo/greeting is online: Greeting Agent, skills: greetings\n",
        "+ com.example/demo/weather is online: Weather Agent, skills: weather-search\n",
        "> Hello\n[message] Hello!",
        "> 今日の大阪の天気は?\n[submitted]\n[working] 今日の大阪の天気を検索します...\n[artifact] 今日(",
        "Sample data",
        "[completed]",
        "> 明日の天気を教えて",
        "[input-required] どこの天気ですか?\n> 東京",
        "[artifact] 明日(",
        "[completed]",
        "Its model is scripted",
        "+ com.example/demo/concierge is online",
        "[working] Using ask_com_example_demo_weather\n[working] Looking up the weather in London",
        "[artifact] London, tomorrow (",
        "[completed]",
        "[input-required] Why do you return it?",
        "[working] Paid. Waiting for the bank to settle...\n! The agent's process is killed",
        "store.\n[artifact] Order A-1 is refunded: 12.50 EUR\n[completed]",
        "- com.example/demo/greeting has gone\n",
        "- com.example/demo/weather has gone\n",
    ];
    assert_in_order(&run("demo", &[], "").await.unwrap(), &story);
}

#[tokio::test]
async fn the_client_finds_each_agent_program_by_its_skill() {
    let broker = Broker::start(FREE_PORT).await.unwrap();
    let (url, samples) = (broker.url(), sample_server::start().await.unwrap());
    let directory = Directory::connect(&url).await.unwrap();
    for (name, options, skill, message, answer) in [
        ("greeting", &[][..], "greetings", "Guten Tag", "[message] Guten Tag!"),
        ("weather", &["--weather-url", &samples], "weather-search", "大阪の天気", "大阪市の天気は"),
    ] {
        let mut agent = example(name, &["--port", "0", "--broker", &url]);
        let _agent = agent.args(options).stderr(Stdio::null()).spawn().unwrap();
        let entry = timeout(PATIENCE, directory.wait_for(&Query::skill(skill))).await.unwrap();
        assert_eq!(entry.address.as_str(), format!("com.example/demo/{name}"));
        let output = run("client", &["--broker", &url, "--skill", skill, message], "").await;
        assert_in_order(&output.unwrap(), &[answer]);
    }
}

#[tokio::test]
async fn the_concierge_program_uses_an_agent_that_starts_after_it() {
    // A model that calls the last tool on offer, and repeats its result.
    let complete = |Json(request): Json<serde_json::Value>| async move {
        let [message, tool] =
            ["messages", "tools"].map(|it| request[it].as_array().unwrap().last().unwrap());
        let function =
            json!({"name": tool["function"]["name"], "arguments": {"message": message["content"]}});
        let delta = match message["role"].as_str() {
            Some("tool") => json!({"content": message["content"]}),
            _ => json!({"tool_calls": [{"function": function}]}),
        };
        format!("data: {}\n\n", json!({"choices": [{"delta": delta, "finish_reason": "stop"}]}))
    };
    let listener = tokio::net::TcpListener::bind(FREE_PORT).await.unwrap();
    let model_url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(complete)).into_future());

    let broker = Broker::start(FREE_PORT).await.unwrap();
    let (url, mut agents) = (broker.url(), Vec::new());
    let directory = Directory::connect(&url).await.unwrap();
    for (name, option) in [("concierge", "--model=mock"), ("assistant", "--sample")] {
        let mut agent = example(name, &["--port", "0", "--broker", &url, option]);
        agent.env("OPENAI_BASE_URL", &model_url).env_remove("OPENAI_API_KEY");
        agents.push(agent.stderr(Stdio::null()).spawn().unwrap());
        timeout(PATIENCE, directory.wait_for(&Query::agent(name))).await.unwrap();
    }
    let args = ["--broker", &url, "--skill", "concierge", "Weather tomorrow?", "Tokyo"];
    let story = ["Using ask_com_example_demo_assistant", "[input-required]", "Tokyo, tomorrow"];
    assert_in_order(&run("client", &args, "").await.unwrap(), &story);

    let refusal = run("concierge", &["--model=mock"], "").await.unwrap_err();
    assert_in_order(&refusal, &["give --broker URL"]);
}

#[tokio::test]
async fn the_client_answers_a_question_from_its_arguments_or_its_input() {
    let agent = start(weather_server(&sample_server::start().await.unwrap())).await;
    let url = agent.url();
    let question = "Weather tomorrow?";
    for (messages, input) in [
        (&[question, "Tokyo"][..], ""),
        (&[question], "\nTokyo\n"),
        (&[], "Weather tomorrow?\nTokyo"),
    ] {
        let output = run("client", &[&["--url", &url], messages].concat(), input).await.unwrap();
        let data = r#""place":"Tokyo""#;
        assert_in_order(&output, &["[input-required]", "Tokyo, tomorrow", data, "[completed]"]);
    }
    let output = run("client", &["--url", &url, question], "").await.unwrap_err();
    assert_in_order(&output, &["[input-required]", "error: the agent's question was not answered"]);
}

#[tokio::test]
async fn the_client_fails_with_the_task_and_prints_no_control_codes() {
    let clear_screen = "\u{1b}[2J";
    let failing = executor_fn(move |_, events| async move {
        events.fail(format!("out of{clear_screen} order\n[completed]")).await
    });
    let agent = start(A2AServer::new(failing, AgentCard::new(clear_screen, "Fails", "1"))).await;
    let output = run("client", &["--url", &agent.url(), "Hello"], "").await.unwrap_err();
    let failure = "[failed] out of[2J order\n         [completed]\n";
    assert_in_order(&output, &[failure, "error: the task ended as failed"]);
}

#[tokio::test]
async fn the_client_fails_when_nothing_answers() {
    let (_held, url) = closed_port();
    let broker = url.replace("http", "mqtt");
    let args = [&["--url", &url, "Hi"][..], &["--broker", &broker, "--skill", "greetings", "Hi"]];
    for output in futures::future::join_all(args.map(|args| run("client", args, ""))).await {
        assert_in_order(&output.unwrap_err(), &["error: ", url.trim_start_matches("http://")]);
    }
}

#[tokio::test]
async fn the_iot_agent_reports_anomalies_and_stops_a_device_once_an_operator_approves() {
    use rumqttc::v5::{AsyncClient, MqttOptions, mqttbytes::QoS};

    let broker = Broker::start(FREE_PORT).await.unwrap();
    let options = ["--broker", &broker.url(), "--token=oncall=secret", "--operator=oncall"];
    let mut agent =
        example("iot_ops", &options).env_remove("RUST_LOG").stderr(Stdio::piped()).spawn().unwrap();
    // It says so once its trigger has subscribed.
    let mut log = BufReader::new(agent.stderr.take().unwrap()).lines();
    while !log.next_line().await.unwrap().unwrap().contains("is serving at") {}
    tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
    let directory = Directory::connect(broker.url()).await.unwrap();
    let builder = A2AClient::builder().bearer_token("com.example/", "secret").trust_broker();
    let builder = builder.extension(a2akit::protocol::OPERATOR_EXTENSION);
    let client = builder.discover(&directory, Query::skill("device-diagnostics")).await.unwrap();
    let ask = async |question| client.ask(question).await.map(|reply| reply.text().into_owned());
    let too_early = ask("Is anything wrong?").await.unwrap_err();
    assert!(too_early.message().contains("No telemetry has arrived yet."));

    let options = MqttOptions::new("sensors", "127.0.0.1", broker.local_addr().port());
    let (sensors, mut connection) = AsyncClient::new(options, 64);
    tokio::spawn(async move { while connection.poll().await.is_ok() {} });
    for (device, peak) in [("press-1", 61), ("press-10", 95)] {
        let readings = [60, 61, 59, 60, peak, 62, 60, 58, 61, 60]
            .map(|value| format!(r#"{{"temperature": {value}, "mode": "run"}}"#));
        let disguised = json!({"temperature": {"$serde_json::private::RawValue": "60"}});
        for payload in ["not JSON".to_owned(), disguised.to_string()].into_iter().chain(readings) {
            let topic = format!("$a2a/v1/event/com.example/factory-a/{device}");
            sensors.publish(topic, QoS::AtLeastOnce, false, payload).await.unwrap();
        }
    }
    let all_arrived = async {
        loop {
            match ask("Is anything wrong?").await {
                Ok(report) if report.contains("last 20 readings") => return report,
                _ => continue,
            }
        }
    };
    let report = timeout(PATIENCE, all_arrived).await.unwrap();
    assert_in_order(
        &report,
        &["readings: 1", "press-10: temperature reached 95, and is usually 60"],
    );
    assert!(ask("press-1の調子は?").await.unwrap().contains("last 10 readings: 0"));

    let events = "$a2a/v1/event/com.example/factory-a/iot-ops-agent-001";
    let mut commands = Subscription::start(broker.url(), events).await.unwrap();
    let waiting = ListTasksRequest { status: TaskState::AuthRequired, ..Default::default() };
    let one_waits = async {
        loop {
            if let [task] = &client.list_tasks(waiting.clone()).await.unwrap().tasks[..] {
                return client.get_task(&task.id).await.unwrap();
            }
        }
    };
    let task = timeout(PATIENCE, one_waits).await.unwrap();
    let approval = Approval::pending(&task).remove(0);
    assert_eq!(
        (&*approval.summary, &approval.details[0]["value"]),
        ("Stop press-10", &json!(95.0))
    );
    client.ask(approval.approve(&task.id)).await.unwrap();
    let command = timeout(PATIENCE, commands.next()).await.unwrap();
    assert_eq!(command.payload, json!({"command": "stop", "device": "press-10"}).to_string());
}
