//! Follows a Service to its workload, and the workload to the Secret that holds its certificate.

use super::{certgen::CertgenCalls, keys, proposal::KeyRole};
use crate::{
    chart::{
        item::{Item, short_name},
        pod::Pod,
        rendered::Chart,
    },
    k8s::{Fields, ObjectRef, kinds, service_host, view::pod::Mount},
    pki::AltName,
};

/// The signs that a mounted Secret holds the server's certificate, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SecretClue {
    /// The name of the Secret or of its mount path contains a word such as `webhook`.
    ServersWord,
    /// The name of the Secret or of its mount path contains a word such as `tls`.
    CertificatesWord,
    /// The pod reads a certificate and a private key from the Secret.
    Keys,
    BothWords,
    /// The Secret's current issuer puts the Service's host name into the certificate.
    Issued,
}

pub struct Served {
    pub secret: ObjectRef,
    /// The workload, if its Secret was only guessed from the Secret's name or keys.
    pub guessed_from: Option<String>,
}

/// Finds the Secret of the server behind a Service. The error says why it cannot be found.
pub fn secret_behind(chart: &Chart, jobs: &CertgenCalls, service: &ObjectRef) -> Result<Served, String> {
    let (host, servers) = (service_host(service), chart.pods_behind(service));
    let Some(first) = servers.first() else {
        return Err(format!("the chart renders no workload behind {}", short_name(service)));
    };
    let mounts = servers.iter().flat_map(|pod| pod.mounts().map(move |mount| (pod, mount)));
    let secrets = mounts.filter(|(_, (object, _))| object.resource.is(&kinds::SECRET));
    let judged = secrets
        .filter_map(|(pod, (secret, mount))| Some((evidence(chart, jobs, *pod, &secret, mount, &host)?, pod, secret)));
    // `max_by_key` picks the last of equal items, so the list is reversed to prefer the first.
    match judged.rev().max_by_key(|(evidence, ..)| *evidence) {
        Some((SecretClue::Issued, _, secret)) => Ok(Served { secret, guessed_from: None }),
        Some((_, pod, secret)) => Ok(Served { secret, guessed_from: Some(short_name(&pod.owner.object)) }),
        None => {
            Err(format!("{} mounts no certificate, so it probably generates its own", short_name(&first.owner.object)))
        }
    }
}

fn evidence(
    chart: &Chart,
    jobs: &CertgenCalls,
    pod: Pod,
    secret: &ObjectRef,
    mount: &Mount,
    host: &AltName,
) -> Option<SecretClue> {
    let rendered = chart.find(secret);
    let names = if let Some(create) = jobs.creates.iter().find(|create| create.secret == *secret) {
        create.hosts.clone()
    } else if let Some(request) = certificate_for_secret(chart, secret) {
        request.body["spec"]["dnsNames"].items().iter().filter_map(|name| name.text().parse().ok()).collect()
    } else {
        let pair = rendered.and_then(|item| keys::rendered_pair(&item.body));
        pair.map(|pair| pair.cert.names.iter().cloned().collect()).unwrap_or_default()
    };
    if names.iter().any(|name| name.covers(host)) {
        return Some(SecretClue::Issued);
    }
    // An optional Secret that nothing makes or needs belongs to a feature that is off.
    let is_made = rendered.is_some() || !names.is_empty();
    if !is_made && !chart.pods().any(|pod| pod.required_objects().contains(secret)) {
        return None;
    }
    let has_pair = |names: Vec<&str>| {
        [KeyRole::Cert, KeyRole::Key].iter().all(|wanted| keys::by_name(names.clone()).contains_key(wanted))
    };
    let rendered_keys: Vec<_> = rendered.iter().flat_map(|item| keys::names(&item.body)).collect();
    let folders = mount.places.iter().map(|place| place.mount_path.as_str());
    let says = |words: &[&str]| {
        folders.clone().chain([&*secret.name]).any(|name| words.iter().any(|word| name.contains(word)))
    };
    match (says(&["webhook", "serving", "admission"]), says(&["tls", "cert"])) {
        _ if !rendered_keys.is_empty() && !has_pair(rendered_keys) => None,
        (true, true) => Some(SecretClue::BothWords),
        _ if has_pair(pod.keys_read(mount)) => Some(SecretClue::Keys),
        (false, true) => Some(SecretClue::CertificatesWord),
        (true, false) => Some(SecretClue::ServersWord),
        (false, false) => None,
    }
}

/// The cert-manager Certificate in the chart that writes this Secret.
pub fn certificate_for_secret<'a>(chart: &'a Chart, secret: &ObjectRef) -> Option<&'a Item> {
    chart.items.iter().find(|item| item.requested_secret().as_ref() == Some(secret))
}

/// The Certificate's Issuer, if the chart renders that Issuer and it depends on no outside service.
pub fn self_contained_issuer<'a>(chart: &'a Chart, request: &Item) -> Option<&'a Item> {
    let wanted = &request.body["spec"]["issuerRef"];
    let is_it = |issuer: &&Item| {
        issuer.object.resource.group == kinds::ISSUER.group
            && issuer.object.resource.kind == wanted["kind"].as_str().unwrap_or("Issuer")
            && wanted["name"] == *issuer.object.name
    };
    let is_local = |issuer: &&Item| {
        let ca = &issuer.body["spec"]["ca"]["secretName"];
        issuer.body["spec"].get("selfSigned").is_some()
            || chart.items_of_kind(&kinds::CERTIFICATE).any(|certificate| certificate.body["spec"]["secretName"] == *ca)
    };
    chart.items.iter().find(is_it).filter(is_local)
}
