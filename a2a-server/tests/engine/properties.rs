//! Random executors against random callers, on a quick store and a slow one.

use std::sync::Arc;

use futures::future::join_all;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

#[derive(Clone, Debug)]
enum Act {
    Subscribe,
    Cancel,
    Stream(String),
    Send(String),
}

fn script() -> impl Strategy<Value = String> {
    let step = prop::sample::select(vec!["a", "b", "c", "1", "2", "work", "auth"]);
    let end = prop::sample::select(vec![
        "done", "ask", "ask", "auth", "say", "error", "panic", "0", "done a",
    ]);
    (prop::collection::vec(step, 0..6), end)
        .prop_map(|(steps, end)| [steps, vec![end]].concat().join(" "))
}

fn act() -> impl Strategy<Value = (u64, Act)> {
    let act = prop_oneof![
        4 => Just(Act::Subscribe),
        1 => Just(Act::Cancel),
        2 => script().prop_map(Act::Stream),
        2 => script().prop_map(Act::Send),
    ];
    ((0..60_u64).prop_map(|tenths| tenths * 100), act)
}

/// Does one thing to the task, and gives every state of it that the caller was shown.
async fn perform(
    agent: &LocalAgent,
    task: &Task,
    (delay_ms, act): (u64, Act),
) -> Result<Vec<Event>, A2AError> {
    tokio::time::sleep(Duration::from_millis(delay_ms)).await;
    match act {
        Act::Subscribe => agent.subscribe(&task.id).await?.try_collect().await,
        Act::Cancel => Ok(vec![agent.cancel_task(&task.id).await?.into()]),
        Act::Stream(text) => agent.stream(to(task, &text)).await?.try_collect().await,
        Act::Send(text) => Ok(vec![agent.send_message(to(task, &text)).await?.into()]),
    }
}

async fn check(first: String, acts: Vec<(u64, Act)>, is_slow: bool) {
    let server = server(obedient());
    let agent =
        if is_slow { server.storage(Arc::new(SlowStorage::default())) } else { server }.local();
    let task = start(&agent, format!("work {first}")).await;
    let wind_up = async {
        seconds(1000).await;
        let state = agent.get_task(&task.id).await.unwrap().state();
        assert!(state.is_settled(), "the task is stuck at {state}");
        _ = agent.cancel_task(&task.id).await;
        agent.get_task(&task.id).await.unwrap()
    };
    let callers = join_all(acts.into_iter().map(|act| perform(&agent, &task, act)));
    let everything =
        tokio::time::timeout(Duration::from_secs(2000), async { tokio::join!(callers, wind_up) });
    let (outcomes, last) = everything.await.expect("a caller was never answered");

    for outcome in outcomes {
        let events = match outcome {
            Ok(events) => events,
            Err(error) => {
                assert!([-32002, -32004, -32006].contains(&error.code()), "{error:?}");
                continue;
            }
        };
        assert!(matches!(events[0], Event::Task(_)), "a stream opens with its task");
        assert!(
            events[..events.len() - 1]
                .iter()
                .all(|it| !it.state().is_some_and(TaskState::is_terminal))
        );
        let mut seen = Task::default();
        events.into_iter().for_each(|event| seen.apply(event));
        assert!(seen.state().is_settled(), "a caller was left at {}", seen.state());
        assert!(
            output(&last).starts_with(&output(&seen)),
            "{:?} is not the start of {:?}",
            output(&seen),
            output(&last)
        );
        if seen.state().is_terminal() {
            assert_eq!((&seen.status, &seen.artifacts), (&last.status, &last.artifacts));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn no_event_is_lost_or_doubled_and_no_task_is_stuck(first in script(), acts in prop::collection::vec(act(), 0..8), is_slow: bool) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        runtime.block_on(check(first, acts, is_slow));
    }
}
