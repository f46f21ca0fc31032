//! Requests that pass through several agents.

use a2akit::{AgentStatus, ServerHandle, prelude::*};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::network::*;
use crate::{soon, until};

/// Works for ever if told to wait, and otherwise asks for a city. It reports each cancel.
pub struct Booker(pub UnboundedSender<Id>);

#[async_trait]
impl AgentExecutor for Booker {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        events.working("Looking").await?;
        match (context.text(), context.task()) {
            ("Wait", _) => std::future::pending().await,
            ("Pay", _) => {
                events.auth_required("Your password?").await?;
                std::future::pending().await
            }
            (_, None) => events.input_required("Which city?").await,
            (city, Some(task)) => {
                events.artifact("booking", format!("{} in {city}", task.history[0].text())).await?;
                events.complete().await
            }
        }
    }

    async fn cancel(&self, context: RequestContext, _: SessionEventProcessor) -> Result<()> {
        Ok(self.0.send(context.task_id().clone())?)
    }
}

/// `front` calls `middle` over HTTP, and that calls the booker, which has only MQTT.
struct Chain {
    front: A2AClient,
    cancelled: UnboundedReceiver<Id>,
    network: Network,
    _servers: Vec<ServerHandle>,
}

async fn chain() -> Chain {
    let (network, (report, cancelled)) = (Network::start().await, unbounded_channel());
    let booker = A2AServer::new(Booker(report), card("book"));
    let booker = booker.registry(network.broker.url(), "org/unit/booker").start_without_http();
    let mut servers = vec![booker.await.unwrap()];
    network.until("booker", AgentStatus::Online).await;
    for (name, next) in [("middle", "booker"), ("front", "middle")] {
        let agent = network.agent(&forwarding_model(), Query::agent(next));
        servers.push(network.join(name, A2AServer::new(agent, card(name))).await);
    }
    let front = A2AClient::discover(&network.directory, Query::agent("front")).await.unwrap();
    Chain { front, cancelled, network, _servers: servers }
}

#[tokio::test]
async fn progress_and_a_question_come_up_and_the_answer_goes_to_the_task_that_asked() {
    let mut chain = chain().await;
    let mut chat = chain.front.conversation();
    let mut events = chat.stream("A room").await.unwrap();
    until(&mut events, "Looking").await;
    let asked = until(&mut events, "Which city?").await;
    assert_eq!(asked.state(), Some(TaskState::InputRequired));
    let question = asked.status().unwrap().message.as_ref().unwrap();
    assert_eq!(question.metadata["a2akit.peer"], "org/unit/middle");
    let answer = soon(chat.ask("Kyoto")).await.unwrap();
    let end = "\"Which city?\", who answered \"Kyoto\"]\nA room in Kyoto";
    assert!(answer.text().ends_with(end), "{}", answer.text());
    assert!(chain.cancelled.try_recv().is_err());
}

#[tokio::test]
async fn cancel_travels_down_to_a_task_that_works_or_waits() {
    let mut chain = chain().await;
    for (request, sign) in [("Wait", "Looking"), ("A room", "Which city?")] {
        let event = until(&mut chain.front.stream(request).await.unwrap(), sign).await;
        let task = chain.front.cancel_task(event.task_id().unwrap()).await.unwrap();
        assert_eq!(task.state(), TaskState::Canceled);
        assert_ne!(soon(chain.cancelled.recv()).await.unwrap(), task.id);
    }
}

#[tokio::test]
async fn a_cancel_after_an_answer_does_not_restart_the_model() {
    let mut chain = chain().await;
    let mut chat = chain.front.conversation();
    soon(chat.ask("A room")).await.unwrap();
    let event = until(&mut chat.stream("Wait").await.unwrap(), "Looking").await;
    let task = chain.front.cancel_task(event.task_id().unwrap()).await.unwrap();
    assert_eq!((task.state(), task.artifacts.len()), (TaskState::Canceled, 0));
    soon(chain.cancelled.recv()).await.unwrap();
}

#[tokio::test]
async fn a_peer_that_nobody_can_answer_is_cancelled_and_the_model_is_told() {
    let mut chain = chain().await;
    let reply = chain.front.ask("Pay").await.unwrap();
    assert_eq!(reply.text(), "Error: org/unit/booker wants credentials that this agent lacks");
    soon(chain.cancelled.recv()).await.unwrap();

    let unserved = chain.network.agent(&forwarding_model(), Query::agent("booker"));
    assert!(unserved.run("A room").await.unwrap().ends_with("answer this: Which city?"));
    soon(chain.cancelled.recv()).await.unwrap();
}

#[tokio::test]
async fn the_hop_count_ends_a_cycle() {
    let (network, model) = (Network::start().await, forwarding_model());
    let server = || A2AServer::new(network.agent(&model, Query::all()).max_hops(3), card("pass"));
    let (first, _second) = (network.join("a", server()).await, network.join("b", server()).await);
    let client = A2AClient::connect(first.url()).await.unwrap();
    assert_eq!(soon(client.ask("Pass it on")).await.unwrap().text(), "Nobody");
    let requests = model.requests();
    let offered: Vec<_> =
        requests[..4].iter().map(|it| crate::tool_names(it)[1..].concat()).collect();
    assert_eq!(offered, ["ask_org_unit_b", "ask_org_unit_a", "ask_org_unit_b", ""]);
}

#[tokio::test]
async fn a_run_within_an_executor_does_not_call_its_own_server() {
    let network = Network::start().await;
    let agent = network.agent(&forwarding_model(), Query::all());
    let executor = executor_fn(move |context, events| {
        let agent = agent.within(&context);
        async move { events.send_message(agent.run(context.text()).await?).await }
    });
    let server = network.join("a", A2AServer::new(executor, card("pass"))).await;
    let client = A2AClient::connect(server.url()).await.unwrap();
    assert_eq!(soon(client.ask("Pass it on")).await.unwrap().text(), "Nobody");
}
