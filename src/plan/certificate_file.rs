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
    warning::Warning,
};

/// A certificate is issued again if it is missing, unreadable, expired or due, if it lacks a name or a usage, if its
/// key is of another type or does not match, if it does not chain to its issuer, or if `rotation` is new. One that
/// hookwright issued is also issued again when the plan drops one of its names or shortens `duration`. The order and
/// the case of names make no difference, and the Secret's other keys and metadata stay.
///
/// hookwright never overwrites these:
///
/// - A root that someone else made, until `rotation` gets a new value. If it nears its end or differs from the plan,
///   the run warns.
/// - A CA's key that the plan mistakes for something else, and unreadable CA material in a Secret that hookwright did
///   not create. The run exits 3.
/// - An immutable Secret. A run that would have to change one exits 3 before a rotation starts.
/// - An issuer that the plan does not list, and an intermediate that such an issuer has signed.
/// - A Secret with the annotation `cert-manager.io/certificate-name`.
///
/// Chains are judged by Go's rules, which are the API server's: the lifetime and the extended usages of every link,
/// path length, name constraints other than those on e-mail addresses, wildcards, unknown critical extensions, and no
/// SHA-1 below the root. An issuer whose certificates would be rejected is refused.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CertificateEntry {
    /// The Secret that holds the certificate.
    secret: Option<Subdomain>,
    /// The namespace of the Secret.
    namespace: Option<Namespace>,
    /// Make a root CA, or with `issuer` an intermediate CA.
    #[serde(rename = "isCA")]
    is_ca: bool,
    /// The Secret of the issuing CA, which is in this plan or exists already in the same namespace. For a leaf, the
    /// default is `SECRET-ca`, which is created. An external certificate may name one of the plan's CAs.
    issuer: Option<Subdomain>,
    /// A Service whose names the certificate gets: `NAME`, `NAME.NS`, `NAME.NS.svc` and `NAME.NS.svc.cluster.local`.
    service: Option<Subdomain>,
    /// More DNS names.
    dns_names: SparseList<String>,
    /// IP addresses.
    ip_addresses: SparseList<IpAddr>,
    /// URIs, such as a SPIFFE ID.
    uris: SparseList<String>,
    /// The subject's common name.
    common_name: Option<String>,
    /// The rest of the subject.
    subject: SubjectEntry,
    /// The key usages, in cert-manager's words. The default is `server auth` for a leaf, and no extended usage for a
    /// CA.
    usages: SparseList<Usage>,
    /// The lifetime. The default is 10 years, because a hook alone cannot renew it.
    ///
    /// A certificate never ends later than any certificate above it. If an issuer that the plan cannot renew cuts it
    /// short, the run warns.
    #[schemars(extend("pattern" = GoDuration::PATTERN))]
    duration: Option<Text<GoDuration>>,
    /// How long before its end the certificate is due for renewal. The default is a third of its lifetime.
    #[schemars(extend("pattern" = GoDuration::PATTERN))]
    renew_before: Option<Text<GoDuration>>,
    /// The kind of key. The default is that of the old key, even Ed25519, or else ECDSA P-256 in PKCS8.
    private_key: Option<PrivateKeyEntry>,
    /// The Secret's keys. After a change, the old keys are kept current too, for a rollback.
    keys: KeysEntry,
    /// The type of a new Secret.
    #[serde(rename = "type")]
    secret_type: Option<String>,
    /// Labels and annotations for the Secret.
    secret_template: SecretTemplate,
    /// The step at which a CA rotation stops. Use this if clients load their CAs only when they start.
    rotate_until: RotateUntil,
    /// Any new value forces one new key and certificate. The last ten values are remembered, so a rollback forces none.
    rotation: Option<Text<String>>,
    /// How long a new CA is trusted before this certificate moves to it. The default is `5s`, or `2m` if a ConfigMap is
    /// a target or the certificate has `client auth`.
    ///
    /// A mounted Secret or ConfigMap follows its object up to 100 s late. Set `2m` if pods verify each other by a
    /// mounted `ca.crt` in some other way. A root's own `settle` governs its rotation. A run that takes over a rotation
    /// waits again, so its timeout must be longer than this.
    #[schemars(extend("pattern" = GoDuration::PATTERN))]
    settle: Option<Text<GoDuration>>,
    /// How long a replaced CA stays trusted. The default is `1h`.
    ///
    /// This also holds for a CA that an earlier version of the plan injected, so a rollback to another certificate is
    /// safe. A CA that someone else wrote into a bundle is replaced at once.
    #[schemars(extend("pattern" = GoDuration::PATTERN))]
    grace: Option<Text<GoDuration>>,
    /// Set this to false if the chart renders the Secret. `post` then waits for the Secret and fills it.
    ///
    /// The chart must render it without the certificate's keys. An empty `tls.crt` conflicts on Helm 4, and erases the
    /// certificate on Helm 3.
    create: Option<bool>,
    /// Another program, such as cert-manager, writes the Secret. `post` waits until the certificate is valid, has the
    /// plan's names and chains to its `ca.crt`, and then injects that CA. This needs only `get` on the Secret.
    external: bool,
    /// The webhook configurations, CRDs, APIServices and ConfigMaps that get the CA's certificate. A ConfigMap is
    /// created if it is missing, and keeps its bundle if a stage applies it too.
    ///
    /// Several plans may inject into one bundle, and each leaves the others' CAs. A target is left alone if it has
    /// cert-manager's annotation `inject-ca-from` with a value of the form `NAMESPACE/NAME`, `inject-ca-from-secret` or
    /// `inject-apiserver-ca`, or OpenShift's `inject-cabundle`. `post` exits 3 if the API server would reject the
    /// certificate from a target's webhook.
    inject: SparseList<Shorthand<TargetEntry>>,
    /// The Deployments, StatefulSets and DaemonSets to restart when the certificate changes.
    ///
    /// The old CA stays trusted until all their pods are new, so a StatefulSet with `OnDelete` or a partition holds it
    /// back.
    restart: SparseList<Shorthand<TargetEntry>>,
}

