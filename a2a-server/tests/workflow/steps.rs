use std::collections::HashSet;

use a2akit_core::{AgentCard, StepState, StepSummary, TaskState};
use a2akit_server::{A2AServer, Limits, StepErrorKind, crash_at_every_step};
use anyhow::{Result, bail};
use futures::future::try_join_all;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_boundary_repeats_only_the_unrecorded_step_and_shows_nothing_twice() {
    let crashes = crash_at_every_step(|crash| async move {
        let effects = Effects::default();
        let agent = agent(crash.wrap(workflow!(
            [effects] | flow | {
                flow.progress("Starting").await?;
                for round in 0..3 {
                    let effects = &effects;
                    flow.step(("round", round), |step| async move {
                        step.progress("Working").await?;
                        let mut log = step.artifact_writer("log");
                        log.write("one ").await?;
                        log.finish("two").await?;
                        effects.add(step.key()).await
                    })
                    .await?;
                    flow.artifact("round", round.to_string()).await?;
                }
                flow.sleep("rest", 60 * SECOND).await?;
                Ok("done")
            }
        )));
        let task = send(&agent, "go").await;
        assert_eq!(task.text(), "one two\n0\none two\n1\none two\n2\ndone");
        assert_eq!(said(&task), ["Starting", "Working", "Working", "Working"]);
        assert!(effects.all().len() <= 4);
        assert_eq!(HashSet::<String>::from_iter(effects.all()).len(), 3);
        Ok(())
    });
    assert_eq!(crashes.await.unwrap(), 10);
}

#[tokio::test(start_paused = true)]
async fn an_at_most_once_step_never_runs_twice() {
    let answers = Effects::default();
    let crashes = crash_at_every_step(|crash| {
        let answers = answers.clone();
        async move {
            let effects = Effects::default();
            let agent = agent(crash.wrap(workflow!(
                [effects] | flow | {
                    match flow.step("mail", |_| effects.add("mail")).at_most_once().retries(3).await
                    {
                        Ok(()) => Ok("sent"),
                        Err(error) => {
                            assert_eq!(
                                StepErrorKind::of(&error),
                                Some(StepErrorKind::OutcomeUnknown)
                            );
                            Ok("unknown")
                        }
                    }
                }
            )));
            let task = send(&agent, "go").await;
            answers.add(format!("{} {}", task.text(), effects.count("mail"))).await
        }
    });
    crashes.await.unwrap();
    assert_eq!(answers.all(), ["sent 1", "unknown 0", "unknown 1", "sent 1", "sent 1"]);
}

#[tokio::test(start_paused = true)]
async fn steps_run_in_parallel_beside_many_waits() {
    let agent = agent(workflow!(
        [] | flow | {
            let sleeps = (0..100).map(|number| flow.sleep(("nap", number), 5 * SECOND));
            let steps = (0..1000_u32).map(|number| {
                flow.step(("square", number), move |_| async move {
                    sleep(10 * SECOND).await;
                    Ok(number * number)
                })
            });
            let (_, squares) = futures::try_join!(try_join_all(sleeps), try_join_all(steps))?;
            Ok(squares.iter().sum::<u32>().to_string())
        }
    ));
    let began = Instant::now();
    assert_eq!(send(&agent, "go").await.text(), "332833500");
    assert_eq!(began.elapsed().as_secs(), 10);
}

