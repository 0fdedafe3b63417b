//! Proposes a certificate for each server that the API server calls, in the Secret that the server already reads.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    certgen::CertgenCalls,
    keys,
    keys::RenderedPair,
    proposal::{ProposalBuilder, ProposedCertificate, target},
    servers,
    servers::Served,
};
use crate::{
    chart::{
        item::{Item, short_name},
        pod::Pod,
        rendered::Chart,
    },
    failure::joined,
    k8s::{Fields, Injector, ObjectRef, kinds, service_host},
    pki::{AltName, Encoding, KeyType, Usage},
    spire,
};

/// The Services that one Secret's certificate must be valid for, and the objects that must trust it.
#[derive(Default)]
struct CertificateUsers<'a> {
    services: Vec<ObjectRef>,
    targets: Vec<&'a Item>,
}

pub fn add_to_proposal(draft: &mut ProposalBuilder, jobs: &CertgenCalls) {
    let chart = draft.chart;
    let mut needs: BTreeMap<_, CertificateUsers> =
        jobs.creates.iter().map(|create| (create.secret.clone(), CertificateUsers::default())).collect();
    for item in chart.items.iter().filter(|item| !item.is_test() && !item.clients.is_empty()) {
        match secrets_behind_clients(draft, jobs, item) {
            Ok(found) => {
                for (service, secret) in found {
                    let need = needs.entry(secret).or_default();
                    need.services.extend(service.filter(|service| !need.services.contains(service)));
                    if !need.targets.iter().any(|target| target.is_object(&item.object)) {
                        need.targets.push(item);
                    }
                }
                remove_other_injectors(draft, item);
            }
            Err(why) => draft.proposal.left_alone.push(format!("{}: {why}", target(&item.object))),
        }
    }
    for (secret, need) in needs {
        let certificate = certificate(draft, jobs, &secret, &need);
        draft.plan.certificates.push(certificate);
    }
}

/// Each Service that the object calls, with its server's Secret. All must be found, as injection fills every webhook.
fn secrets_behind_clients(
    draft: &mut ProposalBuilder,
    jobs: &CertgenCalls,
    item: &Item,
) -> Result<Vec<(Option<ObjectRef>, ObjectRef)>, String> {
    let (chart, clients) = (draft.chart, &item.clients);
    if spire::is_spire_webhook(&item.body) {
        return Err(spire::OWNS_ITS_BUNDLE.into());
    } else if let Some(patch) = jobs.patches.iter().find(|patch| item.is_object(&patch.target)) {
        return Ok(clients.iter().map(|client| (client.service_ref(), patch.secret.clone())).collect());
    } else if clients.iter().any(|client| client.skips_verification) {
        return Err("it has insecureSkipTLSVerify, so a CA cannot be injected into it".into());
    }
    let (mut found, mut guesses) = (Vec::new(), Vec::new());
    for client in clients {
        let service = client.service_ref().ok_or("it calls a URL, not a Service")?;
        let Served { secret, guessed_from } = servers::secret_behind(chart, jobs, &service)?;
        match (servers::certificate_for_secret(chart, &secret), Injector::of(&item.body)) {
            (Some(request), _) => check_can_replace(chart, request)?,
            (None, Some(Injector { name, .. })) if chart.find(&secret).is_none() => {
                return Err(format!("{name} injects it, with a certificate that the chart does not ask for"));
            }
            _ => {}
        }
        if let Some(workload) = guessed_from {
            guesses.push(format!("{workload} serves {} with the Secret {}", short_name(&service), secret.name));
        }
        found.push((Some(service), secret));
    }
    for guess in guesses {
        draft.note_guess(guess);
    }
    Ok(found)
}

/// Checks that the plan can replace this cert-manager Certificate. The error says why it cannot.
fn check_can_replace(chart: &Chart, request: &Item) -> Result<(), String> {
    let issuer = servers::self_contained_issuer(chart, request)
        .ok_or("cert-manager gets its certificate from an issuer outside the chart")?;
    let is_sibling = |other: &&Item| {
        other.object != request.object && other.body["spec"]["issuerRef"]["name"] == *issuer.object.name
    };
    let has_ca = issuer.body["spec"]["ca"].is_object();
    if has_ca && let Some(sibling) = chart.items_of_kind(&kinds::CERTIFICATE).find(is_sibling) {
        let sibling = short_name(&sibling.object);
        return Err(format!("its certificate shares a CA with {sibling}, and the two may verify each other"));
    }
    match ["keystores", "additionalOutputFormats"].into_iter().find(|key| !request.body["spec"][key].is_null()) {
        Some(key) => Err(format!("its Certificate has {key}, which a plan cannot write")),
        None => Ok(()),
    }
}

