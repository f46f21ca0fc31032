//! Calls over MQTT to a single agent and to a pool, while the broker restarts and agents on the memory
//! store are deployed and killed. Runs are counted at the executor.
//!
//! `A2A_FAULTS` sets how many faults there are, and `A2A_FAULT_SEED` their order and the calls' durations.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use a2akit::calls::CallTimeouts;
use a2akit::prelude::*;
use a2akit::{BrokerOptions, Conversation, RegistrationOptions, ServerHandle};
use a2akit_tests::*;
use fastrand::Rng;
use futures::future::join_all;
use tokio::runtime::Runtime;
use tokio::time::sleep;

on_every_broker!(no_call_runs_twice_and_no_success_is_made_up);

const AGENTS: [&str; 3] = ["single", "member-1", "member-2"];
const CALLERS: u64 = 12;

/// How often each message has run. A message is `KIND MILLISECONDS UNIQUE-NAME`.
type Runs = Arc<Mutex<HashMap<String, usize>>>;

fn executor(runs: Runs) -> impl AgentExecutor {
    executor_fn(move |context, events| {
        let text = context.text().to_owned();
        *runs.lock().unwrap().entry(text.clone()).or_default() += 1;
        async move {
            let words: Vec<_> = text.split(' ').collect();
            if words[0] == "stream" {
                events.status(TaskState::Working).await?;
            }
            sleep(Duration::from_millis(words[1].parse()?)).await;
            match words[0] {
                "ask" => events.input_required(text).await,
                "answer" if context.task().is_none() => events.send_message("a new task").await,
                _ => events.send_message(text).await,
            }
        }
    })
}

/// An agent on a runtime of its own, so that dropping it kills it with no goodbye.
struct Process {
    runtime: Option<Runtime>,
    server: Option<ServerHandle>,
}

impl Process {
    async fn start(broker: &BrokerOptions, name: &str, runs: &Runs) -> Self {
        let mut registry =
            RegistrationOptions::new(broker, format!("org/unit/{name}").parse().unwrap());
        if name != "single" {
            registry = registry.pool("workers");
        }
        let server = A2AServer::new(executor(runs.clone()), AgentCard::new(name, "", "1"));
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.unwrap();
        let started = runtime.spawn(server.registry_options(registry).start_without_http()).await;
        Self { runtime: Some(runtime), server: Some(started.unwrap().unwrap()) }
    }

    async fn stop(&mut self) {
        let server = self.server.take().unwrap();
        self.runtime.as_ref().unwrap().spawn(server.shutdown()).await.unwrap();
    }

    fn kill(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            tokio::task::block_in_place(|| drop(runtime));
        }
    }

    async fn until_registered(&self) {
        let mut state = self.server.as_ref().unwrap().registration().unwrap().watch();
        soon(state.wait_for(|state| state.is_registered())).await.unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    BrokerRestart,
    RollingDeploy,
    StopThenStart,
    Crash,
}

/// Sends one message in each of the ways in turn, and gives each with what came of it.
async fn call_until(
    is_over: &AtomicBool,
    client: A2AClient,
    mut rng: Rng,
) -> Vec<(String, Result<String, A2AError>)> {
    let mut outcomes = Vec::new();
    let mut chat = client.conversation();
    while !is_over.load(SeqCst) {
        let kind = if chat.is_waiting() {
            "answer"
        } else {
            chat = client.conversation();
            ["send", "stream", "ask"][rng.usize(..3)]
        };
        let longest = [20, 200, 1500][rng.usize(..3)];
        let text = format!("{kind} {} {}", rng.u64(..longest), Id::random());
        let outcome = soon(send(&mut chat, &text)).await;
        if outcome.is_err() {
            chat = client.conversation();
        }
        outcomes.push((text, outcome));
    }
    outcomes
}

async fn send(chat: &mut Conversation, text: &str) -> Result<String, A2AError> {
    if !text.starts_with("stream") {
        return Ok(chat.ask(text).await?.text().into_owned());
    }
    let mut events = chat.stream(text).await?;
    chunks(&mut events).await?;
    Ok(events.task().unwrap().text().into_owned())
}

