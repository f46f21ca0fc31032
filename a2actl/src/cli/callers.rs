//! The options that say who may call a server of a2actl's.

use a2akit_core::Secret;
use a2akit_server::{A2AServer, BearerTokens, JwtAuthenticator};
use anyhow::{Context, Result};
use clap::Args;

use super::options::Options;

#[derive(Args)]
pub(super) struct CallerOptions {
    /// A caller's name and bearer token (repeats, or separated by commas)
    #[arg(long, value_name = "NAME=SECRET", value_delimiter = ',')]
    #[arg(env = "A2ACTL_CALLER", hide_env_values = true)]
    caller: Vec<Secret>,
    /// Admit callers with a JWT from this OpenID Connect issuer
    #[arg(long, value_name = "URL", requires = "audience")]
    oidc_issuer: Option<String>,
    /// The audience that those JWTs must name
    #[arg(long, value_name = "NAME", requires = "oidc_issuer")]
    audience: Option<String>,
}

impl CallerOptions {
    /// Lets only these callers in, if there are any.
    pub fn guard(&self, mut server: A2AServer, options: &Options) -> Result<A2AServer> {
        if let Some(tokens) = self.tokens()? {
            server = server.authenticator(tokens);
        }
        if let Some(jwts) = self.jwts(options)? {
            server = server.authenticator(jwts);
        }
        Ok(server)
    }

    /// Finds a mistake in the options before there is a server to guard.
    pub fn check(&self, options: &Options) -> Result<()> {
        self.tokens()?;
        self.jwts(options).map(drop)
    }

    fn tokens(&self) -> Result<Option<BearerTokens>> {
        let tokens: Option<Vec<_>> = self.caller.iter().map(named_secret).collect();
        let tokens = tokens.context("--caller takes NAME=SECRET, with neither part empty")?;
        Ok((!tokens.is_empty()).then(|| BearerTokens::new(tokens)))
    }

    fn jwts(&self, options: &Options) -> Result<Option<JwtAuthenticator>> {
        let (Some(issuer), Some(audience)) = (&self.oidc_issuer, &self.audience) else {
            return Ok(None);
        };
        let jwts = JwtAuthenticator::oidc(issuer, audience)?;
        Ok(Some(options.ca.iter().try_fold(jwts, JwtAuthenticator::ca_file)?))
    }
}

/// Splits `NAME=SECRET`. That is not left to clap, whose error would print the secret.
pub(super) fn named_secret(option: &Secret) -> Option<(&str, &str)> {
    option.expose().split_once('=').filter(|(name, secret)| !name.is_empty() && !secret.is_empty())
}
