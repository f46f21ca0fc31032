use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use a2akit_client::{A2AClient, ClientBuilder};
use a2akit_core::{A2AError, IntoParts, Metadata};
use a2akit_mqtt_registry::{Directory, Query};
use a2akit_server::RequestContext;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, future, stream};
use serde_json::Value;

use crate::peers::{Peers, Position};
use crate::run::{Reporter, Run};
use crate::{AgentEvent, Model, Tool};

/// A model with a prompt, tools and peers. Clones are cheap.
///
/// Call it with [`run`](Self::run), [`stream`](Self::stream) or [`run_typed`](Self::run_typed),
/// which remember nothing from one call to the next. It is also an
/// [`AgentExecutor`](a2akit_server::AgentExecutor), and as one it remembers each conversation and
/// can ask its caller questions.
#[derive(Clone)]
#[must_use = "an agent does nothing until it is run or served"]
pub struct AIAgent(pub(crate) Arc<Settings>);

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) model: Arc<dyn Model>,
    pub(crate) model_name: String,
    pub(crate) system_prompt: Option<String>,
    pub(crate) options: Metadata,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) peers: Option<Peers>,
    pub(crate) position: Position,
    pub(crate) peer_client: ClientBuilder,
    pub(crate) listed_peers: usize,
    pub(crate) peer_bytes: usize,
    pub(crate) max_hops: u64,
    pub(crate) max_steps: usize,
    pub(crate) tool_timeout: Duration,
    pub(crate) tool_result_bytes: usize,
    pub(crate) memory_bytes: usize,
    pub(crate) asks_questions: bool,
    pub(crate) streams_to_everyone: bool,
}

