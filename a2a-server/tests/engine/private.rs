//! What a task keeps that its caller does not see, and what an operator sees.

use a2akit_core::protocol::{EXTENSIONS_HEADER, FAILURE_KEY, OPERATOR_EXTENSION, OWNER_KEY};
use serde_json::json;
use tokio::sync::mpsc;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn private_state_reaches_later_turns_and_no_caller() {
    let agent = agent(|context, events| async move {
        let seen: Vec<String> = context.private_state("seen").await?.unwrap_or_default();
        events.set_private_state("seen too", "another key").await?;
        match context.text() {
            "forget" => events.remove_private_state("seen").await?,
            _ => {
                events
                    .set_private_state("seen", &[&seen[..], &["classified".into()]].concat())
                    .await?
            }
        }
        events.input_required(seen.len().to_string()).await
    });
    let task = run(&agent, "one").await;
    let events: Vec<_> = agent.stream(to(&task, "two")).await.unwrap().try_collect().await.unwrap();
    assert!(
        !json!([events, agent.get_task(&task.id).await.unwrap()])
            .to_string()
            .contains("classified")
    );
    assert_eq!(run(&agent, to(&task, "forget")).await.text(), "2");
    assert_eq!(run(&agent, to(&task, "four")).await.text(), "0");
}

#[tokio::test(start_paused = true)]
async fn private_state_and_saved_messages_count_towards_the_task() {
    let executor = executor_fn(|context, events| async move {
        events.status(Working).await?;
        for step in 0..20 {
            let text = "x".repeat(1000);
            match context.text() {
                "same key" => events.set_private_state("key", &text).await?,
                "new keys" => events.set_private_state(&step.to_string(), &text).await?,
                _ => context.message_storage().save(Message::agent(text)).await?,
            }
        }
        events.complete().await
    });
    let agent = server(executor).limits(Limits { task_bytes: 10_000, ..Limits::default() }).local();
    assert_eq!(run(&agent, "same key").await.state(), Completed);
    for text in ["new keys", "messages"] {
        let task = run(&agent, text).await;
        assert_eq!((task.state(), task.text().contains("task_bytes")), (Failed, true), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_can_be_saved_until_the_turn_is_over() {
    let (tell, mut told) = mpsc::unbounded_channel();
    let agent = agent(move |context, events| {
        let tell = tell.clone();
        async move {
            events.complete().await?;
            context.message_storage().save(Message::agent("note")).await?;
            Ok(tell.send(context)?)
        }
    });
    run(&agent, "go").await;
    let context = told.recv().await.unwrap();
    let late = context.message_storage().save(Message::agent("late")).await;
    assert!(late.unwrap_err().message().contains("the turn is over"));
    assert_eq!(context.message_storage().latest(1).await.unwrap()[0].text(), "note");
}

#[tokio::test(start_paused = true)]
async fn remembering_leaves_the_status_alone() {
    let agent = agent(|_, events| async move {
        events.working("step one").await?;
        events.remember("job", 7).await?;
        seconds(2).await;
        events.complete().await
    });
    let task = start(&agent, "go").await;
    seconds(1).await;
    let task = agent.get_task(&task.id).await.unwrap();
    assert_eq!((&*task.status.text(), &task.metadata["job"]), ("step one", &json!(7)));

    let events: Vec<_> = agent.stream("go").await.unwrap().try_collect().await.unwrap();
    let states: Vec<_> = events.iter().map(Event::state).collect();
    assert_eq!(states, [Submitted, Working, Completed].map(Some));
    assert!(matches!(&events[2], Event::StatusUpdate(last) if last.metadata["job"] == 7));
}

#[tokio::test(start_paused = true)]
async fn an_operator_sees_and_acts_on_every_callers_tasks() {
    let executor = executor_fn(|context, events| async move {
        events.remember(OWNER_KEY, "forged").await?;
        match context.text() {
            "ask" => events.input_required("?").await,
            "error" => anyhow::bail!("internal detail"),
            _ => {
                events
                    .send_message(format!(
                        "{:?} for {:?}",
                        context.caller().name(),
                        context.owner()
                    ))
                    .await
            }
        }
    });
    let agent = server(executor).operator("oncall").local();
    let [ann, bob, oncall] =
        ["ann", "bob", "oncall"].map(|name| agent.as_caller(Caller::new(name)));
    let [failed, asked, stuck] =
        [run(&ann, "error").await, run(&ann, "ask").await, run(&bob, "ask").await];

    let seen = oncall.get_task(&failed.id).await.unwrap();
    assert_eq!(
        [&seen.metadata[OWNER_KEY], &seen.metadata[FAILURE_KEY]],
        ["ann", "internal detail"]
    );
    assert!(
        !json!(ann.get_task(&failed.id).await.unwrap()).to_string().contains("internal detail")
    );
    assert_eq!(bob.get_task(&failed.id).await.unwrap_err().kind(), ErrorKind::TaskNotFound);

    assert_eq!(oncall.list_tasks(Default::default()).await.unwrap().total_size, 0);
    let lister =
        oncall.with_header(EXTENSIONS_HEADER.parse().unwrap(), OPERATOR_EXTENSION.parse().unwrap());
    let all = lister.list_tasks(Default::default()).await.unwrap().tasks;
    assert_eq!(
        all.iter().map(|task| &task.metadata[OWNER_KEY]).collect::<Vec<_>>(),
        ["bob", "ann", "ann"]
    );

    assert_eq!(run(&oncall, to(&asked, "yes")).await.text(), r#"Some("oncall") for Some("ann")"#);
    assert_eq!(ann.get_task(&asked.id).await.unwrap().state(), Completed);
    let following = oncall.subscribe(&stuck.id).await.unwrap();
    assert_eq!(oncall.cancel_task(&stuck.id).await.unwrap().metadata[OWNER_KEY], "bob");
    assert_eq!(told(following).await, "[input-required] canceled");
}
