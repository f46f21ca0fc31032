#![doc = include_str!("../README.md")]

#[cfg(feature = "llm")]
pub use a2akit_agent::*;
#[cfg(feature = "broker")]
pub use a2akit_broker::*;
#[cfg(feature = "client")]
pub use a2akit_client::*;
pub use a2akit_core::*;
#[cfg(feature = "mqtt")]
pub use a2akit_mqtt_registry::*;
#[cfg(feature = "server")]
pub use a2akit_server::*;
pub use anyhow::{Error, Result, anyhow, bail};
pub use async_trait::async_trait;
pub use serde_json::{self, json};
pub use tracing;

/// What most programs need: `use a2akit::prelude::*`.
pub mod prelude {
    #[cfg(feature = "llm")]
    pub use a2akit_agent::{
        AIAgent, AgentEvent, OpenAI, Tool as _, ToolContext, ToolError, WorkflowAgents as _,
        tool_fn, tool_with,
    };
    #[cfg(feature = "client")]
    pub use a2akit_client::{A2AClient, Conversation, EventStream, UrlAgentCardResolver};
    pub use a2akit_core::{
        A2AError, AgentCapabilities, AgentCard, AgentSkill, Artifact, ErrorKind, Event, Id,
        ListTasksRequest, Message, Part, PartContent, Role, SendMessageRequest,
        SendMessageResponse, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus,
        TaskStatusUpdateEvent,
    };
    #[cfg(feature = "mqtt")]
    pub use a2akit_mqtt_registry::{Directory, DirectoryEvent, Query};
    #[cfg(feature = "cli")]
    pub use a2akit_server::ServerArgs;
    #[cfg(feature = "server")]
    pub use a2akit_server::{
        A2AServer, AgentExecutor, LocalAgent, RequestContext, SessionEventProcessor, Workflow,
        executor_fn, workflow_fn,
    };
    pub use anyhow::{Result, bail};
    pub use async_trait::async_trait;
    pub use futures::{StreamExt as _, TryStreamExt as _};
}

/// Compiles and runs the code in the manual. A page has its own module, so that a failure names it.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../docs/authentication.md")]
    mod authentication {}
    #[cfg(feature = "broker")]
    #[doc = include_str!("../docs/broker.md")]
    mod broker {}
    #[doc = include_str!("../docs/client.md")]
    mod client {}
    #[cfg(feature = "sqlite")]
    #[doc = include_str!("../docs/deployment.md")]
    mod deployment {}
    #[cfg(feature = "mcp")]
    #[doc = include_str!("../docs/llm-agents.md")]
    mod llm_agents {}
    #[doc = include_str!("../docs/recipes.md")]
    mod recipes {}
    #[doc = include_str!("../docs/registry.md")]
    mod registry {}
    #[doc = include_str!("../docs/server.md")]
    mod server {}
    #[doc = include_str!("../docs/tutorial.md")]
    mod tutorial {}
    #[doc = include_str!("../docs/workflows.md")]
    mod workflows {}
}
