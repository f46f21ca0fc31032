//! The cards in a data directory.
//!
//! `cards.redb` has two tables. `meta` holds the `format`, and `cards` maps each address to its
//! JSON as published. Statuses are not stored, since every agent is offline after a restart.

use std::path::{Path, PathBuf};

use a2akit_core::{A2AError, ErrorKind};
use a2akit_mqtt_registry::AgentAddress;
use bytes::Bytes;
use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition};
use tokio::sync::{mpsc, oneshot};

const FORMAT: u64 = 1;
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const CARDS: TableDefinition<&str, &[u8]> = TableDefinition::new("cards");
const CACHE_BYTES: usize = 16 << 20;
const MAX_BATCH: usize = 1024;

type Cards = Vec<(AgentAddress, Bytes)>;

struct Write {
    address: AgentAddress,
    /// Empty for a delete.
    json: Bytes,
    done: oneshot::Sender<Result<(), A2AError>>,
}

pub(super) struct Disk {
    writes: mpsc::UnboundedSender<Write>,
}

impl Disk {
    /// Opens the file and reads its cards. It stays open, and locked, until the runtime ends.
    pub fn open(folder: &Path) -> Result<(Self, Cards), A2AError> {
        let path = folder.join("cards.redb");
        let unusable = |cause: &dyn std::fmt::Display| {
            A2AError::invalid_config(format!("{} cannot be used: {cause}", path.display()))
        };
        std::fs::create_dir_all(folder).map_err(|error| unusable(&error))?;
        // redb trusts the pages that it reads while it opens a file, and panics at some damage.
        let loaded = std::panic::catch_unwind(|| load(&path))
            .unwrap_or_else(|_| Err(redb::Error::Corrupted("a page cannot be read".into()).into()));
        let (database, cards) = loaded.map_err(|error| match error {
            LoadError::Redb(redb::Error::DatabaseAlreadyOpen) => {
                unusable(&"another broker has it open; give each its own directory")
            }
            LoadError::Redb(redb::Error::Corrupted(cause)) => unusable(&format_args!(
                "it is damaged ({cause}); restore it from a backup, or move it away, and running \
                 agents will register again"
            )),
            LoadError::Redb(error) => unusable(&error),
            LoadError::UnknownFormat(format) => unusable(&format_args!(
                "it has format {format}, and this version reads format {FORMAT}; upgrade the \
                 broker, or give it another directory"
            )),
        })?;
        let (writes, queue) = mpsc::unbounded_channel();
        tokio::spawn(write_batches(database, path, queue));
        Ok((Self { writes }, cards))
    }

    /// Returns once the card, or with empty JSON its absence, would survive a power cut.
    pub async fn write(&self, address: AgentAddress, json: Bytes) -> Result<(), A2AError> {
        let (done, outcome) = oneshot::channel();
        // If the writer has gone, `done` is dropped with the error.
        let _ = self.writes.send(Write { address, json, done });
        outcome.await.unwrap_or_else(|_| Err(super::stopped()))
    }
}

enum LoadError {
    Redb(redb::Error),
    UnknownFormat(u64),
}

impl<E: Into<redb::Error>> From<E> for LoadError {
    fn from(error: E) -> Self {
        Self::Redb(error.into())
    }
}

fn load(path: &Path) -> Result<(Database, Cards), LoadError> {
    let mut database = open_database(path)?;
    // Only this compares the pages with their checksums.
    if !database.check_integrity()? {
        tracing::warn!(path = %path.display(), "the file of cards was inconsistent, and was repaired");
    }
    match stored_format(&database)? {
        FORMAT => {
            let cards = read(&database)?;
            Ok((database, cards))
        }
        format => Err(LoadError::UnknownFormat(format)),
    }
}

fn open_database(path: &Path) -> Result<Database, DatabaseError> {
    Database::builder().set_cache_size(CACHE_BYTES).create(path)
}

/// Marks a new file with the current format.
fn stored_format(database: &Database) -> Result<u64, redb::Error> {
    let transaction = database.begin_write()?;
    let stored = transaction.open_table(META)?.get("format")?.map(|it| it.value());
    if stored.is_none() {
        transaction.open_table(META)?.insert("format", FORMAT)?;
        transaction.open_table(CARDS)?;
        transaction.commit()?;
    }
    Ok(stored.unwrap_or(FORMAT))
}

fn read(database: &Database) -> Result<Cards, redb::Error> {
    let mut cards = Vec::new();
    for row in database.begin_read()?.open_table(CARDS)?.iter()? {
        let (address, json) = row?;
        let damaged = |error: A2AError| redb::Error::Corrupted(error.to_string());
        cards.push((
            address.value().parse().map_err(damaged)?,
            Bytes::copy_from_slice(json.value()),
        ));
    }
    Ok(cards)
}

/// Writes that arrive during one flush share the next, so many agents can register at once.
async fn write_batches(
    database: Database,
    path: PathBuf,
    mut queue: mpsc::UnboundedReceiver<Write>,
) {
    let (mut open, mut batch) = (Some(database), Vec::new());
    while queue.recv_many(&mut batch, MAX_BATCH).await > 0 {
        let (database, path, batch) = (open.take(), path.clone(), std::mem::take(&mut batch));
        let flush = tokio::task::spawn_blocking(move || {
            // After one I/O error redb refuses every write, until the file is opened again.
            let database =
                database.map_or_else(|| open_database(&path), Ok).map_err(redb::Error::from);
            let committed =
                database.and_then(|database| commit(&database, &batch).map(|()| database));
            let outcome = committed.as_ref().map(drop).map_err(|error| {
                tracing::error!(%error, "cards cannot be saved");
                A2AError::new(ErrorKind::Unavailable, "the broker cannot write to its disk")
            });
            batch.into_iter().for_each(|write| drop(write.done.send(outcome.clone())));
            committed.ok()
        });
        // After a panic, each writer finds its channel closed.
        open = flush.await.ok().flatten();
    }
}

fn commit(database: &Database, batch: &[Write]) -> Result<(), redb::Error> {
    let mut transaction = database.begin_write()?;
    // Otherwise, after a crash, redb takes damage for a torn write, and silently undoes this commit.
    transaction.set_two_phase_commit(true);
    let mut cards = transaction.open_table(CARDS)?;
    for Write { address, json, .. } in batch {
        match json.is_empty() {
            true => cards.remove(address.as_str())?,
            false => cards.insert(address.as_str(), &json[..])?,
        };
    }
    drop(cards);
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_later_format_is_refused_by_its_number() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::create(folder.path().join("cards.redb")).unwrap();
        let transaction = database.begin_write().unwrap();
        transaction.open_table(META).unwrap().insert("format", 2).unwrap();
        transaction.commit().unwrap();
        drop(database);
        let error = Disk::open(folder.path()).err().unwrap();
        assert!(error.message().contains("it has format 2"), "{error}");
    }
}
