//! Who may connect, and what each connection may do. This knows nothing of cards or sessions.

mod hash_queue;
mod password;
mod rights;
mod user;

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use a2akit_core::A2AError;
use tokio::time::{Instant, sleep_until};

use self::hash_queue::HashQueue;
use self::password::PasswordChecker;
pub(crate) use self::rights::Rights;
pub use self::user::{AddressPrefix, PasswordHash, User};
pub(crate) use self::user::{TopicAction, TopicFilter, TopicGrant};
use crate::limits::UserName;

/// Each takes a core and 19 MiB.
const MAX_HASHES_AT_ONCE: usize = 2;
/// A refusal takes this long, so that a client that retries at once costs little, and so that the
/// time does not tell whether the user exists.
const REFUSAL_TIME: Duration = Duration::from_millis(500);

struct Account {
    password: PasswordChecker,
    prefix: AddressPrefix,
    grants: Vec<TopicGrant>,
}

pub(crate) struct Users {
    accounts: HashMap<UserName, Account>,
    hashing: HashQueue,
}

impl Users {
    /// `None` if there are none, so that everyone may do everything.
    pub fn new(users: Vec<User>, grants: Vec<TopicGrant>) -> Result<Option<Self>, A2AError> {
        let mut accounts = HashMap::<UserName, _>::new();
        for User { name, password_hash, prefix } in users {
            let password = PasswordChecker::new(password_hash);
            let account = Account { password, prefix, grants: Vec::new() };
            if name.is_empty() || accounts.insert(name.as_str().into(), account).is_some() {
                return Err(A2AError::invalid_config(format!(
                    "the user name {name:?} is empty or repeated: give each user a name of its own"
                )));
            }
        }
        for grant in grants {
            let Some(account) = accounts.get_mut(grant.user.as_str()) else {
                return Err(A2AError::invalid_config(format!(
                    "topics are allowed to {:?}, who is not among the users",
                    grant.user
                )));
            };
            account.grants.push(grant);
        }
        let hashing = HashQueue::new(MAX_HASHES_AT_ONCE);
        Ok((!accounts.is_empty()).then_some(Self { accounts, hashing }))
    }

    /// The user's name, if the password is right.
    pub async fn log_in(&self, name: &str, password: &[u8], peer: IpAddr) -> Option<UserName> {
        let refusal_due = Instant::now() + REFUSAL_TIME;
        if let Some((name, account)) = self.accounts.get_key_value(name)
            && account.password.check(password, peer, &self.hashing).await
        {
            return Some(name.clone());
        }
        sleep_until(refusal_due).await;
        None
    }

    /// The shared copy of a user's name.
    pub fn name(&self, name: &str) -> Option<UserName> {
        self.accounts.get_key_value(name).map(|(name, _)| name.clone())
    }

    /// `None` if this user may not use this client id.
    pub fn rights<'a>(&'a self, user: &str, client_id: &'a str) -> Option<Rights<'a>> {
        let account = self.accounts.get(user)?;
        Rights::of(client_id, &account.prefix, &account.grants)
    }
}
