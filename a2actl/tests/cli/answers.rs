//! Every command and the dashboard's chat show the same answer, however an agent gives it.

use a2akit::prelude::*;
use a2akit::{Approval, Approver};
use a2akit_tests::{AnswerSample, soon, start};
use serde_json::{Value, json};

use crate::support::{BrokerProcess, Shell, TOKEN};

fn lines<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).map(|text| format!("{text}\n")).collect()
}

#[tokio::test]
async fn send_and_chat_print_the_answer_once() {
    let shell = Shell::new(&[]);
    for sample in AnswerSample::all() {
        let (agent, name) = (sample.agent().await, sample.name);
        let url = agent.url();
        let whole = shell.run(&format!("send -a {url} hi")).await.text();
        assert_eq!(whole, lines([sample.answer]), "{name}");

        let live = lines(sample.retracted.into_iter().chain([sample.answer]));
        let streamed = shell.run(&format!("send -a {url} --stream hi")).await;
        assert_eq!(streamed.stderr.contains("[replaced]"), sample.retracted.is_some(), "{name}");
        assert_eq!(streamed.stderr.contains("[completed] Done."), name == "status-remarks");
        assert_eq!(streamed.text(), live, "{name}");
        let chat = shell.run_with_input(&format!("chat -a {url}"), "hi\n").await;
        assert_eq!(chat.text(), live, "{name}");
    }
}

/// The text that the page shows for the lines of a reply.
fn shown_on_page(reply: &str) -> String {
    let mut shown = String::new();
    for line in reply.lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        assert!(line["error"].is_null(), "{line}");
        for (change, content) in line["answer"].as_object().into_iter().flatten() {
            if change == "replace" {
                shown.clear();
            }
            for part in content.get("parts").unwrap_or(content).as_array().unwrap() {
                shown.extend(part["text"].as_str());
                shown.extend(part.get("data").map(Value::to_string));
            }
        }
    }
    shown
}

#[tokio::test]
async fn the_dashboard_is_told_to_show_the_answer_once() {
    let mut shell = Shell::new(&[]);
    let broker = BrokerProcess::start(&shell).await;
    shell.common = vec!["--broker".into(), broker.url.clone()];
    let http = reqwest::Client::new();
    for sample in AnswerSample::all() {
        let (agent, address) = (sample.agent().await, format!("com.example/demo/{}", sample.name));
        shell.write("card.json", AnswerSample::card(agent.url()));
        shell.run(&format!("registry register card.json {address}")).await.text();
        let reply = soon(async {
            loop {
                let send = http.post(format!("{}api/ui/send", broker.admin_url)).bearer_auth(TOKEN);
                let reply = send.json(&json!({"address": address, "text": "hi"})).send().await;
                // The dashboard learns of the card a moment after the broker.
                match reply.unwrap() {
                    reply if reply.status() == 404 => tokio::task::yield_now().await,
                    reply => break reply.text().await.unwrap(),
                }
            }
        });
        assert_eq!(shown_on_page(&reply.await), sample.answer, "{}", sample.name);
    }
}

#[tokio::test]
async fn only_appended_chunks_are_saved_as_one_file() {
    let files = executor_fn(|_, events| async move {
        let mut writer = events.artifact_writer("part");
        writer.write([Part::raw("one"), Part::raw("t")]).await?;
        writer.write(Part::raw("wo")).await?;
        writer.finish("").await?;
        events.complete().await
    });
    let agent = start(A2AServer::new(files, AgentCard::new("Files", "", "1"))).await;
    for options in ["--save-dir out", "--save-dir out --stream"] {
        let shell = Shell::new(&[]);
        shell.run(&format!("send -a {} hi {options}", agent.url())).await.text();
        let folder = shell.path("out");
        let saved = ["part", "part-2"].map(|name| std::fs::read(folder.join(name)).unwrap());
        assert_eq!(
            (saved, folder.read_dir().unwrap().count()),
            ([b"one", b"two"].map(Vec::from), 2)
        );
    }
}

#[tokio::test]
async fn data_keeps_its_order_and_its_digits() {
    let echo = executor_fn(|context, events| async move {
        events.artifact("echo", context.message().parts.clone()).await?;
        events.complete().await
    });
    let agent = start(A2AServer::new(echo, AgentCard::new("Echo", "", "1"))).await;
    let data = r#"{"z":1.10,"a":123456789012345678901234567890}"#;
    let sent = Shell::new(&[]).run(&format!("send -a {} --data {data}", agent.url())).await;
    assert_eq!(sent.text(), format!("{data}\n"));
}

#[tokio::test]
async fn chat_turns_yes_and_no_into_a_decision() {
    let refund = executor_fn(|context, events| async move {
        if let Some((id, approved)) = Approval::decision(context.message()) {
            return events.send_message(format!("{id} {approved}")).await;
        }
        let pending = json!([Approval::new("refund", Approver::Caller)]);
        events
            .input_required(Message::agent("Refund?").metadata(Approval::METADATA_KEY, pending))
            .await
    });
    let agent = start(A2AServer::new(refund, AgentCard::new("Refund", "", "1"))).await;
    let (shell, chat) = (Shell::new(&[]), format!("chat -a {}", agent.url()));
    let printed = shell.run_with_input(&chat, "y\nperhaps\nY\ngo\nno\n").await.text();
    assert_eq!(printed, "Refund?\nRefund?\nrefund true\nRefund?\nrefund false\n");
}
