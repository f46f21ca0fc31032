//! The messages to one task that this process has accepted and not started.
//!
//! One that has to wait also goes to the task's queue in the store, where a crash cannot lose it.
//! Like the state machine, this is pure.

use std::collections::VecDeque;

use a2akit_core::{A2AError, Id, Task};

use super::commands::Effect;
use super::errors;
use super::outbox::Outbox;
use super::turn::{Accepted, Reply, Wait};

/// Oldest first.
#[derive(Default)]
pub(super) struct MessageQueue(VecDeque<Box<Accepted>>);

/// Tells a message's sender that it will not run, or the log if the sender has had its answer.
pub(super) fn refuse(run: &mut Accepted, error: A2AError, effects: &mut Vec<Effect>) {
    match run.waiter.take() {
        Some(waiter) => effects.push(Effect::Reply(waiter, Err(error))),
        None => log_dropped(run.turn.request.task.id(), &error),
    }
}

fn log_dropped(task: &Id, error: &A2AError) {
    tracing::warn!(%task, "a queued message was not run: {error}");
}

impl MessageQueue {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn push(&mut self, run: Box<Accepted>) {
        self.0.push_back(run);
    }

    pub(super) fn pop(&mut self) -> Option<Box<Accepted>> {
        self.0.pop_front()
    }

    pub(super) fn take(&mut self, queue_id: &Id) -> Option<Box<Accepted>> {
        self.0.remove(self.position(queue_id)?)
    }

    fn position(&self, queue_id: &Id) -> Option<usize> {
        self.0.iter().position(|run| run.queue_id.as_ref() == Some(queue_id))
    }

    /// Adds to the stored queue the messages that are not in it, once their task exists.
    pub(super) fn store(&mut self, outbox: &mut Outbox, effects: &mut Vec<Effect>) {
        self.0.retain_mut(|run| {
            if run.queue_id.is_some() || !run.had_task && outbox.state().is_none() {
                return true;
            }
            outbox.enqueue(run).map_err(|error| refuse(run, error, effects)).is_ok()
        });
    }

    /// Hears how the commit went that was to store a message.
    pub(super) fn on_stored(
        &mut self,
        queue_id: &Id,
        result: Result<(), A2AError>,
        effects: &mut Vec<Effect>,
    ) {
        let Some(index) = self.position(queue_id) else { return };
        let run = &mut self.0[index];
        match result {
            Ok(()) => run.is_stored = true,
            Err(error) => {
                let error = error.with_task_id(run.turn.request.task.id());
                refuse(run, error, effects);
                self.0.remove(index);
            }
        }
    }

    /// Answers the senders that do not block, and whose messages are stored.
    pub(super) fn acknowledge_stored(&mut self, effects: &mut Vec<Effect>) {
        for run in self.0.iter_mut().filter(|run| run.is_stored) {
            let waiter = run.waiter.take_if(|waiter| waiter.wait == Wait::ForTask);
            effects.extend(waiter.map(|waiter| Effect::Reply(waiter, Ok(Reply::Stored))));
        }
    }

    /// Refuses the messages that are not stored. Those that are will run, here or elsewhere.
    pub(super) fn give_up(
        &mut self,
        error: &A2AError,
        keeps_stored: bool,
        effects: &mut Vec<Effect>,
    ) {
        if !keeps_stored {
            self.acknowledge_stored(effects);
        }
        self.0.retain_mut(|run| {
            if !run.is_stored {
                refuse(run, error.clone(), effects);
            } else if !keeps_stored {
                let task = run.turn.request.task.id();
                tracing::warn!(%task, "a queued message was left in the store: {error}");
                let unknown = Err(errors::outcome_unknown(task, error));
                effects.extend(run.waiter.take().map(|waiter| Effect::Reply(waiter, unknown)));
            }
            run.is_stored && keeps_stored
        });
    }

    /// Answers the senders of messages that another replica has taken from the stored queue.
    pub(super) fn answer_dequeued(
        &mut self,
        stored: &[Id],
        task: &Task,
        effects: &mut Vec<Effect>,
    ) {
        self.0.retain_mut(|run| {
            let is_waiting = run.queue_id.as_ref().is_none_or(|id| stored.contains(id));
            if let Some(waiter) = run.waiter.take_if(|_| !is_waiting) {
                let reply = errors::unless_in_history(&run.turn.request.message.message_id, task);
                effects.push(Effect::Reply(waiter, reply.map(|()| Reply::Stored)));
            }
            is_waiting
        });
    }

    /// Empties this queue and the stored one.
    pub(super) fn refuse_all(
        &mut self,
        stored: Vec<Id>,
        error: &A2AError,
        outbox: &mut Outbox,
        effects: &mut Vec<Effect>,
    ) {
        for queue_id in stored {
            if self.position(&queue_id).is_none() {
                log_dropped(outbox.task().id(), error);
            }
            outbox.dequeue(queue_id);
        }
        for mut run in self.0.drain(..) {
            refuse(&mut run, error.clone(), effects);
        }
    }
}
