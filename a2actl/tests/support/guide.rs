//! The command-line steps of EMQX's guide to managing agents, for any broker.

use serde_json::{Value, json};

use super::{AGENT, Shell, agent};

pub const ADDRESS: &str = "com.example/factory-a/iot-ops-agent-001";

/// A card with exactly the fields of the guide's sample, which is no A2A 1.0 card.
pub fn sample_card() -> Value {
    json!({
        "name": "IoT Operations Agent",
        "description": "Watches a factory's telemetry.",
        "version": "1.2.3",
        "url": "mqtts://broker.example.com:8883",
        "skills": [
            {"id": "device-diagnostics", "name": "Device Diagnostics", "description": "Finds faults."}
        ],
    })
}

pub fn sample_file() -> Value {
    let mut file = sample_card();
    for (field, id) in ["org_id", "unit_id", "agent_id"].into_iter().zip(ADDRESS.split('/')) {
        file[field] = id.into();
    }
    file
}

pub async fn listed(shell: &Shell, filter: &str) -> Vec<String> {
    let agents = shell.run(format!("registry list -o json {filter}").trim_end()).await.json();
    agents.as_array().unwrap().iter().map(|it| it["address"].as_str().unwrap().into()).collect()
}

pub async fn register_list_get_stats_and_delete(shell: &Shell, broker: &str) {
    let _live = agent(broker).await;
    shell.write("card.json", sample_file());
    let registered = shell.run("registry register card.json").await.text();
    assert_eq!(registered, format!("{ADDRESS} is registered\n"));

    let table = shell.run("registry list").await.text();
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["ADDRESS", "STATUS", "NAME", "VERSION", "SKILLS"]);
    assert_eq!(rows[1], [AGENT, "online", "助手[2J", "0.1.0", "scripts"]);
    assert_eq!(rows[2][0], ADDRESS);
    for (filter, expected) in [
        ("--org com.example --status online", &[AGENT][..]),
        ("--unit factory-a", &[ADDRESS]),
        ("--agent helper", &[AGENT]),
        ("--skill device-diagnostics", &[ADDRESS]),
        ("--tag test", &[AGENT]),
        ("--org com.other", &[]),
    ] {
        assert_eq!(listed(shell, filter).await, expected, "{filter}");
    }

    let words = ADDRESS.replace('/', " ");
    assert_eq!(shell.run(&format!("registry get {words}")).await.json(), sample_card());
    let stats = shell.run("registry stats -o json").await.json();
    assert_eq!([&stats["total"], &stats["online"], &stats["orgs"]], [2, 1, 1]);

    shell.run(&format!("registry delete {words}")).await.text();
    assert_eq!(listed(shell, "").await, [AGENT]);
    for verb in ["get", "delete"] {
        shell.run(&format!("registry {verb} {ADDRESS}")).await.fails_with("no card is registered");
    }
}

pub async fn a_running_agent_is_not_displaced_unawares(shell: &Shell, broker: &str) {
    let _live = agent(broker).await;
    shell.write("card.json", sample_card());
    let register = format!("registry register card.json {AGENT}");
    shell.run(&register).await.fails_with("is online");
    shell.run(&format!("registry delete {AGENT}")).await.fails_with("has put the card back");
    assert_eq!(listed(shell, "--skill scripts").await, [AGENT]);
    shell.run(&format!("{register} --force")).await.text();
}
