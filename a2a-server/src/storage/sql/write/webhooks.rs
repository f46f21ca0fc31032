//! Setting, claiming and advancing webhooks.
//!
//! A webhook is looked at when claims are made only while its `changes` is above its `checked`.
//! Setting or claiming it raises `changes`, as does each commit with events while it is unclaimed.

use a2akit_core::protocol::Version;
use a2akit_core::{A2AError, TaskPushNotificationConfig};
use serde::Deserialize;

use super::CommitRows;
use crate::storage::sql::driver::{Statement, exists, params};
use crate::storage::sql::encoding::{decode, encode};
use crate::storage::sql::keys::Key;
use crate::storage::sql::replica::Replica;
use crate::storage::sql::tasks::version_of;
use crate::storage::{Webhook, WebhookProgress};

/// SQL for a webhook's row as one text, which [`decode_webhook`] reads.
pub(in crate::storage::sql) const WEBHOOK_JSON: &str =
    "'[' || posted || ',' || is_behind || ',' || is_v0_3 || ',' || config || ']'";

#[derive(Deserialize)]
struct WebhookJson(u64, u8, u8, TaskPushNotificationConfig);

pub(in crate::storage::sql) fn decode_webhook(text: &str) -> Result<Webhook, A2AError> {
    let WebhookJson(posted, is_behind, is_v0_3, config) = decode(text)?;
    let version = if is_v0_3 == 1 { Version::V0_3 } else { Version::V1_0 };
    Ok(Webhook { config, version, is_behind: is_behind == 1, posted })
}

pub(in crate::storage::sql) struct WebhookRow {
    config: String,
    is_v0_3: bool,
    is_behind: bool,
    posted: u64,
}

impl WebhookRow {
    pub(in crate::storage::sql) fn of(webhook: &Webhook) -> Self {
        Self {
            config: encode(&webhook.config),
            is_v0_3: webhook.version == Version::V0_3,
            is_behind: webhook.is_behind,
            posted: webhook.posted,
        }
    }
}

pub(in crate::storage::sql) struct WebhookWrite {
    pub(in crate::storage::sql) task: Key,
    pub(in crate::storage::sql) webhook: Key,
    pub(in crate::storage::sql) action: WebhookAction,
}

pub(in crate::storage::sql) enum WebhookAction {
    /// Returns a row if the task is there.
    Set(WebhookRow),
    Remove,
    /// Returns the webhook if it is granted.
    Claim,
    /// Notes that it was owed nothing at this count of changes.
    MarkChecked(i64),
    /// Returns the webhook if this replica has the claim.
    Update(WebhookProgress),
}

const UPSERT: &str =
    "ON CONFLICT (webhook) DO UPDATE SET config = excluded.config, is_v0_3 = excluded.is_v0_3";

pub(super) fn add_statements<'a>(
    statements: &mut Vec<Statement<'a>>,
    replica: &'a Replica,
    writes: &[&'a WebhookWrite],
    commits: &[&'a CommitRows],
) {
    let agent = &*replica.agent.name;
    let row = |webhook: &'a Key, task: &'a Key, it: &'a WebhookRow| {
        params![webhook, task, agent, it.is_behind, it.is_v0_3, &it.config, it.posted]
    };
    let added: Vec<_> = (commits.iter())
        .filter_map(|&commit| commit.webhook.as_ref().map(|(key, it)| row(key, &commit.task, it)))
        .collect();
    let has_new_events = |commit: &&&CommitRows| !commit.is_new_task && !commit.runs.is_empty();
    let changed: Vec<_> =
        commits.iter().filter(has_new_events).map(|&commit| &commit.task).collect();
    // A commit gets a row back if it may have left a webhook unclaimed and behind.
    if !added.is_empty() {
        let sql = format!(
            "INSERT INTO a2a_webhooks (webhook, task, agent, is_behind, is_v0_3, config, posted) {{rows}}
             {UPSERT}, changes = a2a_webhooks.changes + 1 RETURNING task, ''"
        );
        statements.push(Statement::new(sql, added));
    }
    if !changed.is_empty() {
        let sql = format!(
            "UPDATE a2a_webhooks SET changes = changes + 1
             WHERE task {{in_keys}} AND {} RETURNING task, ''",
            replica.is_nobody("holder")
        );
        statements.push(Statement::for_keys(sql, changed));
    }
    if writes.is_empty() {
        return;
    }

    let (mut set, mut removed, mut claimed, mut checked, mut updated) =
        (vec![], vec![], vec![], vec![], vec![]);
    for &WebhookWrite { task, webhook, action } in writes {
        match action {
            WebhookAction::Set(it) => set.push(row(webhook, task, it)),
            WebhookAction::Remove => removed.push(webhook),
            WebhookAction::Claim => claimed.push(webhook),
            WebhookAction::MarkChecked(changes) => checked.push(params![webhook, *changes]),
            WebhookAction::Update(it) => {
                updated.push(params![webhook, it.posted, it.is_behind, it.releases])
            }
        }
    }
    let (fence, skip_locked) = (replica.fence(), replica.database.dialect.skip_locked());
    let set_sql = format!(
        "INSERT INTO a2a_webhooks (webhook, task, agent, is_behind, is_v0_3, config, posted)
         SELECT column1, column2, column3, column4, column5, column6, {version} FROM ({{rows}}) new_webhooks
         WHERE {has_task} {UPSERT} RETURNING webhook, ''",
        version = version_of("column2"),
 has_task = exists("a2a_tasks WHERE task = column2"),
    );
    // A row that another replica has locked is left for the next claim.
    let is_unlocked =
        format!("EXISTS (SELECT 1 FROM a2a_webhooks WHERE webhook = w.webhook {skip_locked})");
    let claim_sql = format!(
        "UPDATE a2a_webhooks AS w SET holder = {fence}, changes = changes + 1
         WHERE webhook {{in_keys}} AND ({} OR holder = {fence}) AND {is_unlocked}
         RETURNING webhook, {WEBHOOK_JSON}",
        replica.is_nobody("holder")
    );
    let check_sql = format!(
        "UPDATE a2a_webhooks AS w SET checked = column2 FROM ({{rows}}) counts
         WHERE webhook BETWEEN column1 AND column1 AND checked < column2 AND {is_unlocked}"
    );
    let update_sql = format!(
        "UPDATE a2a_webhooks SET posted = column2, is_behind = column3,
             holder = CASE WHEN column4 = 1 THEN 0 ELSE holder END
         FROM ({{rows}}) progress WHERE webhook BETWEEN column1 AND column1 AND holder = {fence}
         RETURNING webhook, {WEBHOOK_JSON}"
    );
    statements.extend([
        Statement::new(set_sql, set),
        Statement::for_keys("DELETE FROM a2a_webhooks WHERE webhook {in_keys}", removed),
        Statement::for_keys(claim_sql, claimed),
        Statement::new(check_sql, checked),
        Statement::new(update_sql, updated),
    ]);
}
