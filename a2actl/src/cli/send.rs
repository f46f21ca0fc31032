//! `a2actl send`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use a2akit_core::{Data, Event, Id, Message, Part, Task};
use anyhow::{Context, Result, ensure};
use clap::Args;

use super::agent::AnyAgent;
use super::files;
use super::options::Options;
use super::output::{note, one_line};
use super::transcript::Transcript;

/// Send one message, and print the answer
#[derive(Args)]
#[command(after_help = "\
Examples:
  a2actl send -a http://localhost:8080 \"Hello\"
  a2actl send --skill weather-search --stream \"明日の東京の天気は?\"
  a2actl send -a com.example/docs/reader --file report.pdf --data '{\"pages\": 3}'")]
pub(super) struct SendCommand {
    #[command(flatten)]
    agent: AnyAgent,
    /// The message. With no text, file or data, it is read from standard input
    text: Option<String>,
    /// Attach a file (repeats)
    #[arg(long)]
    file: Vec<PathBuf>,
    /// Attach a JSON value (repeats)
    #[arg(long, value_name = "JSON")]
    data: Vec<Data>,
    /// Print the answer as it comes
    #[arg(long)]
    stream: bool,
    /// Continue this conversation
    #[arg(long, value_name = "ID")]
    context_id: Option<String>,
    /// Answer the question of this task
    #[arg(long, value_name = "ID")]
    task_id: Option<String>,
    /// Save the files in the answer here
    #[arg(long, value_name = "DIR")]
    save_dir: Option<PathBuf>,
}

impl SendCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        let mut message = Message::user(self.parts()?);
        message.context_id = self.context_id.map(Id::from);
        message.task_id = self.task_id.map(Id::from);
        let client = self.agent.client(options).await?;
        let mut transcript = Transcript::new(options.wants_json(), self.save_dir);
        let task = if self.stream {
            transcript.follow_answer(client.stream(message).await?).await?
        } else {
            let reply = client.send_and_wait(message).await?;
            let task = reply.task().cloned();
            transcript.show(&Event::from(reply))?;
            transcript.finish(task.as_ref())?;
            task
        };
        task.iter().filter(|_| !options.wants_json()).for_each(say_how_to_go_on);
        Ok(())
    }

    fn parts(&self) -> Result<Vec<Part>> {
        let mut parts: Vec<_> = self.text.iter().map(|text| Part::text(text.as_str())).collect();
        for path in &self.file {
            parts.push(file_part(path)?);
        }
        parts.extend(self.data.iter().cloned().map(Part::from));
        if parts.is_empty() && !io::stdin().is_terminal() {
            let text = String::from_utf8(files::read(Path::new("-"))?)
                .context("standard input is not UTF-8 text (`--file -` sends it as a file)")?;
            let text = text.trim_start_matches('\u{feff}').trim_end();
            parts.extend((!text.is_empty()).then(|| Part::text(text)));
        }
        ensure!(!parts.is_empty(), "there is nothing to send: give TEXT, --file or --data");
        Ok(parts)
    }
}

fn file_part(path: &Path) -> Result<Part> {
    let media_type = mime_guess::from_path(path).first_or_octet_stream();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(Part::raw(files::read(path)?).filename(name).media_type(media_type.essence_str()))
}

fn say_how_to_go_on(task: &Task) {
    if task.state().is_waiting() {
        note(format_args!("Answer with --task-id {}", one_line(&task.id, 200)));
    }
}