/// Proposes to remove whatever else writes the object's `caBundle`. A CRD is handled when the CRD is moved.
fn remove_other_injectors<'a>(draft: &mut ProposalBuilder<'a>, item: &'a Item) {
    draft.injected.push(item.object.clone());
    if item.is(&kinds::CRD) {
        return;
    }
    for client in &item.clients {
        if !client.ca_bundle.is_null() {
            draft.suggest_edit(item, "remove caBundle");
        }
        if client.skips_verification {
            draft.suggest_edit(item, "remove insecureSkipTLSVerify");
        }
    }
    if let Some(injector) = Injector::of(&item.body) {
        draft.suggest_edit(item, format_args!("remove the annotation {}", injector.annotation));
    }
}

fn certificate(
    draft: &mut ProposalBuilder,
    jobs: &CertgenCalls,
    secret: &ObjectRef,
    need: &CertificateUsers,
) -> ProposedCertificate {
    let chart = draft.chart;
    let mounts = |pod: &Pod| pod.owner.is_release_object() && pod.mounts_of(secret).next().is_some();
    let readers: Vec<_> = chart.pods().filter(mounts).collect();
    let other_namespace = secret.namespace.as_ref().filter(|namespace| **namespace != chart.namespace);
    let workloads = readers.iter().map(|pod| &pod.owner.object).filter(|object| object.resource.group == "apps");
    let mut certificate = ProposedCertificate {
        secret: secret.name.to_string(),
        namespace: other_namespace.map(ToString::to_string),
        inject: need.targets.iter().map(|item| target(&item.object).into()).collect(),
        restart: workloads.map(target).collect(),
        ..ProposedCertificate::default()
    };
    if !certificate.restart.is_empty() {
        draft.note_guess("each server reads its certificate only at start. Take any that reloads it out of `restart`");
    }
    for patch in jobs.patches.iter().filter(|patch| patch.secret == *secret && chart.find(&patch.target).is_none()) {
        certificate.inject.push(json!({"target": target(&patch.target), "deferred": true}));
        draft.note_guess(format_args!("something creates {}, which the chart does not render", target(&patch.target)));
    }

    let mut names: BTreeSet<_> = need.services.iter().map(service_host).collect();
    // Where nothing states the certificate's names, any pod that mounts it may serve it.
    let is_stated = jobs.creates.iter().any(|create| create.secret == *secret)
        || servers::certificate_for_secret(chart, secret).is_some();
    for service in chart.items_of_kind(&kinds::SERVICE).map(|item| &item.object).filter(|_| !is_stated) {
        if !need.services.contains(service) && chart.pods_behind(service).iter().any(mounts) {
            let host = service_host(service);
            names.extend([AltName::Dns(format!("{host}.cluster.local")), host]);
        }
    }
    if let Some(create) = jobs.creates.iter().find(|create| create.secret == *secret) {
        names.extend(create.hosts.iter().cloned());
        certificate.keys = keys::without_defaults(create.keys.clone());
    } else if let Some(request) = servers::certificate_for_secret(chart, secret) {
        from_cert_manager(draft, request, &mut certificate, &mut names);
    } else {
        infer_from_mounts(draft, secret, &readers, &mut certificate, &mut names);
        warn_of_own_injector(draft, secret, need);
    }
    set_names(&mut certificate, need.services.iter().find(|service| service.namespace == secret.namespace), names);
    certificate
}

