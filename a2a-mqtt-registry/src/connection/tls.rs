use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use a2akit_core::A2AError;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

/// PEM files. They are read at each connect, so a renewed certificate needs no restart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct TlsFiles {
    pub authorities: Option<PathBuf>,
    pub chain_and_key: Option<(PathBuf, PathBuf)>,
}

impl TlsFiles {
    /// Blocks on the file system.
    pub fn load(&self) -> Result<ClientConfig, A2AError> {
        let unavailable =
            |error| A2AError::invalid_config(format!("TLS cannot be set up: {error}"));
        // rustls panics on choosing a provider itself if a dependency has brought a second one.
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = ClientConfig::builder_with_provider(provider);
        let config = config.with_safe_default_protocol_versions().map_err(unavailable)?;
        let config = match &self.authorities {
            Some(path) => config.with_root_certificates(authorities(path)?),
            None => config.with_platform_verifier().map_err(unavailable)?,
        };
        match &self.chain_and_key {
            None => Ok(config.with_no_client_auth()),
            Some((chain, key)) => {
                config.with_client_auth_cert(certificates(chain)?, private_key(key)?).map_err(
                    |error| unusable(key, format!("it does not fit its certificate: {error}")),
                )
            }
        }
    }
}

fn authorities(path: &Path) -> Result<RootCertStore, A2AError> {
    let mut store = RootCertStore::empty();
    for certificate in certificates(path)? {
        store.add(certificate).map_err(|error| unusable(path, error))?;
    }
    Ok(store)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, A2AError> {
    // The parser's errors quote lines of the file, which may hold a key as well.
    match CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(all) if !all.is_empty() => Ok(all),
        _ => Err(unusable(path, "it holds no well-formed PEM certificate")),
    }
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, A2AError> {
    PrivateKeyDer::from_pem_slice(&read(path)?)
        .map_err(|_| unusable(path, "it holds no unencrypted PEM private key"))
}

fn read(path: &Path) -> Result<Vec<u8>, A2AError> {
    let bytes = std::fs::read(path).map_err(|error| unusable(path, error))?;
    // Files that were joined into a bundle can each bring a byte order mark.
    Ok(String::from_utf8_lossy(&bytes).replace('\u{feff}', "").into_bytes())
}

fn unusable(path: &Path, problem: impl Display) -> A2AError {
    A2AError::invalid_config(format!("{} cannot be used for TLS: {problem}", path.display()))
}
