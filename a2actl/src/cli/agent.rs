//! Choosing the agent that a verb talks to.

use a2akit_client::{A2AClient, ClientBuilder, Network, UrlAgentCardResolver};
use a2akit_core::CardDocument;
use a2akit_mqtt_registry::{AgentAddress, Directory, Query};
use anyhow::{Context, Result, ensure};
use clap::Args;

use super::options::Options;
use crate::caller::Caller;
use crate::source::Source;

#[derive(Args)]
pub(super) struct NamedAgent {
    /// The agent's URL, or its address ORG/UNIT/AGENT
    #[arg(short, long)]
    agent: String,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(super) struct AnyAgent {
    /// The agent's URL, or its address ORG/UNIT/AGENT
    #[arg(short, long)]
    agent: Option<String>,
    /// Any registered agent with this skill, an online one first
    #[arg(long, value_name = "ID")]
    skill: Option<String>,
}

impl NamedAgent {
    pub async fn card(&self, options: &Options) -> Result<CardDocument> {
        let Some(address) = self.address()? else {
            let network = Network::new(caller(options).for_urls([self.agent.as_str()]))?;
            return Ok(UrlAgentCardResolver::new(&self.agent)?.fetch(&network).await?);
        };
        Ok(registry(options)?.get(&address).await?.document.clone())
    }

    pub async fn client(&self, options: &Options) -> Result<A2AClient> {
        self.client_from(A2AClient::builder(), options).await
    }

    /// A client with the settings of `builder`, and those of the command line.
    pub async fn client_from(
        &self,
        builder: ClientBuilder,
        options: &Options,
    ) -> Result<A2AClient> {
        let caller = caller_from(builder, options);
        let Some(address) = self.address()? else {
            return Ok(caller.for_urls([self.agent.as_str()]).connect(&self.agent).await?);
        };
        match registry(options)? {
            Source::Mqtt(broker) => {
                let query = Query::address(address.clone());
                let directory = Directory::connect_filtered(broker, query).await?;
                Ok(caller.in_directory(&directory, &address).await?)
            }
            registry => Ok(caller.by_card(&*registry.get(&address).await?).await?),
        }
    }

    /// `None` for a URL.
    fn address(&self) -> Result<Option<AgentAddress>> {
        let address = (!self.agent.contains("://")).then(|| self.agent.parse()).transpose();
        address.context("-a takes a URL with its http:// or https://, or an address")
    }
}

impl AnyAgent {
    pub async fn client(self, options: &Options) -> Result<A2AClient> {
        if let Some(agent) = self.agent {
            return NamedAgent { agent }.client(options).await;
        }
        ensure!(
            options.token.is_none(),
            "any agent can claim a skill, so a token goes only to one that -a names"
        );
        let (registry, query) = (registry(options)?, Query::skill(self.skill.unwrap_or_default()));
        if let Source::Mqtt(broker) = registry {
            let directory = Directory::connect_filtered(broker, query.clone()).await?;
            return Ok(caller(options).for_urls([]).discover(&directory, query).await?);
        }
        let agents = registry.list(query.clone()).await?.agents;
        let best = agents.iter().min_by_key(|agent| agent.status);
        let best = best.with_context(|| format!("no agent in the registry has {query}"))?;
        Ok(caller(options).by_card(best).await?)
    }
}

fn caller(options: &Options) -> Caller {
    caller_from(A2AClient::builder(), options)
}

fn caller_from(builder: ClientBuilder, options: &Options) -> Caller {
    Caller::new(client_settings(builder, options), options.token.clone())
}

/// Adds the global options, but for the token.
pub(super) fn client_settings(builder: ClientBuilder, options: &Options) -> ClientBuilder {
    let builder = options.timeout.into_iter().fold(builder, ClientBuilder::timeout);
    let builder = if options.trust_broker { builder.trust_broker() } else { builder };
    options.ca.iter().fold(builder, ClientBuilder::ca_file)
}

fn registry(options: &Options) -> Result<Source> {
    options.source(options.admin_token.as_ref())
}
