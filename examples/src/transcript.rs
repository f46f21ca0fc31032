//! Prints a conversation as it happens.

use std::io::{Write, stdout};

use a2akit::{prelude::*, printable};

/// Sends `text` and prints each event of the answer as it comes.
///
/// A task that fails, or is rejected or cancelled, is an error.
pub async fn say(chat: &mut Conversation, text: &str) -> Result<()> {
    print(">", text)?;
    let mut events = chat.stream(text).await?;
    let mut is_line_open = false;
    while let Some(event) = events.try_next().await? {
        // The chunks of one text, such as a model's tokens, share a line.
        let was_open = std::mem::replace(&mut is_line_open, false);
        let extends =
            was_open && matches!(&event, Event::ArtifactUpdate(it) if it.append && is_text(it));
        if was_open && !extends {
            writeln!(stdout())?;
        }
        match &event {
            Event::ArtifactUpdate(update) if extends || (!update.last_chunk && is_text(update)) => {
                let label = if extends { "" } else { "[artifact] " };
                write!(stdout(), "{label}{}", indented("[artifact]", &event.text()))?;
                stdout().flush()?;
                is_line_open = true;
            }
            Event::Message(message) => print_parts("[message]", &message.parts)?,
            Event::Task(task) => print(&format!("[{}]", task.state()), &event.text())?,
            Event::StatusUpdate(update) => {
                print(&format!("[{}]", update.status.state), &event.text())?
            }
            Event::ArtifactUpdate(update) => print_parts("[artifact]", &update.artifact.parts)?,
        }
    }
    match events.task() {
        Some(task) if task.state().is_failure() => {
            bail!("the task ended as {}", task.state())
        }
        _ => Ok(()),
    }
}

fn is_text(update: &TaskArtifactUpdateEvent) -> bool {
    update.artifact.parts.iter().all(|part| part.as_text().is_some())
}

fn print_parts(label: &str, parts: &[Part]) -> Result<()> {
    parts.iter().try_for_each(|part| match &part.content {
        PartContent::Text(text) => print(label, text),
        PartContent::Url(url) => print(label, url),
        PartContent::Data(data) => print(label, &data.to_string()),
        PartContent::Raw(bytes) => print(label, &format!("({} bytes)", bytes.len())),
    })
}

/// Prints text from an agent or its card, which must not be able to drive the terminal.
pub fn print(label: &str, text: &str) -> Result<()> {
    Ok(writeln!(stdout(), "{}", format!("{label} {}", indented(label, text)).trim_end())?)
}

/// Further lines are indented, so that none can pass for an event.
fn indented(label: &str, text: &str) -> String {
    printable(text).replace('\n', &format!("\n{} ", " ".repeat(label.len())))
}
