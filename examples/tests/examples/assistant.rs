use a2akit::{ScriptedModel, ScriptedReply, prelude::*};
use a2akit_examples::assistant::{Assistant, ModelReader, card};
use a2akit_examples::weather::{OpenMeteo, Weather, sample_server};

use crate::assert_in_order;

/// Holds the same conversation with the assistant, however it reads messages.
async fn converse(model: Option<ModelReader>, greeting: &str) {
    let service = OpenMeteo::at(&sample_server::start().await.unwrap()).unwrap();
    let agent = LocalAgent::new(Assistant { model, weather: Weather { service } });
    for (message, answer) in
        [("Hello", greeting), ("Sell my shares", "I am sorry"), ("株を売って", "申し訳")]
    {
        let reply = agent.send_message(message).await.unwrap();
        assert_in_order(&reply.message().unwrap().text(), &[answer]);
    }
    let asked = agent.send_message("こんにちは、明日の天気を教えて").await.unwrap();
    assert_eq!(asked.text(), "どこの天気ですか?");
    let answer = Message::user("東京").task_id(&asked.task().unwrap().id);
    assert_in_order(&agent.send_message(answer).await.unwrap().text(), &["明日(", "東京都"]);
}

#[test]
fn one_card_has_both_skills() {
    let skills: Vec<_> = card().skills.into_iter().map(|skill| skill.id).collect();
    assert_eq!(skills, ["greetings", "weather-search"]);
}

#[tokio::test]
async fn rules_route_each_message() {
    converse(None, "Hello! How can I help?").await;
}

#[tokio::test]
async fn a_model_classifies_greets_and_extracts() {
    let replies = [
        r#"{"value": "greeting"}"#,
        "Well met!",
        r#"{"value": "other"}"#,
        r#"{"value": "other"}"#,
        r#"{"value": "weather"}"#,
        r#"{"place": null, "day": "tomorrow"}"#,
        r#"{"place": "東京", "day": "tomorrow"}"#,
    ];
    let model = ScriptedModel::new(replies.map(ScriptedReply::text));
    converse(Some(ModelReader::new(AIAgent::new(model.clone(), "scripted"))), "Well met!").await;
    assert_eq!(model.requests()[6].messages[1].text(), "こんにちは、明日の天気を教えて\n東京");
}
