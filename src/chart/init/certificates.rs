//! A certificate for each server that the API server calls, in the Secret that it already reads.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    certgen::Jobs,
    keys,
    keys::RenderedPair,
    proposal::{Certificate, Draft, target},
    servers,
    servers::Served,
};
use crate::{
    chart::{
        item::{Item, short},
        pod::Pod,
        rendered::Chart,
    },
    failure::joined,
    k8s::{Fields, Injector, ObjectRef, kinds, service_host},
    pki::{AltName, Encoding, KeyType, Usage},
    spire,
};

/// What one Secret's certificate is needed for.
#[derive(Default)]
struct Need<'a> {
    services: Vec<ObjectRef>,
    targets: Vec<&'a Item>,
}

pub fn propose(draft: &mut Draft, jobs: &Jobs) {
    let chart = draft.chart;
    let mut needs: BTreeMap<_, Need> = jobs.creates.iter().map(|it| (it.secret.clone(), Need::default())).collect();
    for item in chart.items.iter().filter(|it| !it.is_test() && !it.clients.is_empty()) {
        match trace(draft, jobs, item) {
            Ok(found) => {
                for (service, secret) in found {
                    let need = needs.entry(secret).or_default();
                    need.services.extend(service.filter(|it| !need.services.contains(it)));
                    need.targets.extend((!need.targets.iter().any(|it| it.is_at(&item.object))).then_some(item));
                }
                clear(draft, item);
            }
            Err(why) => draft.proposal.left_alone.push(format!("{}: {why}", target(&item.object))),
        }
    }
    for (secret, need) in needs {
        let certificate = certificate(draft, jobs, &secret, &need);
        draft.plan.certificates.push(certificate);
    }
}

/// Each Service that the object dials, with its server's Secret. An injection fills every entry, so it is all or none.
fn trace(draft: &mut Draft, jobs: &Jobs, item: &Item) -> Result<Vec<(Option<ObjectRef>, ObjectRef)>, String> {
    let (chart, clients) = (draft.chart, &item.clients);
    if spire::is_its_webhook(&item.body) {
        return Err(spire::OWNS_ITS_BUNDLE.into());
    } else if let Some(patch) = jobs.patches.iter().find(|patch| item.is_at(&patch.target)) {
        return Ok(clients.iter().map(|client| (client.service_ref(), patch.secret.clone())).collect());
    } else if clients.iter().any(|client| client.skips_verification) {
        return Err("it has insecureSkipTLSVerify, and so takes no CA".into());
    }
    let (mut found, mut guesses) = (Vec::new(), Vec::new());
    for client in clients {
        let service = client.service_ref().ok_or("it dials a URL, not a Service")?;
        let Served { secret, guessed_from } = servers::secret_behind(chart, jobs, &service)?;
        match (servers::request_for(chart, &secret), Injector::of(&item.body)) {
            (Some(request), _) => can_take_over(chart, request)?,
            (None, Some(Injector { name, .. })) if chart.find(&secret).is_none() => {
                return Err(format!("{name} injects it, with a certificate that the chart does not ask for"));
            }
            _ => {}
        }
        guesses.extend(
            guessed_from
                .map(|workload| format!("{workload} serves {} with the Secret {}", short(&service), secret.name)),
        );
        found.push((Some(service), secret));
    }
    for guess in guesses {
        draft.guess(guess);
    }
    Ok(found)
}

/// The error is why the Certificate must stay with cert-manager.
fn can_take_over(chart: &Chart, request: &Item) -> Result<(), String> {
    let issuer = servers::own_issuer(chart, request)
        .ok_or("cert-manager has its certificate from an issuer outside the chart")?;
    let is_sibling =
        |it: &&Item| it.object != request.object && it.body["spec"]["issuerRef"]["name"] == *issuer.object.name;
    if let Some(sibling) =
        chart.all(&kinds::CERTIFICATE).find(is_sibling).filter(|_| issuer.body["spec"]["ca"].is_object())
    {
        return Err(format!(
            "its certificate shares a CA with {}, and the two may verify each other",
            short(&sibling.object)
        ));
    }
    match ["keystores", "additionalOutputFormats"].into_iter().find(|key| !request.body["spec"][key].is_null()) {
        Some(key) => Err(format!("its Certificate has {key}, which a plan cannot write")),
        None => Ok(()),
    }
}

/// Whatever else would write the bundle has to go. A CRD's is seen to when it is moved.
fn clear<'a>(draft: &mut Draft<'a>, item: &'a Item) {
    draft.injected.push(item.object.clone());
    if item.is(&kinds::CRD) {
        return;
    }
    for client in &item.clients {
        if !client.ca_bundle.is_null() {
            draft.edit(item, "remove caBundle");
        }
        if client.skips_verification {
            draft.edit(item, "remove insecureSkipTLSVerify");
        }
    }
    if let Some(injector) = Injector::of(&item.body) {
        draft.edit(item, format_args!("remove the annotation {}", injector.annotation));
    }
}

