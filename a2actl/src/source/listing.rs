use std::collections::HashSet;
use std::sync::Arc;

use a2akit_core::A2AError;
use a2akit_mqtt_registry::{AgentEntry, AgentStatus, Directory, Query};
use serde::Serialize;

/// The cards in a registry at one moment.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Listing {
    /// In order of address.
    pub agents: Vec<Arc<AgentEntry>>,
    pub unreadable: Vec<Unreadable>,
    pub is_complete: bool,
    /// Why it is not complete, where that is known.
    pub incomplete_because: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Unreadable {
    pub address: String,
    pub cause: String,
}

/// An address, and its card or why that cannot be read.
pub(super) type Row = (String, Result<Arc<AgentEntry>, A2AError>);

#[derive(Serialize)]
pub(crate) struct Stats {
    pub total: usize,
    pub online: usize,
    pub offline: usize,
    pub unknown: usize,
    pub unreadable: usize,
    pub orgs: usize,
    pub skills: usize,
}

impl Listing {
    pub(super) fn of_rows(rows: impl IntoIterator<Item = Row>, query: &Query) -> Self {
        let (mut agents, mut unreadable) = (Vec::new(), Vec::new());
        for (address, entry) in rows {
            match entry {
                Ok(entry) => agents.extend(query.matches(&entry).then_some(entry)),
                Err(error) => unreadable.push(Unreadable { address, cause: error.to_string() }),
            }
        }
        agents.sort_by(|a, b| a.address.cmp(&b.address));
        Self { agents, unreadable, is_complete: true, incomplete_because: None }
    }

    pub(super) fn of_directory(directory: &Directory) -> Self {
        // Asked first, since a directory that becomes complete meanwhile has gained cards.
        let is_complete = directory.is_complete();
        let readable = directory.list(&Query::all()).into_iter().map(|it| (String::new(), Ok(it)));
        let unreadable = directory.unreadable().into_iter().map(|it| (it.address, Err(it.error)));
        Self { is_complete, ..Self::of_rows(readable.chain(unreadable), &Query::all()) }
    }

    pub fn stats(&self) -> Stats {
        let agents = || self.agents.iter();
        let count = |status| agents().filter(|agent| agent.status == status).count();
        let skills = agents().flat_map(|agent| &agent.card().skills).map(|skill| &skill.id);
        Stats {
            total: self.agents.len() + self.unreadable.len(),
            online: count(AgentStatus::Online),
            offline: count(AgentStatus::Offline),
            unknown: count(AgentStatus::Unknown),
            unreadable: self.unreadable.len(),
            orgs: agents().map(|agent| agent.address.org()).collect::<HashSet<_>>().len(),
            skills: skills.collect::<HashSet<_>>().len(),
        }
    }
}
