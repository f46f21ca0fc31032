//! A workflow for tests and benchmarks. The first word of a message chooses what it does.
//!
//! | Text | The workflow | Its artifact |
//! |---|---|---|
//! | `steps N [MS]` | runs N steps, named 0 to N-1, one after another. Each takes MS | N |
//! | `fan N [MS]` | runs them all at once | N |
//! | `once MS` | runs one at-most-once step that takes MS | `done`, or `unknown` |
//! | `nap MS` | sleeps | `ok` |
//! | `ask` | runs a step, asks, and runs another | The answer |
//! | `approve` | waits for an operator's approval | `approved` or `declined` |
//! | `call ADDRESS TEXT…` | calls that agent on the broker, or at that URL | Its answer |
//!
//! Further words are ignored.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use a2akit::prelude::*;
use a2akit::{IntoParts, Peers, Secret, Step, StepErrorKind, StepFuture};
use clap::Parser;
use futures::future::try_join_all;

const MOST_STEPS: u64 = 100_000;

/// Serves the scripted workflow.
#[derive(Debug, Parser)]
pub struct Args {
    #[command(flatten)]
    server: ServerArgs,
    /// Have each step first append a line to this file: the task's id, the step's name and its key
    #[arg(long, value_name = "FILE")]
    effects: Option<PathBuf>,
    /// The bearer token with which to call the agents of com.example
    #[arg(long, value_name = "SECRET", env = "A2A_PEER_TOKEN", hide_env_values = true)]
    peer_token: Option<Secret>,
}

impl Args {
    /// Serves the workflow with these options.
    pub async fn serve(self) -> Result<()> {
        let open = |path| File::options().create(true).append(true).open(path);
        let effects = self.effects.map(open).transpose()?;
        let mut client = A2AClient::builder();
        if let Some(token) = self.peer_token {
            client = client.bearer_token("com.example/", token);
        }
        self.server
            .serve(server(effects, Peers::new().client(client)), "com.example/demo/steps")
            .await
    }
}

/// The workflow with its card.
fn server(effects: Option<File>, peers: Peers) -> A2AServer {
    let skill = AgentSkill::new("steps", "Steps", "Runs a script").examples(["steps 5 1000"]);
    let card = AgentCard::new("Steps", "A workflow that does what a message says", "0.1.0");
    let effects = Arc::new(effects);
    let workflow = workflow_fn(move |flow| Script { flow, effects: effects.clone() }.run());
    A2AServer::new(workflow.peers(peers), card.skill(skill))
}

struct Script {
    flow: Workflow,
    effects: Arc<Option<File>>,
}

impl Script {
    async fn run(self) -> Result<Vec<Part>> {
        let flow = &self.flow;
        let (script, rest) = first_word(flow.text());
        let (first, rest) = first_word(rest);
        let (second, _) = first_word(rest);
        let answer = match script {
            "steps" => {
                let (count, takes) = (step_count(first)?, millis(second)?);
                for index in 0..count {
                    self.step(index.to_string(), takes).await?;
                }
                count.to_string()
            }
            "fan" => {
                let (count, takes) = (step_count(first)?, millis(second)?);
                try_join_all((0..count).map(|index| self.step(index.to_string(), takes))).await?;
                count.to_string()
            }
            "once" => match self.step("once".into(), millis(first)?).at_most_once().await {
                Ok(()) => "done".into(),
                Err(error) if StepErrorKind::of(&error) == Some(StepErrorKind::OutcomeUnknown) => {
                    "unknown".into()
                }
                Err(error) => return Err(error),
            },
            "nap" => {
                flow.sleep("nap", millis(first)?).await?;
                "ok".into()
            }
            "ask" => {
                self.step("before".into(), Duration::ZERO).await?;
                let answer = flow.ask("ask", "What is the answer?").await?;
                self.step("after".into(), Duration::ZERO).await?;
                answer
            }
            "approve" => {
                let is_approved = flow.approval("approve", "May it go on?").by_operator().await?;
                if is_approved { "approved" } else { "declined" }.into()
            }
            "call" => return Ok(flow.call("call", first, rest).await?.into_parts()),
            _ => flow.fail("Begin with steps, fan, once, nap, ask, approve or call.").await?,
        };
        Ok(answer.into_parts())
    }

    fn step(&self, name: String, takes: Duration) -> StepFuture<'_, ()> {
        self.flow.step(name.clone(), move |step| self.work(name.clone(), step, takes))
    }

    async fn work(&self, name: String, step: Step, takes: Duration) -> Result<()> {
        if let Some(mut file) = self.effects.as_ref().as_ref() {
            // One write, so that the lines of several processes do not mix.
            let line = format!("{} {name} {}\n", self.flow.task_id(), step.key());
            file.write_all(line.as_bytes())?;
        }
        if !takes.is_zero() {
            tokio::time::sleep(takes).await;
        }
        Ok(())
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}

fn number(word: &str) -> Result<u64, A2AError> {
    let parsed = if word.is_empty() { Ok(0) } else { word.parse() };
    parsed.map_err(|_| A2AError::invalid_param("message.parts", "the script takes whole numbers"))
}

fn step_count(word: &str) -> Result<u64, A2AError> {
    let count = number(word)?;
    if count > MOST_STEPS {
        let problem = format!("the script runs at most {MOST_STEPS} steps");
        return Err(A2AError::invalid_param("message.parts", problem));
    }
    Ok(count)
}

fn millis(word: &str) -> Result<Duration, A2AError> {
    number(word).map(Duration::from_millis)
}
