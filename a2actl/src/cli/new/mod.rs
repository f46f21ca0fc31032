//! `a2actl new`.

mod dependency;

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::json;

use self::dependency::Dependency;
use super::options::Options;
use super::output::{note, print, print_json};

const MANIFEST: &str = include_str!("../../../template/Cargo.toml.in");
const MAIN: &str = include_str!("../../../template/main.rs");

/// Write an agent's project, with a test, into a new folder
///
/// The project takes a2akit from where this a2actl came: its git URL and commit, or its checkout.
#[derive(Args)]
#[command(after_help = "Examples:\n  a2actl new my-agent\n  a2actl new my-agent --path ../a2akit")]
pub(super) struct NewCommand {
    /// The name of the package, its folder and the agent
    #[arg(value_parser = package_name)]
    name: String,
    /// Take a2akit from this git repository
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// Take a2akit from this checkout
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    path: Option<PathBuf>,
}

impl NewCommand {
    pub fn run(self, options: &Options) -> Result<()> {
        let Self { name, git, path } = self;
        let dependency = match (git, path) {
            (Some(url), _) => Dependency::git(url)?,
            (_, Some(folder)) => Dependency::checkout(&folder)?,
            _ => Dependency::of_this_program().context(
                "the source that this a2actl was built from is not here: \
                 say where a2akit is, with --git URL or --path DIR",
            )?,
        };
        let manifest = MANIFEST.replace("{name}", &name).replace("{a2akit}", &dependency.toml());
        match write_project(Path::new(&name), &manifest) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("{name} exists already: choose another name, or move it away")
            }
            written => written.with_context(|| format!("{name} cannot be written"))?,
        }
        if options.wants_json() {
            return print_json(&json!({"folder": name, "a2akit": dependency}));
        }
        print(format_args!("Wrote {name}, which takes a2akit from {}", dependency.location()))?;
        note(format_args!(
            "\nNext:\n  cd {name}\n  cargo test\n  cargo run\n  \
             a2actl chat -a http://localhost:8080    # in another terminal"
        ));
        Ok(())
    }
}

fn write_project(folder: &Path, manifest: &str) -> io::Result<()> {
    fs::create_dir(folder)?;
    fs::create_dir(folder.join("src"))?;
    let files = [("Cargo.toml", manifest), ("src/main.rs", MAIN), (".gitignore", "/target\n")];
    files.into_iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
}

/// A name that Cargo takes for a program, and a broker for the last part of an address.
fn package_name(name: &str) -> Result<String, &'static str> {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || matches!(it, '-' | '_');
    if !name.starts_with(|it: char| it.is_ascii_alphabetic()) || !name.chars().all(is_allowed) {
        return Err("begin with a letter, and use only ASCII letters, digits, - and _");
    }
    match name {
        "build" | "deps" | "examples" | "incremental" => {
            Err("Cargo keeps that name for a folder of its own, so choose another")
        }
        _ if name.split('-').next() == Some("a2akit") => {
            Err("such names are for a2akit's own packages, so choose another")
        }
        _ => Ok(name.to_owned()),
    }
}
