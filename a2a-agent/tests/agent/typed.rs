//! Answers that are values of a type.

use std::collections::HashMap;

use a2akit::{ScriptedReply as Reply, json};

use crate::*;

#[tokio::test]
async fn a_typed_answer_that_does_not_fit_is_sent_back_twice() {
    let replies = ["Nara", "{}", "```json\n{\"city\": \"Nara\"}\n```", "1", "2", "3"];
    let (agent, model) = scripted(replies.map(Reply::text));
    assert_eq!(agent.run_typed::<City>("Where?").await.unwrap().city, "Nara");
    assert!(texts(&model.requests()[2])[4].contains("missing field `city`"));
    let error = agent.run_typed::<City>("Where?").await.unwrap_err();
    assert_eq!((error.kind(), model.requests().len()), (ErrorKind::InvalidAgentResponse, 6));
}

#[tokio::test]
async fn a_type_that_is_no_object_is_asked_for_inside_one() {
    let (agent, model) = scripted([Reply::text(r#"{"value": [1, 2]}"#)]);
    assert_eq!(agent.run_typed::<Vec<u8>>("Count").await.unwrap(), [1, 2]);
    let schema = model.requests()[0].output_schema.clone().unwrap();
    assert_eq!(schema["properties"]["value"]["type"], "array");
    assert_eq!(schema.get("description"), None);
}

#[tokio::test]
async fn a_schema_is_strict_where_its_type_allows() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    #[expect(dead_code)]
    struct Verdict {
        reasons: Vec<Reason>,
        note: Option<String>,
        #[serde(default)]
        count: u8,
        answer: bool,
    }
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    #[expect(dead_code)]
    struct Reason {
        weight: Option<f32>,
        text: String,
    }
    let (agent, model) =
        scripted([r#"{"reasons": [], "answer": true}"#, r#"{"value": []}"#].map(Reply::text));
    agent.run_typed::<Verdict>("Well?").await.unwrap();
    let schema = model.requests()[0].output_schema.clone().unwrap();
    assert_eq!(schema["required"], json!(["reasons", "note", "count", "answer"]));
    let reason = &schema["properties"]["reasons"]["items"];
    assert_eq!(reason["required"], json!(["weight", "text"]));
    assert_eq!([&schema["additionalProperties"], &reason["additionalProperties"]], [false; 2]);
    assert!(!schema.to_string().contains("format") && !schema.to_string().contains("default"));

    agent.run_typed::<Vec<HashMap<String, u8>>>("Well?").await.unwrap();
    assert_eq!(
        model.requests()[1].output_schema.as_ref().unwrap().get("additionalProperties"),
        None
    );
}

#[tokio::test]
async fn a_served_agent_asks_remembers_and_ends_with_its_type() {
    let city = r#"{"city": "Nara", "extra": 1}"#;
    let script =
        [question("Deer?")].into_iter().chain(["Go to Nara", "Nara", city, city].map(Reply::text));
    let (agent, model) = scripted(script);
    let agent = LocalAgent::new(agent.output::<City>().stream_to_everyone());
    let asked = send(&agent, in_context("Where?", "c")).await;
    let done = send(&agent, Message::user("Yes").task_id(&asked.id)).await;
    let [answer, result] = &done.artifacts[..] else { panic!("{done:?}") };
    assert_eq!((&*answer.text(), result.name.as_deref()), ("Go to Nara", Some("result")));
    assert_eq!(result.parts, [json!({"city": "Nara"}).into()]);

    // An answer that is the JSON already needs no second request, and is not given twice.
    let again = send(&agent, in_context("Again?", "c")).await;
    assert_eq!(again.text(), r#"{"city":"Nara"}"#);
    assert_eq!(latest(&model), ["Where?", "", "Yes", "Go to Nara", "Again?"]);
}

#[tokio::test]
async fn a_task_whose_result_does_not_fit_fails_with_no_answer() {
    let (agent, _) = scripted(["Go to Nara", "1", "2", "3"].map(Reply::text));
    let task = send(&LocalAgent::new(agent.output::<City>().stream_to_everyone()), "Where?").await;
    assert_eq!((task.state(), &*task.artifacts[0].text()), (TaskState::Failed, ""));
    assert!(task.status.text().contains("not of the type asked for"));
}
