//! Checks that each webhook's server will have a certificate that the API server accepts.

use serde_json::Value;

use super::release::LintContext;
use crate::{
    failure::joined,
    k8s::{Fields, ObjectRef, WebhookClient, kinds, service_host},
    plan::Certificate,
    plan::lint::{Problem, Severity},
    workstation::chart::{item::Item, pod::Pod},
};

pub fn check(release: LintContext, problems: &mut Vec<Problem>) {
    for target in release.plan().targets().filter_map(|target| release.find(&target.object)) {
        for service in target.clients.iter().filter_map(WebhookClient::service_ref) {
            check_service_certificate(release, target, &service, problems);
        }
    }
    for certificate in release.plan().certificates.iter().filter(|certificate| certificate.managed().is_some()) {
        check_key_names(release, certificate, problems);
        let mut targets = certificate.inject.iter().filter(|injection| injection.key.is_none());
        let is_injected = targets.any(|injection| release.find(&injection.object).is_some());
        if !certificate.profile.is_ca && !is_injected && !is_used(release, certificate) {
            problems.push(Severity::Warning.at(certificate.secret.short_name(), UNMOUNTED, MOUNT_IT));
        }
    }
}

const UNMOUNTED: &str = "no pod of the chart mounts this certificate";
const MOUNT_IT: &str = "mount it in the server's pod, or correct `secret`";

fn check_service_certificate(release: LintContext, target: &Item, service: &ObjectRef, problems: &mut Vec<Problem>) {
    let host = service_host(service);
    let leaves = trusted_leaves(release, &target.object);
    let covers = |leaf: &&Certificate| leaf.profile.names.iter().any(|name| name.covers(&host));
    let fitting: Vec<_> = leaves.iter().copied().filter(covers).collect();
    if fitting.is_empty() {
        // The plan does not know the names of an external certificate, or of those that others issue from its CA.
        let is_known = |leaf: &Certificate| leaf.managed().is_some() && !leaf.profile.is_ca;
        if let Some(leaf) = leaves.iter().find(|leaf| leaf.managed().is_some()) {
            let caller = target.object.short_name();
            let names = joined(&leaf.profile.names, ", ");
            let cause = format!("{caller} calls {host}, but this certificate has only the names {names}");
            let remedy = format!("add {host} to its `dnsNames`, or set `service: {}`", service.name);
            let is_certain = release.injected_into(&target.object).all(is_known);
            problems.push(Severity::error_if(is_certain).at(leaf.secret.short_name(), cause, remedy));
        }
        return;
    }
    let servers = release.chart.pods_behind(service);
    let is_read = |leaf: &&Certificate| servers.iter().any(|server| server.owner.mentions(&leaf.secret.name));
    if fitting.iter().any(is_read) {
        return;
    }
    let objects = release.objects();
    let is_unmade = |need: &ObjectRef| need.resource.is(&kinds::SECRET) && !objects.contains(need);
    let other = servers.iter().flat_map(|pod| pod.mounts()).map(|(object, _)| object).find(is_unmade);
    let lead = format!("no pod behind {} mounts this certificate", service.short_name());
    let cause = match (servers.first(), &other) {
        (Some(server), Some(other)) => format!("{lead}: {} mounts {}, which nothing creates", server.owner, other.name),
        (Some(server), None) => format!("{lead}, so {} may serve another", server.owner),
        (None, _) if fitting.iter().any(|leaf| is_used(release, leaf)) => return,
        (None, _) => UNMOUNTED.into(),
    };
    let severity = Severity::error_if(other.is_some());
    problems.extend(fitting.first().map(|leaf| severity.at(leaf.secret.short_name(), cause, MOUNT_IT)));
}

/// The leaf certificates that will verify against the object's bundle: the injected ones and their descendants.
fn trusted_leaves<'a>(release: LintContext<'a>, target: &ObjectRef) -> Vec<&'a Certificate> {
    let mut leaves = Vec::new();
    for certificates in release.plans.iter().map(|rendered| &rendered.plan.certificates) {
        let lineage =
            |leaf| std::iter::successors(Some(leaf), |child: &&'a Certificate| certificates.get(child.issuer()?));
        let is_injected =
            |certificate: &Certificate| certificate.inject.iter().any(|injection| injection.object == *target);
        leaves.extend(certificates.iter().filter(|leaf| !leaf.profile.is_ca && lineage(leaf).any(is_injected)));
    }
    leaves
}

/// Whether anything uses the certificate: a pod, an Ingress, a custom resource, or a `text` under `secrets`.
fn is_used(release: LintContext, certificate: &Certificate) -> bool {
    let secret = &certificate.secret;
    release.items().any(|item| !item.is(&kinds::CRD) && item.mentions(&secret.name))
        || release.plan().secrets.iter().any(|composed| composed.sources().contains(secret))
}

fn check_key_names(release: LintContext, certificate: &Certificate, problems: &mut Vec<Problem>) {
    let secret = &certificate.secret;
    let keys = &certificate.keys;
    let rendered = release.chart.find(secret).map_or(&Value::Null, |item| &item.body);
    let has = |key: &&str| {
        let beside = release.plan().secrets.iter().filter(|own| own.object == *secret).flat_map(|own| &own.keys);
        keys.contains(key)
            || beside.into_iter().any(|own| *own.name == **key)
            || ["data", "stringData"].iter().any(|map| rendered[map].entries().any(|(name, _)| name == key))
    };
    for pod in release.items().filter_map(Pod::of) {
        // The keys that pods read, each with whether a pod fails to start without that key.
        let mut read = Vec::new();
        for mount in pod.mounts_of(secret) {
            let is_needed = !mount.items.is_empty() && !mount.is_optional;
            read.extend(pod.keys_read(mount).into_iter().map(|key| (key, is_needed)));
        }
        for source in pod.template.containers.iter().flat_map(|container| &container.env_sources) {
            let is_beside = pod.owner.object.namespace == secret.namespace;
            if is_beside && source.resource.is(&kinds::SECRET) && source.name == *secret.name {
                read.extend(source.key.as_deref().map(|key| (key, !source.is_optional)));
            }
        }
        read.retain(|(key, _)| !has(key));
        if let Some((key, is_needed)) = read.into_iter().max_by_key(|(_, is_needed)| *is_needed) {
            let written = format!("{}, {} and {}", keys.cert, keys.key, keys.ca);
            let cause = format!("it reads the key {key} of {}, which will have {written}", secret.name);
            let remedy = "give the certificate those names under `keys`, or keep that value elsewhere";
            problems.push(Severity::error_if(is_needed).at(pod.owner, cause, remedy));
        }
    }
}