fn from_cert_manager<'a>(
    draft: &mut ProposalBuilder<'a>,
    request: &'a Item,
    into: &mut ProposedCertificate,
    names: &mut BTreeSet<AltName>,
) {
    let spec = &request.body["spec"];
    let hosts = spec["dnsNames"].items().iter().chain(spec["ipAddresses"].items());
    names.extend(hosts.filter_map(|value| value.text().parse().ok()));
    let mut taken = vec!["secretName", "issuerRef", "dnsNames", "ipAddresses", "revisionHistoryLimit"];
    let has_known_usages = Vec::<Usage>::deserialize(&spec["usages"]).is_ok();
    let copied = ["commonName", "subject", "uris", "secretTemplate"];
    for key in copied.into_iter().chain(has_known_usages.then_some("usages")) {
        into.more.extend(spec.get(key).filter(|value| !value.is_null()).map(|value| (key, value.clone())));
        taken.push(key);
    }
    // These are cert-manager's defaults, which the server may have come to rely on.
    let mut key = json!({"algorithm": "RSA", "encoding": "PKCS1"});
    for field in ["algorithm", "size", "encoding"] {
        spec["privateKey"].get(field).into_iter().for_each(|value| key[field] = value.clone());
    }
    if key["algorithm"] != "Ed25519" {
        into.more.insert("privateKey", key);
        taken.push("privateKey");
    }
    let stated = spec.entries().filter(|(_, value)| !value.is_null()).map(|(key, _)| key.as_str());
    let dropped: Vec<_> = stated.filter(|key| !taken.contains(key)).collect();
    if !dropped.is_empty() {
        draft.note_guess(format_args!("{} does not need its Certificate's {}", into.secret, joined(dropped, ", ")));
    }
    draft.replace(request);
    draft.note_guess(format_args!(
        "the plan should replace cert-manager for {}. In a release that is already installed, \
         the Secret must then lose its annotation cert-manager.io/certificate-name",
        into.secret
    ));
}

/// For a Secret that the chart renders or expects, infers the certificate from the pods that mount the Secret.
fn infer_from_mounts(
    draft: &mut ProposalBuilder,
    secret: &ObjectRef,
    readers: &[Pod],
    into: &mut ProposedCertificate,
    names: &mut BTreeSet<AltName>,
) {
    let rendered = draft.chart.find(secret);
    let mut known = Vec::new();
    for pod in readers {
        known.extend(pod.mounts_of(secret).flat_map(|mount| pod.keys_read(mount)));
    }
    known.extend(rendered.iter().flat_map(|item| keys::names(&item.body)));
    let mut found = keys::by_name(known);
    if found.is_empty() {
        draft.note_guess(format_args!("the server reads {} under the keys tls.crt and tls.key", secret.name));
    }
    if let Some(RenderedPair { cert, key, names: places }) = rendered.and_then(|item| keys::rendered_pair(&item.body)) {
        found.extend(places);
        names.extend(cert.names.iter().cloned());
        if let (KeyType::Rsa(2048), Encoding::Pkcs1) = (key.kind, key.encoding) {
            into.more.insert("privateKey", json!({"algorithm": "RSA", "encoding": "PKCS1"}));
        }
    }
    if let Some(item) = rendered {
        // A CA's private key is not worth keeping, because the plan replaces that CA.
        let is_other = |name: &&str| !found.values().any(|taken| taken == name) && !keys::is_ca_key_name(name);
        match joined(keys::names(&item.body).filter(is_other), ", ") {
            others if others.is_empty() => draft.replace(item),
            others => draft.suggest_edit(item, format!("move {others} to another Secret, and then take this one out")),
        }
    }
    into.keys = keys::without_defaults(found);
}

/// Warns if a controller may create and inject its own certificate, which shows in the controller's RBAC rules.
fn warn_of_own_injector(draft: &mut ProposalBuilder, secret: &ObjectRef, need: &CertificateUsers) {
    let chart = draft.chart;
    if chart.find(secret).is_some_and(|item| keys::rendered_pair(&item.body).is_some()) {
        return;
    }
    let mut roles = need.targets.iter().flat_map(|target| chart.roles_that_write(&target.object));
    draft.note_guess(match roles.find(|role| role.is_release_object()) {
        Some(role) => format!(
            "a program of the chart creates {} today, since {} lets it write the caBundle. Turn that off, or the two will undo each other's work",
            secret.name,
            short_name(&role.object)
        ),
        None => format!("nothing else creates {}. If your users bring it, give it `external: true`", secret.name),
    });
}

/// Sets the certificate's names. `service` implies four DNS names, so only the other names are listed.
fn set_names(certificate: &mut ProposedCertificate, service: Option<&ObjectRef>, names: BTreeSet<AltName>) {
    certificate.service = service.map(|service| service.name.to_string());
    let longest = service.map(|service| format!("{}.cluster.local.", service_host(service))).unwrap_or_default();
    for name in names {
        match name {
            AltName::Dns(name) if longest.starts_with(&format!("{name}.")) && !name.ends_with(".cluster") => {}
            AltName::Dns(name) => drop(certificate.dns_names.insert(name)),
            AltName::Ip(address) => drop(certificate.ip_addresses.insert(address.to_string())),
            AltName::Uri(uri) => {
                if let Value::Array(uris) = certificate.more.entry("uris").or_insert(json!([])) {
                    uris.push(uri.into());
                }
            }
        }
    }
}
