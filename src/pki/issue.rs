//! Issues one certificate with its key. Every field is set explicitly, because rcgen's defaults suit only tests.

use std::{error::Error, time::Duration};

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod, KeyUsagePurpose, SanType,
    SigningKey,
};
use time::OffsetDateTime;

use super::{
    bundle::Bundle,
    key::PrivateKey,
    pair::Pair,
    profile::{AltName, KeyType, Profile, Usage},
    x509::Cert,
};

/// Certificates are backdated by this much, so that a client whose clock is behind still accepts them.
pub const BACKDATE: Duration = Duration::from_mins(5);
/// X.509's limit for a common name.
const MAX_COMMON_NAME: usize = 64;
const MALFORMED: &str = "the draft of the new certificate has an unexpected form";

pub fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

/// When a certificate that is issued at `now` would expire. A certificate never outlives its issuer.
pub fn end_of(profile: &Profile, issuer_end: Option<Timestamp>, now: Timestamp) -> Timestamp {
    later(now, profile.duration().0).min(issuer_end.unwrap_or(Timestamp::MAX))
}

/// Without an issuer, the certificate is self-signed. `fallback_name` avoids an empty subject, which Java rejects.
pub fn issue(
    profile: &Profile,
    fallback_name: &str,
    issuer: Option<&Pair>,
    now: Timestamp,
) -> Result<Pair, Box<dyn Error>> {
    let key = PrivateKey::generate(profile.key_type.unwrap_or_default())?;
    let time = |time: Timestamp| OffsetDateTime::from_unix_timestamp(time.as_second());
    let mut params = CertificateParams::default();
    params.not_before = time(now.checked_sub(BACKDATE)?)?;
    params.not_after = time(end_of(profile, issuer.map(Pair::end), now))?;
    params.serial_number = Some(serial()?.to_vec().into());
    params.is_ca = if profile.is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::ExplicitNoCa };
    params.use_authority_key_identifier_extension = issuer.is_none_or(|issuer| issuer.cert.key_id.is_some());
    for name in &profile.names {
        params.subject_alt_names.push(match name {
            AltName::Dns(name) => SanType::DnsName(name.as_str().try_into()?),
            AltName::Uri(uri) => SanType::URI(uri.as_str().try_into()?),
            AltName::Ip(address) => SanType::IpAddress(*address),
        });
    }
    set_usages(&mut params, profile, key.kind);

    let subject = profile.subject.to_der(&common_name(profile, fallback_name));
    let der = if let Some(issuer) = issuer {
        let mut issuer_params = CertificateParams::default();
        issuer_params.key_identifier_method = KeyIdMethod::PreSpecified(issuer.cert.key_id.clone().unwrap_or_default());
        let draft = params.signed_by(key.pair(), &Issuer::new(issuer_params, issuer.key.pair()))?;
        with_names(draft.der(), &issuer.cert.subject_der, &subject, &issuer.key)?
    } else {
        with_names(params.self_signed(key.pair())?.der(), &subject, &subject, &key)?
    };
    let cert = Cert::from_der(&der).ok_or("the new certificate cannot be read back")?;
    if !cert.is_issued_by(issuer.map_or(&cert, |issuer| &issuer.cert)) {
        return Err("the new certificate's signature does not verify".into());
    }
    let above = issuer.map(Pair::chain).unwrap_or_default();
    Ok(Pair { cert, intermediates: Bundle::from_iter(above).filtered(|cert| !cert.is_self_signed()), key })
}

/// Replaces the draft certificate's issuer and subject with these exact bytes, and signs it again.
///
/// rcgen keeps a name as a map, which cannot hold `DC=corp, DC=example` or two organizations.
fn with_names(draft: &[u8], issuer: &[u8], subject: &[u8], key: &PrivateKey) -> Result<Vec<u8>, Box<dyn Error>> {
    #[expect(clippy::redundant_closure_for_method_calls, reason = "the method's path is not general over lifetimes")]
    let fields = |der: &[u8]| {
        yasna::parse_der(der, |reader| reader.collect_sequence_of(|field| field.read_der())).map_err(|_| MALFORMED)
    };
    let sequence = |fields: &[&[u8]]| {
        yasna::construct_der(|writer| {
            writer.write_sequence(|sequence| fields.iter().for_each(|field| sequence.next().write_der(field)));
        })
    };
    let [content, algorithm, _] = &fields(draft)?[..] else { return Err(MALFORMED.into()) };
    let [version, serial, inner_algorithm, _, validity, _, public_key, extensions] = &fields(content)?[..] else {
        return Err(MALFORMED.into());
    };
    let content = sequence(&[version, serial, inner_algorithm, issuer, validity, subject, public_key, extensions]);
    let signature = key.pair().sign(&content)?;
    let signature = yasna::construct_der(|writer| writer.write_bitvec_bytes(&signature, signature.len() * 8));
    Ok(sequence(&[&content, algorithm, &signature]))
}

/// A positive serial number of fixed length, with 126 random bits.
fn serial() -> Result<[u8; 16], aws_lc_rs::error::Unspecified> {
    let mut serial = [0; 16];
    aws_lc_rs::rand::fill(&mut serial)?;
    serial[0] = serial[0] & 0x7f | 0x40;
    Ok(serial)
}

fn common_name(profile: &Profile, fallback: &str) -> String {
    let host = profile.names.iter().find_map(|name| match name {
        AltName::Dns(name) if name.len() <= MAX_COMMON_NAME && !profile.is_ca => Some(name.clone()),
        _ => None,
    });
    // A long name is cut at its start, because the `-ca` at its end distinguishes an issuer from its leaf.
    let fallback = || fallback.chars().skip(fallback.len().saturating_sub(MAX_COMMON_NAME)).collect();
    profile.common_name.clone().or(host).unwrap_or_else(fallback)
}

fn set_usages(params: &mut CertificateParams, profile: &Profile, key: KeyType) {
    let mut usages = profile.usages.clone();
    if profile.is_ca {
        usages.extend([Usage::CertSign, Usage::CrlSign]);
    } else if usages.is_empty() {
        usages.insert(Usage::ServerAuth);
        if matches!(key, KeyType::Rsa(_)) {
            usages.insert(Usage::KeyEncipherment);
        }
    }
    usages.insert(Usage::DigitalSignature);
    for usage in usages {
        match usage {
            Usage::DigitalSignature => params.key_usages.push(KeyUsagePurpose::DigitalSignature),
            Usage::KeyEncipherment => params.key_usages.push(KeyUsagePurpose::KeyEncipherment),
            Usage::KeyAgreement => params.key_usages.push(KeyUsagePurpose::KeyAgreement),
            Usage::CertSign => params.key_usages.push(KeyUsagePurpose::KeyCertSign),
            Usage::CrlSign => params.key_usages.push(KeyUsagePurpose::CrlSign),
            Usage::ServerAuth => params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth),
            Usage::ClientAuth => params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth),
            Usage::CodeSigning => params.extended_key_usages.push(ExtendedKeyUsagePurpose::CodeSigning),
        }
    }
}
