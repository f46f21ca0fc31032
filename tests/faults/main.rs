//! Three replicas on one PostgreSQL, under load, while each of the four is killed, stopped or paused,
//! and the database's clock is stepped.
//!
//! `A2A_FAULTS` is the number of faults, by default one of each kind, and 200 in the long form.
//! `A2A_FAULT_SEED` repeats a run's faults and its order of scenarios, though not their timing.

mod audit;
mod callers;
mod cluster;
mod load;
mod receiver;
mod record;
mod replica;
mod scenarios;
mod schedule;
mod sighting;
mod story;
mod wire;
mod workflows;

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::future::join_all;

use a2akit_tests::setting;
use callers::Callers;
use cluster::Cluster;
use load::Load;
use receiver::Receiver;
use record::Record;
use replica::Program;
use schedule::Harm;

const REPLICAS: usize = 3;
const LEASE: Duration = Duration::from_millis(1500);

/// The run's source of chance, and its number of faults.
fn settings() -> (Rng, usize) {
    let seed = setting("A2A_FAULT_SEED").unwrap_or_else(|| fastrand::u32(..).into());
    let faults = setting("A2A_FAULTS").map_or(schedule::KINDS.len(), |faults| faults as usize);
    println!("A2A_FAULT_SEED={seed} A2A_FAULTS={faults}");
    (Rng::with_seed(seed), faults)
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_shown_is_lost_and_every_task_ends_once() {
    let (mut rng, faults) = settings();
    let began = Instant::now();
    let program = |_: &str| Program {
        path: env!("CARGO_BIN_EXE_scripted-agent").into(),
        options: vec!["--open-task-list".into(), "--allow-webhook-host=127.0.0.1".into()],
    };

    let record = Arc::new(Record::default());
    let (cluster, receiver) =
        (Cluster::start(program).await, Receiver::start(record.clone()).await);
    let callers = Arc::new(Callers::new(&cluster, receiver.url(), record.clone()).await);
    let load = Load::start(callers.clone(), rng.fork());
    load.until_each_scenario_has_begun().await;

    for round in schedule::rounds(faults, &mut rng) {
        println!("{:.1?}: {round:?}", began.elapsed());
        let failed_before = audit::failed_tasks(&callers).await;
        for fault in round.iter().filter(|fault| matches!(fault.harm, Harm::Kill)) {
            scenarios::leave_running(&callers, fault.replica).await;
        }
        join_all(round.iter().map(|fault| cluster.suffer(fault))).await;
        // The next fault waits for all this, or its restarts could mend what is stuck.
        tokio::join!(load.until_present_scenarios_end(), audit::recovery(&callers));
        if !round.iter().any(|fault| fault.harm.may_fail_tasks()) {
            assert_eq!(audit::failed_tasks(&callers).await, failed_before, "tasks have failed");
        }
        cluster.assert_no_replica_has_crashed().await;
        record.assert_no_violation();
    }

    load.stop().await;
    audit::everything(&callers).await;
    cluster.assert_no_replica_has_crashed().await;
    println!("{faults} faults in {:.1?}: {:#?}", began.elapsed(), record.counts());
    record.assert_no_violation();
    if faults >= schedule::KINDS.len() {
        audit::assert_all_was_exercised(&record);
    }
}
