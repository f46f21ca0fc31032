//! One call, from its first message to its outcome.
//!
//! The step's record says how far it has come. Each round does the one thing that the record asks
//! for, so a new run goes on from there: send, wait for the caller's answer, or look at the task.

use std::sync::Arc;
use std::time::Duration;

use a2akit_client::{A2AClient, EventStream};
use a2akit_core::{
    A2AError, Answer, Approval, Approver, ErrorKind, Event, Id, Measure, Message, Part, Task,
    TaskState, TaskStatus, Timestamp,
};
use anyhow::Result;
use futures::TryStreamExt;

use super::follow::{Follower, LONGEST_SILENCE, SHORTEST_POLL, check_size};
use super::open_calls::{Request, can_send_again, cancel, send};
use super::{CallOptions, PEER_KEY, Peer, PeerReply, Peers};
use crate::workflow::operation::Operation;
use crate::workflow::prompt::Prompt;
use crate::workflow::record::CallRecord;
use crate::{StepErrorKind, TurnReason};

/// How long a call with no deadline looks for an agent that takes it. That covers the peer's deploy.
const LONGEST_SEARCH: Duration = Duration::from_secs(120);
/// How long past a deadline the peer may take to give an answer that it already has.
const LAST_LOOK: Duration = Duration::from_secs(2);
/// How long a peer's question may stand between two looks at whether it still does.
const LONGEST_QUESTION_POLL: Duration = Duration::from_secs(3600);
const LONGEST_POLL: Duration = Duration::from_secs(60);
/// The key in an answer's metadata by which it is found in the history of the peer's task.
const ANSWER_KEY: &str = "a2akit.answer";

/// What a round has found.
enum Round {
    /// The record has changed, or there is more to do at once.
    Again,
    /// The peer is still at work.
    Later,
    Answered {
        parts: Vec<Part>,
        remark: String,
    },
    Failed(StepErrorKind, String),
}

struct Exchange<'a> {
    operation: Operation<'a>,
    options: CallOptions,
    request: Arc<Request>,
    /// Whether this run has seen the peer's task.
    has_looked: bool,
}

pub(super) async fn run(
    operation: Operation<'_>,
    options: CallOptions,
    peers: Peers,
    peer: Peer,
    mut message: Message,
) -> Result<PeerReply> {
    let run = operation.run;
    message.message_id = run.keys.derive(&["call", operation.name()]);
    let request = Arc::new(Request { peers, peer, message });
    run.open_calls.set(operation.name(), &request, operation.record.call.as_deref());
    run.let_replay_finish().await;
    if run.is_cancelling {
        return run.postpone().await;
    }
    let mut exchange = Exchange { operation, options, request, has_looked: false };
    if exchange.operation.record.attempts == 0 {
        exchange.operation.record.attempts = 1;
        exchange.operation.record.deadline = exchange.options.limit.map(|limit| run.after(limit));
    }
    loop {
        let left = exchange.earliest_limit().map(|limit| run.time_until(limit) + LAST_LOOK);
        let round = Box::pin(exchange.round());
        let round = match tokio::time::timeout(left.unwrap_or(Duration::MAX), round).await {
            Ok(Ok(round)) => round,
            Ok(Err(error)) => exchange.after_error(error).await,
            Err(_) => Round::Later,
        };
        // A deadline is looked at only now, so that an answer which is there already counts.
        match (round, exchange.passed_limit()) {
            (Round::Answered { parts, remark }, _) => return exchange.finish(parts, remark).await,
            (_, Some((kind, problem))) | (Round::Failed(kind, problem), None) => {
                return exchange.fail(kind, problem).await;
            }
            (Round::Again, None) => {}
            (Round::Later, None) => run.wait_until(exchange.next_look()).await,
        }
    }
}

