//! `a2actl registry`.

use std::path::{Path, PathBuf};

use a2akit_mqtt_registry::{
    AgentAddress, AgentEntry, AgentStatus, Directory, DirectoryEvent, Query, StatusSource,
};
use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use futures::StreamExt;
use serde_json::{Value, json};

use super::card::{card_value, read_card_file};
use super::options::Options;
use super::output::{note, one_line, print, print_json, print_pretty_json, print_table};
use crate::source::Listing;

/// List, read, register and delete the cards on a broker
#[derive(Subcommand)]
pub(super) enum RegistryCommand {
    /// List the registered agents
    #[command(after_help = "\
Examples:
  a2actl registry list --org com.example --status online
  a2actl registry list -o json | jq -r '.[].address'")]
    List(Filter),
    /// Print an agent's card
    #[command(after_help = "Example:\n  a2actl registry get com.example factory-a iot-ops")]
    Get(Address),
    /// Register a card, and read it back
    #[command(after_help = "\
Examples:
  a2actl registry register card-with-ids.json
  a2actl registry register card.json com.example/factory-a/iot-ops")]
    Register {
        /// The card's JSON with org_id, unit_id and agent_id, or - for standard input
        file: PathBuf,
        /// An address to use instead of the one in the file
        #[arg(num_args = 1..=3)]
        address: Vec<String>,
        /// Register even if that disconnects a running agent
        #[arg(long)]
        force: bool,
    },
    /// Delete a card. Over MQTT, this disconnects its agent for a moment
    #[command(after_help = "Example:\n  a2actl registry delete com.example/factory-a/iot-ops")]
    Delete(Address),
    /// Count agents, organizations and skills
    #[command(after_help = "Example:\n  a2actl registry stats -o json")]
    Stats(Filter),
    /// Print the agents and then each change, always over MQTT
    #[command(after_help = "Example:\n  a2actl registry watch --skill weather-search")]
    Watch(Filter),
}

#[derive(Args)]
pub(super) struct Address {
    /// ORG/UNIT/AGENT, or those three as separate words
    #[arg(required = true, num_args = 1..=3)]
    address: Vec<String>,
}

#[derive(Args)]
pub(super) struct Filter {
    /// Only this organization
    #[arg(long, alias = "org-id")]
    org: Option<String>,
    /// Only units of this name
    #[arg(long, alias = "unit-id")]
    unit: Option<String>,
    /// Only agents with this id
    #[arg(long, alias = "agent-id")]
    agent: Option<String>,
    /// Only agents that are online, offline or unknown
    #[arg(long)]
    status: Option<AgentStatus>,
    /// Only agents that have a skill with this id
    #[arg(long)]
    skill: Option<String>,
    /// Only agents that have a skill with this tag
    #[arg(long)]
    tag: Option<String>,
}

impl Filter {
    fn query(self) -> Query {
        let query = self.org.into_iter().fold(Query::all(), Query::and_org);
        let query = self.unit.into_iter().fold(query, Query::and_unit);
        let query = self.agent.into_iter().fold(query, Query::and_agent);
        let query = self.status.into_iter().fold(query, Query::and_status);
        let query = self.skill.into_iter().fold(query, Query::and_skill);
        self.tag.into_iter().fold(query, Query::and_tag)
    }
}

impl RegistryCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        match self {
            Self::List(filter) => list(&options.registry()?.list(filter.query()).await?, options),
            Self::Stats(filter) => stats(&options.registry()?.list(filter.query()).await?, options),
            Self::Get(Address { address }) => {
                let agent = options.registry()?.get(&address.join("/").parse()?).await?;
                if options.wants_json() {
                    return print_json(&agent_json(&agent));
                }
                note(format_args!("{} is {}", agent.address, status_words(&agent)));
                print_pretty_json(&card_value(&agent.document))
            }
            Self::Register { file, address, force } => {
                register(&file, &address, force, options).await
            }
            Self::Delete(Address { address }) => {
                let address = address.join("/").parse()?;
                options.registry()?.delete(&address).await?;
                confirm("deleted", &address, options)
            }
            Self::Watch(filter) => watch(filter.query(), options).await,
        }
    }
}

