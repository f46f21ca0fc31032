//! Reading a PostgreSQL URL as libpq does, where sqlx reads less or reads it otherwise.
//!
//! A parameter is obeyed, is met by something at least as strict, or is refused. None is ignored.

use std::collections::BTreeMap;
use std::time::Duration;

use a2akit_core::A2AError;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use super::{CONNECT_TIMEOUT, PREPARED_STATEMENTS};
use crate::storage::sql::errors::cannot_open;

/// The parameters that go to sqlx as they are.
const PASSED_ON: &[&str] = &[
    "application_name",
    "dbname",
    "options",
    "password",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];
/// The parameters that are read here.
const READ_HERE: &[&str] = &[
    "channel_binding",
    "connect_timeout",
    "gssencmode",
    "host",
    "hostaddr",
    "port",
    "ssl",
    "target_session_attrs",
];

pub(super) struct PostgresUrl {
    /// The settings for each host, in the URL's order.
    pub(super) hosts: Vec<PgConnectOptions>,
    /// For each host.
    pub(super) connect_timeout: Duration,
    /// Whether the certificate is verified in place of the channel binding that the URL requires.
    replaces_channel_binding: bool,
}

fn wrong(problem: impl std::fmt::Display) -> A2AError {
    A2AError::invalid_config(format!("the store's URL {problem}"))
}

fn unreadable(cause: url::ParseError) -> A2AError {
    wrong(format_args!("cannot be read: {cause}"))
}

/// The URL's parameters that have not been read yet.
struct Parameters(BTreeMap<String, String>);

impl Parameters {
    fn of(url: &Url) -> Result<Self, A2AError> {
        let parameters: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
        let known = [READ_HERE, PASSED_ON].concat();
        // sqlx would log the value of one that it does not know, which may be a password.
        match parameters.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(wrong(format_args!(
                "has the parameter {name:?}, which is none of {}",
                known.join(", ")
            ))),
            None => Ok(Self(parameters)),
        }
    }

    fn take_choice(&mut self, name: &str, choices: &[&str]) -> Result<Option<String>, A2AError> {
        match self.0.remove(name) {
            Some(value) if !choices.contains(&value.as_str()) => Err(wrong(format_args!(
                "has {name}={value}, and the store supports only {}",
                choices.join(", ")
            ))),
            value => Ok(value),
        }
    }

    fn take_list(&mut self, name: &str) -> Vec<String> {
        self.0.remove(name).iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
    }

    fn take_connect_timeout(&mut self) -> Result<Duration, A2AError> {
        match self.0.remove("connect_timeout").map(|seconds| seconds.parse::<i32>()) {
            None => Ok(CONNECT_TIMEOUT),
            Some(Ok(seconds @ 1..)) => Ok(Duration::from_secs(seconds as u64)),
            // libpq then waits as long as the operating system does, which is about this.
            Some(Ok(_)) => Ok(Duration::from_secs(130)),
            Some(Err(_)) => Err(wrong("must give connect_timeout in whole seconds")),
        }
    }
}

impl PostgresUrl {
    /// `location` is the URL without its scheme.
    pub(super) fn parse(location: &str) -> Result<Self, A2AError> {
        // No URL parser takes a list of hosts, so there is one URL for each.
        let rest =
            location.strip_prefix("//").ok_or_else(|| wrong("must begin with postgres://"))?;
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (user, addresses) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let url_of = |address: &str| {
            // Nor does one take a user with no host, as where the parameter `host` names a socket.
            let host = if !user.is_empty() && (address.is_empty() || address.starts_with(':')) {
                "localhost"
            } else {
                ""
            };
            Url::parse(&format!("postgres://{user}{host}{address}{path}"))
        };
        let urls: Vec<Url> =
            addresses.split(',').map(url_of).collect::<Result<_, _>>().map_err(unreadable)?;

        let mut parameters = Parameters::of(&urls[0])?;
        let connect_timeout = parameters.take_connect_timeout()?;
        // The store writes, so among several hosts it always looks for the primary.
        parameters.take_choice("target_session_attrs", &["any", "read-write", "primary"])?;
        parameters.take_choice("gssencmode", &["disable", "prefer"])?;
        if parameters.take_choice("ssl", &["true"])?.is_some() {
            parameters.0.entry("sslmode".into()).or_insert_with(|| "require".into());
        }
        let binding =
            parameters.take_choice("channel_binding", &["disable", "prefer", "require"])?;
        let replaces_channel_binding = binding.as_deref() == Some("require");
        let trusts_system = parameters.0.get("sslrootcert").is_some_and(|roots| roots == "system");
        if trusts_system {
            parameters.0.remove("sslrootcert");
        }
        let has_roots = parameters.0.contains_key("sslrootcert");
        let lists = ["host", "hostaddr", "port"].map(|name| (name, parameters.take_list(name)));

        let count = lists.iter().map(|(_, list)| list.len()).fold(urls.len(), usize::max);
        let mut hosts = Vec::new();
        for index in 0..count {
            let mut url = nth(&urls, index, count)?.clone();
            url.query_pairs_mut().clear().extend_pairs(&parameters.0);
            for (name, list) in lists.iter().filter(|(_, list)| !list.is_empty()) {
                url.query_pairs_mut().append_pair(name, nth(list, index, count)?);
            }
            let host = PgConnectOptions::from_url(&url).map_err(cannot_open)?;
            let ssl_mode = match host.get_ssl_mode() {
                PgSslMode::Disable if replaces_channel_binding || trusts_system => {
                    return Err(wrong("asks for a verified server, and also has sslmode=disable"));
                }
                _ if replaces_channel_binding || trusts_system => PgSslMode::VerifyFull,
                PgSslMode::Require if has_roots => PgSslMode::VerifyCa,
                // sqlx would never try TLS.
                PgSslMode::Allow => PgSslMode::Prefer,
                mode => mode,
            };
            if index == 0 && matches!(ssl_mode, PgSslMode::VerifyCa) {
                // In this mode alone sqlx names no provider, and rustls panics if it has two.
                _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
                tracing::warn!(
                    "the store trusts the system's CAs beside any sslrootcert, and does not check \
                     the server's name; use sslmode=verify-full"
                );
            }
            hosts.push(
                host.ssl_mode(ssl_mode)
                    // PgBouncer refuses this start-up parameter, and the store has no floats.
                    .extra_float_digits(None)
                    .statement_cache_capacity(PREPARED_STATEMENTS)
                    .disable_statement_logging(),
            );
        }
        Ok(Self { hosts, connect_timeout, replaces_channel_binding })
    }

    /// Adds to a failure to connect what the URL's author may not expect.
    pub(super) fn explain(&self, cause: sqlx::Error) -> sqlx::Error {
        let is_about_tls = match &cause {
            sqlx::Error::Io(cause) => cause.kind() == std::io::ErrorKind::InvalidData,
            cause => matches!(cause, sqlx::Error::Tls(_)),
        };
        if !(self.replaces_channel_binding && is_about_tls) {
            return cause;
        }
        let problem = format!(
            "{cause}. The store meets channel_binding=require by verifying the server's \
             certificate, so give sslrootcert=FILE if a private CA has signed it"
        );
        sqlx::Error::Configuration(problem.into())
    }
}

/// A host's item of a list that has one for each host, or one for all.
fn nth<T>(list: &[T], index: usize, hosts: usize) -> Result<&T, A2AError> {
    match list {
        [only] => Ok(only),
        _ if list.len() == hosts => Ok(&list[index]),
        _ => Err(wrong("has lists of hosts and ports that differ in length")),
    }
}