impl Exchange<'_> {
    async fn round(&mut self) -> Result<Round, A2AError> {
        let run = self.operation.run;
        let Some(call) = self.operation.record.call.as_deref().cloned() else {
            run.postpone_if_stopping().await;
            return self.send_first().await;
        };
        if let (Some(question), None) = (&call.question, &call.answer) {
            return self.await_answer(&call, question).await;
        }
        run.postpone_if_stopping().await;
        let client = self.request.client(run, &call.peer).await?;
        match &call.task_id {
            Some(task_id) => self.look_at_task(&client, &call, task_id).await,
            None if can_send_again(run, &client, &call) => {
                let events = send(&client, &self.request.message).await?;
                self.follow(events).await
            }
            None => {
                let problem =
                    format!("{} may have the request, and did not name a task", call.peer);
                Ok(Round::Failed(StepErrorKind::OutcomeUnknown, problem))
            }
        }
    }

    /// Only a request that has certainly not run may go to a second agent.
    async fn send_first(&mut self) -> Result<Round, A2AError> {
        let (run, request) = (self.operation.run, self.request.clone());
        let mut last_error = A2AError::invalid_config("the call names no agent");
        for peer in request.peers.candidates(&request.peer, &run.context).await? {
            let client = match request.client(run, &peer).await {
                Ok(client) => client,
                Err(error) => {
                    last_error = error;
                    continue;
                }
            };
            let call = CallRecord {
                peer,
                sent_at: run.now(),
                task_id: None,
                answered: Vec::new(),
                question: None,
                question_parts: Vec::new(),
                answer: None,
            };
            self.operation.record.call = Some(Box::new(call));
            self.save().await;
            match send(&client, &request.message).await {
                Ok(events) => return self.follow(events).await,
                Err(error) if never_ran(&client, &error) => {
                    self.operation.record.call = None;
                    self.save().await;
                    last_error = error;
                }
                Err(error) => return Err(error),
            }
        }
        Err(last_error)
    }

    async fn look_at_task(
        &mut self,
        client: &A2AClient,
        call: &CallRecord,
        task_id: &Id,
    ) -> Result<Round, A2AError> {
        self.has_looked = true;
        let task = client.get_task(task_id).await?;
        if shows_known_question(call, &task) {
            let Some(answer) = &call.answer else { return Ok(Round::Again) };
            // Some agents leave the status as it is while they work on the answer.
            let id = answer.metadata.get(ANSWER_KEY);
            if task.history.iter().any(|message| message.metadata.get(ANSWER_KEY) == id) {
                return Ok(Round::Later);
            }
            let mut answer = answer.clone().task_id(task_id);
            answer.context_id = Some(task.context_id.clone()).filter(|id| !id.is_empty());
            return match send(client, &answer).await {
                Ok(events) => self.follow(events).await,
                Err(error) if is_passing(&error) || error.kind() == ErrorKind::OutcomeUnknown => {
                    Err(error)
                }
                // The peer has refused the answer, so the caller is asked again.
                Err(error) => {
                    self.operation.record.add_error(error.to_string());
                    self.update(|call| call.answer = None).await;
                    Ok(Round::Again)
                }
            };
        }
        if call.question.is_some() {
            self.operation.run.withdraw_prompt().await;
            self.update(|call| (call.question, call.answer) = (None, None)).await;
        }
        if task.state().is_settled() {
            return self.conclude(&task).await;
        }
        let has_news = self.follower(&call.peer).show_progress(&task.status).await;
        let is_young = self.age(call.sent_at) < LONGEST_SILENCE;
        // Agents refuse a task that has just ended in many ways. The next look finds it.
        if (has_news || is_young)
            && let Ok(events) = client.subscribe(task_id).await
        {
            return self.follow(events).await;
        }
        Ok(Round::Later)
    }

    async fn follow(&mut self, mut events: EventStream) -> Result<Round, A2AError> {
        let first = events.try_next().await?;
        let Some(task) = events.task() else {
            return match first {
                Some(Event::Message(message)) => self.answered(message.answer()),
                _ => Err(A2AError::new(ErrorKind::InvalidAgentResponse, "the agent sent nothing")),
            };
        };
        let Some(call) = self.operation.record.call.as_deref().cloned() else {
            return Ok(Round::Again);
        };
        // Some agents open the stream of an answer with the question that it answers.
        if task.state().is_settled() && !shows_known_question(&call, task) {
            return self.conclude(task).await;
        }
        if call.task_id.is_none() {
            self.update(|call| call.task_id = Some(task.id.clone())).await;
        }
        let follower = self.follower(&call.peer);
        if !task.state().is_settled() {
            follower.show_progress(&task.status).await;
        }
        let has_ended = follower.follow(&mut events, self.earliest_limit()).await?;
        match events.task().filter(|_| has_ended) {
            Some(task) => self.conclude(task).await,
            None => Ok(Round::Later),
        }
    }

    async fn conclude(&mut self, task: &Task) -> Result<Round, A2AError> {
        let run = self.operation.run;
        let Some(call) = self.operation.record.call.as_deref_mut() else { return Ok(Round::Again) };
        call.task_id = Some(task.id.clone());
        let peer = call.peer.clone();
        let failed = |problem| Ok(Round::Failed(StepErrorKind::Failed, problem));
        match task.state() {
            TaskState::Completed => self.answered(task.answer()),
            TaskState::InputRequired => {
                check_size(task.status.size().bytes, &self.options)?;
                self.has_looked = true;
                self.update(|call| {
                    call.question = Some(task.status.clone());
                    call.question_parts = task.answer().parts().cloned().collect();
                    call.answer = None;
                })
                .await;
                Ok(Round::Again)
            }
            // The peer's own operator decides that, so here the task is simply still at work.
            TaskState::AuthRequired if awaits_operator(task) => {
                self.update(|call| call.sent_at = run.now()).await;
                self.follower(&peer).show_progress(&task.status).await;
                Ok(Round::Later)
            }
            // Not passed on, since the caller's credentials are for this agent alone.
            TaskState::AuthRequired => {
                failed(format!("{peer} wants credentials that this agent lacks"))
            }
            state if state.is_terminal() => {
                let (id, reason) = (&task.id, task.status.text());
                failed(format!("task {id} of {peer} ended as {state}. {reason}").trim_end().into())
            }
            _ => Ok(Round::Later),
        }
    }

    fn answered(&self, answer: Answer<'_>) -> Result<Round, A2AError> {
        check_size(answer.parts().map(|part| part.size().bytes).sum(), &self.options)?;
        let mut parts = Vec::from_iter(answer.parts().cloned());
        // Only the answer knows whether its texts are chunks of one, or were given apart.
        if parts.iter().filter_map(Part::as_text).count() > 1 {
            parts.retain(|part| part.as_text().is_none());
            parts.insert(0, Part::text(answer.text().into_owned()));
        }
        Ok(Round::Answered { parts, remark: answer.remark().to_string() })
    }

    /// Takes the caller's answer to the peer's question, or else puts that question to the caller.
    async fn await_answer(
        &mut self,
        call: &CallRecord,
        question: &TaskStatus,
    ) -> Result<Round, A2AError> {
        let (run, deadline) = (self.operation.run, self.operation.record.deadline);
        let approvals = question.message.as_deref().map(Approval::in_message).unwrap_or_default();
        let mut asked = Message::agent(call.question_parts.as_slice());
        // With its number, so that one answer never serves for two of the peer's questions.
        let number = call.answered.len().to_string();
        asked.message_id = run.keys.derive(&["question", self.operation.name(), &number]);
        let incoming = if approvals.is_empty() {
            run.inbox.take_answer(&asked.message_id, deadline)
        } else {
            run.inbox.take_decision(&approvals, deadline).map(|(incoming, _)| incoming)
        };
        if let Some(incoming) = incoming {
            let mut answer = Message::user(incoming.message.parts);
            answer.message_id = run.keys.derive(&["answer", &asked.message_id]);
            answer.metadata.insert(ANSWER_KEY.into(), answer.message_id.as_str().into());
            let texts = (asked.answer().to_string(), answer.answer().to_string());
            self.update(|call| {
                call.answered.push(texts);
                call.answer = Some(answer);
                call.sent_at = run.now();
            })
            .await;
            return Ok(Round::Again);
        }

        // The peer may have gone on without an answer, at a deadline or by its operator's doing.
        if !self.has_looked
            && run.context.reason() == TurnReason::WakeUp
            && let Some(task_id) = &call.task_id
        {
            self.has_looked = true;
            let looked = match self.request.client(run, &call.peer).await {
                Ok(client) => self.look_at_task(&client, call, task_id).await,
                Err(error) => Err(error),
            };
            return looked.or_else(|it| if is_passing(&it) { Ok(Round::Again) } else { Err(it) });
        }
        let pause = (self.call_age() / 10).clamp(LONGEST_POLL, LONGEST_QUESTION_POLL);
        let next_look = run.after(pause);
        let wake_at = deadline.map_or(next_look, |deadline| deadline.min(next_look));
        let prompt = if approvals.is_empty() {
            if asked.parts.is_empty() {
                asked.parts.push(Part::text("Please say more."));
            }
            Prompt::Question(asked.metadata(PEER_KEY, &*call.peer))
        } else {
            Prompt::Approvals(approvals)
        };
        run.wait_for_person(prompt, Some(wake_at)).await;
        Ok(Round::Later)
    }

    /// A peer that cannot be reached is waited for, since it may be restarting.
    async fn after_error(&mut self, error: A2AError) -> Round {
        let record = &mut self.operation.record;
        let mut has_changed = false;
        if let Some(call) = record.call.as_deref_mut().filter(|call| call.task_id.is_none())
            && let Some(task_id) = error.task_id()
        {
            call.task_id = Some(task_id.clone());
            has_changed = true;
        }
        // The next look at the peer's task settles what is unknown now.
        let has_task = record.call.as_ref().is_some_and(|call| call.task_id.is_some());
        let is_passing =
            is_passing(&error) || (has_task && error.kind() == ErrorKind::OutcomeUnknown);
        let problem = format!("{:#}", anyhow::Error::from(error.clone()));
        if !is_passing {
            let is_unknown =
                matches!(error.kind(), ErrorKind::TaskNotFound | ErrorKind::OutcomeUnknown);
            let kind =
                if is_unknown { StepErrorKind::OutcomeUnknown } else { StepErrorKind::Failed };
            return Round::Failed(kind, problem);
        }
        if record.call.is_none() && !self.options.waits_for_agent {
            tracing::warn!(step = self.operation.name(), "a peer cannot be reached: {problem}");
            let problem = "the agent cannot be reached, nor can another in its place";
            return Round::Failed(StepErrorKind::Failed, problem.into());
        }
        let is_searching = record.call.is_none() && record.deadline.is_none();
        let longest_search = self.options.timeout.unwrap_or(LONGEST_SEARCH).min(LONGEST_SEARCH);
        if is_searching && self.call_age() >= longest_search {
            return Round::Failed(StepErrorKind::Failed, problem);
        }
        if has_changed || self.operation.record.errors.last() != Some(&problem) {
            tracing::warn!(step = self.operation.name(), "a peer is waited for: {problem}");
            self.operation.record.add_error(problem);
            self.save().await;
        }
        Round::Later
    }

    async fn finish(self, parts: Vec<Part>, remark: String) -> Result<PeerReply> {
        let mut operation = self.operation;
        operation.run.open_calls.set(operation.name(), &self.request, None);
        let mut reply = PeerReply { peer: String::new(), parts, remark, questions: Vec::new() };
        if let Some(call) = operation.record.call.as_deref_mut() {
            reply.peer.clone_from(&call.peer);
            reply.questions = std::mem::take(&mut call.answered);
            (call.question, call.answer) = (None, None);
            call.question_parts.clear();
        }
        operation.finish(reply).await
    }

    /// The peer is cancelled first, since no later run would do it.
    async fn fail(self, kind: StepErrorKind, problem: String) -> Result<PeerReply> {
        let run = self.operation.run;
        let was_given_up = matches!(kind, StepErrorKind::DeadlinePassed | StepErrorKind::TimedOut);
        let call = self.operation.record.call.as_deref();
        if let Some(call) = call.filter(|call| call.task_id.is_some() || was_given_up) {
            cancel(run, &self.request, call).await;
        }
        run.open_calls.set(self.operation.name(), &self.request, None);
        self.operation.finish_with_error(kind, problem).await
    }

    fn follower<'a>(&'a self, peer: &'a str) -> Follower<'a> {
        let (run, step) = (self.operation.run, self.operation.name());
        Follower { run, options: &self.options, step, peer }
    }

    async fn update(&mut self, change: impl FnOnce(&mut CallRecord)) {
        if let Some(call) = &mut self.operation.record.call {
            change(call);
        }
        self.save().await;
    }

    async fn save(&self) {
        let (operation, call) = (&self.operation, self.operation.record.call.as_deref());
        operation.run.open_calls.set(operation.name(), &self.request, call);
        operation.save().await;
    }

    /// When the time-out ends. It does not run while the peer waits for an answer.
    fn timeout_at(&self) -> Option<Timestamp> {
        let call = self.operation.record.call.as_deref()?;
        if call.question.is_some() && call.answer.is_none() {
            return None;
        }
        let left = self.options.timeout?.saturating_sub(self.age(call.sent_at));
        Some(self.operation.run.after(left))
    }

    fn earliest_limit(&self) -> Option<Timestamp> {
        self.timeout_at().into_iter().chain(self.operation.record.deadline).min()
    }

    fn passed_limit(&self) -> Option<(StepErrorKind, String)> {
        if self.operation.is_past_deadline() {
            return Some((StepErrorKind::DeadlinePassed, "no answer came in time".into()));
        }
        let timeout = self.options.timeout?;
        let has_passed = self.timeout_at()? <= self.operation.run.now();
        has_passed.then(|| (StepErrorKind::TimedOut, format!("it took longer than {timeout:?}")))
    }

    /// Looks less often as the call grows older, so that waiting adds a tenth to its time at most.
    fn next_look(&self) -> Timestamp {
        let pause = (self.call_age() / 10).clamp(SHORTEST_POLL, LONGEST_POLL);
        let next = self.operation.run.after(pause);
        self.earliest_limit().map_or(next, |limit| limit.min(next))
    }

    fn call_age(&self) -> Duration {
        self.operation.record.started_at.map(|start| self.age(start)).unwrap_or_default()
    }

    fn age(&self, since: Timestamp) -> Duration {
        let millis = self.operation.run.now().unix_millis() - since.unix_millis();
        Duration::from_millis(millis.try_into().unwrap_or(0))
    }
}

/// Agents differ in what else of a status they repeat in a snapshot.
fn shows_known_question(call: &CallRecord, task: &Task) -> bool {
    let Some(known) = &call.question else { return false };
    let message_id = |status: &TaskStatus| status.message.as_ref().map(|it| it.message_id.clone());
    let times = known.timestamp.zip(task.status.timestamp);
    known.state == task.state()
        && message_id(known) == message_id(&task.status)
        && times.is_none_or(|(known, shown)| known == shown)
}

fn is_passing(error: &A2AError) -> bool {
    error.kind().is_transient() || error.kind() == ErrorKind::AgentNotFound
}

fn never_ran(client: &A2AClient, error: &A2AError) -> bool {
    let was_refused = matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::RateLimited);
    // The client repeats a send only to an agent that deduplicates. There a refusal may follow an
    // attempt whose answer was lost.
    error.task_id().is_none()
        && (error.kind() == ErrorKind::Unreachable || (was_refused && !client.deduplicates_sends()))
}

fn awaits_operator(task: &Task) -> bool {
    Approval::pending(task).iter().any(|approval| approval.approver == Approver::Operator)
}
