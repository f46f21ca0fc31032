//! Drives a workflow's function until it returns, or until all that it does is wait.
//!
//! A wait that cannot end yet stays pending, and so does a step that must end the task. The
//! function is then dropped, so its code never sees an error that it could swallow.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use a2akit_core::{Message, Timestamp};
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::prompt::Prompt;

/// How long a question is held back for other waits that may soon end.
const PROMPT_DELAY: Duration = Duration::from_secs(2);
/// Lets a wait's own timer fire before the one that would suspend the task.
const TIMER_SLACK: Duration = Duration::from_millis(50);

/// What one operation waits for.
#[derive(Clone, Default)]
pub(super) struct Wait {
    /// When the function must run again, if the task is suspended meanwhile.
    pub(super) wake_at: Option<Timestamp>,
    /// Until then the wait is likely to end, so it is cheaper to stay in memory.
    pub(super) stay_until: Option<Instant>,
    pub(super) prompt: Option<Prompt>,
}

/// Why the function is dropped at once.
pub(super) enum Abort {
    /// The task fails, and its caller reads this.
    Fail(Box<Message>),
    /// A test wants to see the workflow go on from its journal.
    SimulatedCrash,
}

/// How a run of the function ended.
pub(super) enum Ending<T> {
    Returned(T),
    /// The waits, in the order in which they began.
    Waiting(Vec<Wait>),
    Aborted(Abort),
}

/// Counts a run's operations, and knows which of them wait.
pub(super) struct Activity {
    /// Nothing would wake the task, so only a prompt ends the run.
    must_stay: bool,
    state: Mutex<State>,
    signal: Arc<Signal>,
}

#[derive(Default)]
struct State {
    operations: usize,
    /// An operation has at most one wait at a time.
    waits: BTreeMap<u64, Wait>,
    next_wait: u64,
    prompts: usize,
    first_prompt_at: Option<Instant>,
    abort: Option<Abort>,
}

/// The function's waker. It remembers a wake-up, because combinators such as `join_all` yield before
/// they have polled all their futures, and a function that is about to go on is not idle.
#[derive(Default)]
struct Signal {
    is_woken: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.task.wake();
    }
}

/// Counts as an operation until it is dropped.
pub(super) struct OperationGuard<'a>(&'a Activity);

impl Drop for OperationGuard<'_> {
    fn drop(&mut self) {
        self.0.state.lock().operations -= 1;
    }
}

struct WaitGuard<'a>(&'a Activity, u64);

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        if state.waits.remove(&self.1).is_some_and(|wait| wait.prompt.is_some()) {
            state.prompts -= 1;
            if state.prompts == 0 {
                state.first_prompt_at = None;
            }
        }
    }
}

impl Activity {
    pub(super) fn new(must_stay: bool) -> Self {
        Self { must_stay, state: Mutex::default(), signal: Arc::default() }
    }

    pub(super) fn begin_operation(&self) -> OperationGuard<'_> {
        self.state.lock().operations += 1;
        OperationGuard(self)
    }

    /// Awaits `until` on behalf of an operation. The task may be suspended meanwhile.
    pub(super) async fn wait<T>(&self, wait: Wait, until: impl Future<Output = T>) -> T {
        let _guard = {
            let mut state = self.state.lock();
            if wait.prompt.is_some() {
                state.prompts += 1;
                state.first_prompt_at.get_or_insert_with(Instant::now);
            }
            let number = state.next_wait;
            state.next_wait += 1;
            state.waits.insert(number, wait);
            WaitGuard(self, number)
        };
        until.await
    }

    /// Has the function dropped. The first reason wins.
    pub(super) async fn abort(&self, reason: Abort) -> Infallible {
        self.state.lock().abort.get_or_insert(reason);
        self.signal.wake_by_ref();
        std::future::pending().await
    }

    /// Once `hurry` is signalled, no wait keeps the function in memory.
    pub(super) async fn drive<T>(
        &self,
        function: impl Future<Output = T>,
        hurry: &CancellationToken,
    ) -> Ending<T> {
        let mut function = pin!(function);
        let mut hurried = pin!(hurry.cancelled());
        let mut timer = pin!(None::<tokio::time::Sleep>);
        let waker = Waker::from(self.signal.clone());
        std::future::poll_fn(|context| {
            self.signal.task.register(context.waker());
            self.signal.is_woken.store(false, Ordering::Release);
            let returned = function.as_mut().poll(&mut Context::from_waker(&waker));

            let mut state = self.state.lock();
            if let Some(reason) = state.abort.take() {
                return Poll::Ready(Ending::Aborted(reason));
            }
            if let Poll::Ready(output) = returned {
                return Poll::Ready(Ending::Returned(output));
            }
            let is_idle = state.operations > 0 && state.waits.len() == state.operations;
            if !is_idle || self.signal.is_woken.load(Ordering::Acquire) {
                return Poll::Pending;
            }
            if self.must_stay && state.prompts == 0 {
                return Poll::Pending;
            }
            if let Some(until) = state.stay_until()
                && until > Instant::now()
                && hurried.as_mut().poll(context).is_pending()
            {
                timer.set(Some(tokio::time::sleep_until(until)));
                if timer.as_mut().as_pin_mut().is_some_and(|it| it.poll(context).is_pending()) {
                    return Poll::Pending;
                }
            }
            Poll::Ready(Ending::Waiting(state.waits.values().cloned().collect()))
        })
        .await
    }
}

impl State {
    fn stay_until(&self) -> Option<Instant> {
        // The latest wait that stays is enough to look at: it ends before the task could be
        // suspended, and then this is asked again. That keeps thousands of waits cheap.
        let mut latest_first = self.waits.values().rev().filter_map(|wait| wait.stay_until);
        let now = Instant::now();
        let until = latest_first.find(|until| *until + TIMER_SLACK > now)? + TIMER_SLACK;
        match self.first_prompt_at {
            Some(asked_at) => Some(until.min(asked_at + PROMPT_DELAY)),
            None => Some(until),
        }
    }
}
