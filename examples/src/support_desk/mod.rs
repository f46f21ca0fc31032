//! A support desk that looks up orders, and refunds them once an operator has approved.

mod script;
mod shop;

use a2akit::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::script::scripted_model;
pub use self::shop::{Order, Shop};

const PROMPT: &str = "You are the support desk of a shop. Look an order up before you say anything \
    about it, and ask for its number if you have none. Refund an order that has arrived damaged. \
    Be brief.";

/// How a request has ended, for the shop's own systems.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resolution {
    /// What happened, in one sentence
    pub summary: String,
    /// Whether money has certainly been paid back
    pub refunded: bool,
}

#[derive(Deserialize, JsonSchema)]
struct OrderNumber {
    /// The order's number
    order: i64,
}

/// The agent's card.
pub fn card() -> AgentCard {
    let about = "Answers questions about your orders, and refunds damaged goods";
    AgentCard::new("Support Desk", about, env!("CARGO_PKG_VERSION"))
        .skill(AgentSkill::new("support", "Support", about).examples(["Order 1001 arrived broken"]))
        .output_modes(["text/plain", "application/json", "text/csv"])
}

/// Gives a model the desk's prompt, tools and result.
pub fn agent(model: AIAgent, shop: Shop) -> AIAgent {
    model
        .system_prompt(PROMPT)
        .state(shop)
        .tool(tool_with("lookup", "Finds one of the customer's orders", lookup).repeatable())
        .tool(tool_with("refund", "Pays an order back in full", refund).needs_operator_approval())
        .output::<Resolution>()
}

/// Whose order it is comes from the caller's credentials, and never from the model.
async fn lookup(number: OrderNumber, context: ToolContext) -> Result<Order> {
    let customer = context.caller().name().unwrap_or_default();
    let order = context.state::<Shop>()?.order(customer, number.order).await?;
    Ok(order.ok_or_else(|| ToolError::new("this customer has no such order"))?)
}

async fn refund(number: OrderNumber, context: ToolContext) -> Result<String> {
    let order = lookup(number, context.clone()).await?;
    if !context.state::<Shop>()?.refund(&order, context.key()).await? {
        bail!(ToolError::new("the order has been refunded already"));
    }
    let receipt =
        format!("order,cents,reference\n{},{},{}\n", order.number, order.cents, context.key());
    let receipt = Part::raw(receipt).filename("receipt.csv").media_type("text/csv");
    context.artifact("receipt", receipt).await?;
    Ok(format!("Refunded {} cents. The customer has the receipt.", order.cents))
}
