//! Starts scenarios at a steady rate, so that callers stuck on one replica leave the others busy.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use a2akit_tests::soon;
use fastrand::Rng;
use futures::FutureExt;
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};

use crate::callers::Callers;
use crate::wire::Miss;
use crate::{REPLICAS, scenarios};

const GAP: Duration = Duration::from_millis(40);
/// Keeps a slow machine from falling ever further behind.
const MOST_AT_ONCE: usize = 64;

#[derive(Default)]
struct Progress {
    begun: usize,
    /// By the order in which they began.
    running: BTreeSet<usize>,
}

pub struct Load {
    progress: watch::Receiver<Progress>,
    stop: oneshot::Sender<()>,
    driver: JoinHandle<()>,
}

impl Load {
    pub fn start(callers: Arc<Callers>, rng: Rng) -> Self {
        let ((report, progress), (stop, stopped)) =
            (watch::channel(Progress::default()), oneshot::channel());
        Self { progress, stop, driver: tokio::spawn(drive(callers, rng, report, stopped)) }
    }

    pub async fn until_each_scenario_has_begun(&self) {
        self.until(|progress| progress.begun >= scenarios::ALL.len()).await;
    }

    pub async fn until_present_scenarios_end(&self) {
        let begun = self.progress.borrow().begun;
        self.until(|progress| progress.running.first().is_none_or(|oldest| *oldest >= begun)).await;
    }

    async fn until(&self, is_reached: impl FnMut(&Progress) -> bool) {
        soon(self.progress.clone().wait_for(is_reached)).await.expect("the load goes on");
    }

    /// Lets the scenarios that have begun finish.
    pub async fn stop(self) {
        drop(self.stop);
        soon(self.driver).await.unwrap();
    }
}

async fn drive(
    callers: Arc<Callers>,
    mut rng: Rng,
    report: watch::Sender<Progress>,
    mut stopped: oneshot::Receiver<()>,
) {
    let (mut deck, mut running) = (Vec::new(), JoinSet::new());
    while (&mut stopped).now_or_never().is_none() {
        tokio::time::sleep(GAP).await;
        std::iter::from_fn(|| running.try_join_next()).for_each(Result::unwrap);
        if running.len() >= MOST_AT_ONCE {
            continue;
        }
        if deck.is_empty() {
            deck.extend(scenarios::ALL);
            rng.shuffle(&mut deck);
        }
        let (scenario, home) = (deck.pop().unwrap(), rng.usize(..REPLICAS));
        let (number, callers, report) = (report.borrow().begun, callers.clone(), report.clone());
        report.send_modify(|progress| {
            progress.begun += 1;
            progress.running.insert(number);
        });
        running.spawn(async move {
            if scenario(&callers, home).await == Err(Miss::Ended) {
                callers.record.violation("a new task was refused as having ended".into());
            }
            report.send_modify(|progress| _ = progress.running.remove(&number));
        });
    }
    running.join_all().await;
}
