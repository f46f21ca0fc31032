//! One agent's metrics. No label's value comes from a caller.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use a2akit_core::{ErrorKind, Operation, TaskState};
use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};

use crate::handler::Binding;

const CALLS: &str = "a2a_calls_total";
const CALL_SECONDS: &str = "a2a_call_duration_seconds";
const REFUSALS: &str = "a2a_credentials_refused_total";
const TASK_STATES: &str = "a2a_task_states_total";
const TURNS: &str = "a2a_turns_running";
const TURN_SECONDS: &str = "a2a_turn_duration_seconds";
const STREAMS: &str = "a2a_streams_open";
const POSTS: &str = "a2a_webhook_posts_total";
const GIVEN_UP: &str = "a2a_webhooks_given_up_total";

/// How a call has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    Failed(ErrorKind),
    /// The caller hung up before its answer.
    Abandoned,
}

impl Outcome {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Done => "OK",
            Self::Failed(kind) => kind.reason(),
            Self::Abandoned => "ABANDONED",
        }
    }
}

/// The series that each request touches are looked up once, as a recorder takes a lock for that.
pub(crate) struct Meters {
    agent: Arc<str>,
    done_calls: [[OnceLock<Counter>; Binding::COUNT]; Operation::ALL.len()],
    call_seconds: [OnceLock<Histogram>; Operation::ALL.len()],
    task_states: [OnceLock<Counter>; TaskState::AuthRequired as usize + 1],
    turns: Gauge,
    turn_seconds: Histogram,
    streams: Gauge,
}

impl Meters {
    pub(crate) fn new(agent: &str) -> Arc<Self> {
        metrics::describe_counter!(CALLS, "Calls that have ended. A stream is one call.");
        metrics::describe_histogram!(CALL_SECONDS, "How long calls took, a stream to its end.");
        metrics::describe_counter!(REFUSALS, "Credentials that were missing or not accepted.");
        metrics::describe_counter!(TASK_STATES, "How often a task has entered each state.");
        metrics::describe_gauge!(TURNS, "Turns that run, or wait behind an earlier one.");
        metrics::describe_histogram!(TURN_SECONDS, "How long turns took, with their waiting.");
        metrics::describe_gauge!(STREAMS, "Streams that are open.");
        metrics::describe_counter!(POSTS, "Posts to webhooks. Each retry is one.");
        metrics::describe_counter!(GIVEN_UP, "How often a webhook was left with events unposted.");
        let agent = Arc::<str>::from(agent);
        Arc::new(Self {
            done_calls: Default::default(),
            call_seconds: Default::default(),
            task_states: Default::default(),
            turns: gauge!(TURNS, "agent" => agent.clone()),
            turn_seconds: histogram!(TURN_SECONDS, "agent" => agent.clone()),
            streams: gauge!(STREAMS, "agent" => agent.clone()),
            agent,
        })
    }

    pub(super) fn count_call(
        &self,
        operation: Operation,
        binding: Binding,
        outcome: Outcome,
        took: Duration,
    ) {
        let calls = || {
            counter!(CALLS, "agent" => self.agent.clone(), "operation" => operation.name(),
                "binding" => binding.name(), "outcome" => outcome.name())
        };
        let seconds = || histogram!(CALL_SECONDS, "agent" => self.agent.clone(), "operation" => operation.name());
        self.call_seconds[operation as usize].get_or_init(seconds).record(took);
        let done = &self.done_calls[operation as usize][binding as usize];
        if outcome == Outcome::Done {
            done.get_or_init(calls).increment(1);
        } else {
            calls().increment(1);
        }
    }

    pub(crate) fn count_refusal(&self) {
        counter!(REFUSALS, "agent" => self.agent.clone()).increment(1);
    }

    pub(crate) fn count_state(&self, state: TaskState) {
        let series =
            || counter!(TASK_STATES, "agent" => self.agent.clone(), "state" => state.to_string());
        self.task_states[state as usize].get_or_init(series).increment(1);
    }

    pub(crate) fn count_post(&self, was_taken: bool) {
        let outcome = if was_taken { "delivered" } else { "failed" };
        counter!(POSTS, "agent" => self.agent.clone(), "outcome" => outcome).increment(1);
    }

    pub(crate) fn count_webhook_given_up(&self) {
        counter!(GIVEN_UP, "agent" => self.agent.clone()).increment(1);
    }

    pub(super) fn open_stream(&self) -> Open {
        Open::new(&self.streams)
    }

    pub(super) fn begin_turn(&self) -> RunningTurn {
        let seconds = self.turn_seconds.clone();
        RunningTurn { _open: Open::new(&self.turns), seconds, began: Instant::now() }
    }

    /// Keeps one gauge for each state of the registration, until that stops.
    #[cfg(feature = "mqtt")]
    pub(crate) fn follow(&self, registration: &a2akit_mqtt_registry::Registration) {
        use a2akit_mqtt_registry::RegistrationState;

        const STATE: &str = "a2a_registration_state";
        metrics::describe_gauge!(STATE, "1 for the state of the registration, 0 for the others.");
        let (agent, address) = (self.agent.clone(), registration.address().to_string());
        let show = move |now: &RegistrationState| {
            for &state in RegistrationState::NAMES {
                gauge!(STATE, "agent" => agent.clone(), "address" => address.clone(), "state" => state)
                    .set(u8::from(state == now.name()));
            }
        };
        let mut states = registration.watch();
        show(&states.borrow_and_update());
        tokio::spawn(async move {
            while states.changed().await.is_ok() {
                show(&states.borrow_and_update());
            }
        });
    }
}

/// Holds a gauge one higher while it lives.
pub(super) struct Open(Gauge);

impl Open {
    fn new(gauge: &Gauge) -> Self {
        gauge.increment(1);
        Self(gauge.clone())
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}

pub(super) struct RunningTurn {
    _open: Open,
    seconds: Histogram,
    began: Instant,
}

impl Drop for RunningTurn {
    fn drop(&mut self) {
        self.seconds.record(self.began.elapsed());
    }
}
