//! Runs that go on after a crash.

use std::sync::Arc;

use a2akit::storage::InMemoryStorage;
use a2akit::{Approval, ScriptedReply as Reply, crash_at_every_step, json, workflow_fn};
use tokio::sync::Notify;

use crate::network::card;
use crate::*;

#[tokio::test]
async fn a_crash_at_any_boundary_repeats_no_effect_and_no_delegation() {
    let unknown_outcomes = Effects::default();
    let crashes = crash_at_every_step(|crash| {
        let unknown_outcomes = unknown_outcomes.clone();
        async move {
            let (effects, peer_tasks) = (Effects::default(), Effects::default());
            let tasks = peer_tasks.clone();
            let peer = executor_fn(move |context, events| {
                tasks.add(context.task_id().as_str());
                async move { events.send_message("Noted").await }
            });
            let peer = A2AServer::new(peer, card("note")).local().client();
            let calls = Reply::text("Wait")
                .and_call("book", json!({"city": "Nara"}))
                .and_call("weather", json!({"city": "Nara"}))
                .and_call("ask_Agent", json!({"message": "Note it"}))
                .and_call("ask_user", json!({"question": "Which day?"}));
            let (agent, model) = calling(calls);
            let agent =
                agent.tool(effects.booking_tool()).tool(weather_tool().repeatable()).peer(peer);
            let agent = LocalAgent::new(crash.wrap(agent.stream_to_everyone()));

            let asked = send(&agent, in_context("A room", "c")).await;
            assert_eq!(asked.text(), "Which day?");
            let done = send(&agent, Message::user("Monday").task_id(&asked.id)).await;
            let answer = done.text();
            let (booking, rest) = answer.split_once("; ").unwrap();
            assert_eq!(
                (done.state(), rest),
                (TaskState::Completed, "Sunny in Nara; Noted; Monday")
            );
            if booking == "Booked Nara" {
                assert_eq!(effects.all(), ["Nara"]);
            } else {
                assert!(
                    booking.contains("its outcome is unknown") && effects.all().len() <= 1,
                    "{booking}"
                );
                unknown_outcomes.add(booking);
            }
            assert_eq!(peer_tasks.all().len(), 1);
            // Only a call that the crash kept from being recorded is made again.
            assert!(model.requests().len() <= 3);
            assert_eq!(
                done.history.iter().filter(|it| it.text() == "Using book").count().max(1),
                1
            );

            // The next task sees this one once.
            send(&agent, in_context("Again", "c")).await;
            let remembered = latest(&model);
            assert_eq!(remembered[..3], ["A room", "Wait", booking]);
            assert_eq!(remembered[6..], [&*answer, "Again"]);
            Ok(())
        }
    });
    assert!(crashes.await.unwrap() > 15);
    assert!(!unknown_outcomes.all().is_empty());
}

/// Starts agents on one store, as one program's runs would.
fn restarting() -> impl Fn(AIAgent) -> LocalAgent {
    let storage = Arc::new(InMemoryStorage::default());
    move |agent| A2AServer::new(agent, card("book")).storage(storage.clone()).local()
}

async fn end_of(agent: &LocalAgent, id: &Id) -> Task {
    // A task that has ended already cannot be subscribed to.
    if let Ok(events) = agent.subscribe(id).await {
        soon(events.try_collect::<Vec<_>>()).await.unwrap();
    }
    agent.get_task(id).await.unwrap()
}

#[tokio::test]
async fn an_interrupted_tool_runs_again_only_if_it_is_repeatable_and_then_with_its_key() {
    for (is_repeatable, expected) in [(true, "Paid"), (false, "Error: the call was interrupted")] {
        let (keys, begun) = (Effects::default(), Arc::new(Notify::new()));
        let pay = tool_with("pay", "", |_: Nothing, context: ToolContext| async move {
            let keys = context.state::<Effects>()?;
            keys.add(context.key());
            if keys.all().len() == 1 {
                context.state::<Arc<Notify>>()?.notify_one();
                std::future::pending::<()>().await;
            }
            Ok("Paid")
        });
        let (agent, model) = calling(Reply::call("pay", json!({})));
        let agent = if is_repeatable { agent.tool(pay.repeatable()) } else { agent.tool(pay) };
        let (agent, start) = (agent.state(keys.clone()).state(begun.clone()), restarting());

        let first = start(agent.clone());
        let id = send(&first, SendMessageRequest::new(Message::user("Pay")).return_immediately())
            .await
            .id;
        soon(begun.notified()).await;
        first.crash().await;
        let task = end_of(&start(agent), &id).await;
        assert!(task.text().starts_with(expected), "{task:?}");
        assert_eq!(model.requests().len(), 2);
        assert_eq!(keys.all(), vec![keys.all()[0].clone(); if is_repeatable { 2 } else { 1 }]);
    }
}

#[tokio::test]
async fn an_approval_outlives_a_restart_and_runs_the_new_versions_tool() {
    let (old, new, start) = (Effects::default(), Effects::default(), restarting());
    let (agent, model) = calling(Reply::call("book", json!({"city": "Nara"})));
    let first = start(agent.clone().tool(old.booking_tool().needs_approval()));
    let waiting = send(&first, "A room").await;
    first.crash().await;
    let second = start(agent.tool(weather_tool()).tool(new.booking_tool().needs_approval()));
    let done = send(&second, Approval::pending(&waiting)[0].approve(&waiting.id)).await;
    assert_eq!((&*done.text(), old.all().len(), new.all().len()), ("Booked Nara", 0, 1));
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn agents_are_steps_of_a_workflow() {
    crash_at_every_step(|crash| async move {
        let (asker, _) = calling(question("Which city?"));
        let (reader, model) = scripted([r#"{"city": "Nara"}"#; 2].map(Reply::text));
        let reader = reader.without_questions();
        let plan = workflow_fn(move |flow| {
            let (asker, reader) = (asker.clone(), reader.clone());
            async move {
                let wish = flow.agent("ask", &asker, flow.text()).await?;
                let City { city } = flow.agent_typed("read", &reader, wish).await?;
                Ok(format!("To {city}"))
            }
        });
        let agent = LocalAgent::new(crash.wrap(plan));
        let asked = send(&agent, "A trip").await;
        assert_eq!(asked.text(), "Which city?");
        assert_eq!(send(&agent, Message::user("Deer").task_id(&asked.id)).await.text(), "To Nara");
        assert_eq!(latest(&model), ["Deer"]);
        Ok(())
    })
    .await
    .unwrap();
}
