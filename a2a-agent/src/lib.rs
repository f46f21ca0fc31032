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

// Each module depends only on those above it in this list:
//
// schema, usage              JSON Schema and the JSON that a model writes; counts of tokens
// events, context            what a run reports, and what tools and hooks know of it
// tool, model, hook          the three traits that users implement
// peers, memory              other agents as tools; a conversation's earlier tasks
// agent                      AIAgent's settings
// run                        the loop, which is a workflow if there is a task
// standalone, executor, flow the three ways to start a run

mod agent;
mod context;
mod events;
mod executor;
mod flow;
mod hook;
mod memory;
mod model;
mod peers;
mod run;
mod schema;
mod standalone;
mod tool;
mod usage;

pub use agent::AIAgent;
pub use context::RunContext;
pub use events::AgentEvent;
pub use flow::WorkflowAgents;
pub use hook::{Hook, ToolRequest};
#[cfg(feature = "genai")]
pub use model::GenAI;
pub use model::{
    ChatMessage, FinishReason, Model, ModelEvent, ModelProfile, ModelReply, ModelRequest,
    ModelStream, OpenAI, Reasoning, ScriptedModel, ScriptedReply, ToolCall,
};
pub use schemars::{self, JsonSchema};
#[cfg(feature = "mcp")]
pub use tool::McpTools;
pub use tool::{
    IntoToolSet, Tool, ToolContext, ToolError, ToolPolicy, ToolSet, ToolSpec, WithPolicy, tool_fn,
    tool_with,
};
pub use usage::TokenUsage;

/// The start of `text`, in at most `bytes`.
fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
