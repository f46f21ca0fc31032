//! Extensions and media types.

use a2akit::prelude::*;
use a2akit::{AgentExtension, json};
use a2akit_tests::*;

in_every_way!(a_required_extension_must_be_asked_for, only_declared_media_types_are_refused);

fn server(card: AgentCard) -> A2AServer {
    let executor = executor_fn(|context, events| async move {
        events.send_message(context.uses_extension("urn:maps").to_string()).await
    });
    A2AServer::new(executor, card)
}

fn card() -> AgentCard {
    AgentCard::new("Picky", "", "1").extension(AgentExtension::new("urn:maps", "Maps"))
}

async fn a_required_extension_must_be_asked_for(way: Way) {
    let billing =
        AgentExtension { required: true, ..AgentExtension::new("urn:billing", "Billing") };
    let (server, without) = way.serve(server(card().extension(billing))).await;
    assert_eq!(without.ask("hello").await.unwrap_err().kind(), ErrorKind::ExtensionSupportRequired);

    let builder = way.builder().extension("urn:billing");
    for (builder, uses_maps) in
        [(builder.clone(), "false"), (builder.extension("urn:maps"), "true")]
    {
        assert_eq!(
            way.connect(builder, &server).await.ask("hello").await.unwrap().text(),
            uses_maps
        );
    }
}

#[tokio::test]
async fn the_reply_names_the_extensions_that_are_in_use() {
    let server = start(server(card())).await;
    let request = Raw::new(server.url()).post(envelope("SendMessage", user_message("hello")));
    let response = request.header("A2A-Extensions", "urn:unknown, urn:maps").send().await.unwrap();
    assert_eq!(response.headers()["a2a-extensions"], "urn:maps");
}

async fn only_declared_media_types_are_refused(way: Way) {
    let file = |media_type: &str| Part::raw(vec![1]).media_type(media_type);
    let (_open, anything) = way.serve(server(card())).await;
    anything.ask([file("video/mp4"), Part::from(json!({}))]).await.unwrap();

    let photos = AgentSkill::new("photos", "Photos", "").input_modes(["image/*", "text"]);
    let (_picky, client) =
        way.serve(server(card().input_modes(["text"]).output_modes(["text"]).skill(photos))).await;
    client
        .ask([Part::text("look"), file("IMAGE/png"), file("text/plain; charset=utf-8")])
        .await
        .unwrap();
    let accepting = |mode: &str| {
        let mut request = SendMessageRequest::new("hello");
        request.configuration.accepted_output_modes = vec![mode.to_owned()];
        request
    };
    client.ask(accepting("text")).await.unwrap();
    for refused in [file("video/mp4").into(), Part::from(json!({})).into(), accepting("image/png")]
    {
        assert_eq!(
            client.ask(refused).await.unwrap_err().kind(),
            ErrorKind::ContentTypeNotSupported
        );
    }
    let refusal = client.ask(file("video/mp4")).await.unwrap_err();
    assert_eq!(refusal.message(), "this agent takes image/*, text/plain, not video/mp4");
}
