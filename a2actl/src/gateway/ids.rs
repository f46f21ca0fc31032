//! Binding task and context ids to one caller and one agent.
//!
//! To an agent, every caller is the gateway. So an id that an agent has made is handed out as
//! `ID~ORG~UNIT~AGENT~SIGNATURE`, and the signature covers the caller's name. A context id that a
//! caller has chosen goes to the agent as `SIGNATURE~ID`, which no other caller's can equal.

use a2akit_core::protocol::{FAILURE_KEY, OWNER_KEY};
use a2akit_core::{A2AError, Event, Id, Message, Task, TaskStatus};
use a2akit_mqtt_registry::AgentAddress;
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;
use subtle::ConstantTimeEq;

const MIN_KEY_BYTES: usize = 16;
const SIGNATURE_BYTES: usize = 16;

/// The key in a message's metadata that holds the caller's id for it, where the agent gets another.
pub(super) const MESSAGE_ID_KEY: &str = "urn:a2akit:gateway:message-id";

/// The secret that a gateway's replicas share.
#[derive(Clone)]
pub(crate) struct IdKey(hmac::Key);

impl IdKey {
    pub fn new(secret: &str) -> Result<Self, A2AError> {
        let secret = secret.trim_start_matches('\u{feff}').trim();
        if secret.len() < MIN_KEY_BYTES {
            let problem = format!("the key for ids needs at least {MIN_KEY_BYTES} characters");
            return Err(A2AError::invalid_config(problem));
        }
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())))
    }
}

#[derive(Clone, Copy)]
pub(super) enum IdKind {
    Task,
    Context,
}

impl IdKind {
    fn name(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Context => "context",
        }
    }
}

/// The ids of one caller.
#[derive(Clone)]
pub(super) struct CallerIds {
    key: IdKey,
    /// Empty for anonymous callers, who are one caller here as they are to an agent.
    caller: String,
}

impl CallerIds {
    pub fn new(key: &IdKey, caller: Option<&str>) -> Self {
        Self { key: key.clone(), caller: caller.unwrap_or_default().to_owned() }
    }

    /// A text that only this key, this caller and these fields give.
    pub fn signature(&self, fields: &[&str]) -> String {
        let mut context = hmac::Context::with_key(&self.key.0);
        for field in [self.caller.as_str()].iter().chain(fields) {
            context.update(&(field.len() as u64).to_be_bytes());
            context.update(field.as_bytes());
        }
        URL_SAFE_NO_PAD.encode(&context.sign().as_ref()[..SIGNATURE_BYTES])
    }

    fn is_signed(&self, fields: &[&str], signature: &str) -> bool {
        self.signature(fields).as_bytes().ct_eq(signature.as_bytes()).into()
    }

    /// The agent and the agent's own id, if the gateway has given `id` to this caller.
    pub fn verify(&self, kind: IdKind, id: &str) -> Option<(AgentAddress, Id)> {
        let fields: Vec<&str> = id.rsplitn(5, '~').collect();
        let [signature, agent, unit, org, own_id] = fields[..] else { return None };
        let address = AgentAddress::new(org, unit, agent).ok()?;
        let is_signed = self.is_signed(&[kind.name(), address.as_str(), own_id], signature);
        is_signed.then(|| (address, own_id.into()))
    }

    /// What agents know a context by, when the caller has chosen its id.
    pub fn chosen_context(&self, id: &str) -> Id {
        format!("{}~{id}", self.signature(&["chosen", id])).into()
    }
}

/// Rewrites the ids in one agent's replies for one caller.
pub(super) struct ReplyIds {
    pub caller: CallerIds,
    pub agent: AgentAddress,
}

impl ReplyIds {
    pub fn signed(&self, kind: IdKind, id: &Id) -> Id {
        if id.is_empty() {
            return id.clone();
        }
        let signature = self.caller.signature(&[kind.name(), self.agent.as_str(), id]);
        format!("{id}~{}~{signature}", self.agent.as_str().replace('/', "~")).into()
    }

    fn rewrite_task_id(&self, id: &mut Id) {
        *id = self.signed(IdKind::Task, id);
    }

    fn rewrite_context_id(&self, id: &mut Id) {
        *id = match id.split_once('~') {
            Some((signature, chosen)) if self.caller.is_signed(&["chosen", chosen], signature) => {
                chosen.into()
            }
            _ => self.signed(IdKind::Context, id),
        };
    }

    pub fn rewrite_message(&self, message: &mut Message) {
        for id in message.task_id.iter_mut().chain(&mut message.reference_task_ids) {
            self.rewrite_task_id(id);
        }
        if let Some(id) = &mut message.context_id {
            self.rewrite_context_id(id);
        }
        if let Some(Value::String(id)) = message.metadata.remove(MESSAGE_ID_KEY) {
            message.message_id = id.into();
        }
    }

    fn rewrite_status(&self, status: &mut TaskStatus) {
        if let Some(message) = &mut status.message {
            self.rewrite_message(message);
        }
    }

    pub fn rewrite_task(&self, task: &mut Task) {
        self.rewrite_task_id(&mut task.id);
        self.rewrite_context_id(&mut task.context_id);
        self.rewrite_status(&mut task.status);
        for message in &mut task.history {
            self.rewrite_message(message);
        }
        // An agent adds these if the gateway's token is an operator's.
        task.metadata.remove(OWNER_KEY);
        task.metadata.remove(FAILURE_KEY);
    }

    pub fn rewrite_event(&self, event: &mut Event) {
        match event {
            Event::Message(message) => self.rewrite_message(message),
            Event::Task(task) => self.rewrite_task(task),
            Event::StatusUpdate(update) => {
                self.rewrite_task_id(&mut update.task_id);
                self.rewrite_context_id(&mut update.context_id);
                self.rewrite_status(&mut update.status);
            }
            Event::ArtifactUpdate(update) => {
                self.rewrite_task_id(&mut update.task_id);
                self.rewrite_context_id(&mut update.context_id);
            }
        }
    }
}
