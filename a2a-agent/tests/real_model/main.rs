//! Streaming, typed output and tools on a real model, whose server must be running:
//!
//! ```sh
//! A2A_TEST_BASE_URL=http://127.0.0.1:8090/v1 A2A_TEST_MODEL=NAME \
//!     cargo test -p a2akit-agent --features real-model-tests --test real_model -- --test-threads 1
//! ```
//!
//! The tests check the shape of what happens and not the words, so a very small model will do.

use std::env;

use a2akit::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc;

/// The suite has variables of its own, so that a key in `OPENAI_API_KEY` is never spent by mistake.
fn agent() -> AIAgent {
    let url = env::var("A2A_TEST_BASE_URL").expect("A2A_TEST_BASE_URL names the model's server");
    let model = OpenAI::new(url).unwrap().api_key(env::var("A2A_TEST_API_KEY").unwrap_or_default());
    AIAgent::new(model, env::var("A2A_TEST_MODEL").unwrap_or_else(|_| "default".into()))
        .option("temperature", 0)
        .option("max_tokens", 200)
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Place {
    /// The city's name
    city: String,
}

#[tokio::test]
async fn an_answer_streams_into_one_artifact() {
    let agent = LocalAgent::new(agent().without_questions().stream_to_everyone());
    let events = agent.stream("What is the capital of France? Answer in one sentence.").await;
    let events: Vec<_> = events.unwrap().try_collect().await.unwrap();
    let chunks = events.iter().filter(|event| matches!(event, Event::ArtifactUpdate(_)));
    let chunks: Vec<_> = chunks.map(Event::text).collect();
    let task = agent.get_task(events[0].task_id().unwrap()).await.unwrap();
    println!("{chunks:?}");
    assert_eq!(task.state(), TaskState::Completed, "{}", task.text());
    assert!(chunks.len() > 2);
    assert_eq!((task.artifacts.len(), chunks.concat()), (1, task.text().into_owned()));
}

#[tokio::test]
async fn a_typed_answer_fits_its_type() {
    let agent = agent().system_prompt("Give the city that the user names, in JSON.");
    let place: Place = agent.run_typed("I will fly to Osaka next week.").await.unwrap();
    println!("{place:?}");
    assert!(place.city.contains("Osaka"));
}

/// An agent with a weather tool, and the cities that it asks for.
fn forecaster() -> (AIAgent, mpsc::UnboundedReceiver<String>) {
    let (sender, calls) = mpsc::unbounded_channel();
    let weather = tool_fn("get_weather", "Gives a city's weather", move |place: Place| {
        let sent = sender.send(place.city);
        async move { Ok(sent.map(|()| "Sunny, 21 degrees")?) }
    });
    let prompt = "You do not know the weather. \
        Always answer a weather question with a <tool_call> to get_weather.";
    let agent = agent().system_prompt(prompt).option("parallel_tool_calls", false);
    (agent.tool(weather), calls)
}

#[tokio::test]
async fn a_tool_is_called_and_its_result_is_accepted() {
    let (agent, mut calls) = forecaster();
    let outcome = agent.max_steps(2).run("What is the weather in Osaka?").await;
    println!("{outcome:?}");
    assert!(calls.try_recv().unwrap().contains("Osaka"));
    // A small model may call the tool again instead of answering. Its server still took the result.
    if let Err(error) = outcome {
        assert!(error.message().contains("max_steps"), "{error:?}");
    }
}

#[tokio::test]
async fn a_typed_run_can_call_a_tool() {
    let (agent, mut calls) = forecaster();
    let outcome = agent.max_steps(3).run_typed::<Place>("What is the weather in Osaka?").await;
    println!("{outcome:?}");
    assert!(calls.try_recv().unwrap().contains("Osaka"));
}

#[tokio::test]
async fn an_answer_that_runs_out_of_tokens_is_an_error() {
    let error = agent().option("max_tokens", 3).run("Tell a long story.").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded, "{error:?}");
}
