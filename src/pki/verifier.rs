//! Checks a TLS server's certificate as Go does, and so as the API server and kubectl do.

use std::sync::Arc;

use jiff::Timestamp;
use rustls::{
    DigitallySignedStruct, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto,
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{CertificateDer, ServerName, UnixTime},
};

use super::{
    chain::verify,
    profile::{AltName, Usage},
    x509::Cert,
};

/// The prefix of each [`rustls::Error::General`] with which this verifier rejects a chain.
pub const REJECTED: &str = "invalid peer certificate: ";

#[derive(Debug)]
pub struct Verifier {
    /// The trusted roots. With `None`, any certificate is accepted.
    roots: Option<Vec<CertificateDer<'static>>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn trusting(roots: Option<Vec<CertificateDer<'static>>>) -> Arc<Self> {
        Arc::new(Self { roots, algorithms: crypto::aws_lc_rs::default_provider().signature_verification_algorithms })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        served: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let chain: Option<Vec<_>> = [served].into_iter().chain(intermediates).map(|der| Cert::from_der(der)).collect();
        let chain = chain.ok_or(rustls::CertificateError::BadEncoding)?;
        let roots = roots.iter().filter_map(|der| Cert::from_der(der)).collect();
        let name =
            name.to_str().parse::<AltName>().map_err(|cause| rustls::Error::General(format!("{REJECTED}{cause}")))?;
        verify(&chain, &roots, &[name], &[Usage::ServerAuth], Timestamp::now())
            .map_err(|rejection| rustls::Error::General(format!("{REJECTED}{rejection}")))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        served: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, served, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        served: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // Only the public key is passed on, because rustls would reject extensions that Go accepts.
        let (_, parsed) =
            x509_parser::parse_x509_certificate(served).map_err(|_| rustls::CertificateError::BadEncoding)?;
        let key = parsed.public_key().raw.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
