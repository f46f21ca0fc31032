//! What the model may call in one round, and what each of its calls comes to.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use a2akit_core::Id;
use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent::Settings;
use crate::peers::{PeerAction, PeerRequest, PeerTool};
use crate::schema::{parse, read, schema_of};
use crate::tool::{NAME_CHARS, plain_name};
use crate::{RunContext, Tool, ToolCall, ToolError, ToolRequest, ToolSpec, clip};

#[derive(Deserialize, JsonSchema)]
struct AskUser {
    /// The question, in the user's language
    question: String,
}

static ASK_USER: LazyLock<ToolSpec> = LazyLock::new(|| {
    let description = "Asks the user for something that you need, and gives their answer.";
    ToolSpec::new("ask_user", description, schema_of::<AskUser>())
});

/// A call once the hooks have seen it. It is recorded, so what is approved is what is run.
#[derive(Serialize, Deserialize)]
pub(super) struct PlannedCall {
    pub(super) id: String,
    pub(super) request: ToolRequest,
    pub(super) action: Action,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    RunTool {
        is_repeatable: bool,
    },
    AskUser(String),
    CallPeer(PeerRequest),
    /// The result is known already.
    Answer(String),
    /// The call is not made, and the model is told this.
    Refuse(String),
}

enum Offer {
    Own(Arc<dyn Tool>),
    AskUser,
    Peer(ToolSpec, PeerTool),
}

impl Offer {
    fn spec(&self) -> &ToolSpec {
        match self {
            Self::Own(tool) => tool.spec(),
            Self::AskUser => &ASK_USER,
            Self::Peer(spec, _) => spec,
        }
    }
}

#[derive(Default)]
pub(super) struct Toolbox {
    /// Each with a name of its own.
    offers: Vec<(String, Offer)>,
    names: HashSet<String>,
}

impl Toolbox {
    /// The agent's own tools come first, so that no peer can take one's name.
    pub(super) async fn of(settings: &Settings, run: &RunContext, can_ask: bool) -> Self {
        let mut toolbox = Self::of_own_tools(settings).await;
        if can_ask {
            toolbox.add(Offer::AskUser);
        }
        for (spec, tool) in settings.peers.tools(run) {
            toolbox.add(Offer::Peer(spec, tool));
        }
        toolbox
    }

    async fn of_own_tools(settings: &Settings) -> Self {
        let mut tools = settings.tools.clone();
        for set in &settings.tool_sets {
            tools.extend(set.tools().await);
        }
        let mut toolbox = Self::default();
        for tool in tools {
            toolbox.add(Offer::Own(tool));
        }
        toolbox
    }

    /// The tool that the agent has under this name now, which may be in a later version of it.
    pub(super) async fn own_tool(settings: &Settings, name: &str) -> Result<Arc<dyn Tool>> {
        match Self::of_own_tools(settings).await.find(name)? {
            Offer::Own(tool) => Ok(tool.clone()),
            _ => bail!("{name} is not one of the agent's own tools"),
        }
    }

    /// Numbers the name if it is taken.
    fn add(&mut self, offer: Offer) {
        let mut name = offer.spec().name.clone();
        let mut number = 1;
        while !self.names.insert(name.clone()) {
            number += 1;
            name = format!("{}_{number}", clip(&offer.spec().name, NAME_CHARS - 8));
        }
        self.offers.push((name, offer));
    }

    fn find(&self, name: &str) -> Result<&Offer, ToolError> {
        let found = self.offers.iter().find(|(offered, _)| offered == name);
        let missing = || ToolError::new(format!("there is no tool {:?}", clip(name, NAME_CHARS)));
        found.map(|(_, offer)| offer).ok_or_else(missing)
    }

    pub(super) fn specs(&self) -> Vec<ToolSpec> {
        let spec = |(name, offer): &(String, Offer)| {
            let ToolSpec { description, parameters, .. } = offer.spec().clone();
            ToolSpec { name: name.clone(), description, parameters }
        };
        self.offers.iter().map(spec).collect()
    }

    pub(super) async fn plan(
        &self,
        call: &ToolCall,
        settings: &Settings,
        run: &RunContext,
    ) -> PlannedCall {
        let mut request = ToolRequest::new(call.name.clone());
        let action = match self.action(call, &mut request, settings, run).await {
            Ok(action) => action,
            Err(error) => {
                request.approver = None;
                Action::Refuse(text_for_model(&error, &call.name))
            }
        };
        PlannedCall { id: call.id.clone(), request, action }
    }

    async fn action(
        &self,
        call: &ToolCall,
        request: &mut ToolRequest,
        settings: &Settings,
        run: &RunContext,
    ) -> Result<Action> {
        let offer = self.find(&call.name)?;
        request.arguments = match call.arguments.trim() {
            "" => Value::Object(Default::default()),
            json => parse(json)
                .context("the arguments cannot be read")
                .map_err(ToolError::of_arguments)?,
        };
        match offer {
            Offer::AskUser => {
                let AskUser { question } =
                    read(request.arguments.clone()).map_err(ToolError::of_arguments)?;
                if question.trim().is_empty() {
                    bail!(ToolError::new("the question is empty"));
                }
                Ok(Action::AskUser(question))
            }
            Offer::Own(tool) => {
                let policy = tool.policy();
                request.approver = policy.approver;
                run_hooks(request, settings, run).await?;
                if request.approver.is_some() {
                    tool.check(&request.arguments)?;
                }
                Ok(Action::RunTool { is_repeatable: policy.is_repeatable })
            }
            Offer::Peer(_, tool) => {
                run_hooks(request, settings, run).await?;
                let action = settings.peers.action(tool, request.arguments.clone(), run);
                Ok(match action.map_err(ToolError::of_arguments)? {
                    PeerAction::Call(request) => Action::CallPeer(request),
                    PeerAction::Found(agents) => Action::Answer(agents),
                })
            }
        }
    }
}

async fn run_hooks(request: &mut ToolRequest, settings: &Settings, run: &RunContext) -> Result<()> {
    for hook in &settings.hooks {
        hook.before_tool(request, run).await?;
    }
    Ok(())
}

/// The text that a tool meant for the model. Any other error may hold a secret, so it is logged, and
/// the model gets a reference to it.
pub(super) fn text_for_model(error: &anyhow::Error, tool: &str) -> String {
    if let Some(meant) = error.downcast_ref::<ToolError>() {
        return meant.to_string();
    }
    let reference = Id::random();
    tracing::error!(tool = plain_name(tool), %reference, "a tool failed: {error:#}");
    format!("the tool failed (reference {reference})")
}
