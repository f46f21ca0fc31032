//! Reading webhooks, and finding those that are owed events.

use a2akit_core::{A2AError, Id};

use super::driver::{Param, exists, params};
use super::errors::ReadResult;
use super::replica::Replica;
use super::tasks::{sort_by_first_column, version_of};
use super::write::{WEBHOOK_JSON, WebhookAction, WebhookWrite, Write, Writer, decode_webhook};
use crate::storage::{StorageKey, Webhook};

/// Keeps a query within what the databases take. By default, ten callers can be at their limit.
const MAX_SKIPPED_OWNERS: usize = 1000;

pub(super) async fn list(replica: &Replica, task: &StorageKey) -> ReadResult<Vec<Webhook>> {
    let sql = format!(
        "SELECT position, {WEBHOOK_JSON} FROM a2a_tasks t
         LEFT JOIN a2a_webhooks w ON w.task = t.task WHERE t.task = $1"
    );
    let mut rows = replica.database.query(&sql, &params![&replica.agent.task(task)]).await?;
    if rows.is_empty() {
        return Err(A2AError::task_not_found(task.id()).into());
    }
    sort_by_first_column(&mut rows)?;
    let mut webhooks = Vec::new();
    for row in &rows {
        webhooks.extend(row.optional_text(1)?.map(decode_webhook).transpose()?);
    }
    Ok(webhooks)
}

/// Only one claim may be under way at a time.
pub(super) async fn claim(
    replica: &Replica,
    writer: &Writer,
    limit: usize,
    skipped_owners: &[Id],
) -> ReadResult<Vec<(StorageKey, Webhook)>> {
    // While another replica holds the task, a commit of its may be under way that does not see a
    // webhook which was just set or released. So such a webhook is not marked as checked yet.
    let is_held = exists("a2a_leases WHERE task = w.task");
    let is_held = replica.database.dialect.pick("false", &is_held);
    let of_task = |column: &str| format!("(SELECT {column} FROM a2a_tasks WHERE task = w.task)");
    let mut params = params![&replica.agent.name, limit].to_vec();
    let mut is_wanted = "owner IS NOT NULL".to_owned();
    if !skipped_owners.is_empty() {
        let skipped = skipped_owners.iter().take(MAX_SKIPPED_OWNERS);
        params.extend(skipped.map(|owner| Param::from(owner.as_bytes())));
        let places: Vec<_> = (3..=params.len()).map(|number| format!("${number}")).collect();
        is_wanted = format!("owner NOT IN ({})", places.join(", "));
    }
    let sql = format!(
        "SELECT webhook, task, changes, {version} - posted, {owner}, {task_id} FROM a2a_webhooks w
         WHERE agent = $1 AND changes > checked AND {nobody} AND {is_wanted}
             AND (posted < {version} OR NOT {is_held}) LIMIT $2",
        owner = of_task("owner"),
        is_wanted = of_task(&is_wanted),
        task_id = of_task("task_id"),
        version = version_of("w.task"),
        nobody = replica.is_nobody("w.holder"),
    );
    loop {
        let rows = replica.database.query(&sql, &params).await?;
        let mut wanted = Vec::new();
        for row in &rows {
            let is_owed = row.integer(3)? > 0;
            let action = if is_owed {
                WebhookAction::Claim
            } else {
                WebhookAction::MarkChecked(row.integer(2)?)
            };
            let task = StorageKey::new(&row.name(4)?.into(), &row.name(5)?.into());
            wanted.push((task, WebhookWrite { webhook: row.key(0)?, task: row.key(1)?, action }));
        }
        let send = |(task, write)| (task, writer.send(Write::Webhook(write)));
        let (mut claimed, mut failure) = (Vec::new(), None);
        // What has been granted must reach the caller, whatever else fails.
        for (task, stored) in wanted.into_iter().map(send).collect::<Vec<_>>() {
            match stored.await.and_then(|it| it.returned.as_deref().map(decode_webhook).transpose())
            {
                Ok(webhook) => claimed.extend(webhook.map(|webhook| (task, webhook))),
                Err(error) => failure = Some(error),
            }
        }
        match failure {
            Some(error) if claimed.is_empty() => return Err(error.into()),
            // Webhooks that were only marked may have kept owed ones off the page.
            None if claimed.is_empty() && !rows.is_empty() && rows.len() == limit => {}
            _ => return Ok(claimed),
        }
    }
}