#[tokio::test(start_paused = true)]
async fn retries_are_bounded_and_the_last_error_is_recorded() {
    let effects = Effects::default();
    let agent = agent(workflow!(
        [effects] | flow | {
            let effects = &effects;
            let flaky = flow.step("flaky", |step| async move {
                effects.add("flaky").await?;
                anyhow::ensure!(step.attempt() == 3, "attempt {} failed", step.attempt());
                step.annotate("region", "north");
                Ok(step.attempt())
            });
            let attempts = flaky.retries(5).await?;
            let slow = flow.step("slow", |_| async move {
                effects.add("slow").await?;
                std::future::pending::<Result<()>>().await
            });
            let error = slow.timeout(SECOND).retries(2).retry_delay(DAY).await.unwrap_err();
            flow.sleep("replay", DAY).await?;
            Ok(format!("{attempts} {:?} {error}", StepErrorKind::of(&error)))
        }
    ));
    let task = send(&agent, "go").await;
    assert_eq!(task.text(), r#"3 Some(TimedOut) step "slow": it took longer than 1s"#);
    assert_eq!((effects.count("flaky"), effects.count("slow")), (3, 3));

    assert_eq!(StepSummary::of(&agent.get_task(&task.id).await.unwrap()), []);
    let steps = StepSummary::of(&operator(&agent).get_task(&task.id).await.unwrap());
    let seen: Vec<_> = steps.iter().map(|it| (&*it.name, it.state, it.attempts)).collect();
    let expected = [
        ("flaky", StepState::Finished, 3),
        ("slow", StepState::Failed, 3),
        ("replay", StepState::Finished, 1),
    ];
    assert_eq!(seen, expected);
    assert_eq!(steps[0].errors, ["attempt 1 failed", "attempt 2 failed"]);
    assert_eq!(steps[0].details["region"], "north");
    let took =
        steps[0].ended_at.unwrap().unix_millis() - steps[0].started_at.unwrap().unix_millis();
    assert!((1500..1600).contains(&took), "{took}");
}

#[tokio::test(start_paused = true)]
async fn a_mistake_fails_the_task_with_the_steps_name_and_cannot_be_swallowed() {
    let effects = Effects::default();
    let workflow = workflow!(
        [effects] | flow | {
            let nothing = |_| async { Ok(()) };
            match flow.text() {
                "twice" => {
                    flow.step("same", nothing).await?;
                    _ = flow.step("same", nothing).await;
                }
                "nested" => _ = flow.step("outer", |_| flow.sleep("inner", DAY)).await,
                "not a number" => _ = flow.step("ratio", |_| async { Ok(f64::NAN) }).await,
                "large" => {
                    let large = |_| async {
                        effects.add("large").await?;
                        Ok("x".repeat(2 << 20))
                    };
                    _ = flow.step("dump", large).retries(3).await;
                }
                "refuse" => flow.fail("We are closed.").await?,
                _ => flow.step("secret", |_| async { bail!("password hunter2") }).await?,
            }
            effects.add("went on").await
        }
    );
    let limits = Limits { task_bytes: 1 << 20, ..Limits::default() };
    let agent = A2AServer::new(workflow, AgentCard::default()).limits(limits).local();
    for (script, reason) in [
        ("twice", r#"The step name "same" is used twice in one run."#),
        ("nested", r#"Step "inner" is inside step "outer"."#),
        ("not a number", r#"The recorded result of step "ratio" does not fit its type."#),
        ("large", r#"The result of step "dump" is too large to store."#),
        ("refuse", "We are closed."),
        ("error", "The agent failed. Its log has the cause"),
    ] {
        let task = send(&agent, script).await;
        assert_eq!(task.state(), TaskState::Failed);
        assert!(task.text().starts_with(reason), "{}", task.text());
    }
    assert_eq!(effects.all(), ["large"]);
}

#[tokio::test(start_paused = true)]
async fn scopes_and_tasks_have_keys_of_their_own() {
    let effects = Effects::default();
    let agent = agent(workflow!(
        [effects] | flow | {
            for part in ["first", "second"] {
                flow.scope(part).step("pay", |step| effects.add(step.key())).await?;
            }
            Ok(())
        }
    ));
    for _ in 0..2 {
        let task = send(&agent, "go").await;
        assert_eq!((task.state(), task.artifacts.len()), (TaskState::Completed, 0));
    }
    assert_eq!(HashSet::<String>::from_iter(effects.all()).len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_sleeping_task_refuses_messages_and_can_be_cancelled() {
    let effects = Effects::default();
    let agent = agent(workflow!(
        [effects] | flow | {
            flow.sleep("nap", DAY).await?;
            flow.step("after", |_| effects.add("after")).await
        }
    ));
    let id = begin(&agent, "go").await;
    let refusal = agent.send_message(a2akit_core::Message::user("hello?").task_id(&id)).await;
    assert!(refusal.unwrap_err().message().contains("is working, and has asked nothing"));
    assert_eq!(agent.cancel_task(&id).await.unwrap().state(), TaskState::Canceled);
    sleep(2 * DAY).await;
    assert_eq!(effects.count("after"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_handled_error_of_try_join_is_the_same_in_later_runs() {
    let effects = Effects::default();
    let agent = agent(workflow!(
        [effects] | flow | {
            let slow = flow.step("slow", |_| async {
                effects.add("slow").await?;
                std::future::pending::<Result<()>>().await
            });
            let check = flow.step("check", |_| async { Err::<(), _>(anyhow::anyhow!("no")) });
            let error = futures::try_join!(slow.at_most_once(), check).unwrap_err();
            flow.sleep("replay", DAY).await?;
            Ok(error.to_string())
        }
    ));
    assert_eq!(send(&agent, "go").await.text(), r#"step "check": no"#);
    assert_eq!(effects.count("slow"), 1);
}
