//! The load generator: callers that each send their next request when the last is answered.

mod caller;
mod check;
mod http;

use std::{
    process,
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::{task::JoinSet, time::timeout};

use self::caller::Caller;
use crate::{cores::cpu_time, server::Server, workload::Workload};

/// What one run does.
pub struct Plan {
    pub workload: Workload,
    pub connections: u16,
    /// How long new requests are started for. Each caller sends at least one.
    pub duration: Duration,
    /// How much longer the last requests may take.
    pub limit: Duration,
}

/// What one run measured.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Requests answered, or for a stream, chunks received.
    pub count: u64,
    pub elapsed: Duration,
    pub server_cpu: Duration,
    pub load_cpu: Duration,
    pub p50: Duration,
    pub p99: Duration,
}

/// Warms the server up and measures it. Gives nothing if that goes past the plan's limit.
pub async fn run(plan: &Plan, server: &Server) -> Result<Option<Sample>> {
    let warm_up = Plan { workload: plan.workload.warm_up(), duration: plan.duration / 5, ..*plan };
    let both = async {
        measure(&warm_up, server).await?;
        measure(plan, server).await
    };
    timeout(warm_up.duration + plan.duration + plan.limit, both).await.ok().transpose()
}

async fn measure(plan: &Plan, server: &Server) -> Result<Sample> {
    let mut callers = Vec::new();
    for _ in 0..plan.connections {
        callers.push(Caller::connect(server.address, plan.workload).await?);
    }

    let (server_before, load_before) = (cpu_time(server.pid())?, cpu_time(process::id())?);
    let started = Instant::now();
    let deadline = started + plan.duration;
    let mut running: JoinSet<_> =
        callers.into_iter().map(|caller| call_until(deadline, caller)).collect();
    let mut latencies = Vec::new();
    while let Some(finished) = running.join_next().await {
        latencies.append(&mut finished??);
    }
    let elapsed = started.elapsed();
    let server_cpu = cpu_time(server.pid())? - server_before;
    let load_cpu = cpu_time(process::id())? - load_before;

    latencies.sort_unstable();
    let percentile = |percent: usize| latencies[(latencies.len() * percent).div_ceil(100) - 1];
    let count_each = match plan.workload {
        Workload::Stream { chunks } => u64::from(chunks),
        _ => 1,
    };
    let count = latencies.len() as u64 * count_each;
    Ok(Sample { count, elapsed, server_cpu, load_cpu, p50: percentile(50), p99: percentile(99) })
}

async fn call_until(deadline: Instant, mut caller: Caller) -> Result<Vec<Duration>> {
    let mut latencies = vec![caller.call().await?];
    while Instant::now() < deadline {
        latencies.push(caller.call().await?);
    }
    Ok(latencies)
}
