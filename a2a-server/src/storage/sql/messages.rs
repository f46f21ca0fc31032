//! Reading the messages of a context.

use std::sync::Arc;

use a2akit_core::{Id, Message};

use super::driver::params;
use super::encoding::encode;
use super::errors::ReadResult;
use super::lines::decode_rows;
use super::replica::Replica;
use crate::storage::StorageKey;

pub(super) async fn latest(
    replica: &Replica,
    context: &StorageKey,
    count: usize,
) -> ReadResult<Vec<Arc<Message>>> {
    let sql = "SELECT message FROM a2a_messages WHERE context = $1 ORDER BY id DESC LIMIT $2";
    let (database, key) = (&replica.database, replica.agent.context(context));
    let _share = database.share_of(context.owner()).await;
    let rows = database.query(sql, &params![&key, count]).await?;
    let rows = decode_rows::<Message>(database, rows, 0).await?;
    Ok(rows.into_iter().rev().flat_map(|(_, message)| message).map(Arc::new).collect())
}

/// The database looks at the messages since that one, and at none of their large parts.
pub(super) async fn find(
    replica: &Replica,
    context: &StorageKey,
    message_id: &Id,
) -> ReadResult<Option<Arc<Message>>> {
    let (database, key) = (&replica.database, replica.agent.context(context));
    let sql = format!(
        "SELECT message, id FROM a2a_messages WHERE context = $1 AND id < $2 AND {}(message, $3) > 0
         ORDER BY id DESC LIMIT 1",
        database.dialect.pick("instr", "strpos")
    );
    let (member, mut before) = (format!("\"messageId\":{}", encode(message_id)), i64::MAX);
    let _share = database.share_of(context.owner()).await;
    loop {
        let rows = database.query(&sql, &params![&key, before, &member]).await?;
        let Some((row, mut found)) = decode_rows::<Message>(database, rows, 0).await?.pop() else {
            return Ok(None);
        };
        // Another message may have the same text in its data.
        if let Some(message) = found.pop().filter(|message| message.message_id == *message_id) {
            return Ok(Some(Arc::new(message)));
        }
        before = row.integer(1)?;
    }
}
