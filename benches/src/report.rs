//! Turns the runs into a Markdown table of medians and ratios.

use std::{fmt, time::Duration};

use crate::{
    load::Sample,
    measure::{Measure, cpu_micros, per_second},
    server::Contender,
    workload::Workload,
};

/// How one run ended.
#[derive(Clone)]
pub enum Outcome {
    Measured(Sample),
    TooSlow(Duration),
    Failed(String),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Where the load's core is the busier, the rate understates the server.
            Self::Measured(sample) => write!(
                f,
                "{}/s, {} CPU µs each; server {:.0}% busy, load {:.0}%",
                rounded(per_second(sample)),
                rounded(cpu_micros(sample)),
                sample.server_cpu.div_duration_f64(sample.elapsed) * 100.0,
                sample.load_cpu.div_duration_f64(sample.elapsed) * 100.0,
            ),
            Self::TooSlow(limit) => write!(f, "over {} s", limit.as_secs_f64()),
            Self::Failed(cause) => write!(f, "failed: {cause}"),
        }
    }
}

/// One server's runs of one workload. The first that is too slow or fails is the last.
#[derive(Clone, Default)]
pub struct Series {
    samples: Vec<Sample>,
    stopped_by: Option<Outcome>,
}

impl Series {
    pub fn push(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Measured(sample) => self.samples.push(sample),
            other => self.stopped_by = Some(other),
        }
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped_by.is_some()
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.stopped_by, Some(Outcome::Failed(_)))
    }

    fn median(&self, measure: Measure) -> String {
        match &self.stopped_by {
            None => rounded(spread(self.samples.iter().map(measure.of))[1]),
            Some(Outcome::Failed(_)) => "failed".to_owned(),
            Some(too_slow) => too_slow.to_string(),
        }
    }

    /// Compares within each round, because a machine's speed drifts between rounds.
    fn advantage_over(&self, other: &Self, measure: Measure) -> String {
        if self.has_stopped() || other.has_stopped() {
            return String::new();
        }
        let rounds = self.samples.iter().zip(&other.samples);
        let [least, median, most] =
            spread(rounds.map(|(first, other)| measure.advantage(first, other))).map(rounded);
        format!("{median}x ({least} to {most})")
    }
}

/// The table, with a row of series for each workload in the order of `servers`.
pub fn markdown(servers: &[Contender], table: &[(Workload, Vec<Series>)]) -> String {
    let mut header = vec!["Work".to_owned(), "Measure".to_owned()];
    header.extend(servers.iter().map(Contender::to_string));
    header.extend(servers.iter().skip(1).map(|other| format!("against {other}")));
    let mut text = line(&header) + "|---|---|" + &"--:|".repeat(header.len() - 2) + "\n";

    for (workload, row) in table {
        for measure in Measure::all_for(*workload) {
            let mut cells = vec![format!("`{workload}`"), measure.name.to_owned()];
            cells.extend(row.iter().map(|series| series.median(measure)));
            cells.extend(row.iter().skip(1).map(|other| row[0].advantage_over(other, measure)));
            text += &line(&cells);
        }
    }
    text + "\nFigures are medians over the rounds, and CPU is the server's. A ratio above 1 means \
            that the first server is ahead; its range over the rounds is in brackets.\n"
}

fn line(cells: &[String]) -> String {
    format!("| {} |\n", cells.join(" | "))
}

/// The least, the median and the greatest of at least one value.
fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    [values[0], values[last / 2].midpoint(values[last.div_ceil(2)]), values[last]]
}

/// Three digits, which is more than the runs agree on.
fn rounded(value: f64) -> String {
    let (value, unit) = match value {
        1e6.. => (value / 1e6, "M"),
        1e4.. => (value / 1e3, "k"),
        _ => (value, ""),
    };
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}{unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(cpu_seconds: &[u64]) -> Series {
        let samples = cpu_seconds.iter().map(|&seconds| {
            let time = Duration::from_secs(seconds);
            let (elapsed, server_cpu, load_cpu, p50, p99) = (time, time, time, time, time);
            Sample { count: 1_000_000, elapsed, server_cpu, load_cpu, p50, p99 }
        });
        Series { samples: samples.collect(), stopped_by: None }
    }

    #[test]
    fn ratios_pair_the_runs_of_a_round_and_favour_the_better_server() {
        let mut slow = series(&[1]);
        slow.push(Outcome::TooSlow(Duration::from_secs(30)));
        let row = vec![series(&[1, 4, 2]), series(&[8, 8, 6]), slow];
        let servers = [Contender::A2akit, Contender::Peer, Contender::Floor];
        let text = markdown(&servers, &[(Workload::Stream { chunks: 9 }, row)]);
        let rows: Vec<_> = text.lines().skip(2).take(2).collect();
        assert_eq!(
            rows,
            [
                "| `stream-9` | CPU µs an event | 2.00 | 8.00 | over 30 s | 3.00x (2.00 to 8.00) |  |",
                "| `stream-9` | events/s | 500k | 125k | over 30 s | 3.00x (2.00 to 8.00) |  |",
            ]
        );
    }
}
