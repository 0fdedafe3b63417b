//! Follows a Service to its workload, and that to the Secret with its certificate.

use super::{certgen::Jobs, keys, proposal::Part};
use crate::{
    chart::{
        caller,
        item::{Item, short},
        pod::{Mount, Pod},
        rendered::Chart,
    },
    k8s::{Fields, ObjectRef, kinds},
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
    let (host, servers) = (caller::host(service), chart.servers(service));
    let Some(first) = servers.first() else {
        return Err(format!("the chart renders no workload behind {}", short(service)));
    };
    let mounts = servers.iter().flat_map(|pod| pod.mounts().into_iter().map(move |mount| (pod, mount)));
    let secrets = mounts.filter(|(_, mount)| mount.object.resource.is(&kinds::SECRET));
    let judged =
        secrets.filter_map(|(pod, mount)| Some((evidence(chart, jobs, *pod, &mount, &host)?, pod, mount.object)));
    // Reversed, since the last of equals is picked.
    match judged.rev().max_by_key(|(evidence, ..)| *evidence) {
        Some((Evidence::Issued, _, secret)) => Ok(Served { secret, guessed_from: None }),
        Some((_, pod, secret)) => Ok(Served { secret, guessed_from: Some(short(&pod.owner.object)) }),
        None => Err(format!("{} mounts no certificate, so it probably makes its own", short(&first.owner.object))),
    }
}

fn evidence(chart: &Chart, jobs: &Jobs, pod: Pod, mount: &Mount, host: &AltName) -> Option<Evidence> {
    let (secret, rendered) = (&mount.object, chart.find(&mount.object));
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
    let folders = mount.places.iter().map(|place| place["mountPath"].text());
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
    let is_it = |it: &&Item| it.object.namespace == secret.namespace && it.body["spec"]["secretName"] == *secret.name;
    chart.all(&kinds::CERTIFICATE).find(is_it)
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
