//! The command line.

mod agent;
mod bridge;
mod callers;
mod card;
mod chat;
mod files;
mod gateway;
mod new;
mod options;
mod output;
mod registry;
mod send;
mod serve;
mod steps;
mod task;
mod transcript;
mod upstream;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use a2akit_broker::PasswordHash;
use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tokio::task::JoinSet;

use self::options::Options;
use self::output::{note, print};

/// Runs a broker for A2A agents, manages their registry, and talks to them.
#[derive(Parser)]
#[command(
    name = "a2actl",
    version,
    after_help = "\
Examples:
  a2actl new my-agent
  a2actl broker
  a2actl registry list --status online
  a2actl send --skill weather-search \"Weather in Tokyo?\"
  a2actl chat -a com.example/demo/weather"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    New(new::NewCommand),
    Broker(serve::BrokerCommand),
    Dashboard(serve::DashboardCommand),
    Gateway(gateway::GatewayCommand),
    Bridge(bridge::BridgeCommand),
    Mcp(gateway::McpCommand),
    #[command(subcommand)]
    Registry(registry::RegistryCommand),
    #[command(subcommand)]
    Card(card::CardCommand),
    Send(send::SendCommand),
    #[command(subcommand)]
    Task(task::TaskCommand),
    Chat(chat::ChatCommand),
    /// Hash a password for a user of the broker, from a prompt or standard input
    #[command(after_help = "Example:\n  a2actl hash-password < password.txt")]
    HashPassword,
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(a2actl completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs `a2actl` with the arguments of this process.
pub async fn run() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false);
    // This fails only in a program that has its own log.
    let _ = log.with_max_level(tracing::Level::WARN).try_init();
    let Err(error) = command.run_in_time(&options).await else { return ExitCode::SUCCESS };
    // A reader such as `head` has had all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    note(format_args!("error: {}", describe(&error)));
    ExitCode::FAILURE
}

/// The error with its causes, less those that it quotes already.
fn describe(error: &anyhow::Error) -> String {
    error.chain().skip(1).fold(error.to_string(), |text, cause| match cause.to_string() {
        cause if text.contains(&cause) => text,
        cause => format!("{text}: {cause}"),
    })
}

impl Command {
    async fn run_in_time(self, options: &Options) -> Result<()> {
        let is_open_ended = matches!(
            self,
            Self::Broker(_)
                | Self::Dashboard(_)
                | Self::Gateway(_)
                | Self::Bridge(_)
                | Self::Mcp(_)
                | Self::Chat(_)
        );
        // A task of its own, since the command may be blocked on its input or its output.
        let mut deadline = JoinSet::<()>::new();
        if let Some(limit) = options.timeout.filter(|_| !is_open_ended) {
            deadline.spawn(async move {
                tokio::time::sleep(limit).await;
                note(format_args!("error: gave up after the --timeout of {limit:?}"));
                std::process::exit(1)
            });
        }
        self.run(options).await
    }

    async fn run(self, options: &Options) -> Result<()> {
        match self {
            Self::New(command) => command.run(options),
            Self::Broker(command) => command.run(options).await,
            Self::Dashboard(command) => command.run(options).await,
            Self::Gateway(command) => command.run(options).await,
            Self::Bridge(command) => command.run(options).await,
            Self::Mcp(command) => command.run(options).await,
            Self::Registry(command) => command.run(options).await,
            Self::Card(command) => command.run(options).await,
            Self::Send(command) => command.run(options).await,
            Self::Task(command) => command.run(options).await,
            Self::Chat(command) => command.run(options).await,
            Self::HashPassword => print(PasswordHash::of(&read_password()?)?.expose()),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "a2actl", &mut script);
                print(String::from_utf8_lossy(&script))
            }
        }
    }
}

fn read_password() -> io::Result<String> {
    if io::stdin().is_terminal() {
        return rpassword::prompt_password("Password: ");
    }
    let line = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(line.trim_start_matches('\u{feff}').to_owned())
}
