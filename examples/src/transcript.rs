//! Prints a conversation as it happens.

use std::io::{Write, stdout};

use a2akit::{prelude::*, printable};

/// Sends `text` and prints each event of the answer as it comes.
///
/// A task that fails, or is rejected or cancelled, is an error.
pub async fn say(chat: &mut Conversation, text: &str) -> Result<()> {
    print(">", text)?;
    let mut events = chat.stream(text).await?;
    while let Some(event) = events.try_next().await? {
        match &event {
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
    // Further lines are indented, so that none can pass for an event.
    let text = printable(text).replace('\n', &format!("\n{} ", " ".repeat(label.len())));
    Ok(writeln!(stdout(), "{}", format!("{label} {text}").trim_end())?)
}
