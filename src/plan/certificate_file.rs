//! `certificates` as it is written, and the checks that make [`Certificate`]s of it.

use std::{collections::BTreeSet, net::IpAddr};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    certificate::{Certificate, Creation, DEFAULT_GRACE, Injection, Managed, Role, SecretKeys, Signer},
    scope::Scope,
    syntax::{List, MainKey, Shorthand, Text},
};
use crate::{
    duration::GoDuration,
    failure::{Result, joined},
    input::Place,
    k8s::{DataKey, Namespace, ObjectRef, Subdomain, kinds},
    pki::{AltName, Encoding, KeyType, Profile, Usage},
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
    /// A CA Secret, in this plan or already there. A leaf with none gets SECRET-ca.
    issuer: Option<Subdomain>,
    /// A Service in the certificate's namespace, for its four in-cluster names.
    service: Option<Subdomain>,
    dns_names: List<String>,
    ip_addresses: List<IpAddr>,
    uris: List<String>,
    common_name: Option<String>,
    usages: List<Usage>,
    /// The lifetime. Default: 10 years.
    #[schemars(extend("pattern" = GoDuration::PATTERN))]
    duration: Option<Text<GoDuration>>,
    /// How long before its end to renew. Default: a third of the lifetime.
    #[schemars(extend("pattern" = GoDuration::PATTERN))]
    renew_before: Option<Text<GoDuration>>,
    private_key: Option<PrivateKeyEntry>,
    keys: KeysEntry,
    /// The type of a new Secret.
    #[serde(rename = "type")]
    secret_type: Option<String>,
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
    /// Something else writes the Secret. It is awaited, checked and injected.
    external: bool,
    /// Webhook configurations, CRDs, APIServices and ConfigMaps that must trust it.
    inject: List<Shorthand<TargetEntry>>,
    /// Workloads to roll when the certificate changes.
    restart: List<Shorthand<TargetEntry>>,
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
enum Algorithm {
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
struct TargetEntry {
    /// `kind/name` as kubectl spells it.
    target: String,
    namespace: Option<Namespace>,
    /// For a ConfigMap: the key to write. Default: ca.crt.
    key: Option<DataKey>,
    /// For `inject`: if it is missing, the stages start without it. It is injected before a wait on it, or after the last stage.
    #[serde(default)]
    deferred: bool,
}

impl MainKey for TargetEntry {
    const KEY: &'static str = "target";
}

/// A certificate whose issuer is still a name.
struct Draft<'a> {
    certificate: Certificate,
    issuer: Option<Subdomain>,
    place: Place<'a>,
}

/// The certificates, with the issuers that they imply, each after its issuer.
pub fn resolve<'a>(
    entries: List<CertificateEntry>,
    scope: &Scope,
    place: Place<'a>,
) -> Result<Vec<(Certificate, Place<'a>)>> {
    let mut drafts: Vec<Draft> = Vec::new();
    for (entry, place) in entries.placed(place) {
        let draft = Draft::new(entry, scope, place)?;
        let secret = &draft.certificate.secret;
        if drafts.iter().any(|other| other.certificate.secret == *secret) {
            return Err(draft.place.fail(format!("{secret} is in the plan twice"), "remove or rename one of the two"));
        }
        drafts.push(draft);
    }
    let mut ordered = Vec::new();
    for draft in &drafts {
        add(draft, &drafts, &mut Vec::new(), &mut ordered)?;
    }
    Ok(ordered)
}

