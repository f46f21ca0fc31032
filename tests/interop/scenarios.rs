//! What every client must be able to do with every agent.

use std::panic::AssertUnwindSafe;

use a2akit::prelude::*;
use a2akit::{Request, SubscribeToTaskRequest, json};
use a2akit_tests::{counted, soon};
use futures::FutureExt;

use crate::caller::{Answer, Caller, Target};
use crate::keys::KeyPair;

/// Runs every scenario, and names all that fail.
pub async fn run(caller: &dyn Caller, target: Target) {
    let pair = Pair { caller, target };
    let mut failed = Vec::new();
    macro_rules! scenarios {
        ($($scenario:ident),*) => {$(
            if AssertUnwindSafe($scenario(&pair)).catch_unwind().await.is_err() {
                failed.push(stringify!($scenario));
            }
        )*};
    }
    scenarios!(send, files, stream, turns, subscribe_and_cancel, errors, token, signature);
    assert!(failed.is_empty(), "these scenarios failed: {failed:?}");
}

async fn send(pair: &Pair<'_>) {
    let reply = pair.one(blocking("echo こんにちは 🌦")).await;
    assert!(matches!(&reply, Event::Message(message) if message.role == Role::Agent), "{reply:?}");
    assert_eq!(reply.text(), "echo こんにちは 🌦");

    let task = pair.task(blocking("stream 3")).await;
    assert_eq!((task.state(), &*task.text()), (TaskState::Completed, "0 1 2 "));
    let stored = pair.task(Request::GetTask((&task.id).into())).await;
    assert_eq!((stored.state(), stored.artifacts), (TaskState::Completed, task.artifacts));
}

async fn files(pair: &Pair<'_>) {
    let bytes: Vec<u8> = (0..=255).cycle().take(50_000).collect();
    let picture = |part: Part| part.filename("空.png").media_type("image/png");
    let parts = vec![
        Part::text("echo"),
        picture(Part::raw(bytes)),
        picture(Part::url("http://127.0.0.1/sky.png")),
        Part::data(&json!({"share": 0.5, "places": ["東京", {"snake_case": true}]})).unwrap(),
    ];
    let Event::Message(reply) = pair.one(blocking(parts.clone())).await else {
        panic!("the echo is not a message");
    };
    assert!(reply.parts == parts, "the parts changed: {:.2000}", json!(reply.parts).to_string());

    // An echo would hide a layer of base64 too many.
    let weighed = pair.one(blocking(vec![Part::text("weigh"), parts[1].clone()])).await;
    assert_eq!(weighed.text(), "50000");
}

async fn stream(pair: &Pair<'_>) {
    let events = pair.all(streaming("stream 20")).await.unwrap();
    assert!(matches!(events[0], Event::Task(_)), "{events:?}");
    assert!(events.iter().all(|event| event.task_id() == events[0].task_id()), "{events:?}");
    assert_eq!(events.last().unwrap().state(), Some(TaskState::Completed));
    let chunks = events.iter().filter_map(|event| match event {
        Event::ArtifactUpdate(chunk) => Some((event.text().into(), chunk.append, chunk.last_chunk)),
        _ => None,
    });
    let expected = counted(20).into_iter().zip(0..).map(|(text, at)| (text, at > 0, at == 19));
    assert_eq!(chunks.collect::<Vec<_>>(), expected.collect::<Vec<_>>());

    let events = pair.all(streaming("echo once")).await.unwrap();
    assert!(matches!(&events[..], [Event::Message(only)] if only.text() == "echo once"));
}

async fn turns(pair: &Pair<'_>) {
    for send in [blocking, streaming] {
        let question = pair.all(send(Message::user("ask"))).await.unwrap().pop().unwrap();
        assert_eq!(question.state(), Some(TaskState::InputRequired));
        assert_eq!(question.text(), "What is the answer?");

        let id = question.task_id().unwrap();
        let answer = Message::user("42").task_id(id).context_id(question.context_id().unwrap());
        let end = pair.all(send(answer)).await.unwrap().pop().unwrap();
        assert_eq!((end.task_id(), end.state()), (Some(id), Some(TaskState::Completed)));
        assert_eq!(pair.task(Request::GetTask(id.into())).await.text(), "42");
    }
}

async fn subscribe_and_cancel(pair: &Pair<'_>) {
    let endless = SendMessageRequest::new("stream 1000000 50").return_immediately();
    let task = pair.task(Request::SendMessage(endless.with_user_role())).await;
    assert!(!task.state().is_settled(), "{task:?}");

    let subscription = SubscribeToTaskRequest { id: task.id.clone(), tenant: None };
    let mut events = pair.call(Request::SubscribeToTask(subscription));
    while !matches!(soon(events.try_next()).await.unwrap().unwrap(), Event::ArtifactUpdate(_)) {}

    let cancelled = pair.task(Request::CancelTask((&task.id).into())).await;
    assert_eq!((&cancelled.id, cancelled.state()), (&task.id, TaskState::Canceled));
    let rest: Vec<Event> = soon(events.try_collect()).await.unwrap();
    assert_eq!(rest.last().and_then(Event::state), Some(TaskState::Canceled));
}

async fn errors(pair: &Pair<'_>) {
    let missing = Request::GetTask("no-such-task".into());
    pair.is_refused(missing, &["TaskNotFound", "-32001"]).await;
    let ended = pair.task(blocking("stream 1")).await;
    pair.is_refused(Request::CancelTask(ended.id.into()), &["TaskNotCancelable", "-32002"]).await;
}

async fn token(pair: &Pair<'_>) {
    let stranger = Pair { target: Target { token: "wrong", ..pair.target.clone() }, ..*pair };
    // Some clients keep only our server's message, and not its status.
    stranger.is_refused(blocking("echo"), &["Unauthenticated", "401", "token is not valid"]).await;
}

/// Where the SDK has signatures, every other scenario has verified the card with the right key.
async fn signature(pair: &Pair<'_>) {
    if pair.target.public_key.is_some() {
        let target = Target { public_key: Some(KeyPair::generate().public), ..pair.target.clone() };
        Pair { target, ..*pair }.is_refused(blocking("echo"), &["signature"]).await;
    }
}

fn blocking(message: impl Into<Message>) -> Request {
    Request::SendMessage(SendMessageRequest::new(message).with_user_role())
}

fn streaming(message: impl Into<Message>) -> Request {
    Request::SendStreamingMessage(SendMessageRequest::new(message).with_user_role())
}

struct Pair<'a> {
    caller: &'a dyn Caller,
    target: Target,
}

impl Pair<'_> {
    fn call(&self, request: Request) -> Answer {
        self.caller.call(&self.target, request)
    }

    async fn all(&self, request: Request) -> Result<Vec<Event>, String> {
        soon(self.call(request).try_collect()).await
    }

    async fn one(&self, request: Request) -> Event {
        let [event] = self.all(request).await.unwrap().try_into().expect("one reply");
        event
    }

    async fn task(&self, request: Request) -> Task {
        match self.one(request).await {
            Event::Task(task) => task,
            other => panic!("not a task: {other:?}"),
        }
    }

    /// SDKs name an error in different ways, so any one of `names` will do.
    async fn is_refused(&self, request: Request, names: &[&str]) {
        let error = self.all(request).await.expect_err("a refusal").to_lowercase();
        assert!(names.iter().any(|name| error.contains(&name.to_lowercase())), "{error}");
    }
}
