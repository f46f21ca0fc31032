//! Keeping a SQLite file to one process, and private to its user.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use a2akit_core::A2AError;
use parking_lot::Mutex;
use sqlx::sqlite::SqliteConnectOptions;

use crate::storage::sql::errors::cannot_open;

/// The files that this process has locked, with the agents that use each.
static LOCKED: Mutex<BTreeMap<PathBuf, (File, BTreeSet<String>)>> = Mutex::new(BTreeMap::new());

/// One agent's share in a file's lock.
pub(super) struct FileLock {
    path: PathBuf,
    agent: String,
}

impl FileLock {
    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        let mut locked = LOCKED.lock();
        if let Some((file, agents)) = locked.get_mut(&self.path)
            && agents.remove(&self.agent)
            && agents.is_empty()
        {
            // Closing would not do it while a child that is being started has the descriptor too.
            _ = file.unlock();
            locked.remove(&self.path);
        }
    }
}

/// Creates and locks the file that `location`, a URL without its scheme, names.
pub(super) fn lock(location: &str, agent: &str) -> Result<FileLock, A2AError> {
    let options = format!("sqlite:{location}").parse::<SqliteConnectOptions>();
    let named = options.map_err(cannot_open)?.get_filename().to_owned();
    if named.file_name().is_none() || location.contains(":memory:") || location.contains("=memory")
    {
        return Err(A2AError::invalid_config(
            "name the store's file, as in sqlite://tasks.db; to keep tasks in memory, set no store",
        ));
    }
    let refused = |problem: &dyn std::fmt::Display| {
        A2AError::invalid_config(format!(
            "the store {} cannot be opened: {problem}",
            named.display()
        ))
    };
    let mut locked = LOCKED.lock();
    let path = create(&named).map_err(|cause| refused(&cause))?;
    if !locked.contains_key(&path) {
        let file = lock_beside(&path).map_err(|cause| match cause {
            TryLockError::WouldBlock => {
                refused(&"another process is using it; replicas need a postgres:// store")
            }
            TryLockError::Error(cause) => refused(&cause),
        })?;
        locked.insert(path.clone(), (file, BTreeSet::new()));
    }
    if !locked.get_mut(&path).is_some_and(|(_, agents)| agents.insert(agent.to_owned())) {
        return Err(refused(&format_args!("this process has it open for the agent {agent:?}")));
    }
    Ok(FileLock { path, agent: agent.to_owned() })
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true);
    options
}

/// SQLite gives its journal the permissions of this file.
fn create(path: &Path) -> io::Result<PathBuf> {
    // Closing a file drops this process's locks on it, SQLite's too, so one in use is never opened.
    if !path.is_file() {
        private_file().open(path)?;
    }
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    fs::canonicalize(path)
}

fn lock_beside(path: &Path) -> Result<File, TryLockError> {
    let file =
        private_file().open(path.with_added_extension("lock")).map_err(TryLockError::Error)?;
    file.try_lock().map(|()| file)
}
