//! Streaming, tools and typed answers on a real model, through each of its server's three APIs:
//!
//! ```sh
//! A2A_TEST_BASE_URL=http://127.0.0.1:8090/v1 A2A_TEST_MODEL=NAME \
//!     cargo test -p a2akit-provider-tests --features real-model-tests --test real_model -- --test-threads 1
//! ```
//!
//! The tests check the shape of what happens and not the words, so a very small model will do.

use std::env;
use std::sync::Arc;

use a2akit_agent::{AIAgent, AgentEvent, GenAI, Model, OpenAI, tool_fn};
use a2akit_core::{ErrorKind, Event, TaskState};
use a2akit_server::LocalAgent;
use futures::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc;

macro_rules! test_every_api {
    ($($test:ident),+) => {
        test_every_api!(chat_completions: $($test),+);
        test_every_api!(responses: $($test),+);
        test_every_api!(anthropic: $($test),+);
    };
    ($api:ident: $($test:ident),+) => {
        mod $api {$(
            #[tokio::test]
            async fn $test() {
                super::$test(super::agent(stringify!($api))).await;
            }
        )+}
    };
}

test_every_api!(
    an_answer_streams_into_one_artifact,
    tokens_are_counted,
    a_typed_answer_fits_its_type,
    a_tool_is_called_and_its_result_is_accepted,
    an_answer_that_runs_out_of_tokens_is_an_error
);

/// The suite has variables of its own, so that a key in `OPENAI_API_KEY` is never spent by mistake.
fn agent(api: &str) -> AIAgent {
    let url = env::var("A2A_TEST_BASE_URL").expect("A2A_TEST_BASE_URL names the model's server");
    let key = env::var("A2A_TEST_API_KEY").unwrap_or_default();
    let model: Arc<dyn Model> = match api {
        "anthropic" => Arc::new(GenAI::new(api).unwrap().base_url(url).unwrap().api_key(key)),
        "responses" => Arc::new(OpenAI::new(url).unwrap().responses().api_key(key)),
        _ => Arc::new(OpenAI::new(url).unwrap().chat_completions().api_key(key)),
    };
    AIAgent::new(model, env::var("A2A_TEST_MODEL").unwrap_or_else(|_| "default".into()))
        .option("temperature", 0)
        .option("max_tokens", 48)
}

const QUESTION: &str = "What is the capital of France? Answer in one sentence.";

#[derive(Debug, Deserialize, JsonSchema)]
struct Place {
    /// The city's name
    city: String,
}

async fn an_answer_streams_into_one_artifact(agent: AIAgent) {
    let agent = LocalAgent::new(agent.without_questions().stream_to_everyone());
    let events: Vec<_> = agent.stream(QUESTION).await.unwrap().try_collect().await.unwrap();
    let chunks = events.iter().filter(|event| matches!(event, Event::ArtifactUpdate(_)));
    let chunks: Vec<_> = chunks.map(Event::text).collect();
    let task = agent.get_task(events[0].task_id().unwrap()).await.unwrap();
    println!("{chunks:?}");
    assert_eq!(task.state(), TaskState::Completed, "{}", task.text());
    assert!(chunks.len() > 2);
    assert_eq!((task.artifacts.len(), chunks.concat()), (1, task.text().into_owned()));
}

async fn tokens_are_counted(agent: AIAgent) {
    let events: Vec<_> = agent.stream(QUESTION).try_collect().await.unwrap();
    let [.., AgentEvent::Usage(usage), _] = events[..] else { panic!("{events:?}") };
    println!("{usage:?}");
    assert!(usage.input > 10 && usage.output > 2 && usage.cached <= usage.input);
}

async fn a_typed_answer_fits_its_type(agent: AIAgent) {
    let agent =
        agent.system_prompt(r#"Give the city that the user names, as JSON like {"city": "Rome"}."#);
    let place: Place = agent.run_typed("I will fly to Osaka next week.").await.unwrap();
    println!("{place:?}");
    assert!(place.city.contains("Osaka"));
}

async fn a_tool_is_called_and_its_result_is_accepted(agent: AIAgent) {
    let (sender, mut cities) = mpsc::unbounded_channel();
    let weather = tool_fn("get_weather", "Gives a city's weather", move |place: Place| {
        let sent = sender.send(place.city);
        async move { Ok(sent.map(|()| "Sunny, 21 degrees")?) }
    });
    let prompt = "You do not know the weather. \
        Always answer a weather question with a <tool_call> to get_weather.";
    let agent = agent.system_prompt(prompt).option("parallel_tool_calls", false).tool(weather);
    let last =
        agent.max_steps(2).stream("What is the weather in Osaka?").collect::<Vec<_>>().await.pop();
    println!("{last:?}");
    assert!(cities.try_recv().unwrap().contains("Osaka"));
    // A small model may call the tool again instead of answering. Its server still took the result.
    if let Some(Err(error)) = last {
        assert!(error.message().contains("max_steps"), "{error:?}");
    }
}

async fn an_answer_that_runs_out_of_tokens_is_an_error(agent: AIAgent) {
    let error = agent.option("max_tokens", 3).run("Tell a long story.").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded, "{error:?}");
}
