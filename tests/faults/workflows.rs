//! The same faults, with workflows that call each other through a broker's directory.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use a2akit::{Approval, Broker, prelude::*};
use a2akit_tests::soon;
use fastrand::Rng;
use futures::future::join_all;
use tokio::sync::RwLock;

use crate::cluster::Cluster;
use crate::replica::Program;
use crate::{schedule, settings};

const ADDRESS: &str = "com.example/demo/steps";
const CALLERS: usize = 8;
/// Each script, with the answers that are right.
const SCRIPTS: [(&str, &[&str]); 7] = [
    ("steps 12 100", &["12"]),
    ("steps 40 0", &["40"]),
    ("fan 8 600", &["8"]),
    ("once 800", &["done", "unknown"]),
    ("nap 1300", &["ok"]),
    ("ask", &["forty-two"]),
    ("approve", &["approved"]),
];

#[tokio::test(flavor = "multi_thread")]
async fn every_workflow_completes_under_its_first_id_and_repeats_no_finished_step() {
    let (mut rng, faults) = settings();
    let (broker, folder) =
        (Broker::start("127.0.0.1:0").await.unwrap(), tempfile::tempdir().unwrap());
    let effects = folder.path().join("effects");
    let program = Path::new(env!("CARGO_BIN_EXE_scripted-agent")).with_file_name("examples/steps");
    assert!(program.exists(), "run `cargo build --workspace --example steps` first");
    let cluster = Cluster::start(|balancer_url| Program {
        path: program.clone(),
        options: vec![
            format!("--broker={}", broker.url()),
            format!("--public-url={balancer_url}"),
            format!("--effects={}", effects.display()),
            "--token=oncall=secret".into(),
            "--operator=oncall".into(),
            "--peer-token=secret".into(),
        ],
    })
    .await;
    let url = cluster.balancer.url();
    let builder = A2AClient::builder().bearer_token(&url, "secret").retries(40);
    let client = builder.resume_timeout(Duration::from_secs(100)).connect(&url).await.unwrap();

    let (began, is_over, sent) = (Instant::now(), AtomicBool::new(false), Mutex::new(Vec::new()));
    // Each scenario holds it for reading, so whoever gets it for writing has outwaited them all.
    let running = RwLock::new(());
    let caller = async |mut rng: Rng| {
        while !is_over.load(Relaxed) {
            let _running = running.read().await;
            let (script, answers) = SCRIPTS[rng.usize(..SCRIPTS.len())];
            let script = format!("{script} {}", Id::random());
            let texts: Vec<_> = (0..rng.usize(1..=3))
                .map(|depth| format!("call {ADDRESS} ").repeat(depth) + &script)
                .collect();
            soon(converse(&client, &texts, answers)).await;
            sent.lock().unwrap().extend(texts);
        }
    };
    let callers = join_all((0..CALLERS).map(|_| caller(rng.fork())));
    let harm = async {
        for round in schedule::rounds(faults, &mut rng) {
            println!("{:.1?}: {round:?}", began.elapsed());
            join_all(round.iter().map(|fault| cluster.suffer(fault))).await;
            // The next fault waits for this, or its restarts could mend what is stuck.
            drop(running.write().await);
            cluster.assert_no_replica_has_crashed().await;
        }
        is_over.store(true, Relaxed);
    };
    tokio::join!(callers, harm);

    let (tasks, mut sent) = (all_tasks(&client).await, sent.into_inner().unwrap());
    let mut received: Vec<_> = tasks.iter().map(|task| task.history[0].text()).collect();
    received.sort();
    sent.sort();
    assert_eq!(received, sent, "each message and each call makes one task");
    let repeats = check_effects(&std::fs::read_to_string(effects).unwrap(), &tasks);
    let (took, tasks) = (began.elapsed(), tasks.len());
    println!("{faults} faults in {took:.1?}: {tasks} tasks, {repeats} interrupted steps ran again");
}

