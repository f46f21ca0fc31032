//! What callers do. A scenario that loses its first send gives up, and the audit finds its task.

use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::REPLICAS;
use crate::callers::Callers;
use crate::sighting::{CANCELED, COMPLETED, Said, WAITING};
use crate::wire::{Miss, persist};

type Outcome = Result<(), Miss>;
/// It is given the number of the replica at which it begins.
pub type Scenario = for<'a> fn(&'a Callers, usize) -> BoxFuture<'a, Outcome>;

const PACED: &str = "stream 20 25";
const FAST: &str = "stream 200";
/// How long a caller takes over its next step, so that faults fall in between.
const THINKING: Duration = Duration::from_millis(300);

pub const ALL: [Scenario; 15] = [
    |callers, _| task(callers).boxed(),
    |callers, home| echo(callers, home).boxed(),
    |callers, home| stream(callers, home, PACED).boxed(),
    |callers, home| stream(callers, home, FAST).boxed(),
    |callers, home| ask(callers, home, false).boxed(),
    |callers, home| ask(callers, home, true).boxed(),
    |callers, home| ask_and_leave(callers, home).boxed(),
    |callers, home| queue(callers, home, 0).boxed(),
    |callers, home| queue(callers, home, 1).boxed(),
    |callers, home| hold(callers, home).boxed(),
    |callers, home| webhook(callers, home, PACED).boxed(),
    |callers, home| webhook(callers, home, "stream 30").boxed(),
    |callers, home| repeat(callers, home, "task").boxed(),
    |callers, home| repeat(callers, home, "sleep 200").boxed(),
    |callers, home| list(callers, home).boxed(),
];

fn without_waiting(mut params: Value) -> Value {
    params["configuration"]["returnImmediately"] = true.into();
    params
}

/// Makes sure that a replica which is about to be killed has a task to lose.
pub async fn leave_running(callers: &Callers, replica: usize) {
    let params = without_waiting(callers.message("sleep 2000"));
    _ = callers.replica(replica).send(&params, None).await;
}

async fn task(callers: &Callers) -> Outcome {
    let sent = callers.balancer.send(&callers.message("task"), None).await?;
    let got = callers.balancer.get(&sent.id).await?;
    if sent != got {
        callers.record.violation(format!("a send gave {sent:?}, and then a get {got:?}"));
    }
    Ok(())
}

async fn echo(callers: &Callers, home: usize) -> Outcome {
    let key = callers.fresh_id();
    let text = format!("echo {key}");
    let params = callers.message(&text);
    let send = |replica| callers.replica(replica).call("SendMessage", params.clone(), Some(&key));
    let first = persist(&callers.record, &text, |tries| send(home + tries)).await?;
    if let Some(task) = first.get("task") {
        // Only an interrupted echo has a task, which the audit holds it to.
        callers.replica(home).note(task);
        return Ok(());
    }
    let second = send(home + 1).await?;
    if first != second || Said::read(&first["message"]).text != text {
        callers.record.violation(format!("{text} gave {first}, and then {second}"));
    }
    callers.record.count("echoes repeated on another replica");
    Ok(())
}

/// Subscribes away from `home`, again after each cut, until the task has ended.
async fn follow(callers: &Callers, id: &str, home: usize) {
    let subscribe = async |tries| {
        let door = callers.other_than(home, tries);
        door.open("SubscribeToTask", json!({"id": id})).await?.read_to_end().await
    };
    if let Ok(updates) = persist(&callers.record, &format!("following {id}"), subscribe).await {
        callers.record.add("updates followed on another replica", updates);
    }
}

async fn stream(callers: &Callers, home: usize, script: &str) -> Outcome {
    let stream =
        callers.replica(home).open("SendStreamingMessage", callers.message(script)).await?;
    let id = stream.id.clone();
    _ = tokio::join!(stream.read_to_end(), follow(callers, &id, home));
    callers.settled(&id).await.map(drop)
}

async fn ask(callers: &Callers, home: usize, has_webhook: bool) -> Outcome {
    let params = if has_webhook { callers.hooked_message("ask") } else { callers.message("ask") };
    let asked = callers.replica(home).send(&params, None).await?;
    if asked.status.state != WAITING {
        return Ok(());
    }
    // A webhook may still hold the task, if the answer comes at once.
    let thinking = if has_webhook { Duration::ZERO } else { THINKING };
    let answer = async {
        sleep(thinking).await;
        callers.answer(&asked.id, home, !has_webhook).await
    };
    let (task, ()) = tokio::join!(answer, follow(callers, &asked.id, home + 1));
    let task = task?;
    callers.record.add("answers on another replica", (task.status.state == COMPLETED).into());
    if has_webhook { callers.posted(&task).await } else { Ok(()) }
}

