//! The agents that one server serves. Mounted agents can be added and removed while it runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use a2akit_core::{A2AError, Id};
use parking_lot::RwLock;

use super::Endpoint;

pub(crate) struct AgentTable {
    main: Arc<Endpoint>,
    mounted: RwLock<Mounted>,
    /// The most path segments that a name has had. While it is 0, a request takes no lock.
    depth: AtomicUsize,
}

#[derive(Default)]
struct Mounted {
    by_name: HashMap<String, Arc<Endpoint>>,
    /// Those that accept other credentials than the main agent does.
    with_own_access: BTreeMap<String, Arc<Endpoint>>,
    /// Set when the server begins to stop its agents, after which none may be added.
    is_closed: bool,
}

impl AgentTable {
    pub(crate) fn new(main: Arc<Endpoint>) -> Self {
        Self { main, mounted: RwLock::default(), depth: AtomicUsize::new(0) }
    }

    pub(crate) fn main(&self) -> &Arc<Endpoint> {
        &self.main
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<Endpoint>> {
        self.mounted.read().by_name.get(name).cloned()
    }

    /// Every agent: the main one, and then the others by name.
    pub(crate) fn all(&self) -> Vec<Arc<Endpoint>> {
        let mut all = vec![self.main.clone()];
        all.extend(self.mounted.read().by_name.values().cloned());
        all.sort_by(|a, b| a.name.as_deref().cmp(&b.name.as_deref()));
        all
    }

    pub(crate) fn are_all_ready(&self) -> bool {
        self.main.handler.is_ready()
            && self.mounted.read().by_name.values().all(|agent| agent.handler.is_ready())
    }

    /// Adds a mounted agent under its name.
    pub(crate) fn insert(&self, agent: Arc<Endpoint>) -> Result<(), A2AError> {
        let name = agent.name.as_deref().unwrap_or_default().to_owned();
        let mut mounted = self.mounted.write();
        if mounted.is_closed {
            return Err(A2AError::invalid_config("the server has shut down"));
        }
        if mounted.by_name.contains_key(&name) {
            return Err(A2AError::invalid_config(format!("the agent {name:?} is mounted twice")));
        }
        self.depth.fetch_max(name.split('/').count(), Relaxed);
        if !agent.access.has_authenticators_of(&self.main.access) {
            mounted.with_own_access.insert(name.clone(), agent.clone());
        }
        mounted.by_name.insert(name, agent);
        Ok(())
    }

    pub(crate) fn remove(&self, name: &str) -> Option<Arc<Endpoint>> {
        let mut mounted = self.mounted.write();
        mounted.with_own_access.remove(name);
        mounted.by_name.remove(name)
    }

    /// Shuts every agent's handler down, all at once.
    pub(crate) async fn shutdown(&self) {
        self.mounted.write().is_closed = true;
        futures::future::join_all(self.all().iter().map(|agent| agent.handler.shutdown())).await;
    }

    /// The agent with the longest name that a URL's path begins with, and the rest of the path.
    pub(crate) fn at_path<'a>(&self, path: &'a str) -> (Arc<Endpoint>, &'a str) {
        let depth = self.depth.load(Relaxed);
        if depth > 0
            && let Some(path) = path.strip_prefix('/')
        {
            let mounted = self.mounted.read();
            let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]).take(depth);
            let found = ends.filter_map(|end| Some((mounted.by_name.get(&path[..end])?, end)));
            if let Some((agent, end)) = found.last() {
                return (agent.clone(), &path[end..]);
            }
        }
        (self.main.clone(), path)
    }

    /// The agent that a request's tenant names, if that is not the one whose URL was called. A
    /// server with one agent takes any tenant to mean that one.
    pub(crate) fn by_tenant(
        &self,
        addressed: &Endpoint,
        tenant: Option<&Id>,
    ) -> Result<Option<Arc<Endpoint>>, A2AError> {
        let Some(tenant) = tenant else { return Ok(None) };
        if Some(tenant) == addressed.name.as_ref() || self.depth.load(Relaxed) == 0 {
            return Ok(None);
        }
        match self.get(tenant) {
            Some(agent) if addressed.name.is_none() => Ok(Some(agent)),
            _ => Err(A2AError::invalid_param("tenant", "names no agent at this URL")),
        }
    }

    /// The agents that can be called as tenants at this one's URL, with credentials that it refuses.
    pub(crate) fn tenants_with_own_access(&self, addressed: &Endpoint) -> Vec<Arc<Endpoint>> {
        match addressed.name {
            Some(_) => Vec::new(),
            None => self.mounted.read().with_own_access.values().cloned().collect(),
        }
    }
}

impl Endpoint {
    /// Whether a caller that `other` has authenticated is the same caller to this agent.
    pub(crate) fn trusts_callers_of(&self, other: &Self) -> bool {
        self.access.has_authenticators_of(&other.access)
    }
}
