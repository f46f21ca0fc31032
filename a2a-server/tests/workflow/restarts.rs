//! A second agent on the first one's store stands for the next start.

use std::sync::Arc;

use a2akit_core::{Message, TaskState};
use anyhow::Result;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio::time::sleep;

use crate::support::*;

/// Steps of 3 s each with these names, whose results are their names.
fn version(effects: &Effects, names: Vec<String>) -> impl a2akit_server::AgentExecutor + use<> {
    workflow!(
        [effects, names] | flow | {
            let mut results = Vec::new();
            for name in &names {
                let step = flow.step(name, |_| async {
                    effects.add(name).await?;
                    sleep(3 * SECOND).await;
                    Ok(name.to_uppercase())
                });
                results.push(step.await?);
            }
            Ok(results.concat())
        }
    )
}

fn letters(text: &str) -> Vec<String> {
    text.chars().map(String::from).collect()
}

#[tokio::test(start_paused = true)]
async fn a_deploy_lets_the_running_step_finish_and_begins_no_other() {
    let (store, effects) = (Arc::default(), Effects::default());
    let old = agent_on(&store, version(&effects, letters("abc")));
    let id = begin(&old, "go").await;
    old.shutdown().await;
    sleep(60 * SECOND).await;
    assert_eq!(effects.all(), ["a"]);
    let new = agent_on(&store, version(&effects, letters("abc")));
    assert_eq!(reaches(&new, &id, TaskState::Completed).await.text(), "ABC");
    assert_eq!(effects.all(), ["a", "b", "c"]);
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_journal_resumes_in_a_version_with_steps_added_removed_or_moved(
        old in prop::sample::subsequence(letters("abcdefg"), 3..7).prop_shuffle(),
        new in prop::sample::subsequence(letters("abcdefg"), 1..7).prop_shuffle(),
        finished in 0_u32..3,
    ) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
            let (store, before, after) = (Arc::default(), Effects::default(), Effects::default());
            let first = agent_on(&store, version(&before, old.clone()));
            let id = begin(&first, "go").await;
            sleep(3 * SECOND * finished + SECOND).await;
            first.crash().await;
            let second = agent_on(&store, version(&after, new.clone()));
            let task = reaches(&second, &id, TaskState::Completed).await;
            assert_eq!(task.text(), new.concat().to_uppercase());
            let unfinished = new.iter().filter(|name| !old[..finished as usize].contains(name));
            assert_eq!(after.all(), unfinished.cloned().collect::<Vec<_>>());
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_no_longer_fits_fails_the_task_with_the_steps_name() {
    let store = Arc::default();
    let old = agent_on(
        &store,
        workflow!(
            [] | flow | {
                flow.step("total", |_| async { Ok("secret".to_owned()) }).await?;
                flow.ask::<String>("go on", "Go on?").await
            }
        ),
    );
    let id = send(&old, "go").await.id;
    old.shutdown().await;
    let new = agent_on(
        &store,
        workflow!(
            [] | flow | {
                Ok(flow.step("total", |_| async { Ok(1) }).await.unwrap_or(0).to_string())
            }
        ),
    );
    let task = send(&new, Message::user("yes").task_id(&id)).await;
    assert_eq!(task.state(), TaskState::Failed);
    assert_eq!(task.text(), r#"The recorded result of step "total" does not fit its type."#);
}

#[tokio::test(start_paused = true)]
async fn five_interruptions_with_no_finished_step_fail_the_task() {
    let (store, effects) = (Arc::default(), Effects::default());
    let start = || {
        agent_on(
            &store,
            workflow!(
                [effects] | flow | {
                    let step = flow.step("stuck", |_| async {
                        effects.add("stuck").await?;
                        std::future::pending::<Result<()>>().await
                    });
                    step.await
                }
            ),
        )
    };
    let mut agent = start();
    let id = begin(&agent, "go").await;
    for _ in 0..5 {
        assert_eq!(agent.get_task(&id).await.unwrap().state(), TaskState::Working);
        sleep(5 * SECOND).await;
        agent.crash().await;
        agent = start();
    }
    let task = reaches(&agent, &id, TaskState::Failed).await;
    assert!(task.text().contains("interrupted 5 times"), "{}", task.text());
    assert_eq!(effects.count("stuck"), 5);
}

#[tokio::test(start_paused = true)]
async fn any_number_of_interruptions_is_survived_while_steps_finish() {
    let (store, effects) = (Arc::default(), Effects::default());
    let start = || agent_on(&store, version(&effects, letters("abcdefghij")));
    let mut agent = start();
    let id = begin(&agent, "go").await;
    for _ in 0..8 {
        agent.get_task(&id).await.unwrap();
        sleep(4 * SECOND).await;
        agent.crash().await;
        agent = start();
    }
    assert_eq!(reaches(&agent, &id, TaskState::Completed).await.text(), "ABCDEFGHIJ");
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_kept_while_a_wait_that_new_code_has_put_before_its_question_runs() {
    let store = Arc::default();
    let old =
        agent_on(&store, workflow!([] | flow | { flow.ask::<String>("name", "Name?").await }));
    let id = send(&old, "go").await.id;
    old.shutdown().await;
    let new = agent_on(
        &store,
        workflow!(
            [] | flow | {
                flow.sleep("new", DAY).await?;
                flow.ask::<String>("name", "Name?").await
            }
        ),
    );
    assert_eq!(send(&new, Message::user("Ann").task_id(&id)).await.text(), "Ann");
}
