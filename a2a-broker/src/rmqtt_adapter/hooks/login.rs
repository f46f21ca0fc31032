//! Decides whether a client may connect, and records its session.

use std::sync::Arc;

use rmqtt::session::Session;
use rmqtt::types::{AuthResult, ConnectInfo, Publish};

use super::identify;
use super::publish::PublishHooks;
use crate::access::Users;
use crate::limits::{UserName, warn_throttled};
use crate::rmqtt_adapter::Sessions;
use crate::rmqtt_adapter::conformance::protocol_error;
use crate::rmqtt_adapter::connection::{Connection, Connections};
use crate::rmqtt_adapter::message::{PROPERTY_OVERHEAD_BYTES, memory_bytes};

pub(super) struct LoginHooks {
    pub users: Option<Arc<Users>>,
    pub connections: Arc<Connections>,
    pub sessions: Arc<Sessions>,
    pub publish: Arc<PublishHooks>,
}

impl LoginHooks {
    pub async fn authenticate(&self, client: &ConnectInfo) -> AuthResult {
        let id = client.id();
        let Some(connection) = self.connections.of(id) else { return AuthResult::NotAuthorized };
        let _waiting = connection.account.charge(decoded_bytes(client));
        let Some(user) = self.log_in(client, &connection).await else {
            return AuthResult::BadUsernameOrPassword;
        };
        let (client_id, peer) = (&id.client_id, connection.peer);
        if let Some(problem) = self.refusal(client, &user) {
            warn_throttled!(client = ?client_id, user = &*user, %peer, "a client is refused: {problem}");
            return AuthResult::NotAuthorized;
        }
        if !self.sessions.has_room(client_id, &user) {
            warn_throttled!(
                client = ?client_id,
                user = &*user,
                "max_clients is reached, or this user's share of it: a client is refused"
            );
            connection.refuse_as_over_quota();
            return AuthResult::NotAuthorized;
        }
        self.connections.mark_logged_in(id);
        connection.account.set_owner(user, client_id.to_string());
        if !client.clean_start() {
            self.sessions.begin_resumption(client_id, connection).await;
        }
        AuthResult::Allow(false, None)
    }

    pub async fn connected(&self, session: &Session) {
        let entry = session.scx.extends.shared().await.entry(session.id.clone());
        let (Some(channel), Ok(client)) = (entry.tx(), session.connect_info().await) else {
            return;
        };
        // A client can have gone already, and still leave a session behind.
        let connection =
            self.connections.of(&session.id).unwrap_or_else(|| self.connections.gone());
        let connect_packet = connection.account.charge(decoded_bytes(&client));
        let is_resumed = session.session_present().await.unwrap_or(false);
        let user = identify(self.users.as_deref(), &session.id).user;
        self.sessions.open(session, user, connection, channel, connect_packet, is_resumed);
    }

    async fn log_in(&self, client: &ConnectInfo, connection: &Connection) -> Option<UserName> {
        let Some(users) = &self.users else { return Some(UserName::default()) };
        let name = client.id().username.as_deref().unwrap_or_default();
        let password = client.password().map_or(&[][..], |password| password);
        let login = users.log_in(name, password, connection.peer.ip());
        let user = connection.closed.run_until_cancelled(login).await?;
        if user.is_none() {
            warn_throttled!(peer = %connection.peer, "a login was refused");
        }
        user
    }

    fn refusal(&self, client: &ConnectInfo, user: &UserName) -> Option<String> {
        let id = client.id();
        if let Some(users) = &self.users {
            let Some(rights) = users.rights(user, &id.client_id) else {
                return Some("its client id is outside its user's prefix".into());
            };
            // Users whose prefixes overlap may displace each other there, but share no session.
            let may_displace = rights.address().is_some() && client.clean_start();
            let owner = self.sessions.owner(&id.client_id);
            if !may_displace && owner.is_some_and(|owner| owner != *user) {
                return Some("another user has a session with its client id".into());
            }
        }
        let will = will(client)?;
        let problem = match protocol_error(&will) {
            Some(problem) => problem.to_owned(),
            None => self.publish.check_rights(id, &will).err()?.to_string(),
        };
        Some(format!("it may not publish its will: {problem:?}"))
    }
}

fn will(client: &ConnectInfo) -> Option<Publish> {
    Publish::try_from(client.last_will()?).ok()
}

/// What a decoded CONNECT takes beside the read buffer, which it keeps alive.
fn decoded_bytes(client: &ConnectInfo) -> usize {
    let properties = match client {
        ConnectInfo::V5(_, connect) => connect.user_properties.len(),
        ConnectInfo::V3(..) => 0,
    };
    properties * PROPERTY_OVERHEAD_BYTES + will(client).as_ref().map_or(0, memory_bytes)
}
