//! Tokens and budgets.

use a2akit::{Caller, ScriptedReply as Reply, StepSummary, TokenUsage, json};

use crate::*;

fn usage(calls: u64) -> TokenUsage {
    let mut usage = TokenUsage::new(90 * calls, 10 * calls);
    usage.cached = 50 * calls;
    usage.reasoning = 4 * calls;
    usage
}

#[tokio::test]
async fn a_stream_has_the_runs_tokens_so_far() {
    let script = [Reply::call("weather", json!({"city": "Nara"})), Reply::text("Sunny")];
    let agent = scripted(script.map(|reply| reply.usage(usage(1)))).0.tool(weather_tool());
    let mut events: Vec<_> = agent.stream("Nara?").try_collect().await.unwrap();
    events.retain(|event| matches!(event, AgentEvent::Usage(_)));
    assert_eq!(events, [usage(1), usage(2)].map(AgentEvent::Usage));
}

#[tokio::test]
async fn a_budget_holds_over_a_tasks_turns_and_only_operators_see_the_count() {
    let book = Reply::call("book", json!({"city": "Nara"}));
    let script = [question("Where?"), question("When?"), book].map(|reply| reply.usage(usage(1)));
    let effects = Effects::default();
    let agent = scripted(script).0.tool(effects.booking_tool()).token_budget(250);
    let agent = A2AServer::new(agent, AgentCard::default()).operator("oncall").local();
    let mut task = send(&agent, "A room").await;
    for answer in ["Nara", "Monday"] {
        task = send(&agent, Message::user(answer).task_id(&task.id)).await;
    }
    assert_eq!(task.text(), "the model has used 300 tokens of a budget of 250 (token_budget)");
    assert!(effects.all().is_empty() && !json!(task).to_string().contains("cached"));

    let seen = agent.as_caller(Caller::new("oncall")).get_task(&task.id).await.unwrap();
    let last = StepSummary::of(&seen).pop().unwrap();
    assert_eq!(
        [&last.details["tokens"], &last.details["runTokens"]],
        [&json!(usage(1)), &json!(usage(3))]
    );
}

#[tokio::test]
async fn spans_follow_the_conventions_for_generative_ai() {
    let (log, _logging) = capture_log();
    let script = [Reply::call("weather", json!({"city": "Nara"})), Reply::text("Sunny")];
    let agent = scripted(script.map(|reply| reply.usage(usage(1)))).0.tool(weather_tool());
    agent.run("Nara?").await.unwrap();
    let log = log.all().concat();
    for field in [
        r#"otel.name="chat scripted""#,
        r#"gen_ai.operation.name="execute_tool" gen_ai.tool.name="weather""#,
        r#"gen_ai.response.finish_reasons="tool_call""#,
        "gen_ai.usage.cache_read.input_tokens=50",
        "gen_ai.usage.input_tokens=180",
    ] {
        assert!(log.contains(field), "{field} in {log}");
    }
    assert!(!log.contains("Nara"), "{log}");
}