/// The keys are the same as in cert-manager.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct SubjectEntry {
    /// The values of O.
    organizations: SparseList<String>,
    /// The values of OU.
    organizational_units: SparseList<String>,
    /// The values of C.
    countries: SparseList<String>,
    /// The values of ST.
    provinces: SparseList<String>,
    /// The values of L.
    localities: SparseList<String>,
    /// The values of STREET.
    street_addresses: SparseList<String>,
    /// The postal codes.
    postal_codes: SparseList<Text<String>>,
    /// The serial number in the subject, which is not the certificate's own.
    serial_number: Option<Text<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PrivateKeyEntry {
    /// The key's algorithm.
    algorithm: Option<Algorithm>,
    /// 256, 384 or 521 for ECDSA; 2048, 3072 or 4096 for RSA.
    size: Option<usize>,
    /// How the key is stored. A change rewrites the same key.
    encoding: Option<Encoding>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Algorithm {
    Ecdsa,
    Rsa,
}

/// The names of the Secret's keys.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct KeysEntry {
    /// The key for the CA's certificate. The default is `ca.crt`.
    ca: Option<DataKey>,
    /// The key for the certificate. The default is `tls.crt`.
    cert: Option<DataKey>,
    /// The key for the private key. The default is `tls.key`.
    key: Option<DataKey>,
    /// The type of a new Secret.
    #[serde(rename = "type")]
    secret_type: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TargetEntry {
    /// The object, as `kind/name` in kubectl's spelling.
    target: String,
    /// The object's namespace.
    namespace: Option<Namespace>,
    /// For a ConfigMap under `inject`: the key to write. The default is `ca.crt`.
    key: Option<DataKey>,
    /// For `inject`: the target appears only after a stage, so the stages start without it.
    ///
    /// It is injected before a stage that waits for it, or else after the last stage. If it never appears, the run
    /// fails. A deferred ConfigMap is created only at that point.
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
                place.key(key).warn(Warning::SomeoneElses, format!("`{key}` has no effect on an external Secret"));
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
    let mut names = BTreeSet::new();
    let mut spare_names = BTreeSet::new();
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
        fail(
            "secret",
            "this leaf has no name to be valid for",
            "add `service` or `dnsNames`, or `isCA: true`. To adjust a chart's own certificate, give exactly the name of its Secret",
        )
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
    let object = if rolls && entry.key.is_none() { reference.known().cloned() } else { None };
    object.ok_or_else(|| {
        place.fail(format!("{reference} cannot be restarted"), "name a deployment, statefulset or daemonset")
    })
}
