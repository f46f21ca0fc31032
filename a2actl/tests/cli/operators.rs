//! `task` as an operator.

use a2akit::{BearerTokens, Caller, anyhow, json, prelude::*};
use a2akit_tests::{scripted, soon, start};

use crate::support::Shell;

#[tokio::test]
async fn an_operator_sees_whose_each_task_is_and_why_it_failed() {
    let tokens = BearerTokens::new([("ann", "a"), ("bob", "b"), ("oncall", "o")]);
    let server = start(scripted::server().authenticator(tokens).operator("oncall")).await;
    let shell = Shell::new(&[]);
    let run = async |token: &str, verb: &str| {
        shell.run(&format!("{verb} -a {} --token {token}", server.url())).await
    };
    run("a", "send fail").await.fails_with("failed");
    run("b", "send task").await.text();

    let table = run("o", "task list --all").await.text();
    let row_of = |caller: &str| -> Vec<&str> {
        let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        rows.find(|cells| cells.get(1) == Some(&caller)).expect(&table)
    };
    assert_eq!([row_of("ann")[2], row_of("bob")[2]], ["failed", "completed"]);
    let failed = row_of("ann")[0];
    let cause = table.lines().last().unwrap();
    assert!(cause.starts_with(failed) && cause.contains("internal detail"), "{table}");
    assert!(run("o", &format!("task get {failed}")).await.stderr.contains("internal detail"));

    assert_eq!(run("o", "task list").await.text(), "");
    run("a", "task list --all").await.fails_with("only an operator");
    let plain = start(scripted::server()).await;
    shell.run(&format!("task list --all -a {}", plain.url())).await.fails_with("--operator");
}

#[tokio::test]
async fn an_operator_sees_a_workflows_steps_and_decides_its_approvals() {
    let workflow = workflow_fn(|flow| async move {
        _ = flow.step("look up", |_| async { Err::<(), _>(anyhow!("no\u{1b}[2J stock")) }).await;
        let pay = flow.approval("pay", "Pay Ann").details(json!({"cents": 900})).by_operator();
        let decisions = tokio::try_join!(pay, flow.approval("mail", "Mail Ann").by_operator())?;
        Ok(format!("{decisions:?}"))
    });
    let server = A2AServer::new(workflow, AgentCard::new("Refunds", "Refunds", "1"));
    let tokens = BearerTokens::new([("ann", "a"), ("oncall", "o")]);
    let server = start(server.authenticator(tokens).operator("oncall")).await;
    let ann = server.client(Caller::new("ann"));
    let task = ann.ask("go").await.unwrap().task().unwrap().id.clone();
    let shell = Shell::new(&[]);
    let run = async |token: &str, verb: &str| {
        shell.run(&format!("task {verb} {task} -a {} --token {token}", server.url())).await
    };

    assert!(!run("a", "get").await.stdout.contains("Ann"));
    let shown = run("o", "get").await.stdout;
    assert!(shown.contains("look up: error: no[2J stock"), "{shown}");
    let line = shown.lines().find(|line| line.ends_with(r#"Pay Ann {"cents":900}"#)).expect(&shown);
    let pay = line.trim_start_matches("waits for approval ").split(':').next().unwrap();

    run("o", "approve").await.fails_with("choose one with --approval");
    run("a", &format!("approve --approval {pay}")).await.fails_with("only an operator");
    let approved = run("o", &format!("approve --approval {pay}")).await.text();
    assert!(approved.starts_with(&format!("Approved {pay}: Pay Ann")), "{approved}");
    let state_is = async |state| {
        while ann.get_task(&task).await.unwrap().state() != state {
            tokio::task::yield_now().await;
        }
    };
    soon(state_is(TaskState::AuthRequired)).await;
    assert!(run("o", "decline").await.text().contains("Mail Ann"));
    soon(state_is(TaskState::Completed)).await;
    assert_eq!(ann.get_task(&task).await.unwrap().text(), "(true, false)");
    run("o", "approve").await.fails_with("waits for no approval");
}
