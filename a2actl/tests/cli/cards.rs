use a2akit::{AgentCard, AgentInterface, AgentSkill};
use serde_json::json;

use crate::shell_and_broker;
use crate::support::Shell;
use crate::support::guide::{ADDRESS, sample_file};

#[tokio::test]
async fn validate_names_each_problem_for_both_brokers() {
    let shell = Shell::new(&[]);
    shell.write("sample.json", sample_file());
    let verdicts = shell.run("card validate sample.json").await.text();
    assert!(verdicts.starts_with("a2actl broker would take this card.\nEMQX 6.2 would refuse"));
    assert!(
        verdicts.contains("  url is not a field") && verdicts.contains("skills[0].tags is missing")
    );
    shell.run("card validate --emqx sample.json").await.fails_with("EMQX would refuse");

    let card = AgentCard::new("Pure", "", "1").skill(AgentSkill::new("a", "A", ""));
    let mut card = json!(card.interface(AgentInterface::json_rpc("https://pure.example")));
    shell.run_with_input("card validate --emqx -", &card.to_string()).await.text();
    let mut large = card.clone();
    large["description"] = "x".repeat(70_000).into();
    let verdict = shell.run_with_input("card validate -", &large.to_string()).await;
    assert!(verdict.fails_with("not valid").stdout.contains("max_card_size"));
    card["skills"][0]["tags"] = json!(["fine", {}]);
    card["iconUrl"] = json!(null);
    let report = shell.run_with_input("card validate - -o json", &card.to_string()).await;
    let report: serde_json::Value = report.fails_with("not valid").stdout.parse().unwrap();
    let problem = |path| json!({"path": path, "problem": "is not a string"});
    assert_eq!(report["problems"], json!([problem("skills[0].tags[1]")]));
    assert_eq!(
        report["emqx"]["problems"],
        json!([problem("iconUrl"), problem("skills[0].tags[1]")])
    );
}

#[tokio::test]
async fn a_card_saved_on_windows_registers_the_same() {
    let (shell, _broker) = shell_and_broker().await;
    let mut card = sample_file();
    card["name"] = "工場の監視".into();
    shell.write("plain.json", &card);
    shell.write("カード.json", format!("\u{feff}{card:#}\n").replace('\n', "\r\n"));
    let mut results = Vec::new();
    for file in ["plain.json", "カード.json"] {
        shell.run(&format!("registry register {file}")).await.text();
        results.push(shell.run(&format!("card get -a {ADDRESS}")).await.text());
    }
    assert!(results[0] == results[1] && results[0].contains("工場の監視"), "{results:?}");
}

#[tokio::test]
async fn a_broken_card_gets_its_line_and_column() {
    let shell = Shell::new(&[]);
    shell.write("broken.json", "\u{feff}{\r\n  \"name\": \"工場\",\r\n  skills: []\r\n}");
    shell.run("card validate broken.json").await.fails_with("line 3 column 3");
    shell.run("card validate missing.json").await.fails_with("missing.json cannot be read");
}

#[tokio::test]
async fn every_verb_has_an_example_and_a_completion() {
    let shell = Shell::new(&[]);
    let script = shell.run("completions bash").await.text();
    let registry =
        ["list", "get", "register", "delete", "stats", "watch"].map(|it| ("registry ", it));
    let task = ["get", "cancel", "subscribe", "list"].map(|it| ("task ", it));
    let others = ["new", "broker", "dashboard", "send", "chat", "hash-password"].map(|it| ("", it));
    for (group, verb) in
        [&registry[..], &task, &others, &[("card ", "get"), ("card ", "validate")]].concat()
    {
        let help = shell.run(&format!("{group}{verb} --help")).await.text();
        assert!(
            help.contains(&format!("\n  a2actl {group}{verb}")) && script.contains(verb),
            "{help}"
        );
    }
}