impl AIAgent {
    /// An agent on the model that `model` knows by `name`.
    pub fn new(model: impl Model, name: impl Into<String>) -> Self {
        Self(Arc::new(Settings {
            model: Arc::new(model),
            model_name: name.into(),
            system_prompt: None,
            options: Metadata::new(),
            tools: Vec::new(),
            peers: None,
            position: Position::default(),
            // Turning to another agent is quicker than waiting for one that is down.
            peer_client: A2AClient::builder().retries(1),
            listed_peers: 8,
            peer_bytes: 256 << 20,
            max_hops: 4,
            max_steps: 16,
            tool_timeout: Duration::from_secs(600),
            tool_result_bytes: 64 << 10,
            memory_bytes: 32 << 10,
            asks_questions: true,
            streams_to_everyone: false,
        }))
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Sets the system prompt. Nothing is ever added to it.
    pub fn system_prompt(self, prompt: impl Into<String>) -> Self {
        self.with(|it| it.system_prompt = Some(prompt.into()))
    }

    /// Sets a field of every request to the model, such as `temperature` or `max_tokens`.
    pub fn option(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.with(|it| _ = it.options.insert(name.into(), value.into()))
    }

    /// Adds a tool. It replaces an earlier one of the same name.
    pub fn tool(self, tool: impl Tool) -> Self {
        self.with(|it| {
            it.tools.retain(|earlier| earlier.spec().name != tool.spec().name);
            it.tools.push(Arc::new(tool));
        })
    }

    /// Adds several tools, such as those of an MCP server. They replace none: a second `search` is
    /// offered as `search_2`.
    pub fn tools(self, tools: impl IntoIterator<Item = impl Tool>) -> Self {
        self.with(|it| it.tools.extend(tools.into_iter().map(|tool| Arc::new(tool) as _)))
    }

    /// Offers the model the online agents that match `query`, as they come and go.
    pub fn peers(self, directory: Directory, query: Query) -> Self {
        self.with(|it| it.peers = Some(Peers::new(directory, query)))
    }

    /// Sets how peers are called, for example with this agent's own credentials, or only where
    /// their cards are signed. The default has no credentials and one retry.
    pub fn peer_client(self, client: ClientBuilder) -> Self {
        self.with(|it| {
            it.peer_client = client;
            it.peers = it.peers.take().map(Peers::without_clients);
        })
    }

    /// Up to this many peers are each a tool. With more, the model gets a search. The default is 8.
    pub fn listed_peers(self, count: usize) -> Self {
        self.with(|it| it.listed_peers = count)
    }

    /// How much a peer may send in one turn, all of which is held until the turn ends. The default
    /// is 256 MiB.
    pub fn peer_bytes(self, bytes: usize) -> Self {
        self.with(|it| it.peer_bytes = bytes)
    }

    /// A request that has been delegated this often is not delegated again. The default is 4.
    pub fn max_hops(self, hops: u64) -> Self {
        self.with(|it| it.max_hops = hops)
    }

    /// How often one run or turn may call the model before it fails. The default is 16.
    pub fn max_steps(self, steps: usize) -> Self {
        self.with(|it| it.max_steps = steps)
    }

    /// How long a tool or a peer may take. The default is 10 minutes.
    pub fn tool_timeout(self, timeout: Duration) -> Self {
        self.with(|it| it.tool_timeout = timeout)
    }

    /// How much of a tool's or a peer's result the model gets. The default is 64 KiB.
    pub fn tool_result_bytes(self, bytes: usize) -> Self {
        self.with(|it| it.tool_result_bytes = bytes)
    }

    /// How much of a conversation's earlier tasks the model gets, counted as JSON. The default is
    /// 32 KiB.
    pub fn memory_bytes(self, bytes: usize) -> Self {
        self.with(|it| it.memory_bytes = bytes)
    }

    /// Takes away the `ask_user` tool, for a model that cannot use tools. Peers can still ask.
    pub fn without_questions(self) -> Self {
        self.with(|it| it.asks_questions = false)
    }

    /// Sends tokens and progress to every caller, and not only to those that ask by the card's
    /// extension. Several frameworks garble an answer that comes in chunks.
    pub fn stream_to_everyone(self) -> Self {
        self.with(|it| it.streams_to_everyone = true)
    }

    /// This agent, for runs inside an executor of your own. It then knows the server's address and
    /// the request's hop count, and so neither calls that server nor keeps a cycle going.
    pub fn within(&self, context: &RequestContext) -> Self {
        self.clone().with(|it| it.position = Position::of(context))
    }

    /// Gives the model's answer to text or parts, once it has done with its tools.
    ///
    /// # Errors
    ///
    /// The model cannot be reached, its answer is cut, refused or empty, or it has not answered
    /// within [`max_steps`](Self::max_steps).
    pub async fn run(&self, input: impl IntoParts) -> Result<String, A2AError> {
        Run::alone(&self.0, input.into_parts(), Reporter::silent()).answer().await
    }

    /// Like [`run`](Self::run), with each token and each use of a tool as it happens. The last item
    /// is [`AgentEvent::Answer`] or an error. Dropping the stream stops the run.
    pub fn stream(
        &self,
        input: impl IntoParts,
    ) -> BoxStream<'static, Result<AgentEvent, A2AError>> {
        let (settings, input) = (self.0.clone(), input.into_parts());
        let (reporter, mut reports) = Reporter::channel();
        let run = async move {
            let answer = Run::alone(&settings, input, reporter.clone()).answer().await;
            // Through the same channel, so that it comes after every token.
            reporter.send(answer.map(AgentEvent::Answer)).await;
        };
        let run = run.into_stream().filter_map(|()| future::ready(None));
        stream::select(stream::poll_fn(move |context| reports.poll_recv(context)), run).boxed()
    }
}

impl fmt::Debug for AIAgent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools: Vec<_> = self.0.tools.iter().map(|tool| &tool.spec().name).collect();
        let mut fields = formatter.debug_struct("AIAgent");
        fields.field("model", &self.0.model_name).field("tools", &tools).finish_non_exhaustive()
    }
}
