//! Times durable steps beside Restate, DBOS and LangGraph, in turns.
//!
//! A run is 10 trivial steps, each synced before the next. We and Restate are called over HTTP. DBOS
//! and LangGraph are libraries, and are called inside their own process.
//!
//! Restate asks GitHub for its latest release at each start, even with its telemetry off. To prevent
//! that, run the built program in a network namespace that has only loopback.
//!
//! ```sh
//! .ci/suites durable_peers
//! cargo run --release -p a2akit-benches --example durable
//! ```

mod contenders;

use a2akit::Result;
use a2akit_tests::{TestPostgres, setting};
use clap::Parser;

use contenders::{Contender, Store};

const STEPS: u32 = 10;
const SECONDS: u64 = 3;
const AT_ONCE: [usize; 2] = [1, 64];
const CONTENDERS: [(&str, Contender); 8] = [
    ("a2akit, SQLite", Contender::A2akit(Store::Sqlite)),
    ("a2akit, PostgreSQL", Contender::A2akit(Store::Postgres)),
    ("Restate, Node SDK", Contender::Restate),
    ("DBOS in TypeScript, PostgreSQL", Contender::DbosTypeScript),
    ("DBOS in Python, SQLite", Contender::Python("dbos", Store::Sqlite)),
    ("DBOS in Python, PostgreSQL", Contender::Python("dbos", Store::Postgres)),
    ("LangGraph, SQLite", Contender::Python("langgraph", Store::Sqlite)),
    ("LangGraph, PostgreSQL", Contender::Python("langgraph", Store::Postgres)),
];

fn main() -> Result<()> {
    // With options, this program is the agent that it measures.
    if std::env::args().len() > 1 { serve() } else { compare() }
}

#[tokio::main]
async fn serve() -> Result<()> {
    a2akit_examples::steps::Args::parse().serve().await
}

#[tokio::main(flavor = "current_thread")]
async fn compare() -> Result<()> {
    let postgres = TestPostgres::start().await;
    let mut figures = CONTENDERS.map(|_| AT_ONCE.map(|_| Vec::new()));
    for _ in 0..setting("A2A_BENCH_ROUNDS").unwrap_or(3).max(1) {
        for ((name, contender), figures) in CONTENDERS.iter().zip(&mut figures) {
            for (at_once, figures) in AT_ONCE.into_iter().zip(figures) {
                let figure = contender.steps_per_second(at_once, &postgres).await?;
                eprintln!("{name}, {at_once} at once: {figure:.0}");
                figures.push(figure);
            }
        }
    }

    let medians = figures.map(|figures| figures.map(median));
    let peers = || {
        let all = CONTENDERS.iter().zip(&medians);
        all.filter(|((_, contender), _)| !matches!(contender, Contender::A2akit(_)))
    };
    let best = [0, 1].map(|column| peers().map(|(_, row)| row[column]).fold(0.0, f64::max));
    println!("| Steps a second | One run at a time | 64 at once |\n|---|--:|--:|");
    for ((name, _), row) in CONTENDERS.iter().zip(medians) {
        let [one, many] = [0, 1].map(|it| format!("{:.0} ({:.1}x)", row[it], row[it] / best[it]));
        println!("| {name} | {one} | {many} |");
    }
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
