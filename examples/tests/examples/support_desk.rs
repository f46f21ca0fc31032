//! The support desk, on its scripted model and a real database.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use a2akit::{
    Approval, Caller, Hook, RunContext, ToolRequest, crash_at_every_step, json, prelude::*,
};
use a2akit_examples::support_desk::{Resolution, Shop, agent, card, scripted_model};
use tempfile::TempDir;

/// Counts how often the refund's code has run, whatever the database made of it.
#[derive(Clone, Default)]
struct RefundRuns(Arc<AtomicUsize>);

#[async_trait]
impl Hook for RefundRuns {
    async fn after_tool(
        &self,
        call: &ToolRequest,
        result: Result<String>,
        _: &RunContext,
    ) -> Result<String> {
        let has_run =
            result.as_ref().map_or_else(|error| error.to_string().contains("already"), |_| true);
        self.0.fetch_add(usize::from(call.name() == "refund" && has_run), Ordering::SeqCst);
        result
    }
}

struct Desk {
    alice: LocalAgent,
    oncall: LocalAgent,
    shop: Shop,
    runs: RefundRuns,
    _folder: TempDir,
}

impl Desk {
    async fn open<E: AgentExecutor>(wrap: impl FnOnce(AIAgent) -> E) -> Self {
        let folder = TempDir::new().unwrap();
        let shop = Shop::open(folder.path().join("shop.db")).await.unwrap();
        let runs = RefundRuns::default();
        let desk =
            agent(AIAgent::new(scripted_model(), "scripted"), shop.clone()).hook(runs.clone());
        let desk = A2AServer::new(wrap(desk), card()).operator("oncall").local();
        let [alice, oncall] = ["alice", "oncall"].map(|name| desk.as_caller(Caller::new(name)));
        Self { alice, oncall, shop, runs, _folder: folder }
    }

    async fn say(&self, message: Message) -> Task {
        self.alice.send_message(message).await.unwrap().task().unwrap().clone()
    }

    /// Asks for a refund of order 1001, and gives what then waits for the operator.
    async fn ask_for_refund(&self) -> (Id, Approval) {
        let asked = self.say(Message::user("My teapot is broken")).await;
        assert_eq!(asked.text(), "What is the order's number?");
        self.say(Message::user("It is 1001").task_id(&asked.id)).await;
        let approval = Approval::pending(&self.oncall.get_task(&asked.id).await.unwrap()).remove(0);
        assert_eq!(approval.details, json!({"tool": "refund", "arguments": {"order": 1001}}));
        assert_eq!(self.refunds().await, (false, 0));
        (asked.id, approval)
    }

    async fn decide(&self, id: &Id, decision: Message) -> Task {
        self.oncall.send_message(decision).await.unwrap();
        self.alice.get_task(id).await.unwrap()
    }

    /// Whether order 1001 is refunded, and how often the refund's code has run.
    async fn refunds(&self) -> (bool, usize) {
        let order = self.shop.order("alice", 1001).await.unwrap().unwrap();
        (order.is_refunded, self.runs.0.load(Ordering::SeqCst))
    }
}

fn artifact<'a>(task: &'a Task, name: &str) -> Option<&'a Part> {
    task.artifacts.iter().find(|it| it.name.as_deref() == Some(name)).map(|it| &it.parts[0])
}

fn resolution(task: &Task) -> Resolution {
    artifact(task, "result").and_then(Part::as_json).unwrap().parse().unwrap()
}

#[tokio::test]
async fn an_approved_refund_ends_with_an_answer_a_result_and_a_receipt() {
    let desk = Desk::open(|agent| agent).await;
    let (id, approval) = desk.ask_for_refund().await;
    desk.alice.send_message(approval.approve(&id)).await.unwrap_err();
    let task = desk.decide(&id, approval.approve(&id)).await;
    assert_eq!(task.text(), "Refunded 4200 cents. The customer has the receipt.");
    assert!(resolution(&task).refunded);
    let receipt = artifact(&task, "receipt").and_then(Part::as_raw).unwrap();
    assert!(receipt.starts_with(b"order,cents,reference\n1001,4200,"));
    assert_eq!(desk.refunds().await, (true, 1));

    let again = desk.say(Message::user("Refund 1001")).await;
    assert_eq!(again.text(), "That order has been refunded already.");
}

#[tokio::test]
async fn another_customers_order_looks_missing() {
    let task = Desk::open(|agent| agent).await.say(Message::user("Refund 1003")).await;
    assert_eq!(task.text(), "I am sorry: this customer has no such order");
}

#[tokio::test]
async fn killed_at_every_step_boundary_it_refunds_once_at_most() {
    let crashes = crash_at_every_step(|crash| async move {
        let desk = Desk::open(|agent| crash.wrap(agent)).await;
        let (id, approval) = desk.ask_for_refund().await;
        let task = desk.decide(&id, approval.approve(&id)).await;
        assert_eq!(task.state(), TaskState::Completed);
        let (is_refunded, runs) = desk.refunds().await;
        assert_eq!(runs, usize::from(is_refunded));
        if resolution(&task).refunded {
            assert!(is_refunded && artifact(&task, "receipt").is_some());
        } else {
            assert!(task.text().contains("its outcome is unknown"), "{}", task.text());
        }
        Ok(())
    });
    assert!(crashes.await.unwrap() > 20);
}

#[tokio::test]
async fn killed_at_every_step_boundary_it_never_refunds_what_was_declined() {
    let crashes = crash_at_every_step(|crash| async move {
        let desk = Desk::open(|agent| crash.wrap(agent)).await;
        let (id, approval) = desk.ask_for_refund().await;
        let task = desk.decide(&id, approval.decline(&id)).await;
        assert_eq!(task.text(), "I am sorry: an operator has declined this call");
        assert_eq!((desk.refunds().await, resolution(&task).refunded), ((false, 0), false));
        Ok(())
    });
    assert!(crashes.await.unwrap() > 20);
}
