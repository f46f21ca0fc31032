//! The figures that are reported for each workload.

use crate::{load::Sample, workload::Workload};

/// One figure of a run.
#[derive(Clone, Copy)]
pub struct Measure {
    pub name: &'static str,
    pub of: fn(&Sample) -> f64,
    more_is_better: bool,
}

impl Measure {
    /// The figures that say most about `workload`.
    pub fn all_for(workload: Workload) -> Vec<Self> {
        let cost = |name, of| Self { name, of, more_is_better: false };
        let rate = |name| Self { name, of: per_second, more_is_better: true };
        let p50 = cost("p50, ms", |sample| sample.p50.as_secs_f64() * 1e3);
        let p99 = cost("p99, ms", |sample| sample.p99.as_secs_f64() * 1e3);
        match workload {
            Workload::Echo | Workload::Task | Workload::GetTask => {
                vec![cost("CPU µs a request", cpu_micros), rate("requests/s"), p50, p99]
            }
            Workload::Stream { .. } => vec![cost("CPU µs an event", cpu_micros), rate("events/s")],
            Workload::LargeEcho { .. } => {
                vec![cost("CPU ms a request", |sample| cpu_micros(sample) / 1e3), p50]
            }
        }
    }

    /// How many times better `first` is than `other`.
    pub fn advantage(self, first: &Sample, other: &Sample) -> f64 {
        let ratio = (self.of)(first) / (self.of)(other);
        if self.more_is_better { ratio } else { ratio.recip() }
    }
}

/// The server's CPU time for each request or event.
pub fn cpu_micros(sample: &Sample) -> f64 {
    sample.server_cpu.as_secs_f64() * 1e6 / sample.count as f64
}

/// Requests or events a second.
pub fn per_second(sample: &Sample) -> f64 {
    sample.count as f64 / sample.elapsed.as_secs_f64()
}
