//! The agent card, and a reader for cards as people really write them.

mod agent;
mod document;
mod field;
mod reader;
mod security;
mod security_reader;

pub use agent::{
    AgentCapabilities, AgentCard, AgentCardSignature, AgentExtension, AgentInterface,
    AgentProvider, AgentSkill,
};
pub use document::{CardDocument, Oddity};
pub use security::{OAuthFlow, OAuthFlows, SecurityRequirement, SecurityScheme};
pub(crate) use security_reader::SCHEME_KINDS;
