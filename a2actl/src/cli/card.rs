//! `a2actl card`.

use std::path::{Path, PathBuf};

use a2akit_broker::RegistrySettings;
use a2akit_core::{CardDocument, json};
use a2akit_mqtt_registry::{CardProblem, CardReport};
use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use serde_json::{Value, json};

use super::agent::NamedAgent;
use super::files;
use super::options::Options;
use super::output::{print, print_json, print_pretty_json};
use crate::card_file::CardFile;

/// Fetch or check an agent card
#[derive(Subcommand)]
pub(super) enum CardCommand {
    /// Print an agent's card
    #[command(after_help = "Example:\n  a2actl card get -a http://localhost:8080")]
    Get(NamedAgent),
    /// Name each problem in a card, and say whether EMQX would take it
    #[command(after_help = "Example:\n  a2actl card validate --emqx card.json")]
    Validate {
        /// The card's JSON, or - for standard input
        file: PathBuf,
        /// Fail also if only EMQX would refuse the card
        #[arg(long)]
        emqx: bool,
    },
}

impl CardCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        match self {
            Self::Get(agent) => {
                let card = card_value(&agent.card(options).await?);
                if options.wants_json() { print_json(&card) } else { print_pretty_json(&card) }
            }
            Self::Validate { file, emqx } => validate(&file, emqx, options),
        }
    }
}

pub(super) fn read_card_file(path: &Path) -> Result<CardFile> {
    CardFile::read(&files::read(path)?).with_context(|| path.display().to_string())
}

/// The card as it was published, with its vendor fields.
pub(super) fn card_value(document: &CardDocument) -> Value {
    json::value(document.raw()).unwrap_or_default()
}

fn validate(path: &Path, for_emqx: bool, options: &Options) -> Result<()> {
    let card = read_card_file(path)?;
    let CardReport { mut problems, emqx_problems, .. } = CardReport::of(card.json.as_bytes())?;
    if card.json.len() > RegistrySettings::default().max_card_size as usize {
        problems.push(CardProblem {
            path: "$".into(),
            problem: "is larger than the default max_card_size",
        });
    }
    if options.wants_json() {
        print_json(&json!({
            "valid": problems.is_empty(),
            "problems": problems_json(&problems),
            "emqx": {"valid": emqx_problems.is_empty(), "problems": problems_json(&emqx_problems)},
        }))?;
    } else {
        print_verdict("a2actl broker", &problems)?;
        print_verdict("EMQX 6.2", &emqx_problems)?;
    }
    if card.has_ids() {
        card.address().context("the address in the file cannot be used")?;
    }
    ensure!(problems.is_empty(), "the card is not valid");
    ensure!(!for_emqx || emqx_problems.is_empty(), "EMQX would refuse the card");
    Ok(())
}

fn problems_json(problems: &[CardProblem]) -> Value {
    problems.iter().map(|it| json!({"path": it.path, "problem": it.problem})).collect()
}

fn print_verdict(broker: &str, problems: &[CardProblem]) -> Result<()> {
    let verdict = if problems.is_empty() { "take this card." } else { "refuse this card:" };
    print(format_args!("{broker} would {verdict}"))?;
    problems.iter().try_for_each(|problem| print(format_args!("  {problem}")))
}
