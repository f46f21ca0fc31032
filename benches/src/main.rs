//! Runs the scripted agent on a2akit, on the official Rust SDK and on bare axum, in turns, and
//! prints a Markdown table of the results.

mod cores;
mod load;
mod measure;
mod report;
mod server;
mod workload;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Parser;

use crate::{
    cores::Cores,
    load::Plan,
    report::{Outcome, Series},
    server::{Contender, Server},
    workload::Workload,
};

/// Benchmarks a2akit beside the official Rust SDK and bare axum. Needs Linux and two cores.
#[derive(Parser)]
struct Args {
    /// Any of echo, task, get-task, stream-N (N chunks) and echo-Nmib.
    #[arg(
        short,
        long,
        value_delimiter = ',',
        default_value = "echo,task,get-task,stream-100,stream-1000,stream-10000,stream-100000,echo-8mib"
    )]
    workloads: Vec<Workload>,
    /// The first is compared with each of the others.
    #[arg(short, long, value_delimiter = ',', default_value = "a2akit,peer,floor")]
    servers: Vec<Contender>,
    /// How many times each server runs each workload.
    #[arg(short, long, default_value = "5", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long a run starts new requests for.
    #[arg(short = 't', long, default_value = "2", value_parser = seconds)]
    seconds: Duration,
    /// How many seconds more its last requests may take.
    #[arg(long, default_value = "30", value_parser = seconds)]
    limit: Duration,
    /// Connections at once [default: 64 for small requests, 1 for streams and large ones].
    #[arg(short, long, value_parser = clap::value_parser!(u16).range(1..))]
    connections: Option<u16>,
    /// Runs this program as a2akit instead of building the scripted example.
    #[arg(long, value_name = "PATH")]
    scripted: Option<PathBuf>,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let mut programs = Vec::new();
    for &contender in &args.servers {
        programs.push(match &args.scripted {
            Some(path) if contender == Contender::A2akit => path.clone(),
            _ => contender.build()?,
        });
    }
    // After the builds, which would otherwise inherit the single core.
    let cores = Cores::claim()?;

    let mut table = Vec::new();
    for &workload in &args.workloads {
        let connections = args.connections.unwrap_or(workload.connections());
        let plan = Plan { workload, connections, duration: args.seconds, limit: args.limit };
        let mut row = vec![Series::default(); programs.len()];
        for round in 0..usize::from(args.rounds) {
            // Another server goes first in each round, so that drift favours none of them.
            for turn in (0..programs.len()).map(|turn| (turn + round) % programs.len()) {
                if row[turn].has_stopped() {
                    continue;
                }
                let server = Server::start(&programs[turn], &cores).await?;
                let (name, pid) = (args.servers[turn], server.pid());
                eprint!("{workload}, round {}, {name} (pid {pid}): ", round + 1);
                let outcome = match load::run(&plan, &server).await {
                    Ok(Some(sample)) => Outcome::Measured(sample),
                    Ok(None) => Outcome::TooSlow(args.limit),
                    Err(error) => Outcome::Failed(format!("{error:#}")),
                };
                eprintln!("{outcome}");
                row[turn].push(outcome);
            }
        }
        table.push((workload, row));
    }

    print!("{}", report::markdown(&args.servers, &table));
    let failed = table.iter().flat_map(|(_, row)| row).any(Series::has_failed);
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
