//! An agent and its settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use a2akit_client::{A2AClient, ClientBuilder};
use a2akit_core::{Metadata, Part};
use a2akit_mqtt_registry::{Directory, Query};
use a2akit_server::RequestContext;
use http::Extensions;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::context::RequestInfo;
use crate::peers::PeerSettings;
use crate::schema::AnswerType;
use crate::{Hook, IntoToolSet, Model, Tool, ToolSet};

/// A model with a prompt, tools and peers. Clones are cheap.
///
/// Call it with [`run`](Self::run), [`stream`](Self::stream) or [`run_typed`](Self::run_typed),
/// which remember nothing from one call to the next. It is also an
/// [`AgentExecutor`](a2akit_server::AgentExecutor). As one it remembers each conversation, can wait
/// for answers and approvals, and goes on after a crash or a deploy.
#[derive(Clone)]
#[must_use = "an agent does nothing until it is run or served"]
pub struct AIAgent(pub(crate) Arc<Settings>);

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) model: NamedModel,
    pub(crate) fallbacks: Vec<NamedModel>,
    pub(crate) system_prompt: Option<String>,
    pub(crate) options: Metadata,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) tool_sets: Vec<Arc<dyn ToolSet>>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) state: Arc<Extensions>,
    pub(crate) output: Option<Arc<AnswerType<Part>>>,
    pub(crate) peers: PeerSettings,
    /// The request that a run outside any workflow serves.
    pub(crate) request: RequestInfo,
    pub(crate) max_steps: usize,
    pub(crate) token_budget: Option<u64>,
    pub(crate) tool_timeout: Duration,
    pub(crate) tool_result_bytes: usize,
    pub(crate) memory_bytes: usize,
    pub(crate) transcript_bytes: usize,
    pub(crate) asks_questions: bool,
    pub(crate) streams_to_everyone: bool,
}

/// A model, with the name that its provider knows it by.
#[derive(Clone)]
pub(crate) struct NamedModel {
    pub(crate) provider: Arc<dyn Model>,
    pub(crate) name: String,
}

impl Settings {
    pub(crate) fn has_tools_or_peers(&self) -> bool {
        !self.tools.is_empty() || !self.tool_sets.is_empty() || self.peers.is_set()
    }
}

impl AIAgent {
    /// An agent on the model that `model` knows by `name`.
    pub fn new(model: impl Model, name: impl Into<String>) -> Self {
        Self(Arc::new(Settings {
            model: NamedModel { provider: Arc::new(model), name: name.into() },
            fallbacks: Vec::new(),
            system_prompt: None,
            options: Metadata::new(),
            tools: Vec::new(),
            tool_sets: Vec::new(),
            hooks: Vec::new(),
            state: Arc::default(),
            output: None,
            // Turning to another agent is quicker than waiting for one that is down.
            peers: PeerSettings::new(A2AClient::builder().retries(1)),
            request: RequestInfo::default(),
            max_steps: 16,
            token_budget: None,
            tool_timeout: Duration::from_secs(600),
            tool_result_bytes: 64 << 10,
            memory_bytes: 32 << 10,
            transcript_bytes: 256 << 10,
            asks_questions: true,
            streams_to_everyone: false,
        }))
    }

