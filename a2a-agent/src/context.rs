//! What tools and hooks know of the run that calls them.

use std::any::type_name;
use std::fmt;
use std::sync::Arc;

use a2akit_core::{Id, Part};
use a2akit_mqtt_registry::AgentAddress;
use a2akit_server::{Caller, RequestContext, Workflow};
use anyhow::{Context, Result};
use http::Extensions;
use parking_lot::Mutex;

use crate::TokenUsage;

/// The key in a message's metadata that says how often its request has been delegated.
pub(crate) const HOPS_KEY: &str = "a2akit.hops";

/// The request that a run serves. A run outside any server has the default one.
#[derive(Clone, Default)]
pub(crate) struct RequestInfo {
    pub(crate) caller: Caller,
    pub(crate) task_id: Option<Id>,
    pub(crate) context_id: Option<Id>,
    pub(crate) own_address: Option<AgentAddress>,
    pub(crate) hops: u64,
}

impl RequestInfo {
    pub(crate) fn of_turn(context: &RequestContext) -> Self {
        // As a float, since gRPC turns every number in metadata into one.
        let hops = context.message().metadata.get(HOPS_KEY).and_then(|hops| hops.as_f64());
        Self {
            caller: context.caller().clone(),
            task_id: Some(context.task_id().clone()),
            context_id: Some(context.context_id().clone()),
            own_address: context.address().cloned(),
            hops: hops.unwrap_or_default() as u64,
        }
    }

    /// The caller is the one that started the task, also in a turn that an operator has begun.
    pub(crate) fn of_workflow(flow: &Workflow) -> Self {
        Self { caller: flow.caller().clone(), hops: flow.hops(), ..Self::of_turn(flow.context()) }
    }
}

/// The run that calls a tool or a hook. Clones are cheap.
#[derive(Clone)]
pub struct RunContext(Arc<Inner>);

struct Inner {
    request: RequestInfo,
    state: Arc<Extensions>,
    files: Mutex<Vec<Part>>,
    usage: Mutex<TokenUsage>,
}

impl RunContext {
    pub(crate) fn new(request: RequestInfo, state: Arc<Extensions>) -> Self {
        Self(Arc::new(Inner { request, state, files: Mutex::default(), usage: Mutex::default() }))
    }

    /// The caller that started the task. It is anonymous in a run outside any server.
    pub fn caller(&self) -> &Caller {
        &self.0.request.caller
    }

    /// The task's id, unless the run is outside any server.
    pub fn task_id(&self) -> Option<&Id> {
        self.0.request.task_id.as_ref()
    }

    /// The conversation's id, unless the run is outside any server.
    pub fn context_id(&self) -> Option<&Id> {
        self.0.request.context_id.as_ref()
    }

    /// The value of this type that [`AIAgent::state`](crate::AIAgent::state) was given.
    ///
    /// # Errors
    ///
    /// It was given none.
    pub fn state<T: Send + Sync + 'static>(&self) -> Result<&T> {
        self.0.state.get().with_context(|| format!("the agent has no state {}", type_name::<T>()))
    }

    /// The files and data that the user has sent in this run, oldest first.
    pub fn files(&self) -> Vec<Part> {
        self.0.files.lock().clone()
    }

    /// The tokens of the run's earlier model calls, over all turns of its task.
    pub fn usage(&self) -> TokenUsage {
        *self.0.usage.lock()
    }

    pub(crate) fn request(&self) -> &RequestInfo {
        &self.0.request
    }

    /// Keeps the files among `parts`. With `needs_names`, one that has no name is given one.
    pub(crate) fn add_files(&self, parts: &mut [Part], needs_names: bool) {
        let mut files = self.0.files.lock();
        for part in parts.iter_mut().filter(|part| part.as_text().is_none()) {
            if needs_names && part.filename.is_none() {
                part.filename = Some(format!("file-{}", files.len() + 1));
            }
            files.push(part.clone());
        }
    }

    pub(crate) fn add_usage(&self, more: TokenUsage) {
        *self.0.usage.lock() += more;
    }
}

impl fmt::Debug for RunContext {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("RunContext");
        fields.field("caller", &self.caller().name()).field("task_id", &self.task_id());
        fields.finish_non_exhaustive()
    }
}
