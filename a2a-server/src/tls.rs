//! Certificates and keys in PEM files.

use std::path::Path;
use std::sync::Arc;

use a2akit_core::A2AError;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

pub(crate) fn tls_acceptor(chain_file: &Path, key_file: &Path) -> Result<TlsAcceptor, A2AError> {
    let chain = certificates(chain_file)?;
    // The parser's own error may quote the key.
    let key = PrivateKeyDer::from_pem_slice(read(key_file)?.as_bytes())
        .map_err(|_| unusable(key_file, "it holds no unencrypted PEM private key"))?;

    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config =
        builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let mut config = config.map_err(|cause| unusable(key_file, cause))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// The certificates in a file, of which there is at least one.
fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, A2AError> {
    match CertificateDer::pem_slice_iter(read(file)?.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(unusable(file, "it holds no PEM certificate")),
    }
}

fn read(file: &Path) -> Result<String, A2AError> {
    let pem = std::fs::read_to_string(file).map_err(|cause| unusable(file, cause))?;
    Ok(pem.replace('\u{feff}', ""))
}

fn unusable(file: &Path, problem: impl std::fmt::Display) -> A2AError {
    A2AError::invalid_config(format!("{} cannot be used for TLS: {problem}", file.display()))
}
