//! A call over MQTT runs once, whatever happens to its agent and its broker meanwhile.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use a2akit::calls::CallTimeouts;
use a2akit::prelude::*;
use a2akit::storage::SqlStorage;
use a2akit::{
    Authenticator, BrokerOptions, Caller, RegistrationOptions, RegistrationState, ServerHandle,
};
use a2akit_tests::*;
use futures::future::join_all;
use reqwest::header::HeaderMap;
use tokio::sync::watch;

on_every_broker!(
    the_old_process_answers_what_it_has_taken_in_a_rolling_deploy,
    a_process_that_is_displaced_while_it_stops_finishes_its_stream,
    a_restarted_agent_does_not_run_a_retry_anew,
    a_restarted_agent_does_not_take_an_answer_for_a_new_task,
    an_agent_that_restarts_on_its_database_answers_a_retry,
    a_restart_of_the_broker_repeats_no_call_to_a_pool,
    a_panic_in_an_authenticator_costs_only_that_call,
);

/// Records what agents run, and holds each turn until it is opened.
#[derive(Clone, Default)]
struct Work {
    runs: Arc<Mutex<Vec<String>>>,
    is_open: watch::Sender<bool>,
}

impl Work {
    /// An agent that asks a question if it is told to, and otherwise answers with its name.
    fn agent(&self, name: &'static str) -> A2AServer {
        let work = self.clone();
        let executor = executor_fn(move |context, events| {
            let work = work.clone();
            async move {
                work.runs.lock().unwrap().push(format!("{name}: {}", context.text()));
                match context.text() {
                    "ask" => return events.input_required("?").await,
                    "stream" => events.status(TaskState::Working).await?,
                    _ => {}
                }
                work.is_open.subscribe().wait_for(|is_open| *is_open).await?;
                events.send_message(name).await
            }
        });
        A2AServer::new(executor, AgentCard::new("Worker", "", "1"))
    }

    fn runs(&self) -> Vec<String> {
        let mut runs = self.runs.lock().unwrap().clone();
        runs.sort();
        runs
    }

