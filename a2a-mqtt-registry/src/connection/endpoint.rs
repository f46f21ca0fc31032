use std::fmt;
use std::sync::Arc;

use a2akit_core::{A2AError, urls};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::prefix_check::PrefixCheck;
use super::tls::TlsFiles;
use super::topics::Topics;
use crate::AgentAddress;

/// [`BrokerOptions`](super::BrokerOptions) that have been checked.
pub(crate) struct Endpoint {
    pub url: BrokerUrl,
    pub topics: Topics,
    pub prefix_check: Arc<PrefixCheck>,
    pub client_address: Option<AgentAddress>,
    pub(super) credentials: Option<Credentials>,
    pub(super) tls: TlsFiles,
}

impl Endpoint {
    /// The id of a client that is not an agent: the one that the user gave, or else a new one.
    pub fn client_id(&self, role: &str) -> AgentAddress {
        self.client_address
            .clone()
            .unwrap_or_else(|| AgentAddress::made_up("a2akit", "clients", role))
    }

    /// The room that the client id and the credentials take in a CONNECT packet.
    pub fn login_bytes(&self, client_id: &AgentAddress) -> usize {
        let credentials = self.credentials.iter().flat_map(|it| [&*it.user, &*it.password]);
        credentials.chain([client_id.as_str()]).map(|text| size_of::<u16>() + text.len()).sum()
    }
}

/// A broker's URL. It holds no credentials, so it is safe to show.
#[derive(Clone, Debug)]
pub(crate) struct BrokerUrl {
    pub(super) tls: bool,
    pub(super) host: Host,
    pub(super) port: u16,
    /// Whether it ends in `?allow_plaintext=true`.
    pub(super) allows_plaintext: bool,
}

impl BrokerUrl {
    pub(super) fn parse(text: &str) -> Result<(Self, Option<Credentials>), A2AError> {
        Self::parts(text.trim()).map_err(|problem| {
            // The URL is not quoted: where it is broken, any part may be the password.
            A2AError::invalid_config(format!(
                "the broker URL is invalid ({problem}): write mqtt://HOST:PORT or \
                 mqtts://HOST:PORT, and percent-encode any USER:PASSWORD@"
            ))
        })
    }

    fn parts(text: &str) -> Result<(Self, Option<Credentials>), String> {
        if !text.contains("://") {
            return Err("it has no scheme".into());
        }
        let url = Url::parse(text).map_err(|error| error.to_string())?;
        let (tls, default_port) = match url.scheme() {
            "mqtt" => (false, 1883),
            "mqtts" => (true, 8883),
            _ => return Err("its scheme is not supported".into()),
        };
        let allows_plaintext = url.query() == Some("allow_plaintext=true");
        let has_other_query = url.query().is_some() && !allows_plaintext;
        if !matches!(url.path(), "" | "/") || has_other_query || url.fragment().is_some() {
            return Err("it has a path, a query or a fragment".into());
        }
        // `Url` leaves the host of a scheme that it does not know unparsed.
        let host = Host::parse(url.host_str().unwrap_or_default()).map_err(|e| e.to_string())?;
        let decode = |encoded| match percent_decode_str(encoded).decode_utf8() {
            Ok(decoded) => Ok(decoded.into_owned()),
            Err(_) => Err("its user name or password is not UTF-8"),
        };
        let (user, password) = (decode(url.username())?, decode(url.password().unwrap_or(""))?);
        let anonymous = user.is_empty() && password.is_empty();
        let credentials = (!anonymous).then_some(Credentials { user, password });
        let port = url.port().unwrap_or(default_port);
        Ok((Self { tls, host, port, allows_plaintext }, credentials))
    }

    pub fn is_loopback(&self) -> bool {
        urls::is_loopback_host(&self.host)
    }

    /// Whether nobody on the network can read what is sent there.
    pub fn is_private(&self) -> bool {
        self.tls || self.is_loopback()
    }

    /// The host as a resolver and TLS want it, with no brackets.
    pub(super) fn host_name(&self) -> String {
        match &self.host {
            Host::Ipv6(ip) => ip.to_string(),
            host => host.to_string(),
        }
    }
}

impl fmt::Display for BrokerUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "mqtts" } else { "mqtt" };
        write!(formatter, "{scheme}://{}:{}", self.host, self.port)
    }
}

#[derive(Clone)]
pub(super) struct Credentials {
    pub user: String,
    pub password: String,
}

impl Credentials {
    /// rumqttc would write a longer string as a corrupt packet.
    pub fn check(&self) -> Result<(), A2AError> {
        if self.user.len().max(self.password.len()) > u16::MAX.into() {
            return Err(A2AError::invalid_config(
                "an MQTT user name or password holds at most 65535 bytes",
            ));
        }
        Ok(())
    }
}

/// Hides the user name too, since some brokers take a token there.
impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Credentials").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gets_its_default_port_and_loses_its_credentials() {
        for (text, shown, host) in [
            ("mqtt://localhost", "mqtt://localhost:1883", "localhost"),
            (" MQTTS://Broker.Example/\n", "mqtts://broker.example:8883", "broker.example"),
            ("mqtt://u:p@[::1]:7", "mqtt://[::1]:7", "::1"),
        ] {
            let (url, _) = BrokerUrl::parse(text).unwrap();
            assert_eq!((url.to_string(), url.host_name()), (shown.into(), host.into()));
        }
    }

    #[test]
    fn credentials_are_percent_decoded() {
        let credentials = BrokerUrl::parse("mqtt://a%40b:p%2F%23@localhost").unwrap().1.unwrap();
        assert_eq!((&*credentials.user, &*credentials.password), ("a@b", "p/#"));
    }
}