/// Adds `draft` to `ordered`, after its issuers, and returns its index. `below` is the chain that led here.
fn add<'a>(
    draft: &Draft<'a>,
    drafts: &[Draft<'a>],
    below: &mut Vec<ObjectRef>,
    ordered: &mut Vec<(Certificate, Place<'a>)>,
) -> Result<usize> {
    let secret = &draft.certificate.secret;
    if let Some(index) = ordered.iter().position(|(added, _)| added.secret == *secret) {
        return Ok(index);
    }
    let is_cycle = below.contains(secret);
    below.push(secret.clone());
    if is_cycle {
        let cause = format!("issuer cycle: {}", joined(below.iter().map(|secret| &secret.name), " is issued by "));
        return Err(draft.place.key("issuer").fail(cause, "leave `issuer` out of the root CA"));
    }
    let mut certificate = draft.certificate.clone();
    if let Role::Managed(managed) = &mut certificate.role
        && (draft.issuer.is_some() || !certificate.profile.is_ca)
    {
        managed.signer = Signer::Issuer(add(&draft.issuer_among(drafts, managed)?, drafts, below, ordered)?);
    }
    ordered.push((certificate, draft.place.clone()));
    Ok(ordered.len() - 1)
}

impl<'a> Draft<'a> {
    fn new(mut entry: CertificateEntry, scope: &Scope, place: Place<'a>) -> Result<Self> {
        let name = entry.secret.take().ok_or_else(|| place.fail("missing key `secret`", "name the Secret"))?;
        let scope = Scope { namespace: entry.namespace.take().unwrap_or(scope.namespace.clone()), kinds: Vec::new() };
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
                ("issuer", entry.issuer.is_some()),
                ("rotation", entry.rotation.is_some()),
                ("restart", !entry.restart.is_empty()),
            ];
            for (key, _) in writes.iter().filter(|(_, given)| *given) {
                place.key(key).warn(format!("`{key}` has no effect on an external Secret"));
            }
            Role::External
        } else {
            let restart = entry.restart.placed(place.key("restart"));
            Role::Managed(Managed {
                signer: Signer::Itself,
                creation: if entry.create == Some(false) { Creation::Never } else { Creation::Always },
                secret_type,
                rotation: entry.rotation.map(|text| text.0),
                settle: entry.settle.map(|text| text.0),
                restart: restart.map(|(entry, place)| workload(entry.0, &scope, &place)).collect::<Result<_>>()?,
            })
        };
        let inject = entry.inject.placed(place.key("inject")).map(|(entry, place)| injection(entry.0, &scope, &place));
        let certificate = Certificate {
            secret: ObjectRef::new(kinds::SECRET, &scope.namespace, name),
            inject: inject.collect::<Result<_>>()?,
            grace: entry.grace.map_or(DEFAULT_GRACE, |text| text.0),
            keys,
            profile,
            role,
        };
        Ok(Self { certificate, issuer: entry.issuer, place })
    }

    /// Its issuer: the plan's Secret of that name (in its own namespace first), or else an implied one.
    fn issuer_among(&self, drafts: &[Self], managed: &Managed) -> Result<Self> {
        let (secret, place) = (&self.certificate.secret, self.place.key("issuer"));
        let implied = || format!("{}-ca", secret.name).parse::<Subdomain>();
        let name = self.issuer.clone().map_or_else(implied, Ok);
        let name = name.map_err(|_| place.fail("the name is too long to add `-ca` to", "name an `issuer`"))?;
        let beside = ObjectRef { name: name.into(), ..secret.clone() };

        let mut listed: Vec<_> = drafts.iter().filter(|draft| draft.certificate.secret == beside).collect();
        if listed.is_empty() && self.issuer.is_some() {
            listed.extend(drafts.iter().filter(|draft| draft.certificate.secret.name == beside.name));
        }
        match listed[..] {
            [] => {}
            [issuer] if issuer.certificate.profile.is_ca || issuer.certificate.managed().is_none() => {
                let Self { certificate, issuer, place } = issuer;
                return Ok(Self { certificate: certificate.clone(), issuer: issuer.clone(), place: place.clone() });
            }
            [_] => return Err(place.fail(format!("the issuer {} is not a CA", beside.name), "give it `isCA: true`")),
            _ => return Err(place.fail(format!("several namespaces have a {}", beside.name), "rename one of them")),
        }

        let is_implied = |other: &Self| {
            let leaf = &other.certificate;
            other.issuer.is_none()
                && !leaf.profile.is_ca
                && leaf.managed().is_some()
                && leaf.secret.namespace == beside.namespace
                && beside.name.strip_suffix("-ca") == Some(&leaf.secret.name)
        };
        let role = if drafts.iter().any(is_implied) {
            Role::Managed(Managed {
                signer: Signer::Itself,
                creation: Creation::OnDemand,
                secret_type: SecretKeys::default().secret_type().into(),
                rotation: None,
                settle: managed.settle,
                restart: Vec::new(),
            })
        } else {
            Role::Borrowed
        };
        let leaf = &self.certificate.profile;
        let profile = Profile {
            is_ca: true,
            // A leaf is cut short at its issuer's end.
            duration: leaf.duration.filter(|duration| *duration > Profile::default().duration()),
            key_type: leaf.key_type.filter(|_| self.issuer.is_none()),
            ..Profile::default()
        };
        let (keys, grace) = (SecretKeys::default(), self.certificate.grace);
        let certificate = Certificate { secret: beside, keys, profile, role, inject: Vec::new(), grace };
        Ok(Self { certificate, issuer: None, place })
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
    let profile = Profile {
        is_ca: entry.is_ca,
        common_name: entry.common_name.take(),
        spare_names: &spare_names - &names,
        names: &names | &spare_names,
        usages: std::mem::take(&mut entry.usages).values().collect(),
        duration: entry.duration.take().map(|text| text.0),
        renew_before: entry.renew_before.take().map(|text| text.0),
        key_type: entry.private_key.as_ref().map(|key| key_type(key, &place.key("privateKey"))).transpose()?.flatten(),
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

fn key_type(entry: &PrivateKeyEntry, place: &Place) -> Result<Option<KeyType>> {
    use Algorithm::{Ecdsa, Rsa};

    Ok(Some(match (entry.algorithm, entry.size) {
        (None, None) => return Ok(None),
        (Some(Ecdsa) | None, None | Some(256)) => KeyType::P256,
        (Some(Ecdsa) | None, Some(384)) => KeyType::P384,
        (Some(Ecdsa) | None, Some(521)) => KeyType::P521,
        (Some(Rsa), None) => KeyType::Rsa(2048),
        (Some(Rsa) | None, Some(bits @ (2048 | 3072 | 4096))) => KeyType::Rsa(bits),
        (_, Some(size)) => {
            let remedy = "use 256, 384 or 521 for ECDSA, and 2048, 3072 or 4096 for RSA";
            return Err(place.key("size").fail(format!("{size} is not a key size for this algorithm"), remedy));
        }
    }))
}

fn injection(entry: TargetEntry, scope: &Scope, place: &Place) -> Result<Injection> {
    let reference = scope.target(&entry.target, entry.namespace, place)?;
    let bundled = [kinds::VALIDATING_WEBHOOKS, kinds::MUTATING_WEBHOOKS, kinds::CRD, kinds::API_SERVICE];
    match reference.known().cloned() {
        Some(object) if object.resource.is(&kinds::CONFIG_MAP) => Ok(Injection {
            object,
            key: Some(entry.key.unwrap_or(SecretKeys::default().ca)),
            is_deferred: entry.deferred,
        }),
        Some(_) if entry.key.is_some() => Err(place.key("key").fail("only a ConfigMap has a `key`", "remove it")),
        Some(object) if object.name.ends_with(spire::CONFIGURATION_SUFFIX) => {
            Err(place.fail(spire::OWNS_ITS_BUNDLE, "move it from `inject` to a stage's `wait`"))
        }
        Some(object) if bundled.iter().any(|resource| object.resource.is(resource)) => {
            Ok(Injection { object, key: None, is_deferred: entry.deferred })
        }
        _ => Err(place.fail(
            format!("a CA cannot be injected into {reference}"),
            "name a webhook configuration, crd, apiservice or configmap",
        )),
    }
}

fn workload(entry: TargetEntry, scope: &Scope, place: &Place) -> Result<ObjectRef> {
    let reference = scope.target(&entry.target, entry.namespace, place)?;
    if entry.deferred {
        return Err(place.key("deferred").fail("only an `inject` target can be deferred", "remove it"));
    }
    let rolls = [kinds::DEPLOYMENT, kinds::STATEFUL_SET, kinds::DAEMON_SET].iter().any(|kind| reference.is(kind));
    let object = reference.known().filter(|_| rolls && entry.key.is_none()).cloned();
    object.ok_or_else(|| {
        place.fail(format!("{reference} cannot be restarted"), "name a deployment, statefulset or daemonset")
    })
}