fn certificate(draft: &mut Draft, jobs: &Jobs, secret: &ObjectRef, need: &Need) -> Certificate {
    let chart = draft.chart;
    let mounts = |pod: &Pod| pod.owner.is_ordinary() && pod.mounts_of(secret).next().is_some();
    let readers: Vec<_> = chart.pods().filter(mounts).collect();
    let mut certificate = Certificate {
        secret: secret.name.to_string(),
        namespace: secret.namespace.as_ref().filter(|it| **it != chart.namespace).map(ToString::to_string),
        inject: need.targets.iter().map(|item| target(&item.object).into()).collect(),
        restart: readers
            .iter()
            .filter(|it| it.owner.object.resource.group == "apps")
            .map(|it| target(&it.owner.object))
            .collect(),
        ..Certificate::default()
    };
    if !certificate.restart.is_empty() {
        draft.guess("each server reads its certificate only at start. Take any that reloads it out of `restart`");
    }
    for patch in jobs.patches.iter().filter(|it| it.secret == *secret && chart.find(&it.target).is_none()) {
        certificate.inject.push(json!({"target": target(&patch.target), "deferred": true}));
        draft.guess(format_args!("something makes {}, which the chart does not render", target(&patch.target)));
    }

    let mut names: BTreeSet<_> = need.services.iter().map(service_host).collect();
    if let Some(create) = jobs.creates.iter().find(|it| it.secret == *secret) {
        names.extend(create.hosts.iter().cloned());
        certificate.keys = keys::unusual(create.keys.clone());
    } else if let Some(request) = servers::request_for(chart, secret) {
        from_cert_manager(draft, request, &mut certificate, &mut names);
    } else {
        from_its_readers(draft, secret, &readers, &mut certificate, &mut names);
        note_a_rival(draft, secret, need);
    }
    name(&mut certificate, need.services.iter().find(|it| it.namespace == secret.namespace), names);
    certificate
}

fn from_cert_manager<'a>(
    draft: &mut Draft<'a>,
    request: &'a Item,
    into: &mut Certificate,
    names: &mut BTreeSet<AltName>,
) {
    let spec = &request.body["spec"];
    names.extend(
        spec["dnsNames"].items().iter().chain(spec["ipAddresses"].items()).filter_map(|it| it.text().parse().ok()),
    );
    let mut taken = vec!["secretName", "issuerRef", "dnsNames", "ipAddresses", "revisionHistoryLimit"];
    let has_known_usages = Vec::<Usage>::deserialize(&spec["usages"]).is_ok();
    for key in
        ["commonName", "subject", "uris", "secretTemplate"].into_iter().chain(has_known_usages.then_some("usages"))
    {
        into.more.extend(spec.get(key).filter(|it| !it.is_null()).map(|value| (key, value.clone())));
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
    let dropped: Vec<_> = spec
        .entries()
        .filter(|(key, value)| !value.is_null() && !taken.contains(&key.as_str()))
        .map(|(key, _)| key)
        .collect();
    if !dropped.is_empty() {
        draft.guess(format_args!("{} can do without its Certificate's {}", into.secret, joined(dropped, ", ")));
    }
    draft.replace(request);
    draft.guess(format_args!(
        "the plan is to take the place of cert-manager for {}. In a release that is already installed, \
         the Secret must then lose its annotation cert-manager.io/certificate-name",
        into.secret
    ));
}

/// The chart renders the Secret, or leaves it to someone whom it does not name.
fn from_its_readers(
    draft: &mut Draft,
    secret: &ObjectRef,
    readers: &[Pod],
    into: &mut Certificate,
    names: &mut BTreeSet<AltName>,
) {
    let rendered = draft.chart.find(secret);
    let mut known = Vec::new();
    for pod in readers {
        known.extend(pod.mounts_of(secret).flat_map(|mount| pod.keys_read(mount)));
    }
    known.extend(rendered.iter().flat_map(|it| keys::names(&it.body)));
    let mut found = keys::by_name(known);
    if found.is_empty() {
        draft.guess(format_args!("the server reads {} under the keys tls.crt and tls.key", secret.name));
    }
    if let Some(RenderedPair { cert, key, names: places }) = rendered.and_then(|it| keys::rendered_pair(&it.body)) {
        found.extend(places);
        names.extend(cert.names.iter().cloned());
        if let (KeyType::Rsa(2048), Encoding::Pkcs1) = (key.kind, key.encoding) {
            into.more.insert("privateKey", json!({"algorithm": "RSA", "encoding": "PKCS1"}));
        }
    }
    if let Some(item) = rendered {
        // A CA's key is of no use without that CA.
        let is_other = |name: &&str| !found.values().any(|it| it == name) && !keys::is_of_ca(name);
        match keys::names(&item.body).filter(is_other).collect::<Vec<_>>() {
            others if others.is_empty() => draft.replace(item),
            others => draft.edit(
                item,
                format_args!("move {} to another Secret, and then take this one out", joined(others, ", ")),
            ),
        }
    }
    into.keys = keys::unusual(found);
}

/// Many controllers make their own certificate and inject it, which shows in their rights.
fn note_a_rival(draft: &mut Draft, secret: &ObjectRef, need: &Need) {
    let chart = draft.chart;
    if chart.find(secret).is_some_and(|it| keys::rendered_pair(&it.body).is_some()) {
        return;
    }
    let role = need.targets.iter().find_map(|it| chart.roles_that_write(&it.object).find(|role| role.is_ordinary()));
    draft.guess(match role {
        Some(role) => format!(
            "a program of the chart makes {} today, since {} lets it write the caBundle. Turn that off, or the two will undo each other's work",
            secret.name,
            short(&role.object)
        ),
        None => format!("nothing else makes {}. If your users bring it, give it `external: true`", secret.name),
    });
}

/// `service` stands for four names, so only the others are listed.
fn name(certificate: &mut Certificate, service: Option<&ObjectRef>, names: BTreeSet<AltName>) {
    certificate.service = service.map(|it| it.name.to_string());
    let longest = service.map(|it| format!("{}.cluster.local.", service_host(it))).unwrap_or_default();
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
