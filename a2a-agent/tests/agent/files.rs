//! Files between the user, the model, tools and peers.

use a2akit::{ScriptedReply as Reply, json};

use crate::mock::*;
use crate::network::card;
use crate::*;

fn pdf() -> Part {
    Part::raw(b"%PDF\xff".to_vec()).media_type("application/pdf").filename("bill.pdf")
}

fn asks() -> axum::response::Response {
    let call = json!({"function": {"name": "ask_user", "arguments": {"question": "Your bill?"}}});
    sse(delta(json!({"tool_calls": [call]})) + &finish("tool_calls"))
}

#[tokio::test]
async fn a_pdf_in_reply_to_a_question_reaches_the_model() {
    let mock = Mock::start([asks(), says("Thanks")]).await;
    let agent = LocalAgent::new(mock.agent());
    let asked = send(&agent, "Help").await;
    assert_eq!(send(&agent, Message::user(pdf()).task_id(&asked.id)).await.text(), "Thanks");
    let file = json!({"filename": "bill.pdf", "file_data": "data:application/pdf;base64,JVBERv8="});
    assert_eq!(mock.bodies()[1]["messages"][3]["content"][1]["file"], file);
}

#[tokio::test]
async fn a_reply_that_the_model_cannot_read_leaves_the_task_waiting() {
    let mock =
        Mock::start([asks(), refuses(400, "0", "no files"), says("Thanks"), says("Bye")]).await;
    let agent = LocalAgent::new(AIAgent::new(mock.model.clone(), "mock"));
    let id = send(&agent, in_context("Help", "c")).await.id;
    for file in [pdf(), Part::raw(vec![0xff]).media_type("application/zip")] {
        let task = send(&agent, Message::user(file).task_id(&id)).await;
        assert_eq!(task.state(), TaskState::InputRequired);
        assert_eq!(task.text(), "That file cannot be read. Your bill?");
    }
    assert_eq!(send(&agent, Message::user("It is 12 euros").task_id(&id)).await.text(), "Thanks");
    send(&agent, in_context("Bye", "c")).await;
    assert!(mock.bodies()[2..].iter().all(|body| !body.to_string().contains("base64")));
}

#[tokio::test]
async fn a_tool_reads_a_file_that_the_model_cannot() {
    let call = json!({"function": {"name": "size", "arguments": "{}"}});
    let mock =
        Mock::start([sse(delta(json!({"tool_calls": [call]})) + &finish("stop")), says("Ok")])
            .await;
    let size = tool_with("size", "", |_: Nothing, context: ToolContext| async move {
        Ok(Vec::from_iter(context.files().iter().flat_map(|file| Some(file.as_raw()?.len()))))
    });
    let sheet = Part::raw(vec![0xff; 3]).media_type("application/zip").filename("a.xlsx");
    mock.agent().tool(size).run([sheet, pdf()]).await.unwrap();
    let messages = &mock.bodies()[1]["messages"];
    let note = r#"[file "a.xlsx" of type application/zip, which you cannot read yourself]"#;
    assert_eq!(
        (&messages[0]["content"][0]["text"], &messages[0]["content"][2]["type"]),
        (&json!(note), &json!("file"))
    );
    assert_eq!(messages[2]["content"], "[3,5]");
}

#[tokio::test]
async fn a_peer_gets_the_files_that_the_model_names_and_its_own_reach_the_user() {
    let echo = executor_fn(|context, events| async move {
        events.artifact("copy", context.message().parts.clone()).await?;
        events.complete().await
    });
    let echo = A2AServer::new(echo, card("echo")).local().client();
    let ask = |files| json!({"message": "Copy", "files": files});
    let calls = Reply::call("ask_Agent", ask(json!(["bill.pdf", "file-3"])))
        .and_call("ask_Agent", ask(json!(["x"])));
    let agent = LocalAgent::new(calling(calls).0.peer(echo));
    let data = Part::from(json!({"n": 1}));
    let task = send(&agent, Message::user([pdf(), Part::raw("private"), data.clone()])).await;
    let [answer, files] = &task.artifacts[..] else { panic!("{task:?}") };
    assert_eq!(files.parts, [pdf(), data.filename("file-3")]);
    assert!(answer.text().starts_with("Copy\n"), "{}", answer.text());
    assert!(answer.text().ends_with(r#"Error: the user has sent no file "x" with this request"#));
}
