//! `a2actl chat`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use a2akit_client::{A2AClient, Conversation};
use a2akit_core::{Approval, Approver, ErrorKind, Id, Message, Task, TaskState};
use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use futures::TryStreamExt;
use tokio::sync::mpsc;

use super::agent::AnyAgent;
use super::options::Options;
use super::output::{note, note_piece, one_line};
use super::transcript::Transcript;

/// Talk to an agent, one line a message
///
/// Ctrl-C cancels the task that is running or waiting. With no task, it ends the chat, as Ctrl-D
/// does.
#[derive(Args)]
#[command(after_help = "\
Examples:
  a2actl chat --skill weather-search
  a2actl chat -a http://localhost:8080 --save-dir reports")]
pub(super) struct ChatCommand {
    #[command(flatten)]
    agent: AnyAgent,
    /// Save the files in the answers here
    #[arg(long, value_name = "DIR", default_value = "a2a-files")]
    save_dir: PathBuf,
}

struct Chat {
    client: A2AClient,
    conversation: Conversation,
    /// The context of a conversation that was given up for its cancelled task.
    resumed_context: Option<Id>,
    /// The approval that the waiting task asks this caller for.
    approval: Option<Approval>,
    transcript: Transcript,
    interrupts: mpsc::Receiver<()>,
}

impl ChatCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        let client = self.agent.client(options).await?;
        let mut chat = Chat {
            conversation: client.conversation(),
            resumed_context: None,
            approval: None,
            client,
            transcript: Transcript::new(options.wants_json(), Some(self.save_dir)),
            interrupts: interrupts(),
        };
        let (is_interactive, mut lines, mut all_succeeded) =
            (io::stdin().is_terminal(), lines(), true);
        if is_interactive {
            let name = one_line(&chat.client.card().name, 80);
            note(format_args!(
                "Talking to {name}. Ctrl-C cancels a task, and Ctrl-D ends the chat."
            ));
        }
        loop {
            note_piece(if is_interactive { "> " } else { "" });
            let outcome = tokio::select! {
                line = lines.recv() => match line {
                    Some(line) => chat.say(&line.context("standard input cannot be read")?).await,
                    None => break,
                },
                _ = chat.interrupts.recv() => match chat.conversation.task_id() {
                    Some(waiting) => chat.drop_question(waiting).await,
                    None => break,
                },
            };
            match outcome {
                Err(error) if error.is::<io::Error>() => return Err(error),
                Err(error) => {
                    note(format_args!("error: {}", super::describe(&error)));
                    all_succeeded = false;
                }
                Ok(()) => {}
            }
        }
        note_piece(if is_interactive { "\n" } else { "" });
        ensure!(all_succeeded, "not every message got its answer");
        Ok(())
    }
}

impl Chat {
    async fn say(&mut self, line: &str) -> Result<()> {
        let text = line.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Ok(());
        }
        let mut message = self.decision(text).unwrap_or_else(|| Message::user(text));
        message.context_id = self.conversation.context_id().or(self.resumed_context.clone());
        // Until the first event, there is no task to cancel.
        let mut wants_cancel = false;
        let mut opening = Box::pin(self.conversation.stream(message));
        let mut events = loop {
            tokio::select! {
                events = &mut opening => break events?,
                _ = self.interrupts.recv() => note_interrupt(&mut wants_cancel)?,
            }
        };
        drop(opening);
        let mut has_cancelled = false;
        loop {
            if let Some(task) = events.task().filter(|_| wants_cancel && !has_cancelled) {
                has_cancelled = true;
                self.cancel(task.id.clone()).await?;
            }
            tokio::select! {
                event = events.try_next() => match event.or_else(|it| self.transcript.broken(it))? {
                    Some(event) => self.transcript.show_streamed(&event, events.task())?,
                    None => break,
                },
                _ = self.interrupts.recv() => note_interrupt(&mut wants_cancel)?,
            }
        }
        let was_asked_for = |state| has_cancelled && state == TaskState::Canceled;
        self.transcript.finish(events.task().filter(|task| !was_asked_for(task.state())))?;
        self.ask_for_approval(events.task());
        Ok(())
    }

    fn ask_for_approval(&mut self, task: Option<&Task>) {
        let pending = task.map(Approval::pending).unwrap_or_default();
        self.approval = pending.into_iter().find(|it| it.approver == Approver::Caller);
        if self.approval.is_some() {
            note("Answer y to approve, or n to decline.");
        }
    }

    /// The message that decides the pending approval, if the line is a yes or a no.
    fn decision(&self, line: &str) -> Option<Message> {
        let (approval, task) = (self.approval.as_ref()?, self.conversation.task_id()?);
        match line.to_lowercase().as_str() {
            "y" | "yes" => Some(approval.approve(task)),
            "n" | "no" => Some(approval.decline(task)),
            _ => None,
        }
    }

    /// Cancels the task that waits for an answer, so that the next message starts another.
    async fn drop_question(&mut self, task: Id) -> Result<()> {
        self.cancel(task).await?;
        self.resumed_context = self.conversation.context_id();
        self.conversation = self.client.conversation();
        note("\n[canceled]");
        Ok(())
    }

    async fn cancel(&mut self, task: Id) -> Result<()> {
        tokio::select! {
            outcome = self.client.cancel_task(task) => match outcome {
                // It has ended by itself, which its stream will show.
                Err(error) if error.kind() == ErrorKind::TaskNotCancelable => Ok(()),
                outcome => Ok(outcome.map(drop)?),
            },
            _ = self.interrupts.recv() => note_interrupt(&mut true),
        }
    }
}

fn note_interrupt(wants_cancel: &mut bool) -> Result<()> {
    if std::mem::replace(wants_cancel, true) {
        bail!("stopped waiting for the agent, whose task may go on");
    }
    note("\nCancelling. Press Ctrl-C again to stop waiting.");
    Ok(())
}

/// One listener for the whole chat, so that no Ctrl-C falls between two waits.
fn interrupts() -> mpsc::Receiver<()> {
    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        while tokio::signal::ctrl_c().await.is_ok() && sender.send(()).await.is_ok() {}
        // A closed channel would read as an endless Ctrl-C.
        sender.closed().await;
    });
    receiver
}

/// On a thread of its own, since a runtime cannot end while one of its threads reads a terminal.
fn lines() -> mpsc::Receiver<io::Result<String>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || io::stdin().lines().try_for_each(|line| sender.blocking_send(line)));
    receiver
}
