//! TLS to the API server. A pod uses rustls's own verifier, and a kubeconfig may have whatever kubectl accepts.
//!
//! By default, rustls rejects two certificates that are common in kubeconfigs: a server's own certificate used as the
//! authority, and a client certificate of X.509 version 1.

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
    // Only a pod's configuration names a file of CAs, which kube reads again when the cluster's CA is rotated.
    if config.root_cert_file.is_some() {
        config.rustls_client_config().map_err(|error| root_cause(&error))
    } else {
        as_kubectl(config)
    }
}

fn as_kubectl(config: &Config) -> Result<ClientConfig, String> {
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
    rest.root_cert = Some(Vec::new());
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

#[cfg(test)]
mod tests {
    use rustls::{ClientConnection, ServerConfig, ServerConnection};

    use super::*;

    /// Has a server answer the client's first message, and returns the client's verdict on that answer.
    fn handshake(config: &Config, server: &rcgen::CertifiedKey<rcgen::KeyPair>) -> Result<(), String> {
        let key = PrivateKeyDer::Pkcs8(server.signing_key.serialize_der().into());
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let builder =
            ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions().unwrap();
        let settings = builder.with_no_client_auth().with_single_cert(vec![server.cert.der().clone()], key);
        let mut server = ServerConnection::new(settings.unwrap().into()).unwrap();
        let mut client = ClientConnection::new(client_config(config)?.into(), "api".try_into().unwrap()).unwrap();
        let mut bytes = Vec::new();
        client.write_tls(&mut bytes).unwrap();
        server.read_tls(&mut bytes.as_slice()).unwrap();
        server.process_new_packets().unwrap();
        bytes.clear();
        while server.wants_write() {
            server.write_tls(&mut bytes).unwrap();
        }
        client.read_tls(&mut bytes.as_slice()).unwrap();
        client.process_new_packets().map_err(|error| error.to_string())?;
        assert!(!client.is_handshaking());
        Ok(())
    }

    #[test]
    fn a_server_that_is_its_own_authority_passes_with_a_kubeconfig_and_not_with_a_pods_credentials() {
        let mut parameters = rcgen::CertificateParams::new(["api".to_owned()]).unwrap();
        parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let signing_key = rcgen::KeyPair::generate().unwrap();
        let server = rcgen::CertifiedKey { cert: parameters.self_signed(&signing_key).unwrap(), signing_key };
        let mut config = Config::new("https://api".parse().unwrap());
        config.root_cert = Some(vec![server.cert.der().to_vec()]);
        assert_eq!(handshake(&config, &server), Ok(()));

        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, ::pem::encode(&::pem::Pem::new("CERTIFICATE", server.cert.der().to_vec()))).unwrap();
        config.root_cert_file = Some(file.path().into());
        assert!(handshake(&config, &server).unwrap_err().contains("CaUsedAsEndEntity"));
    }
}
