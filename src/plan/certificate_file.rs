//! The syntax of `certificates` in a plan file, and the checks that turn each entry into a [`Certificate`].

use std::{collections::BTreeSet, net::IpAddr};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    certificate::{
        Certificate, CertificateRole, Creation, DEFAULT_GRACE, Injection, Managed, RotateUntil, SecretKeys, Signer,
    },
    scope::Scope,
    secret_template::SecretTemplate,
    syntax::{MainKey, Shorthand, SparseList, Text},
};
use crate::{
    duration::GoDuration,
    failure::Result,
    input::Place,
    k8s::{DataKey, Namespace, ObjectRef, Subdomain, kinds},
    pki::{AltName, Attribute, Encoding, KeyType, Profile, Subject, Usage},
    spire,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CertificateEntry {
    /// The Secret that holds the certificate.
    secret: Option<Subdomain>,
    namespace: Option<Namespace>,
    #[serde(rename = "isCA")]
    is_ca: bool,
    /// The Secret of the issuing CA, which is in this plan or exists already. For a leaf, the default is SECRET-ca. An
    /// external certificate may name one of the plan's CAs.
    issuer: Option<Subdomain>,
    /// A Service in the certificate's namespace. Its four in-cluster DNS names are added to the certificate.
    service: Option<Subdomain>,
    dns_names: SparseList<String>,
    ip_addresses: SparseList<IpAddr>,
    uris: SparseList<String>,
    common_name: Option<String>,
    subject: SubjectEntry,
    usages: SparseList<Usage>,
    /// The lifetime. Default: 10 years.
    #[schemars(extend("pattern" = GoDuration::PATTERN))]
    duration: Option<Text<GoDuration>>,
    /// How long before expiry to renew the certificate. Default: a third of the lifetime.
    #[schemars(extend("pattern" = GoDuration::PATTERN))]
    renew_before: Option<Text<GoDuration>>,
    private_key: Option<PrivateKeyEntry>,
    keys: KeysEntry,
    /// The type of a new Secret.
    #[serde(rename = "type")]
    secret_type: Option<String>,
    secret_template: SecretTemplate,
    /// The step at which a CA rotation stops. Use this if clients load their CAs only when they start.
    rotate_until: RotateUntil,
    /// Any new value forces one reissue.
    rotation: Option<Text<String>>,
    /// How long a new CA is published before it is used. Default: 5s, or 2m if pods mount it.
    #[schemars(extend("pattern" = GoDuration::PATTERN))]
    settle: Option<Text<GoDuration>>,
    /// How long a replaced CA stays trusted. Default: 1h.
    #[schemars(extend("pattern" = GoDuration::PATTERN))]
    grace: Option<Text<GoDuration>>,
    /// False if a chart renders the Secret, and it is only to be filled.
    create: Option<bool>,
    /// True if another program writes the Secret. hookwright then waits for it, checks it and injects its CA.
    external: bool,
    /// The webhook configurations, CRDs, APIServices and ConfigMaps that must trust the certificate.
    inject: SparseList<Shorthand<TargetEntry>>,
    /// Workloads to roll when the certificate changes.
    restart: SparseList<Shorthand<TargetEntry>>,
}

/// The certificate's subject. The keys are the same as in cert-manager.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct SubjectEntry {
    organizations: SparseList<String>,
    organizational_units: SparseList<String>,
    countries: SparseList<String>,
    provinces: SparseList<String>,
    localities: SparseList<String>,
    street_addresses: SparseList<String>,
    postal_codes: SparseList<Text<String>>,
    serial_number: Option<Text<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PrivateKeyEntry {
    algorithm: Option<Algorithm>,
    /// 256, 384 or 521 for ECDSA; 2048, 3072 or 4096 for RSA.
    size: Option<usize>,
    encoding: Option<Encoding>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Algorithm {
    Ecdsa,
    Rsa,
}

/// The Secret's keys, if they are not ca.crt, tls.crt and tls.key.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct KeysEntry {
    ca: Option<DataKey>,
    cert: Option<DataKey>,
    key: Option<DataKey>,
    /// The type of a new Secret.
    #[serde(rename = "type")]
    secret_type: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TargetEntry {
    /// `kind/name` as kubectl spells it.
    target: String,
    namespace: Option<Namespace>,
    /// For a ConfigMap: the key to write. Default: ca.crt.
    key: Option<DataKey>,
    /// For `inject`: let the stages start without this target. It is injected before a wait on it, or at the end.
    #[serde(default)]
    deferred: bool,
}

impl MainKey for TargetEntry {
    const KEY: &'static str = "target";
}

/// A certificate whose issuer is known only by name, and has not been resolved yet.
#[derive(Clone)]
pub struct UnresolvedCertificate<'a> {
    pub certificate: Certificate,
    pub issuer: Option<Subdomain>,
    pub place: Place<'a>,
}

impl<'a> UnresolvedCertificate<'a> {
    pub fn new(mut entry: CertificateEntry, scope: &Scope, place: Place<'a>) -> Result<Self> {
        let name = entry.secret.take().ok_or_else(|| place.fail("missing key `secret`", "name the Secret"))?;
        let scope = Scope { namespace: entry.namespace.take().unwrap_or(scope.namespace.clone()), ..Scope::default() };
        let defaults = SecretKeys::default();
        let keys = SecretKeys {
            ca: entry.keys.ca.take().unwrap_or(defaults.ca),
            cert: entry.keys.cert.take().unwrap_or(defaults.cert),
            key: entry.keys.key.take().unwrap_or(defaults.key),
        };
        if !keys.are_distinct() {
            return Err(place.key("keys").fail("ca, cert and key must be three different keys", "rename one"));
        }
        let profile = profile(&mut entry, &scope.namespace, &place)?;
        let secret_type = entry.secret_type.or(entry.keys.secret_type).unwrap_or_else(|| keys.secret_type().into());
        if secret_type == "kubernetes.io/tls" && secret_type != keys.secret_type() {
            let cause = "a Secret of type kubernetes.io/tls must use tls.crt and tls.key";
            return Err(place.key("keys").fail(cause, "use the standard keys, or type Opaque"));
        }
        let role = if entry.external {
            let writes = [
                ("rotateUntil", entry.rotate_until != RotateUntil::Done),
                ("secretTemplate", entry.secret_template.labels.len() + entry.secret_template.annotations.len() > 0),
                ("rotation", entry.rotation.is_some()),
                ("restart", !entry.restart.is_empty()),
            ];
            for (key, _) in writes.iter().filter(|(_, given)| *given) {
                place.key(key).warn(format!("`{key}` has no effect on an external Secret"));
            }
            CertificateRole::External { issuer: None }
        } else {
            CertificateRole::Managed(Managed {
                signer: Signer::Itself,
                creation: if entry.create == Some(false) { Creation::Never } else { Creation::Always },
                secret_type,
                rotation: entry.rotation.map(|text| text.0),
                settle: entry.settle.map(|text| text.0),
                rotate_until: entry.rotate_until,
                template: entry.secret_template.checked(&place.key("secretTemplate"))?,
                replaces: BTreeSet::new(),
                restart: entry
                    .restart
                    .check_each(place.key("restart"), |entry, place| workload(entry, &scope, place))?,
            })
        };
        let certificate = Certificate {
            secret: ObjectRef::new(kinds::SECRET, &scope.namespace, name),
            inject: entry.inject.check_each(place.key("inject"), |entry, place| injection(entry, &scope, place))?,
            grace: entry.grace.map_or(DEFAULT_GRACE, |text| text.0),
            distrusted: BTreeSet::new(),
            keys,
            profile,
            role,
        };
        Ok(Self { certificate, issuer: entry.issuer, place })
    }
}

fn profile(entry: &mut CertificateEntry, namespace: &Namespace, place: &Place) -> Result<Profile> {
    let (mut names, mut spare_names) = (BTreeSet::new(), BTreeSet::new());
    if let Some(service) = &entry.service {
        let dns = |name: String| AltName::dns(&name).map_err(|cause| place.key("service").fail(cause, "correct it"));
        let base = format!("{service}.{namespace}");
        names.insert(dns(format!("{base}.svc"))?);
        spare_names.extend([dns(service.to_string())?, dns(format!("{base}.svc.cluster.local"))?, dns(base)?]);
    }
    for (name, place) in std::mem::take(&mut entry.dns_names).placed(place.key("dnsNames")) {
        let remedy = "write a host name with no port or scheme; addresses go under `ipAddresses`";
        names.insert(AltName::dns(&name).map_err(|cause| place.fail(cause, remedy))?);
    }
    names.extend(std::mem::take(&mut entry.ip_addresses).values().map(AltName::Ip));
    for (uri, place) in std::mem::take(&mut entry.uris).placed(place.key("uris")) {
        if !uri.bytes().all(|byte| byte.is_ascii_graphic()) || reqwest::Url::parse(&uri).is_err() {
            return Err(place.fail(format!("`{uri}` is not an absolute URI in ASCII"), "correct it"));
        }
        names.insert(AltName::Uri(uri));
    }
    let typed_key = entry.private_key.as_ref().filter(|key| key.algorithm.is_some() || key.size.is_some());
    let profile = Profile {
        is_ca: entry.is_ca,
        common_name: entry.common_name.take(),
        subject: subject(std::mem::take(&mut entry.subject), &place.key("subject"))?,
        spare_names: &spare_names - &names,
        names: &names | &spare_names,
        usages: std::mem::take(&mut entry.usages).values().collect(),
        duration: entry.duration.take().map(|text| text.0),
        renew_before: entry.renew_before.take().map(|text| text.0),
        key_type: typed_key.map(|key| key_type(key.algorithm, key.size, &place.key("privateKey"))).transpose()?,
        encoding: entry.private_key.as_ref().and_then(|key| key.encoding),
    };

    let fail = |key, cause: &str, remedy| Err(place.key(key).fail(cause, remedy));
    if !profile.is_ca && !entry.external && profile.names.is_empty() && profile.common_name.is_none() {
        fail("secret", "this leaf has no name to be valid for", "add `service` or `dnsNames`, or `isCA: true`")
    } else if profile.common_name.as_ref().is_some_and(|name| name.chars().count() > 64) {
        fail("commonName", "a common name has at most 64 characters", "shorten it; `dnsNames` may be longer")
    } else if !profile.is_ca && profile.usages.contains(&Usage::CertSign) {
        fail("usages", "only a CA may sign certificates", "add `isCA: true`, or remove `cert sign`")
    } else if profile.duration() < GoDuration::seconds(10) {
        fail("duration", "the certificate would expire before it could be used", "give it at least 10s")
    } else if profile.renew_before.is_some_and(|before| before.0 + GoDuration::seconds(1).0 > profile.duration().0) {
        fail("renewBefore", "every run would renew the certificate", "make `renewBefore` shorter than `duration`")
    } else {
        Ok(profile)
    }
}

fn subject(entry: SubjectEntry, place: &Place) -> Result<Subject> {
    let lists: [(Attribute, Vec<String>); 8] = [
        (Attribute::Organization, entry.organizations.values().collect()),
        (Attribute::OrganizationalUnit, entry.organizational_units.values().collect()),
        (Attribute::Country, entry.countries.values().collect()),
        (Attribute::Province, entry.provinces.values().collect()),
        (Attribute::Locality, entry.localities.values().collect()),
        (Attribute::StreetAddress, entry.street_addresses.values().collect()),
        (Attribute::PostalCode, entry.postal_codes.values().map(|text| text.0).collect()),
        (Attribute::SerialNumber, entry.serial_number.into_iter().map(|text| text.0).collect()),
    ];
    let values: BTreeSet<_> =
        lists.into_iter().flat_map(|(attribute, list)| list.into_iter().map(move |value| (attribute, value))).collect();
    match values.iter().find(|(attribute, value)| !attribute.allows(value)) {
        Some((attribute, value)) => {
            Err(place.fail(format!("`{value}` cannot be a {attribute:?}"), "use ASCII letters and digits"))
        }
        None => Ok(Subject(values)),
    }
}

pub fn key_type(algorithm: Option<Algorithm>, size: Option<usize>, place: &Place) -> Result<KeyType> {
    use Algorithm::{Ecdsa, Rsa};

    Ok(match (algorithm, size) {
        (Some(Ecdsa) | None, None | Some(256)) => KeyType::P256,
        (Some(Ecdsa) | None, Some(384)) => KeyType::P384,
        (Some(Ecdsa) | None, Some(521)) => KeyType::P521,
        (Some(Rsa), None) => KeyType::Rsa(2048),
        (Some(Rsa) | None, Some(bits @ (2048 | 3072 | 4096))) => KeyType::Rsa(bits),
        (_, Some(size)) => {
            let remedy = "use 256, 384 or 521 for ECDSA, and 2048, 3072 or 4096 for RSA";
            return Err(place.key("size").fail(format!("{size} is not a key size for this algorithm"), remedy));
        }
    })
}

fn injection(entry: TargetEntry, scope: &Scope, place: &Place) -> Result<Injection> {
    let reference = scope.target(&entry.target, entry.namespace, place)?;
    let is_deferred = entry.deferred;
    match reference.known().cloned() {
        Some(object) if object.resource.is(&kinds::CONFIG_MAP) => {
            Ok(Injection { object, key: entry.key.or(Some(SecretKeys::default().ca)), is_deferred })
        }
        Some(_) if entry.key.is_some() => Err(place.key("key").fail("only a ConfigMap has a `key`", "remove it")),
        Some(object) if object.name.ends_with(spire::CONFIGURATION_SUFFIX) => {
            Err(place.fail(spire::OWNS_ITS_BUNDLE, spire::WAIT_INSTEAD))
        }
        Some(object) if object.resource.is_any(&kinds::HAVE_CA_BUNDLE) => {
            Ok(Injection { object, key: None, is_deferred })
        }
        _ => {
            let remedy = "name a webhook configuration, crd, apiservice or configmap";
            Err(place.fail(format!("a CA cannot be injected into {reference}"), remedy))
        }
    }
}

pub fn workload(entry: TargetEntry, scope: &Scope, place: &Place) -> Result<ObjectRef> {
    let reference = scope.target(&entry.target, entry.namespace, place)?;
    if entry.deferred {
        return Err(place.key("deferred").fail("only an `inject` target can be deferred", "remove it"));
    }
    let rolls = kinds::WORKLOADS.iter().any(|kind| reference.is(kind));
    let object = reference.known().filter(|_| rolls && entry.key.is_none()).cloned();
    object.ok_or_else(|| {
        place.fail(format!("{reference} cannot be restarted"), "name a deployment, statefulset or daemonset")
    })
}