fn list(listing: &Listing, options: &Options) -> Result<()> {
    if options.wants_json() {
        print_json(&listing.agents.iter().map(|agent| agent_json(agent)).collect::<Vec<_>>())?;
    } else if listing.agents.is_empty() {
        if listing.is_complete {
            note("No agents.");
        }
    } else {
        let header = ["ADDRESS", "STATUS", "NAME", "VERSION", "SKILLS"].map(String::from);
        let rows = listing.agents.iter().map(|agent| {
            let card = agent.card();
            let skills = card.skills.iter().map(|skill| &*skill.id).collect::<Vec<_>>().join(", ");
            let (name, version) = (card.name.clone(), card.version.clone());
            [agent.address.to_string(), agent.status.to_string(), name, version, skills]
        });
        print_table([header].into_iter().chain(rows))?;
    }
    for card in &listing.unreadable {
        note(one_line(&format!("warning: {} is left out: {}", card.address, card.cause), 400));
    }
    ensure_complete(listing)
}

fn stats(listing: &Listing, options: &Options) -> Result<()> {
    let stats = listing.stats();
    if options.wants_json() {
        print_json(&stats)?;
    } else {
        let rows = [
            ("Total", stats.total),
            ("Online", stats.online),
            ("Offline", stats.offline),
            ("Unknown", stats.unknown),
            ("Unreadable", stats.unreadable),
            ("Organizations", stats.orgs),
            ("Skills", stats.skills),
        ];
        print_table(rows.map(|(name, count)| [name.to_owned(), count.to_string()]))?;
    }
    ensure_complete(listing)
}

fn ensure_complete(listing: &Listing) -> Result<()> {
    let cause = listing.incomplete_because.as_deref().unwrap_or("the broker is still sending");
    ensure!(listing.is_complete, "this may not be every card: {cause}");
    Ok(())
}

async fn register(file: &Path, words: &[String], force: bool, options: &Options) -> Result<()> {
    let card = read_card_file(file)?;
    let address = match words {
        [] => card.address().with_context(|| {
            format!("{} has no usable address, and none follows its name", file.display())
        })?,
        words => words.join("/").parse()?,
    };
    options.registry()?.register(&address, &card.json, force).await?;
    confirm("registered", &address, options)
}

fn confirm(done: &str, address: &AgentAddress, options: &Options) -> Result<()> {
    match options.wants_json() {
        true => print_json(&json!({"address": address.as_str(), "result": done})),
        false => print(format_args!("{address} is {done}")),
    }
}

async fn watch(query: Query, options: &Options) -> Result<()> {
    let directory = Directory::connect_filtered(options.broker(), query).await?;
    let mut changes = directory.watch(Query::all());
    while let Some(change) = changes.next().await {
        let (event, agent) = match change {
            DirectoryEvent::Added(agent) => ("added", agent),
            DirectoryEvent::Updated(agent) => ("updated", agent),
            DirectoryEvent::Removed(agent) => ("removed", agent),
            DirectoryEvent::Lagged => continue,
        };
        if options.wants_json() {
            let mut line = agent_json(&agent);
            line["event"] = event.into();
            print_json(&line)?;
        } else {
            let status = if event == "removed" { "gone".into() } else { status_words(&agent) };
            let name = one_line(&agent.card().name, 80);
            print(format_args!("{event:<7}  {}  {status}  {name}", agent.address))?;
        }
    }
    Ok(())
}

fn status_words(agent: &AgentEntry) -> String {
    let source = agent.status_source.map(|source| format!(" ({source})"));
    format!("{}{}", agent.status, source.unwrap_or_default())
}

fn agent_json(agent: &AgentEntry) -> Value {
    json!({
        "address": agent.address.as_str(),
        "status": agent.status.as_str(),
        "statusSource": agent.status_source.map(StatusSource::as_str),
        "card": card_value(&agent.document),
    })
}
