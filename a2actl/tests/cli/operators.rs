//! `task` as an operator.

use a2akit::BearerTokens;
use a2akit_tests::{scripted, start};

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
