//! A workflow that refunds an order: steps, a question, an approval, a call and a sleep.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use a2akit::{json, prelude::*};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::try_join;

/// A refund of more cents than this needs an operator's approval.
const APPROVAL_THRESHOLD: u64 = 10_000;
const APPROVAL_TIME: Duration = Duration::from_secs(3 * 24 * 3600);
/// A real bank takes a day, for which the task would need no memory.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// The agent's card.
pub fn card() -> AgentCard {
    let skill = AgentSkill::new("refunds", "Refunds", "Refunds the order whose number it is given");
    AgentCard::new("Refunds", "Takes back orders", "0.1.0").skill(skill.examples(["A-1", "A-2"]))
}

/// The workflow. It runs again from the top after each wait or crash, so every effect is in a step.
pub async fn refund(flow: Workflow, shop: Shop) -> Result<String> {
    let order = flow.step("order", |_| shop.order(flow.text().trim())).retries(3).await?;
    let Some(order) = order else {
        return flow.fail("There is no such order. Try A-1 or A-2.").await;
    };
    let (risk, reason) = try_join!(
        fraud_risk(&flow, &shop, &order),
        flow.ask::<String>("reason", "Why do you return it?"),
    )?;

    if order.cents > APPROVAL_THRESHOLD {
        let approval = flow
            .approval("approve", format!("Refund order {}", order.id))
            .details(json!({"cents": order.cents, "reason": reason, "risk": risk}));
        if !approval.by_operator().within(APPROVAL_TIME).await? {
            return Ok("The refund was declined.".into());
        }
    }

    // The bank takes a key, so this is safe to run again. Mail has none, so it is sent at most once.
    let receipt = flow.step("pay", |step| shop.pay(&order, step.key())).retries(3).await?;
    if flow.step("mail", |_| shop.mail(&receipt)).at_most_once().await.is_err() {
        flow.progress("The receipt may not have reached you by mail.").await?;
    }
    for item in &order.items {
        flow.step(("restock", item), |_| shop.restock(item)).await?;
    }
    flow.progress("Paid. Waiting for the bank to settle...").await?;
    flow.sleep("settle", SETTLING_TIME).await?;
    Ok(format!("Order {} is refunded: {receipt}", order.id))
}

async fn fraud_risk(flow: &Workflow, shop: &Shop, order: &Order) -> Result<String> {
    match &shop.fraud_check {
        Some(agent) => Ok(flow.call("risk", agent, json!(order).to_string()).await?.text()),
        None => Ok("not checked".into()),
    }
}

#[derive(Serialize, Deserialize)]
struct Order {
    id: String,
    cents: u64,
    items: Vec<String>,
}

/// Stands for a shop's database, bank and mail server, with two sample orders.
#[derive(Clone, Debug, Default)]
pub struct Shop {
    /// The address or URL of an agent that judges an order's risk of fraud.
    pub fraud_check: Option<String>,
    /// The cents that have been paid, by idempotency key.
    pub payments: Arc<Mutex<HashMap<String, u64>>>,
}

impl Shop {
    async fn order(&self, id: &str) -> Result<Option<Order>> {
        let (cents, items) = match id {
            "A-1" => (1_250, vec!["mug".into()]),
            "A-2" => (89_900, vec!["desk".into(), "lamp".into()]),
            _ => return Ok(None),
        };
        Ok(Some(Order { id: id.into(), cents, items }))
    }

    async fn pay(&self, order: &Order, key: String) -> Result<String> {
        let cents = *self.payments.lock().await.entry(key).or_insert(order.cents);
        Ok(format!("{}.{:02} EUR", cents / 100, cents % 100))
    }

    async fn mail(&self, receipt: &str) -> Result<()> {
        a2akit::tracing::info!("mailed a receipt for {receipt}");
        Ok(())
    }

    async fn restock(&self, item: &str) -> Result<()> {
        a2akit::tracing::info!("put a {item} back in stock");
        Ok(())
    }
}
