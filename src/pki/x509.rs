//! Parses a certificate into the facts that hookwright's decisions need.

use std::{cell::RefCell, collections::BTreeSet, fmt, net::IpAddr, rc::Rc};

use aws_lc_rs::signature;
use jiff::Timestamp;
use x509_parser::{
    certificate::X509Certificate,
    extensions::{GeneralName, ParsedExtension, X509Extension},
    parse_x509_certificate,
    x509::X509Version,
};

use super::{
    constraints::Constraints,
    key::PrivateKey,
    profile::{AltName, Usage},
    subject::Subject,
};

/// The OIDs of RSA with MD5, and of RSA and ECDSA with SHA-1, which Go rejects.
const WEAK_SIGNATURES: [&str; 3] = ["1.2.840.113549.1.1.4", "1.2.840.113549.1.1.5", "1.2.840.10045.4.1"];

#[derive(Clone, derive_more::Debug, derive_more::Deref)]
#[debug("Cert({:.8})", _0.fingerprint)]
#[deref(forward)]
pub struct Cert(Rc<Facts>);

#[allow(clippy::struct_excessive_bools, reason = "each is a separate fact")]
pub struct Facts {
    pub der: Vec<u8>,
    pub fingerprint: String,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    /// Whether the certificate may sign other certificates.
    pub is_ca: bool,
    /// How many intermediate CAs may follow this certificate, if there is a limit.
    pub path_length: Option<u32>,
    pub common_name: Option<String>,
    pub names: BTreeSet<AltName>,
    pub usages: BTreeSet<Usage>,
    pub subject: Subject,
    /// An X.509 version 1 certificate has no extensions, so it cannot state that it is a CA.
    pub is_version_1: bool,
    /// Whether the certificate's extensions say that it signs certificates, and do not say that it serves TLS.
    pub is_only_a_ca: bool,
    pub is_weakly_signed: bool,
    /// A critical extension that Go does not know, or cannot fully apply.
    pub unknown_critical: Option<String>,
    pub constraints: Constraints,
    pub key_id: Option<Vec<u8>>,
    pub subject_der: Vec<u8>,
    issuer: Vec<u8>,
    public_key: Vec<u8>,
    /// Caches the fingerprint of the issuer whose signature on this certificate has been verified.
    verified_by: RefCell<Option<String>>,
}

impl Cert {
    pub fn from_der(der: &[u8]) -> Option<Self> {
        let (_, x509) = parse_x509_certificate(der).ok()?;
        let usages = usages(&x509);
        let common_name = x509.subject().iter_common_name().next().and_then(|name| name.as_str().ok());
        let signs = x509.key_usage().ok().flatten().is_some_and(|usage| usage.value.key_cert_sign());
        let serves = x509.extended_key_usage().ok().flatten().is_some_and(|usage| usage.value.server_auth);
        let unknown = x509.extensions().iter().find(|extension| extension.critical && !is_known_to_go(extension));
        let constraints = x509.name_constraints().ok().flatten();
        Some(Self(Rc::new(Facts {
            der: der.into(),
            fingerprint: fingerprint(der),
            not_before: Timestamp::from_second(x509.validity().not_before.timestamp()).unwrap_or(Timestamp::MIN),
            not_after: Timestamp::from_second(x509.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX),
            is_ca: x509.is_ca() && usages.contains(&Usage::CertSign),
            path_length: x509.basic_constraints().ok().flatten().and_then(|basic| basic.value.path_len_constraint),
            common_name: common_name.map(Into::into),
            names: names(&x509),
            usages,
            subject: Subject::read(x509.subject()),
            is_version_1: x509.version() == X509Version::V1,
            is_only_a_ca: x509.is_ca() && signs && !serves,
            is_weakly_signed: WEAK_SIGNATURES.contains(&&*x509.signature_algorithm.algorithm.to_id_string()),
            unknown_critical: unknown.map(|extension| extension.oid.to_id_string()),
            constraints: constraints.map(|extension| Constraints::read(extension.value)).unwrap_or_default(),
            key_id: x509.extensions().iter().find_map(|extension| match extension.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
                _ => None,
            }),
            subject_der: x509.subject().as_raw().into(),
            issuer: x509.issuer().as_raw().into(),
            public_key: x509.public_key().subject_public_key.data.to_vec(),
            verified_by: RefCell::default(),
        })))
    }

    pub fn is_issued_by(&self, issuer: &Self) -> bool {
        if self.verified_by.borrow().as_ref() == Some(&issuer.fingerprint) {
            return true;
        }
        let verify = || {
            let own = parse_x509_certificate(&self.der).ok()?.1;
            let issuer = parse_x509_certificate(&issuer.der).ok()?.1;
            own.verify_signature(Some(issuer.public_key())).ok().or_else(|| verify_wide_ecdsa(&own, &issuer))
        };
        let is_verified = self.issuer == issuer.subject_der && verify().is_some();
        if is_verified {
            self.verified_by.replace(Some(issuer.fingerprint.clone()));
        }
        is_verified
    }

    /// The whole SHA-256 digest in hex, by which other tools know the certificate.
    pub fn sha256(&self) -> String {
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &self.der);
        crate::failure::joined(digest.as_ref().iter().map(|byte| format!("{byte:02x}")), "")
    }

    /// The issuer's distinguished name, such as `CN=shop-tls-ca`.
    pub fn issuer_name(&self) -> String {
        parse_x509_certificate(&self.der).map(|(_, x509)| x509.issuer().to_string()).unwrap_or_default()
    }

    pub fn is_self_signed(&self) -> bool {
        self.is_issued_by(self)
    }

    /// Whether the certificate is valid for the host `wanted`. As in Go, the common name is ignored.
    pub fn covers(&self, wanted: &AltName) -> bool {
        self.names.iter().any(|name| name.covers(wanted))
    }

    pub fn matches(&self, key: &PrivateKey) -> bool {
        self.public_key == key.pair().public_key_raw()
    }
}

