//! An agent that keeps recent telemetry, and reports the readings that stand out when it is asked.
//! At a new anomaly it acts by itself: once an operator approves, it tells the device to stop.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use a2akit::{json, prelude::*};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The caller as which each telemetry message starts a task.
const SENSORS: &str = "sensors";
const APPROVAL_TIME: Duration = Duration::from_secs(3600);
const KEPT_READINGS: usize = 100;
const MAX_SERIES: usize = 10_000;
const MAX_NAME_BYTES: usize = 100;
/// Fewer readings than this say nothing about what is usual.
const ENOUGH_READINGS: usize = 8;
/// How many typical deviations from the median make an anomaly.
const THRESHOLD: f64 = 6.0;

/// The agent, which reads the telemetry under a topic filter. A topic's last level names the device.
pub fn server(filter: &str) -> A2AServer {
    let telemetry = Arc::<Telemetry>::default();
    let workflow = workflow_fn(move |flow| {
        let telemetry = telemetry.clone();
        async move {
            match flow.topic().filter(|_| flow.caller().name() == Some(SENSORS)) {
                Some(topic) => react(&flow, &telemetry, topic).await,
                None => report(&flow, &telemetry).await,
            }
        }
    });
    A2AServer::new(workflow, card()).on_topic(filter, SENSORS)
}

async fn react(flow: &Workflow, telemetry: &Telemetry, topic: &str) -> Result<()> {
    let device = topic.rsplit('/').next().unwrap_or_default();
    let record = flow.step("record", |_| async { Ok(telemetry.record(device, flow.text())) });
    let anomalies = record.await?;
    if anomalies.is_empty() {
        return Ok(());
    }
    let approval = flow.approval("approve", format!("Stop {device}")).details(json!(anomalies));
    if approval.by_operator().within(APPROVAL_TIME).await? {
        let command = json!({"command": "stop", "device": device}).to_string();
        flow.step("stop", |_| flow.context().publish_event(command.clone())).retries(5).await?;
        flow.artifact("command", command).await?;
    }
    Ok(())
}

async fn report(flow: &Workflow, telemetry: &Telemetry) -> Result<()> {
    let question = format!("{:.1000}", flow.text());
    let diagnosis = flow.step("diagnose", |_| async { Ok(telemetry.diagnose(&question)) });
    let (readings, anomalies) = diagnosis.await?;
    if readings == 0 {
        return flow.fail("No telemetry has arrived yet.").await;
    }
    let mut report = format!("Anomalies in the last {readings} readings: {}", anomalies.len());
    for Anomaly { device, metric, value, usual } in &anomalies {
        report += &format!("\n{device}: {metric} reached {value}, and is usually {usual}");
    }
    flow.artifact("diagnosis", [Part::text(report), json!({ "anomalies": anomalies }).into()]).await
}

fn card() -> AgentCard {
    let skill = AgentSkill::new(
        "device-diagnostics",
        "Device Diagnostics",
        "Reports telemetry that stands out from its recent past",
    )
    .tags(["iot", "telemetry", "anomalies"])
    .examples(["Is anything wrong?", "How is press-1?"]);
    AgentCard::new("IoT Operations Agent", "Watches a factory's telemetry", "1.2.3").skill(skill)
}

/// The latest readings, by device and metric.
#[derive(Default)]
struct Telemetry(Mutex<BTreeMap<(String, String), VecDeque<f64>>>);

impl Telemetry {
    fn series(&self) -> MutexGuard<'_, BTreeMap<(String, String), VecDeque<f64>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes each number of a JSON object as a metric's reading, and ignores everything else.
    /// Gives the metrics in which nothing stood out until now.
    fn record(&self, device: &str, payload: &str) -> Vec<Anomaly> {
        let mut anomalies = Vec::new();
        // Unlike serde_json's own reader, this one lets no payload nest past its limit.
        let Ok(Value::Object(fields)) = a2akit::json::value(payload) else { return anomalies };
        let mut series = self.series();
        for (metric, value) in
            fields.into_iter().filter_map(|(metric, value)| Some((metric, value.as_f64()?)))
        {
            let has_room =
                series.len() < MAX_SERIES && device.len().max(metric.len()) <= MAX_NAME_BYTES;
            let key = (device.to_owned(), metric.clone());
            if has_room || series.contains_key(&key) {
                let readings = series.entry(key).or_default();
                let was_normal = outlier(readings).is_none();
                readings.push_front(value);
                readings.truncate(KEPT_READINGS);
                if let Some((value, usual)) = outlier(readings).filter(|_| was_normal) {
                    anomalies.push(Anomaly { device: device.to_owned(), metric, value, usual });
                }
            }
        }
        anomalies
    }

    /// How many readings there are of the devices that the question names, or else of all, and what
    /// stands out among them.
    fn diagnose(&self, question: &str) -> (usize, Vec<Anomaly>) {
        let series = self.series();
        let is_part_of_name = |it: char| it.is_ascii_alphanumeric() || "-_".contains(it);
        let is_named = |device: &str| {
            question.split(|it| !is_part_of_name(it)).any(|word| word.eq_ignore_ascii_case(device))
        };
        let names_any = series.keys().any(|(device, _)| is_named(device));
        let chosen = || series.iter().filter(|((device, _), _)| !names_any || is_named(device));
        let anomalies = chosen().filter_map(|((device, metric), readings)| {
            outlier(readings).map(|(value, usual)| Anomaly {
                device: device.clone(),
                metric: metric.clone(),
                value,
                usual,
            })
        });
        (chosen().map(|(_, readings)| readings.len()).sum(), anomalies.collect())
    }
}

#[derive(Serialize, Deserialize)]
struct Anomaly {
    device: String,
    metric: String,
    value: f64,
    usual: f64,
}

/// The reading that is furthest from the median, and the median, if it is far enough. Medians are
/// used because the anomaly itself would drag a mean along.
fn outlier(readings: &VecDeque<f64>) -> Option<(f64, f64)> {
    let median = |mut values: Vec<f64>| {
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied().filter(|_| values.len() >= ENOUGH_READINGS)
    };
    let usual = median(readings.iter().copied().collect())?;
    let deviation = |value: &f64| (value - usual).abs();
    // A steady metric may still move by a hundredth.
    let typical = median(readings.iter().map(deviation).collect())?.max(usual.abs() / 100.0);
    let worst = readings.iter().copied().max_by(|a, b| deviation(a).total_cmp(&deviation(b)))?;
    (deviation(&worst) > THRESHOLD * typical).then_some((worst, usual))
}
