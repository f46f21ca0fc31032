//! Keeping one mounted handler for each agent and each skill in the directory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use a2akit_core::{A2AError, AgentCard};
use a2akit_mqtt_registry::{AgentAddress, DirectoryEvent, Query};
use a2akit_server::{A2AServer, RunningAgent};
use futures::StreamExt;
use tokio::sync::oneshot;

use super::relay::{Relay, Target};
use super::{Gateway, cards};

/// A burst of changes to the agents of one skill makes its card once.
const CHANGES_PER_BATCH: usize = 4096;

pub(super) struct Mounts {
    gateway: Arc<Gateway>,
    root: RunningAgent,
    /// The skills that each agent had when it was last looked at.
    skills: HashMap<AgentAddress, Vec<String>>,
}

impl Mounts {
    pub fn new(gateway: Arc<Gateway>, root: RunningAgent) -> Self {
        Self { gateway, root, skills: HashMap::new() }
    }

    /// Mounts the agents that are there now, says so on `mounted`, and then follows the changes.
    pub async fn follow(mut self, mounted: oneshot::Sender<()>) -> anyhow::Result<()> {
        let present = self.gateway.directory.list(&Query::all());
        let mut changes =
            self.gateway.directory.watch(Query::all()).ready_chunks(CHANGES_PER_BATCH);
        self.update(present.iter().map(|agent| agent.address.clone()).collect()).await;
        _ = self.gateway.root.set(self.root.clone());
        _ = mounted.send(());

        while let Some(batch) = changes.next().await {
            let changed = batch.iter().filter_map(|change| match change {
                DirectoryEvent::Added(agent)
                | DirectoryEvent::Updated(agent)
                | DirectoryEvent::Removed(agent) => Some(agent.address.clone()),
                DirectoryEvent::Lagged => None,
            });
            let changed = changed.collect();
            self.update(changed).await;
        }
        Ok(())
    }

    /// Brings the URLs of these agents, and of their old and new skills, up to date.
    async fn update(&mut self, addresses: HashSet<AgentAddress>) {
        let mut changed_skills = HashSet::new();
        for address in addresses {
            let agent = self.gateway.directory.get(&address);
            changed_skills.extend(self.skills.remove(&address).unwrap_or_default());
            if let Some(agent) = &agent {
                let skills: Vec<_> = agent.card().skills.iter().map(|it| it.id.clone()).collect();
                changed_skills.extend(skills.iter().cloned());
                self.skills.insert(address.clone(), skills);
            }
            self.serve(Target::Agent(address), agent.as_deref().map(cards::of_agent)).await;
        }
        for id in changed_skills {
            let card = cards::of_skill(&id, &self.gateway.directory.list(&Query::skill(&id)));
            self.serve(Target::Skill(id), card).await;
        }
    }

    /// With no card, the target's URL is removed. A failure is logged, and affects no other URL.
    async fn serve(&self, target: Target, card: Option<AgentCard>) {
        let path = target.path();
        let outcome: Result<(), A2AError> = match (self.root.mounted(&path), card) {
            (Some(mounted), Some(card)) => mounted.set_card(card).await,
            (Some(_), None) => self.root.unmount(&path).await,
            (None, Some(card)) => {
                let relay = Relay { gateway: self.gateway.clone(), target };
                self.root.mount(&path, A2AServer::from_handler(relay, card)).await.map(drop)
            }
            (None, None) => Ok(()),
        };
        if let Err(error) = outcome {
            tracing::warn!("the gateway cannot serve /{path}: {error}");
        }
    }
}
