//! Follows a Service to its workload, and that to the Secret with its certificate.

use super::{certgen::Jobs, keys, proposal::Part};
use crate::{
    chart::{
        item::{Item, short},
        pod::Pod,
        rendered::Chart,
    },
    k8s::{Fields, ObjectRef, kinds, service_host, view::pod::Mount},
    pki::AltName,
};

/// What says that a mounted Secret is the server's certificate, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// Its name, or that of its folder, has a word such as `webhook`.
    ServersWord,
    /// That has a word such as `tls`.
    CertificatesWord,
    /// The pod reads a certificate and a key from it.
    Keys,
    BothWords,
    /// Whatever makes it today gives it the name that is dialled.
    Issued,
}

pub struct Served {
    pub secret: ObjectRef,
    /// The workload, if the Secret was told only by its name or its keys.
    pub guessed_from: Option<String>,
}

/// The error is why the Secret cannot be found.
pub fn secret_behind(chart: &Chart, jobs: &Jobs, service: &ObjectRef) -> Result<Served, String> {
    let (host, servers) = (service_host(service), chart.servers(service));
    let Some(first) = servers.first() else {
        return Err(format!("the chart renders no workload behind {}", short(service)));
    };
    let mounts = servers.iter().flat_map(|pod| pod.mounts().map(move |mount| (pod, mount)));
    let secrets = mounts.filter(|(_, (object, _))| object.resource.is(&kinds::SECRET));
    let judged = secrets
        .filter_map(|(pod, (secret, mount))| Some((evidence(chart, jobs, *pod, &secret, mount, &host)?, pod, secret)));
    // Reversed, since the last of equals is picked.
    match judged.rev().max_by_key(|(evidence, ..)| *evidence) {
        Some((Evidence::Issued, _, secret)) => Ok(Served { secret, guessed_from: None }),
        Some((_, pod, secret)) => Ok(Served { secret, guessed_from: Some(short(&pod.owner.object)) }),
        None => Err(format!("{} mounts no certificate, so it probably makes its own", short(&first.owner.object))),
    }
}

fn evidence(
    chart: &Chart,
    jobs: &Jobs,
    pod: Pod,
    secret: &ObjectRef,
    mount: &Mount,
    host: &AltName,
) -> Option<Evidence> {
    let rendered = chart.find(secret);
    let names = if let Some(create) = jobs.creates.iter().find(|it| it.secret == *secret) {
        create.hosts.clone()
    } else if let Some(request) = request_for(chart, secret) {
        request.body["spec"]["dnsNames"].items().iter().filter_map(|name| name.text().parse().ok()).collect()
    } else {
        let pair = rendered.and_then(|it| keys::rendered_pair(&it.body));
        pair.map(|pair| pair.cert.names.iter().cloned().collect()).unwrap_or_default()
    };
    if names.iter().any(|name| name.covers(host)) {
        return Some(Evidence::Issued);
    }
    let has_pair =
        |names: Vec<&str>| [Part::Cert, Part::Key].iter().all(|it| keys::by_name(names.clone()).contains_key(it));
    let rendered_keys: Vec<_> = rendered.iter().flat_map(|it| keys::names(&it.body)).collect();
    let folders = mount.places.iter().map(|place| place.mount_path.as_str());
    let says =
        |words: &[&str]| folders.clone().chain([&*secret.name]).any(|it| words.iter().any(|word| it.contains(word)));
    match (says(&["webhook", "serving", "admission"]), says(&["tls", "cert"])) {
        _ if !rendered_keys.is_empty() && !has_pair(rendered_keys) => None,
        (true, true) => Some(Evidence::BothWords),
        _ if has_pair(pod.keys_read(mount)) => Some(Evidence::Keys),
        (false, true) => Some(Evidence::CertificatesWord),
        (true, false) => Some(Evidence::ServersWord),
        (false, false) => None,
    }
}

/// The Certificate by which the chart has cert-manager write this Secret.
pub fn request_for<'a>(chart: &'a Chart, secret: &ObjectRef) -> Option<&'a Item> {
    chart.items.iter().find(|item| item.requested_secret().as_ref() == Some(secret))
}

/// The Issuer of one of the chart's Certificates, if the chart renders that too, and it asks nothing of anyone else.
pub fn own_issuer<'a>(chart: &'a Chart, request: &Item) -> Option<&'a Item> {
    let wanted = &request.body["spec"]["issuerRef"];
    let is_it = |it: &&Item| {
        it.object.resource.group == kinds::ISSUER.group
            && it.object.resource.kind == wanted["kind"].as_str().unwrap_or("Issuer")
            && wanted["name"] == *it.object.name
    };
    let is_local = |it: &&Item| {
        let ca = &it.body["spec"]["ca"]["secretName"];
        it.body["spec"].get("selfSigned").is_some()
            || chart.all(&kinds::CERTIFICATE).any(|it| it.body["spec"]["secretName"] == *ca)
    };
    chart.items.iter().find(is_it).filter(is_local)
}
