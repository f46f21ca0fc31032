//! Conversations that version 0.1.0 has stored, in record format 1.
//!
//! The fixture has a task that has ended, and two turns of one that waits: first for the user's answer
//! to a peer's task, and then for one to the model.

use a2akit::{ScriptedReply as Reply, ServerHandle};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::chains::Booker;
use crate::mock::*;
use crate::network::*;
use crate::*;

const RECORDS: &str = include_str!("../fixtures/records-format-1.json");
const WAITING_TASK: &str = "4b1fe0e0-8fdd-4277-8305-ca3cf98c920f";
const PEERS_TASK: &str = "921bbf76-3861-42b3-9091-bb89fe136307";
const PEERS_CONTEXT: &str = "2676f9ac-31e0-4915-a5b8-40331bd77dee";

/// Leaves its first task as the older version did, and is the new agent after that.
struct Upgraded {
    records: String,
    agent: AIAgent,
}

#[async_trait]
impl AgentExecutor for Upgraded {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        if context.text() != "Plan a trip" {
            return self.agent.execute(context, events).await;
        }
        events.status(TaskState::Working).await?;
        let records = self.records.replace(WAITING_TASK, context.task_id());
        for record in serde_json::from_str::<Vec<Message>>(&records)? {
            context.message_storage().save(record).await?;
        }
        events.input_required("Which city?").await
    }

    async fn cancel(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        self.agent.cancel(context, events).await
    }

    async fn check_message(&self, context: &RequestContext) -> Result<()> {
        self.agent.check_message(context).await
    }
}

struct Waiting {
    agent: LocalAgent,
    task: Id,
    peers_task: Id,
    cancelled: UnboundedReceiver<Id>,
    _running: (Network, ServerHandle),
}

async fn waiting(agent: AIAgent) -> Waiting {
    let (network, (report, cancelled)) = (Network::start().await, unbounded_channel());
    let booker = network.join("booker", A2AServer::new(Booker(report), card("book"))).await;
    let client = A2AClient::connect(booker.url()).await.unwrap();
    let asked = client.send_message(in_context("A room", PEERS_CONTEXT)).await.unwrap();
    let peers_task = asked.task().unwrap().id.clone();
    let agent = agent.peers(network.directory.clone(), Query::all());
    let agent =
        LocalAgent::new(Upgraded { records: RECORDS.replace(PEERS_TASK, &peers_task), agent });
    let task = send(&agent, in_context("Plan a trip", "trip")).await.id;
    Waiting { agent, task, peers_task, cancelled, _running: (network, booker) }
}

#[tokio::test]
async fn a_task_that_was_waiting_goes_on_with_its_peer_and_its_questions() {
    let (agent, model) = scripted(["All set", "Yes"].map(Reply::text));
    let Waiting { agent, task, .. } = &waiting(agent).await;
    assert_eq!(send(agent, Message::user("Kyoto").task_id(task)).await.text(), "How many?");
    assert_eq!(send(agent, Message::user("Two").task_id(task)).await.text(), "All set");
    let booked =
        "[The agent asked the user \"Which city?\", who answered \"Kyoto\"]\nA room in Kyoto";
    let earlier = ["Weather in Nara?", "", "Sunny in Nara", "It is sunny.", "Plan a trip", ""];
    assert_eq!(
        latest(&model),
        [&earlier[..], &["Sunny in Kyoto", "Monday", booked, "Two"]].concat()
    );

    send(agent, in_context("Sure?", "trip")).await;
    let rest = ["Monday", "Sunny in Kyoto", booked, "Two", "All set", "Sure?"];
    assert_eq!(latest(&model), [earlier, rest].concat());
}

#[tokio::test]
async fn cancelling_it_cancels_the_peers_task() {
    let mut waiting = waiting(scripted([]).0).await;
    waiting.agent.cancel_task(&waiting.task).await.unwrap();
    assert_eq!(soon(waiting.cancelled.recv()).await.unwrap(), waiting.peers_task);
}

#[tokio::test]
async fn its_reasoning_goes_back_on_the_message() {
    let mock = Mock::start([says("Yes")]).await;
    send(&waiting(mock.agent()).await.agent, in_context("Sure?", "trip")).await;
    let reply = &mock.bodies()[0]["messages"][1];
    assert_eq!(reply["reasoning_content"], "Let me see.");
    assert_eq!(reply["tool_calls"][0].get("reasoning_content"), None);
}
