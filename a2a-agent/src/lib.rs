//! Agents that think with a language model, use tools, and find and call each other.
//!
//! ```
//! use a2akit_agent::{AIAgent, ScriptedModel, ScriptedReply};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), a2akit_core::A2AError> {
//! // `OpenAI::from_env()?` gives a real model.
//! let model = ScriptedModel::new([ScriptedReply::text("Kyoto, by the early train.")]);
//! let agent = AIAgent::new(model, "scripted").system_prompt("You plan day trips.");
//! assert_eq!(agent.run("Where shall I go?").await?, "Kyoto, by the early train.");
//! # Ok(())
//! # }
//! ```

mod agent;
mod executor;
mod memory;
mod model;
mod peers;
mod run;
mod schema;
mod tool;
mod typed;

pub use agent::AIAgent;
pub use model::{
    ChatMessage, FinishReason, Model, ModelEvent, ModelRequest, ModelStream, OpenAI, ScriptedModel,
    ScriptedReply, TokenUsage, ToolCall,
};
pub use run::AgentEvent;
pub use schemars::{self, JsonSchema};
#[cfg(feature = "mcp")]
pub use tool::McpTools;
pub use tool::{Tool, ToolSpec, tool_fn};

/// The start of `text`, in at most `bytes`.
fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