/// The audit answers it, after every fault that is still to come.
async fn ask_and_leave(callers: &Callers, home: usize) -> Outcome {
    callers.replica(home).send(&callers.message("ask"), None).await.map(drop)
}

/// Answers a task whose turn still runs, without waiting, this many replicas away from that turn.
async fn queue(callers: &Callers, home: usize, distance: usize) -> Outcome {
    let asked = callers.replica(home).send(&callers.message("linger 1200"), None).await?;
    if asked.status.state != WAITING {
        return Ok(());
    }
    let mut params = without_waiting(callers.message(&callers.fresh_id()));
    params["message"]["taskId"] = asked.id.clone().into();
    let acknowledged = callers.replica(home + distance).send(&params, None).await?;
    // Nothing sends it again, so it has to run whatever happens to the replica that took it.
    let look = async |_| {
        let task = callers.balancer.get(&asked.id).await?;
        if task.status.has_ended() { Ok(()) } else { Err(Miss::Transient) }
    };
    persist(&callers.record, &format!("the turn of {params}"), look).await?;
    callers.record.add("queued messages that ran", (acknowledged.status.state == WAITING).into());
    Ok(())
}

async fn hold(callers: &Callers, home: usize) -> Outcome {
    // Only a cancel ends this task, so the key has to find it if the first answer is lost.
    let (params, key) = (without_waiting(callers.message("hold")), callers.fresh_id());
    let send = |_| callers.replica(home).send(&params, Some(&key));
    let id = persist(&callers.record, "a hold", send).await?.id;
    let cancel = async {
        sleep(THINKING).await;
        let cancel = async |tries| {
            let outcome = callers.other_than(home, tries).cancel(&id).await;
            if tries == 0
                && outcome == Err(Miss::Ended)
                && callers.settled(&id).await?.status.state == CANCELED
            {
                callers.record.violation(format!("the cancel that ended {id} was refused"));
            }
            outcome
        };
        persist(&callers.record, &format!("a cancel of {id}"), cancel).await
    };
    match tokio::join!(cancel, follow(callers, &id, home + 1)).0 {
        Ok(task) if task.status.state == CANCELED => {
            callers.record.count("cancels on another replica")
        }
        Ok(task) => callers.record.violation(format!("a cancel gave {task:?}")),
        Err(_) => {}
    }
    Ok(())
}

async fn webhook(callers: &Callers, home: usize, script: &str) -> Outcome {
    let params = without_waiting(callers.hooked_message(script));
    let id = callers.replica(home).send(&params, None).await?.id;
    callers.posted(&callers.settled(&id).await?).await
}

/// One send to every replica at once, each repeated on the next until it is answered.
async fn repeat(callers: &Callers, home: usize, script: &str) -> Outcome {
    let (params, key) = (&callers.message(script), &callers.fresh_id());
    let sends = (home..home + REPLICAS).map(|first| {
        let send = move |tries| callers.replica(first + tries).send(params, Some(key));
        persist(&callers.record, "a repeated send", send)
    });
    let tasks: Vec<_> = join_all(sends).await.into_iter().collect::<Result<_, _>>()?;
    if tasks.iter().any(|task| *task != tasks[0] || task.status.is_running()) {
        callers.record.violation(format!("one key gave {tasks:?}"));
    }
    callers.record.count("sends repeated on every replica");
    Ok(())
}

async fn list(callers: &Callers, home: usize) -> Outcome {
    callers.balancer.page(json!({"pageSize": 5})).await?;
    let (context, mut sent) = (callers.fresh_id(), Vec::new());
    for replica in home..home + REPLICAS {
        let mut params = callers.message("task");
        params["message"]["contextId"] = context.clone().into();
        sent.push(callers.replica(replica).send(&params, None).await?);
    }
    let listed = callers.list(json!({"contextId": context, "pageSize": 2})).await?;
    if listed.len() != sent.len() || sent.iter().any(|task| !listed.contains(task)) {
        callers.record.violation(format!("a context with {sent:?} lists {listed:?}"));
    }
    callers.record.count("contexts listed across replicas");
    Ok(())
}