async fn no_call_runs_twice_and_no_success_is_made_up(mut broker: TestBroker) {
    let seed = setting("A2A_FAULT_SEED").unwrap_or(15);
    let (mut rng, runs) = (Rng::with_seed(seed), Runs::default());
    // Mosquitto shares no subscription under `$a2a`.
    let options = BrokerOptions::new(broker.url()).topic_prefix("a2a/v1");
    let mut processes = join_all(AGENTS.map(|name| Process::start(&options, name, &runs))).await;

    let directory = Directory::connect(&options).await.unwrap();
    let timeouts = CallTimeouts { first_reply: Duration::from_secs(4), ..CallTimeouts::default() };
    let timeouts = CallTimeouts { stream_idle: timeouts.first_reply, ..timeouts };
    let builder = A2AClient::builder().mqtt_timeouts(timeouts);
    let (is_over, mut callers) = (AtomicBool::new(false), Vec::new());
    for number in 0..CALLERS {
        let agent = Query::agent(AGENTS[number as usize % 2]);
        let client = builder.clone().discover(&directory, agent).await.unwrap();
        callers.push(call_until(&is_over, client, Rng::with_seed(seed + 1 + number)));
    }

    let kinds = [Fault::BrokerRestart, Fault::RollingDeploy, Fault::StopThenStart, Fault::Crash];
    let count = setting("A2A_FAULTS").unwrap_or(8) as usize;
    let mut faults: Vec<_> = kinds.into_iter().cycle().take(count).collect();
    rng.shuffle(&mut faults);
    let cause_faults = async {
        for fault in faults {
            sleep(Duration::from_millis(rng.u64(200..1200))).await;
            // The single agent is hit as often as the pool.
            let index = [0, 0, 1, 2][rng.usize(..4)];
            let successor = Process::start(&options, AGENTS[index], &runs);
            match fault {
                Fault::BrokerRestart => broker.restart().await,
                Fault::RollingDeploy => {
                    let mut old = std::mem::replace(&mut processes[index], successor.await);
                    sleep(Duration::from_millis(rng.u64(..500))).await;
                    old.stop().await;
                }
                Fault::StopThenStart => {
                    processes[index].stop().await;
                    processes[index] = successor.await;
                }
                Fault::Crash => {
                    processes[index].kill();
                    processes[index] = successor.await;
                }
            }
            // Some faults strike before the agents have recovered from the last.
            if rng.bool() {
                join_all(processes.iter().map(Process::until_registered)).await;
            }
        }
        is_over.store(true, SeqCst);
    };
    let (outcomes, ()) = tokio::join!(join_all(callers), cause_faults);

    // Once the agents have stopped, nothing that was sent can still run.
    join_all(processes.iter_mut().map(Process::stop)).await;
    let runs = runs.lock().unwrap();
    let mut tally = BTreeMap::<String, usize>::new();
    for (text, outcome) in outcomes.into_iter().flatten() {
        let runs = runs.get(&text).copied().unwrap_or(0);
        let is_right = match &outcome {
            Ok(reply) => runs == 1 && *reply == text,
            Err(error) => match error.kind() {
                ErrorKind::OutcomeUnknown => runs <= 1 && error.task_id().is_some(),
                ErrorKind::Unreachable | ErrorKind::Unavailable => runs == 0,
                ErrorKind::TaskNotFound => runs == 0 && text.starts_with("answer"),
                _ => false,
            },
        };
        assert!(
            is_right,
            "with A2A_FAULT_SEED={seed}, {text:?} ran {runs} times and gave {outcome:?}"
        );
        let name = outcome.map_or_else(|error| format!("{:?}", error.kind()), |_| "Ok".to_owned());
        *tally.entry(name).or_default() += 1;
    }
    println!("{count} faults, with A2A_FAULT_SEED={seed}: {tally:?}");
    assert!(2 * tally["Ok"] > tally.values().sum(), "most calls must succeed: {tally:?}");
}