    fn settings_mut(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.0)
    }

    /// Adds a model that is called when the ones before it have failed, after their retries. It gets
    /// the same conversation and options.
    pub fn fallback(mut self, model: impl Model, name: impl Into<String>) -> Self {
        let fallback = NamedModel { provider: Arc::new(model), name: name.into() };
        self.settings_mut().fallbacks.push(fallback);
        self
    }

    /// Sets the system prompt. Nothing is ever added to it.
    pub fn system_prompt(mut self, prompt: impl Into<String>) -> Self {
        self.settings_mut().system_prompt = Some(prompt.into());
        self
    }

    /// Sets a field of every request to the model, such as `temperature` or `max_tokens`. Null leaves
    /// out a field that would be sent by default.
    pub fn option(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.settings_mut().options.insert(name.into(), value.into());
        self
    }

    /// Adds a tool. It replaces an earlier one of the same name.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        let tools = &mut self.settings_mut().tools;
        tools.retain(|earlier| earlier.spec().name != tool.spec().name);
        tools.push(Arc::new(tool));
        self
    }

    /// Adds several tools, such as those of an MCP server. They replace none: a second `search` is
    /// offered as `search_2`.
    pub fn tools<Kind>(mut self, tools: impl IntoToolSet<Kind>) -> Self {
        self.settings_mut().tool_sets.push(tools.into_tool_set());
        self
    }

    /// Shares a value, such as a database pool, with tools and hooks. They get it by its type from
    /// [`RunContext::state`](crate::RunContext::state).
    pub fn state<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        Arc::make_mut(&mut self.settings_mut().state).insert(value);
        self
    }

    /// Adds a hook, which runs around each call of the model and of a tool.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.settings_mut().hooks.push(Arc::new(hook));
        self
    }

    /// Makes a served agent end each task with a `T`, as the data artifact `result` after its answer.
    /// The model is asked for it as in [`run_typed`](Self::run_typed).
    pub fn output<T: Serialize + DeserializeOwned + JsonSchema>(mut self) -> Self {
        self.settings_mut().output = Some(Arc::new(AnswerType::<T>::new().into_data()));
        self
    }

    /// Offers the model the online agents that match `query`, as they come and go.
    pub fn peers(mut self, directory: Directory, query: Query) -> Self {
        self.settings_mut().peers.set_directory(directory, query);
        self
    }

    /// Offers the model one agent that needs no broker, such as one at a URL or a `LocalAgent`'s
    /// client. It is called with that client's own settings.
    pub fn peer(mut self, client: A2AClient) -> Self {
        self.settings_mut().peers.add_client(client);
        self
    }

    /// Sets how the broker's peers are called, for example with this agent's own credentials, or only where
    /// their cards are signed. The default has no credentials and one retry.
    pub fn peer_client(mut self, client: ClientBuilder) -> Self {
        self.settings_mut().peers.set_client(client);
        self
    }

    /// Up to this many peers are each a tool. With more, the model gets a search. The default is 8.
    pub fn listed_peers(mut self, count: usize) -> Self {
        self.settings_mut().peers.listed = count;
        self
    }

    /// How much a peer may send in one turn, all of which is held until the turn ends. The default
    /// is 256 MiB.
    pub fn peer_bytes(mut self, bytes: usize) -> Self {
        self.settings_mut().peers.reply_bytes = bytes;
        self
    }

    /// A request that has been delegated this often is not delegated again. The default is 4.
    pub fn max_hops(mut self, hops: u64) -> Self {
        self.settings_mut().peers.max_hops = hops;
        self
    }

    /// How often the model may be called without an answer or a question before the run fails. The
    /// default is 16.
    pub fn max_steps(mut self, steps: usize) -> Self {
        self.settings_mut().max_steps = steps;
        self
    }

    /// Fails a run that has used this many tokens, in and out, and needs more. A task counts as one
    /// run over all its turns. The call that passes the budget is not cut short.
    pub fn token_budget(mut self, tokens: u64) -> Self {
        self.settings_mut().token_budget = Some(tokens);
        self
    }

    /// How long a tool or a peer may work. The default is 10 minutes.
    pub fn tool_timeout(mut self, timeout: Duration) -> Self {
        self.settings_mut().tool_timeout = timeout;
        self
    }

    /// How much of a tool's or a peer's result the model gets. The default is 64 KiB.
    pub fn tool_result_bytes(mut self, bytes: usize) -> Self {
        self.settings_mut().tool_result_bytes = bytes;
        self
    }

    /// How much of a conversation's earlier tasks the model gets. Past it, the oldest are summarised.
    /// The default is 32 KiB, and 0 remembers nothing.
    pub fn memory_bytes(mut self, bytes: usize) -> Self {
        self.settings_mut().memory_bytes = bytes;
        self
    }

    /// How much of the current run's replies and results the model gets. Past it, the oldest are
    /// summarised. The default is 256 KiB.
    pub fn transcript_bytes(mut self, bytes: usize) -> Self {
        self.settings_mut().transcript_bytes = bytes;
        self
    }

    /// Takes away the `ask_user` tool, for a model that cannot use tools. Peers can still ask.
    pub fn without_questions(mut self) -> Self {
        self.settings_mut().asks_questions = false;
        self
    }

    /// Sends tokens and progress to every caller, and not only to those that ask by the card's
    /// extension. Several frameworks garble an answer that comes in chunks.
    pub fn stream_to_everyone(mut self) -> Self {
        self.settings_mut().streams_to_everyone = true;
        self
    }

    /// This agent, for runs inside an executor of your own. Its tools then know the caller and the
    /// task, and it neither calls its own server nor keeps a cycle of agents going.
    pub fn within(&self, context: &RequestContext) -> Self {
        let mut agent = self.clone();
        agent.settings_mut().request = RequestInfo::of_turn(context);
        agent
    }
}

impl fmt::Debug for AIAgent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools: Vec<_> = self.0.tools.iter().map(|tool| &tool.spec().name).collect();
        let mut fields = formatter.debug_struct("AIAgent");
        fields.field("model", &self.0.model.name).field("tools", &tools).finish_non_exhaustive()
    }
}
