use std::path::Path;
use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

pub(crate) fn tls_acceptor(chain_file: &Path, key_file: &Path) -> Result<TlsAcceptor, A2AError> {
    let unusable = |file: &Path, cause: &dyn std::fmt::Display| {
        A2AError::new(
            ErrorKind::InvalidConfig,
            format!("{} cannot be used for TLS: {cause}", file.display()),
        )
    };
    let read = |file: &Path| {
        std::fs::read_to_string(file)
            .map(|pem| pem.replace('\u{feff}', ""))
            .map_err(|it| unusable(file, &it))
    };
    let chain: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(read(chain_file)?.as_bytes()).collect();
    let chain = chain
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| unusable(chain_file, &"it holds no PEM certificate"))?;
    // The parser's own error may quote the key.
    let key = PrivateKeyDer::from_pem_slice(read(key_file)?.as_bytes())
        .map_err(|_| unusable(key_file, &"it holds no unencrypted PEM private key"))?;

    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config =
        builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let mut config = config.map_err(|cause| unusable(key_file, &cause))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
