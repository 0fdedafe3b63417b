//! TLS to the API server, accepting the same certificates as kubectl.
//!
//! By default, rustls rejects two that are common in kubeconfigs: a server's own certificate used as the authority, and
//! a client certificate of X.509 version 1.

use std::{fs, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{Config, client::ConfigExt};
use rustls::{
    ClientConfig,
    crypto::aws_lc_rs::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;
use zeroize::Zeroizing;

use crate::{failure::root_cause, pki::Verifier, web};

/// Builds the TLS configuration. The error message never quotes a credential.
pub fn client_config(config: &Config) -> Result<ClientConfig, String> {
    let roots = match &config.root_cert {
        Some(_) if config.accept_invalid_certs => {
            return Err("it has both a certificate authority and insecure-skip-tls-verify".into());
        }
        Some(roots) if roots.is_empty() => return Err("its certificate authority holds no PEM certificate".into()),
        Some(roots) => roots.iter().cloned().map(CertificateDer::from).collect(),
        None => web::system_roots(),
    };
    let identity = identity(config)?;

    // kube still handles the two cases that need it: certificates from a credential plugin, and skipping verification.
    let mut rest = config.clone();
    (rest.root_cert, rest.root_cert_file) = (Some(Vec::new()), None);
    let user = &mut rest.auth_info;
    (user.client_certificate, user.client_certificate_data, user.client_key, user.client_key_data) = Default::default();
    let mut tls = rest.rustls_client_config().map_err(|error| root_cause(&error))?;

    if !config.accept_invalid_certs {
        tls.dangerous().set_certificate_verifier(Verifier::trusting(Some(roots)));
    }
    if let Some(identity) = identity {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    Ok(tls)
}

fn identity(config: &Config) -> Result<Option<CertifiedKey>, String> {
    let user = &config.auth_info;
    let chain = pem("client-certificate", user.client_certificate_data.as_deref(), user.client_certificate.as_deref())?;
    let Some(chain) = chain else { return Ok(None) };
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&chain).flatten().collect();
    if chain.is_empty() {
        return Err("its client-certificate holds no PEM certificate".into());
    }
    let key =
        pem("client-key", user.client_key_data.as_ref().map(ExposeSecret::expose_secret), user.client_key.as_deref())?;
    let key = key.ok_or("it has a client-certificate, but no client-key")?;
    let key = PrivateKeyDer::from_pem_slice(&key).map_err(|_| "its client-key holds no unencrypted PEM key")?;
    let key = any_supported_type(&key)
        .map_err(|_| "its client-key is not one of RSA with 2048 bits or more, ECDSA on a NIST curve, and Ed25519")?;
    Ok(Some(CertifiedKey::new(chain, key)))
}

fn pem(field: &str, data: Option<&str>, path: Option<&str>) -> Result<Option<Zeroizing<Vec<u8>>>, String> {
    let bytes = match (data, path) {
        (Some(data), _) => BASE64_STANDARD.decode(data).map_err(|_| format!("its {field}-data is not base64"))?,
        (None, Some(path)) => {
            fs::read(path).map_err(|error| format!("its {field}, {path}, cannot be read: {error}"))?
        }
        (None, None) => return Ok(None),
    };
    Ok(Some(bytes.into()))
}