/// Sends the last text, which leads to all the others, and answers whatever is asked.
async fn converse(client: &A2AClient, texts: &[String], answers: &[&str]) {
    let mut message = Message::user(&texts[texts.len() - 1]);
    let (mut task_ids, mut seen) = (HashSet::new(), HashSet::new());
    let mut is_approved = false;
    let task = loop {
        let mut events = send(client, message).await;
        while let Some(event) = events.try_next().await.unwrap() {
            task_ids.extend(event.task_id().cloned());
            let id = match &event {
                Event::ArtifactUpdate(update) => Some(update.artifact.artifact_id.clone()),
                Event::StatusUpdate(it) => {
                    it.status.message.as_ref().map(|it| it.message_id.clone())
                }
                _ => None,
            };
            assert!(id.is_none_or(|id| seen.insert(id)), "{texts:?}: {event:?} came twice");
            // A peer's approval does not pass up to its caller. Its operator goes to its task.
            if event.text().contains("operator") && texts.len() > 1 && !is_approved {
                is_approved = true;
                drop(send(client, approval_of(client, &texts[0]).await).await);
            }
        }
        let task = events.into_task().unwrap();
        message = match task.state() {
            TaskState::InputRequired => Message::user("forty-two").task_id(&task.id),
            TaskState::AuthRequired => Approval::pending(&task)[0].approve(&task.id),
            _ => break task,
        };
    };
    assert_eq!(task.state(), TaskState::Completed, "{:#?}", client.get_task(&task.id).await);
    assert!(answers.contains(&&*task.text()), "{task:#?}");
    assert_eq!(task_ids.len(), 1, "{texts:?}");
}

/// A replica that was taken for dead may not know whether it stored a message. A repeat finds out.
async fn send(client: &A2AClient, message: Message) -> EventStream {
    let client = client.with_idempotency_key(Id::random().as_str());
    loop {
        match client.stream(message.clone()).await {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => continue,
            sent => return sent.unwrap_or_else(|error| panic!("{message:?}: {error:?}")),
        }
    }
}

async fn approval_of(client: &A2AClient, text: &str) -> Message {
    let waiting = ListTasksRequest { status: TaskState::AuthRequired, ..Default::default() };
    let tasks = client.list_tasks(waiting).await.unwrap().tasks;
    let task = tasks.iter().find(|task| task.history[0].text() == text).unwrap();
    Approval::pending(task)[0].approve(&task.id)
}

async fn all_tasks(client: &A2AClient) -> Vec<Task> {
    let (mut tasks, mut token) = (Vec::new(), String::new());
    loop {
        let page = client.list_tasks(ListTasksRequest::default().page_token(token)).await.unwrap();
        tasks.extend(page.tasks);
        token = page.next_page_token;
        if token.is_empty() {
            return tasks;
        }
    }
}

/// Gives how many steps ran again, which only an interrupted one may.
fn check_effects(effects: &str, tasks: &[Task]) -> usize {
    let mut steps_by_task: HashMap<&str, Vec<&str>> = HashMap::new();
    let mut keys = HashMap::new();
    for line in effects.lines() {
        let [task, step, key] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        assert_eq!(*keys.entry((task, step)).or_insert(key), key, "{line}");
        steps_by_task.entry(task).or_default().push(step);
    }
    assert_eq!(keys.values().collect::<HashSet<_>>().len(), keys.len(), "two steps share a key");

    for task in tasks {
        assert_eq!(task.state(), TaskState::Completed, "{task:#?}");
        let mut steps = steps_by_task.remove(task.id.as_str()).unwrap_or_default();
        let text = task.history[0].text();
        let words: Vec<_> = text.split(' ').collect();
        let numbered = || (0..words[1].parse().unwrap()).map(|it: u32| it.to_string()).collect();
        let expected: Vec<String> = match words[0] {
            "once" => {
                assert!(steps.len() <= 1 && (steps.len() == 1 || task.text() == "unknown"));
                continue;
            }
            "steps" => numbered(),
            "fan" => {
                steps.sort();
                numbered()
            }
            "ask" => vec!["before".into(), "after".into()],
            _ => Vec::new(),
        };
        // A step has finished once the next has begun, so it may follow only itself.
        steps.dedup();
        assert_eq!(steps, expected, "{text}");
    }
    assert_eq!(steps_by_task, HashMap::new(), "steps ran for tasks that do not exist");
    effects.lines().count() - keys.len()
}
