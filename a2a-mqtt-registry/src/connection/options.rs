use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use a2akit_core::A2AError;

use super::Endpoint;
use super::endpoint::{BrokerUrl, Credentials};
use super::prefix_check::PrefixCheck;
use super::tls::TlsFiles;
use super::topics::{DEFAULT_PREFIX, Topics};
use crate::AgentAddress;

/// How to reach a broker. Wherever these are wanted, a URL alone will do.
///
/// The URL is `mqtt://HOST[:1883]` or `mqtts://HOST[:8883]`, optionally with a percent-encoded
/// `USER:PASSWORD@`. A mistake in any setting is reported when the options are used.
///
/// ```
/// use a2akit_mqtt_registry::BrokerOptions;
///
/// let broker = BrokerOptions::new("mqtts://broker.example.com")
///     .credentials("weather", "s3cret")
///     .ca_file("certs/ca.pem")
///     .client_certificate("certs/weather.pem", "certs/weather.key");
/// assert!(!format!("{broker:?}").contains("s3cret"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct BrokerOptions {
    url: Result<BrokerUrl, A2AError>,
    credentials: Option<Credentials>,
    tls: TlsFiles,
    topic_prefix: String,
    client_address: Option<AgentAddress>,
}

impl BrokerOptions {
    /// The default settings for the broker at `url`.
    pub fn new(url: impl AsRef<str>) -> Self {
        let (url, credentials) = match BrokerUrl::parse(url.as_ref()) {
            Ok((url, credentials)) => (Ok(url), credentials),
            Err(error) => (Err(error), None),
        };
        let topic_prefix = DEFAULT_PREFIX.to_owned();
        Self { url, credentials, tls: TlsFiles::default(), topic_prefix, client_address: None }
    }

    /// Logs in with a user name and password, in place of any in the URL.
    pub fn credentials(mut self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.credentials = Some(Credentials { user: user.into(), password: password.into() });
        self
    }

    /// Lets the password go to another machine with no TLS, where the network can read it. A URL
    /// that ends in `?allow_plaintext=true` does the same.
    pub fn allow_plaintext(mut self, allow: bool) -> Self {
        if let Ok(url) = &mut self.url {
            url.allows_plaintext = allow;
        }
        self
    }

    /// Trusts only the certificate authorities in this PEM file, instead of the system's.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.tls.authorities = Some(path.into());
        self
    }

    /// Presents a client certificate, from PEM files. One file may hold both chain and key.
    pub fn client_certificate(
        mut self,
        chain: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Self {
        self.tls.chain_and_key = Some((chain.into(), key.into()));
        self
    }

    /// Replaces `$a2a/v1` at the start of every topic. Agents and callers must agree on it.
    pub fn topic_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.topic_prefix = prefix.into();
        self
    }

    /// Sets the client id of connections that are not an agent's own: a directory's, and the one
    /// through which a registration looks at its card. By default each makes one up.
    ///
    /// A broker allows one connection for each id, so do not share one between directories or
    /// registrations.
    pub fn client_address(mut self, address: AgentAddress) -> Self {
        self.client_address = Some(address);
        self
    }

    /// Whether the URL names this machine.
    pub fn is_loopback(&self) -> bool {
        self.url.as_ref().is_ok_and(BrokerUrl::is_loopback)
    }

    /// Whether the broker is reached over TLS or loopback.
    pub fn is_private(&self) -> bool {
        self.url.as_ref().is_ok_and(BrokerUrl::is_private)
    }

    pub(crate) fn check(self) -> Result<Endpoint, A2AError> {
        let url = self.url?;
        if !url.tls && self.tls != TlsFiles::default() {
            return Err(A2AError::invalid_config(format!(
                "certificates were given, but {url} does not use TLS: write mqtts://"
            )));
        }
        if self.credentials.is_some() && !url.is_private() && !url.allows_plaintext {
            return Err(A2AError::invalid_config(format!(
                "the password would reach {url} unencrypted: write mqtts://, or on a network that \
                 you trust, end the URL in ?allow_plaintext=true"
            )));
        }
        self.credentials.iter().try_for_each(Credentials::check)?;
        Ok(Endpoint {
            url,
            credentials: self.credentials,
            tls: self.tls,
            topics: Topics::new(&self.topic_prefix)?,
            prefix_check: Arc::new(PrefixCheck::new(&self.topic_prefix)),
            client_address: self.client_address,
        })
    }
}

/// The URL, without credentials.
impl fmt::Display for BrokerOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.url {
            Ok(url) => url.fmt(formatter),
            Err(_) => formatter.write_str("(an invalid broker URL)"),
        }
    }
}

impl From<&str> for BrokerOptions {
    fn from(url: &str) -> Self {
        Self::new(url)
    }
}

impl From<String> for BrokerOptions {
    fn from(url: String) -> Self {
        Self::new(url)
    }
}

impl From<&String> for BrokerOptions {
    fn from(url: &String) -> Self {
        Self::new(url)
    }
}

impl From<&BrokerOptions> for BrokerOptions {
    fn from(options: &BrokerOptions) -> Self {
        options.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_leaves_the_machine_only_over_tls_or_with_permission() {
        let plain = BrokerOptions::new("mqtt://user:s3cret@broker.example");
        let error = plain.clone().check().err().unwrap();
        assert!(error.message().contains("?allow_plaintext=true"), "{error}");
        assert!(plain.allow_plaintext(true).check().is_ok());
        for url in [
            "mqtt://user:s3cret@broker.example?allow_plaintext=true",
            "mqtts://user:s3cret@broker.example",
            "mqtt://user:s3cret@localhost",
            "mqtt://broker.example",
        ] {
            assert!(BrokerOptions::new(url).check().is_ok(), "{url}");
        }
    }
}