impl PartialEq for Cert {
    fn eq(&self, other: &Self) -> bool {
        self.der == other.der
    }
}

/// Shows the certificate's names and its expiry.
impl fmt::Display for Cert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let common_name = self.common_name.as_deref().unwrap_or_default();
        match crate::failure::joined(&self.names, ", ") {
            _ if self.is_ca => write!(f, "the CA {common_name:?}"),
            names if names.is_empty() => write!(f, "for {common_name:?}"),
            names => write!(f, "for {names}"),
        }?;
        write!(f, ", valid from {} until {}", self.not_before, self.not_after)
    }
}

/// Verifies the signatures that x509-parser does not support: P-521, and ECDSA with SHA-512.
fn verify_wide_ecdsa(own: &X509Certificate, issuer: &X509Certificate) -> Option<()> {
    let algorithms = [
        &signature::ECDSA_P521_SHA512_ASN1,
        &signature::ECDSA_P521_SHA384_ASN1,
        &signature::ECDSA_P521_SHA256_ASN1,
        &signature::ECDSA_P384_SHA512_ASN1,
        &signature::ECDSA_P256_SHA512_ASN1,
    ];
    algorithms.into_iter().find_map(|algorithm| {
        let key = signature::UnparsedPublicKey::new(algorithm, &issuer.public_key().subject_public_key.data);
        key.verify(own.tbs_certificate.as_ref(), &own.signature_value.data).ok()
    })
}

fn is_known_to_go(extension: &X509Extension) -> bool {
    match extension.parsed_extension() {
        ParsedExtension::NameConstraints(constraints) => Constraints::are_all_known(constraints),
        ParsedExtension::BasicConstraints(_)
        | ParsedExtension::KeyUsage(_)
        | ParsedExtension::ExtendedKeyUsage(_)
        | ParsedExtension::SubjectAlternativeName(_)
        | ParsedExtension::CRLDistributionPoints(_)
        | ParsedExtension::CertificatePolicies(_)
        | ParsedExtension::PolicyMappings(_)
        | ParsedExtension::PolicyConstraints(_)
        | ParsedExtension::InhibitAnyPolicy(_) => true,
        _ => false,
    }
}

fn names(x509: &X509Certificate) -> BTreeSet<AltName> {
    let name = |name: &GeneralName| match *name {
        GeneralName::DNSName(name) => Some(AltName::Dns(name.trim_end_matches('.').to_ascii_lowercase())),
        GeneralName::URI(uri) => Some(AltName::Uri(uri.into())),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok().map(AltName::Ip)
        }
        _ => None,
    };
    let extension = x509.subject_alternative_name().ok().flatten();
    extension.map(|names| names.value.general_names.iter().filter_map(name).collect()).unwrap_or_default()
}

/// An extension that is absent allows all of its usages.
fn usages(x509: &X509Certificate) -> BTreeSet<Usage> {
    let key = x509.key_usage().ok().flatten().map(|extension| extension.value);
    let extended = x509.extended_key_usage().ok().flatten().map(|extension| extension.value).filter(|usage| !usage.any);
    let allowed = [
        (Usage::DigitalSignature, key.is_none_or(x509_parser::extensions::KeyUsage::digital_signature)),
        (Usage::KeyEncipherment, key.is_none_or(x509_parser::extensions::KeyUsage::key_encipherment)),
        (Usage::KeyAgreement, key.is_none_or(x509_parser::extensions::KeyUsage::key_agreement)),
        (Usage::CertSign, key.is_none_or(x509_parser::extensions::KeyUsage::key_cert_sign)),
        (Usage::CrlSign, key.is_none_or(x509_parser::extensions::KeyUsage::crl_sign)),
        (Usage::ServerAuth, extended.is_none_or(|usage| usage.server_auth)),
        (Usage::ClientAuth, extended.is_none_or(|usage| usage.client_auth)),
        (Usage::CodeSigning, extended.is_none_or(|usage| usage.code_signing)),
    ];
    allowed.into_iter().filter(|(_, is_allowed)| *is_allowed).map(|(usage, _)| usage).collect()
}

/// The first 128 bits of SHA-256 in hex: enough to tell contents apart, short enough for an annotation.
pub fn fingerprint(bytes: impl AsRef<[u8]>) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes.as_ref());
    format!("{:032x}", digest.as_ref().iter().take(16).fold(0u128, |sum, byte| sum << 8 | u128::from(*byte)))
}
