//! Tools that wait for a person.

use a2akit::{Approval, Approver, Caller, ScriptedReply as Reply, json};

use crate::network::card;
use crate::*;

fn book(city: &str) -> Reply {
    Reply::call("book", json!({"city": city}))
}

/// The agent as a customer calls it, and as its operator does.
fn serve(executor: impl AgentExecutor) -> (LocalAgent, LocalAgent) {
    let agent = A2AServer::new(executor, card("book")).operator("oncall").local();
    (agent.as_caller(Caller::new("alice")), agent.as_caller(Caller::new("oncall")))
}

#[tokio::test]
async fn several_calls_wait_at_once_each_with_its_exact_arguments() {
    let effects = Effects::default();
    let calls = book("Nara")
        .and_call("book", json!({"city": "Kyoto"}))
        .and_call("book", json!({"city": 7}));
    let agent = LocalAgent::new(calling(calls).0.tool(effects.booking_tool().needs_approval()));
    let waiting = send(&agent, "Rooms").await;
    let mut pending = Approval::pending(&waiting);
    pending.sort_by(|first, second| first.summary.cmp(&second.summary));
    let [kyoto, nara] = &pending[..] else { panic!("{waiting:?}") };
    assert_eq!(nara.details, json!({"tool": "book", "arguments": {"city": "Nara"}}));
    assert!(waiting.text().contains(r#"{"city":"Kyoto"}"#), "{}", waiting.text());

    for words in ["Yes", &json!({"approval": nara.id, "approved": true}).to_string()] {
        // The message is refused, or the task asks again.
        _ = agent.send_message(Message::user(words).task_id(&waiting.id)).await;
        assert_eq!(Approval::pending(&agent.get_task(&waiting.id).await.unwrap()).len(), 2);
    }
    assert!(effects.all().is_empty());

    let half = send(&agent, kyoto.approve(&waiting.id)).await;
    assert_eq!(
        (Approval::pending(&half), effects.all()),
        (vec![nara.clone()], vec!["Kyoto".into()])
    );
    let done = send(&agent, nara.decline(&waiting.id)).await;
    let expected =
        "Error: the user has declined this call; Booked Kyoto; Error: the JSON does not fit";
    assert!(done.text().starts_with(expected), "{}", done.text());
    assert_eq!(effects.all(), ["Kyoto"]);
}

#[tokio::test]
async fn only_an_operator_decides_and_the_tool_still_acts_for_the_caller() {
    let whose = tool_with("book", "", |_: City, context: ToolContext| async move {
        context.state::<Effects>()?.add(context.caller().name().unwrap_or_default());
        Ok("Booked")
    });
    let effects = Effects::default();
    let agent =
        calling(book("Nara")).0.tool(whose.needs_operator_approval()).state(effects.clone());
    // An executor that passes on `execute` alone, as one that routes between agents may.
    let inner = agent.clone();
    let router = executor_fn(move |context, events| {
        let agent = inner.clone();
        async move { agent.execute(context, events).await }
    });
    for (count, (alice, oncall)) in [serve(agent), serve(router)].into_iter().enumerate() {
        let id = send(&alice, "A room").await.id;
        let approval = Approval::pending(&oncall.get_task(&id).await.unwrap()).remove(0);
        assert_eq!(approval.approver, Approver::Operator);
        _ = soon(alice.send_message(approval.approve(&id))).await;
        assert_eq!(effects.all().len(), count);
        assert_eq!(send(&oncall, approval.approve(&id)).await.text(), "Booked");
    }
    assert_eq!(effects.all(), ["alice", "alice"]);
}

#[tokio::test]
async fn a_run_with_no_task_never_makes_a_call_that_needs_approval() {
    let effects = Effects::default();
    let agent = calling(book("Nara")).0.tool(effects.booking_tool().needs_approval());
    assert!(agent.run("A room").await.unwrap().contains("needs an approval"));
    assert!(effects.all().is_empty());
}

#[tokio::test]
async fn a_peers_approval_reaches_the_user_through_two_agents_and_past_their_models() {
    let effects = Effects::default();
    let booker = calling(book("Nara")).0.tool(effects.booking_tool().needs_approval());
    let (mut agent, mut models) = (serve(booker).0, Vec::new());
    for _ in 0..2 {
        let (relay, model) = calling(Reply::call("ask_Agent", json!({"message": "A room"})));
        agent = serve(relay.peer(agent.client())).0;
        models.push(model);
    }
    let waiting = send(&agent, "A room").await;
    let approval = Approval::pending(&waiting).remove(0);
    assert_eq!(approval.details["arguments"], json!({"city": "Nara"}));
    assert!(effects.all().is_empty() && models.iter().all(|model| model.requests().len() == 1));
    let done = send(&agent, approval.approve(&waiting.id)).await;
    assert!(done.text().ends_with("Booked Nara"), "{}", done.text());
    assert_eq!(effects.all(), ["Nara"]);
}