    async fn has_begun(&self, count: usize) {
        let poll = async {
            while self.runs().len() < count {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        soon(poll).await;
    }

    fn open(&self) {
        self.is_open.send_replace(true);
    }
}

async fn deploy(server: A2AServer, broker_url: String) -> ServerHandle {
    server.registry(broker_url, "org/unit/agent").start_without_http().await.unwrap()
}

async fn client(broker: impl Into<BrokerOptions>) -> A2AClient {
    let directory = Directory::connect(broker).await.unwrap();
    A2AClient::discover(&directory, Query::all()).await.unwrap()
}

async fn reaches(server: &ServerHandle, wanted: RegistrationState) {
    let mut state = server.registration().unwrap().watch();
    soon(state.wait_for(|state| *state == wanted)).await.unwrap();
}

async fn the_old_process_answers_what_it_has_taken_in_a_rolling_deploy(broker: TestBroker) {
    let work = Work::default();
    let old = deploy(work.agent("old"), broker.url()).await;
    let client = client(broker.url()).await;
    let mut chat = client.conversation();
    chat.ask("ask").await.unwrap();
    let mut stream = client.stream("stream").await.unwrap();

    let rolling_deploy = async {
        work.has_begun(3).await;
        let new = deploy(work.agent("new"), broker.url()).await;
        reaches(&old, RegistrationState::StandingBy).await;
        let answer_and_stop = async {
            work.has_begun(5).await;
            tokio::join!(old.shutdown(), async { work.open() });
        };
        let (answered, later, ()) =
            tokio::join!(chat.ask("answer"), client.ask("later"), answer_and_stop);
        assert_eq!([answered.unwrap().text(), later.unwrap().text()], ["old", "new"]);
        new
    };
    let (sent, streamed, _new) =
        tokio::join!(client.ask("send"), chunks(&mut stream), rolling_deploy);
    streamed.unwrap();
    assert_eq!([sent.unwrap().text(), stream.task().unwrap().text()], ["old", "old"]);
    assert_eq!(work.runs(), ["new: later", "old: answer", "old: ask", "old: send", "old: stream"]);
}

async fn a_process_that_is_displaced_while_it_stops_finishes_its_stream(broker: TestBroker) {
    let old = deploy(scripted::server(), broker.url()).await;
    let mut state = old.registration().unwrap().watch();
    let mut stream = client(broker.url()).await.stream("stream 400 5").await.unwrap();
    let successor = async {
        state.wait_for(|state| *state == RegistrationState::Stopped).await.unwrap();
        deploy(scripted::server(), broker.url()).await
    };
    let (read, (), _new) = tokio::join!(chunks(&mut stream), old.shutdown(), successor);
    assert_eq!(read.unwrap().concat(), counted(400).concat());
}

/// Sends a message whose reply is lost, and replaces its agent before the retry.
async fn ask_across_a_restart(
    broker: &TestBroker,
    work: &Work,
    agent: impl AsyncFn(&'static str) -> A2AServer,
) -> Result<String, A2AError> {
    let proxy = Proxy::start(broker.address(), |_| Cut::Never).await;
    let old = deploy(agent("old").await, proxy.url().replace("http", "mqtt")).await;
    let directory = Directory::connect(broker.url()).await.unwrap();
    let timeouts = CallTimeouts { first_reply: Duration::from_secs(8), ..CallTimeouts::default() };
    let client = A2AClient::builder().mqtt_timeouts(timeouts).discover(&directory, Query::all());
    let client = client.await.unwrap();
    let restart = async {
        work.has_begun(1).await;
        drop(proxy);
        reaches(&old, RegistrationState::Connecting).await;
        work.open();
        old.shutdown().await;
        deploy(agent("new").await, broker.url()).await
    };
    let (outcome, _new) = tokio::join!(client.ask("send"), restart);
    outcome.map(|reply| reply.text().into_owned())
}

async fn a_restarted_agent_does_not_run_a_retry_anew(broker: TestBroker) {
    let work = Work::default();
    let error = ask_across_a_restart(&broker, &work, async |name| work.agent(name)).await;
    let error = error.unwrap_err();
    let says = format!("the outcome of task {} is unknown", error.task_id().unwrap());
    assert!(
        error.kind() == ErrorKind::OutcomeUnknown && error.message().contains(&says),
        "{error:?}"
    );
    assert_eq!(work.runs(), ["old: send"]);
}

async fn an_agent_that_restarts_on_its_database_answers_a_retry(broker: TestBroker) {
    let (work, store) = (Work::default(), TestStore::sqlite());
    let agent = async |name| {
        work.agent(name).storage(SqlStorage::open(&store.url(), "agent").await.unwrap())
    };
    assert_eq!(ask_across_a_restart(&broker, &work, agent).await.unwrap(), "old");
    assert_eq!(work.runs(), ["old: send"]);
}

async fn a_restarted_agent_does_not_take_an_answer_for_a_new_task(broker: TestBroker) {
    let work = Work::default();
    work.open();
    let old = deploy(work.agent("old"), broker.url()).await;
    let mut chat = client(broker.url()).await.conversation();
    chat.ask("ask").await.unwrap();
    let answer = Message::user("answer").task_id(chat.task_id().unwrap());
    old.shutdown().await;
    let _new = deploy(work.agent("new"), broker.url()).await;

    assert_eq!(chat.ask("answer").await.unwrap_err().kind(), ErrorKind::TaskNotFound);
    let from_another_process = client(broker.url()).await.ask(answer).await;
    assert_eq!(from_another_process.unwrap_err().kind(), ErrorKind::TaskNotFound);
    assert_eq!(work.runs(), ["old: ask"]);
}

async fn a_restart_of_the_broker_repeats_no_call_to_a_pool(mut broker: TestBroker) {
    // Mosquitto shares no subscription under `$a2a`.
    let (work, options) =
        (Work::default(), BrokerOptions::new(broker.url()).topic_prefix("a2a/v1"));
    let mut members = Vec::new();
    for name in ["a", "b", "c"] {
        let address = format!("org/unit/{name}").parse().unwrap();
        let registry = RegistrationOptions::new(&options, address).pool("workers");
        members
            .push(work.agent(name).registry_options(registry).start_without_http().await.unwrap());
    }
    let client = client(options).await;
    let calls = join_all((0..12).map(|number| client.ask(number.to_string())));
    let restart = async {
        work.has_begun(12).await;
        broker.restart().await;
        work.open();
    };
    let (replies, ()) = tokio::join!(calls, restart);
    let replies = replies.into_iter().enumerate();
    let mut answered: Vec<_> =
        replies.map(|(number, reply)| format!("{}: {number}", reply.unwrap().text())).collect();
    answered.sort();
    assert_eq!(work.runs(), answered);
}

struct Fragile;

#[async_trait]
impl Authenticator for Fragile {
    async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller, A2AError> {
        Ok(Caller::new(headers["x-name"].to_str().unwrap()))
    }

    fn describe(&self, _: &mut AgentCard) {}
}

async fn a_panic_in_an_authenticator_costs_only_that_call(broker: TestBroker) {
    let server = deploy(scripted::server().authenticator(Fragile), broker.url()).await;
    let mut state = server.registration().unwrap().watch();
    state.mark_unchanged();
    let nameless = client(broker.url()).await;
    assert_eq!(nameless.ask("task").await.unwrap_err().kind(), ErrorKind::Internal);

    let directory = Directory::connect(broker.url()).await.unwrap();
    let named = A2AClient::builder().header("x-name", "one").discover(&directory, Query::all());
    assert_eq!(named.await.unwrap().ask("task").await.unwrap().text(), "ok");
    assert!(!state.has_changed().unwrap());
}
