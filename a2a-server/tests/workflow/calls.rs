use a2akit_core::{Approval, ListTasksRequest, Message, Part, Task, TaskState};
use a2akit_mqtt_registry::Query;
use a2akit_server::{
    AgentExecutor, LocalAgent, Peers, StepErrorKind, crash_at_every_step, executor_fn,
};
use tokio::time::sleep;

use crate::support::*;

/// Passes its message on to the agent with the skill `work`, and that one's answer back.
fn relay(peer: &LocalAgent) -> impl AgentExecutor + use<> {
    let peers = Peers::new().replace(Query::skill("work"), peer.client());
    workflow!([] | flow | { flow.call("peer", Query::skill("work"), flow.text()).await })
        .peers(peers)
}

async fn only_task(agent: &LocalAgent) -> Task {
    let mut tasks = agent.list_tasks(ListTasksRequest::default()).await.unwrap().tasks;
    assert_eq!(tasks.len(), 1);
    tasks.remove(0)
}

#[tokio::test(start_paused = true)]
async fn progress_questions_and_files_pass_through_two_agents_and_any_crash() {
    let crashes = crash_at_every_step(|crash| async move {
        let worker = agent(crash.wrap(workflow!(
            [] | flow | {
                flow.progress("Thinking").await?;
                flow.sleep("think", 5 * SECOND).await?;
                let first: String = flow.ask("first", "Name?").await?;
                let second: String = flow.ask("second", "Name?").await?;
                let is_approved = flow.approval("print", "Print it").await?;
                let text =
                    format!("{} {first} {second} {is_approved} {}", flow.text(), flow.hops());
                Ok([Part::text(text), Part::raw(vec![1, 2]).filename("card.bin")])
            }
        )));
        let middle = agent(crash.wrap(relay(&worker)));
        let front = agent(crash.wrap(relay(&middle)));

        let id = send(&front, "card").await.id;
        assert_eq!(send(&front, Message::user("Ann").task_id(&id)).await.text(), "Name?");
        let asking = send(&front, Message::user("Lee").task_id(&id)).await;
        let task = send(&front, Approval::pending(&asking)[0].approve(&id)).await;
        assert_eq!(task.text(), "card Ann Lee true 2");
        assert_eq!(task.artifacts[0].parts[1].filename.as_deref(), Some("card.bin"));
        assert_eq!(said(&task)[..3], ["Thinking", "Name?", "Name?"]);
        assert_eq!(said(&task).len(), 4);
        only_task(&middle).await;
        only_task(&worker).await;
        Ok(())
    });
    crashes.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_the_peers_operator() {
    let worker = agent(workflow!(
        [] | flow | { Ok(flow.approval("pay", "Pay").by_operator().await?.to_string()) }
    ));
    let front = agent(relay(&worker));
    let id = begin(&front, "go").await;
    sleep(3600 * SECOND).await;
    let waiting = front.get_task(&id).await.unwrap();
    assert_eq!(waiting.state(), TaskState::Working);
    assert_eq!(said(&waiting), ["Waiting for an operator's approval."]);
    let asked = only_task(&worker).await;
    send(&operator(&worker), Approval::pending(&asked)[0].approve(&asked.id)).await;
    assert_eq!(reaches(&front, &id, TaskState::Completed).await.text(), "true");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_passes_down_and_a_deploy_does_not() {
    for script in ["sleep", "ask"] {
        let worker = agent(workflow!(
            [] | flow | {
                match flow.text() {
                    "ask" => flow.ask("what", "What?").await,
                    _ => flow.sleep("long", DAY).await,
                }
            }
        ));
        let store = Default::default();
        let old = agent_on(&store, relay(&worker));
        let id = begin(&old, script).await;
        old.shutdown().await;
        sleep(600 * SECOND).await;
        assert!(!only_task(&worker).await.state().is_terminal());
        let new = agent_on(&store, relay(&worker));
        assert_eq!(new.cancel_task(&id).await.unwrap().state(), TaskState::Canceled);
        assert_eq!(only_task(&worker).await.state(), TaskState::Canceled);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_given_up_or_dropped_leaves_no_task_behind() {
    for (script, outcome) in [
        ("within", "Some(DeadlinePassed)"),
        ("timeout", "Some(TimedOut)"),
        ("sibling", "Some(Failed)"),
    ] {
        let worker = agent(workflow!([] | flow | { flow.sleep("long", DAY).await }));
        let client = worker.client();
        let front = agent(workflow!(
            [client] | flow | {
                let call = flow.call("peer", &client, "go");
                let failing = flow.step("fails", |_| async {
                    sleep(SECOND).await;
                    Err::<(), _>(anyhow::anyhow!("no"))
                });
                let error = match flow.text() {
                    "within" => call.within(100 * SECOND).await.unwrap_err(),
                    "timeout" => call.timeout(5 * SECOND).await.unwrap_err(),
                    _ => futures::try_join!(call, failing).unwrap_err(),
                };
                Ok(format!("{:?}", StepErrorKind::of(&error)))
            }
        ));
        assert_eq!(send(&front, script).await.text(), outcome);
        sleep(SECOND).await;
        assert_eq!(only_task(&worker).await.state(), TaskState::Canceled);
    }
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_plain_answer_is_a_result_or_an_error() {
    let plain = agent(executor_fn(|context, events| async move {
        match context.text() {
            "message" => events.send_message(serde_json::json!({"total": 7})).await,
            "fail" => events.fail("Out of paper.").await,
            "credentials" => events.auth_required("Sign in.").await,
            _ => events.send_message("x".repeat(2000)).await,
        }
    }));
    let client = plain.client();
    let front = agent(workflow!(
        [client] | flow | {
            let call = |script: &'static str| flow.call(script, &client, script).max_bytes(1000);
            let (message, failed, credentials, large) =
                futures::join!(call("message"), call("fail"), call("credentials"), call("large"));
            assert_eq!(message?.json::<serde_json::Value>()?["total"], 7);
            assert!(failed.unwrap_err().to_string().ends_with("ended as failed. Out of paper."));
            assert!(credentials.unwrap_err().to_string().contains("wants credentials"));
            assert!(large.unwrap_err().to_string().contains("over 1000 bytes"));
            let nowhere = flow.call("nowhere", Query::skill("work"), "go").await.unwrap_err();
            Ok(nowhere.to_string())
        }
    ));
    let task = send(&front, "go").await;
    assert!(task.text().contains("has no registry"), "{}", task.text());
}

#[tokio::test(start_paused = true)]
async fn a_call_goes_on_when_the_peer_no_longer_waits_for_its_answer() {
    let worker = agent(workflow!(
        [] | flow | {
            let answer = flow.ask::<String>("name", "Name?").within(600 * SECOND).await;
            Ok(answer.unwrap_or("nobody".into()))
        }
    ));
    let front = agent(relay(&worker));
    let id = send(&front, "go").await.id;
    let task = reaches(&front, &id, TaskState::Completed).await;
    assert_eq!((&*task.text(), said(&task)), ("nobody", vec!["Name?".to_owned()]));
}
