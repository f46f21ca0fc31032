//! One call of the model. Only a reply that the model itself has ended counts.

use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use futures::{StreamExt, TryStreamExt};

use super::{AgentEvent, Reporter};
use crate::agent::Settings;
use crate::{FinishReason, ModelEvent, ModelRequest, ToolCall};

/// Ends a model that never stops.
const MAX_TEXT_BYTES: usize = 16 << 20;

pub(super) async fn read(
    settings: &Settings,
    request: &ModelRequest,
    reporter: &Reporter,
) -> Result<(String, Vec<ToolCall>), A2AError> {
    let mut events = settings.model.stream(request).await?;
    let (mut text, mut calls) = (String::new(), Vec::new());
    let (kind, problem) = loop {
        match events.try_next().await? {
            Some(ModelEvent::Text(token)) if text.len() + token.len() > MAX_TEXT_BYTES => {
                break (ErrorKind::LimitExceeded, format!("is over {MAX_TEXT_BYTES} bytes"));
            }
            Some(ModelEvent::Text(token)) if token.is_empty() => {}
            Some(ModelEvent::Text(token)) => {
                text += &token;
                reporter.send(Ok(AgentEvent::Text(token))).await;
            }
            Some(ModelEvent::ToolCall(call)) => calls.push(call),
            Some(ModelEvent::Finish(FinishReason::Done)) => {
                if text.trim().is_empty() && calls.is_empty() {
                    break (ErrorKind::InvalidAgentResponse, "is empty".into());
                }
                // Reading to the end of the response lets its connection be used again.
                tokio::spawn(tokio::time::timeout(Duration::from_secs(1), events.take(1).count()));
                return Ok((text, calls));
            }
            Some(ModelEvent::Finish(FinishReason::Length)) => {
                break (ErrorKind::LimitExceeded, "was cut off at its limit on tokens".into());
            }
            Some(ModelEvent::Finish(FinishReason::Refused(why))) => {
                let colon = if why.is_empty() { "" } else { ": " };
                break (ErrorKind::TaskFailed, format!("was refused{colon}{why}"));
            }
            None => break (ErrorKind::ConnectionLost, "was cut off".into()),
        }
    };
    Err(A2AError::new(kind, format!("the model's answer {problem}")))
}
