//! Finds targets that the plan names and the chart does not render.

use std::net::IpAddr;

use super::release::LintContext;
use crate::{
    k8s::{Name, ObjectRef, kinds},
    plan::lint::{Problem, Severity},
    plan::{
        Goal, Stage, Wait,
        certificate::{CertificateRole, Creation},
        footprint::Phase,
    },
};

/// An object that a plan refers to but does not create.
pub struct NamedTarget {
    pub object: ObjectRef,
    /// The plan key under which the object is named, such as `wait` or `inject`.
    pub verb: &'static str,
    pub phase: Phase,
    /// The index of the stage that names the object. `None` is for certificates, which come before every stage.
    pub stage: Option<usize>,
    /// Whether the run would wait until its deadline if the object never appeared.
    pub blocks: bool,
}

pub fn named_targets(release: LintContext) -> Vec<NamedTarget> {
    let mut all = Vec::new();
    for certificate in &release.plan().certificates {
        let mut add = |object: &ObjectRef, verb, blocks| {
            all.push(NamedTarget { object: object.clone(), verb, phase: Phase::Post, stage: None, blocks });
        };
        for target in certificate.inject.iter().filter(|injection| injection.key.is_none() && !injection.is_deferred) {
            add(&target.object, "inject", true);
        }
        match &certificate.role {
            CertificateRole::Managed(managed) => {
                managed.restart.iter().for_each(|workload| add(workload, "restart", false));
                if managed.creation == Creation::Never {
                    add(&certificate.secret, "create: false", true);
                }
            }
            CertificateRole::External { .. } => add(&certificate.secret, "external", true),
            CertificateRole::Borrowed => {}
        }
    }
    for object in release.plan().secrets.iter().flat_map(|secret| secret.restart.clone()) {
        all.push(NamedTarget { object, verb: "restart", phase: Phase::Post, stage: None, blocks: false });
    }
    for (index, stage) in release.plan().stages.iter().enumerate() {
        let named = |object, verb, blocks| NamedTarget { object, verb, phase: stage.phase, stage: Some(index), blocks };
        all.extend(awaited(release, stage).map(|object| named(object, "wait", stage.give_up_after.is_none())));
        // Outside an uninstall `delete` is skipped, because its targets usually come from an older chart.
        for (verb, target) in stage.changes().filter(|(verb, _)| *verb != "delete" || stage.phase.is_uninstall()) {
            let object = target.selection.single().map(|reference| release.chart.resolve(&reference));
            all.extend(object.map(|object| named(object, verb, false)));
        }
    }
    all
}

fn awaited(release: LintContext, stage: &Stage) -> impl Iterator<Item = ObjectRef> {
    stage.wait.iter().filter_map(move |wait| match wait {
        Wait::Object { reference, .. } => Some(release.chart.resolve(reference)),
        Wait::Webhook { configuration, .. } => Some(configuration.clone()),
        Wait::Selected { goal: Goal::Absent, .. } => None,
        Wait::Selected { target, .. } => Some(release.chart.resolve(&target.selection.single()?)),
        Wait::Url { url, .. } => service_at(release, url.host_str()?),
        Wait::Tcp(address) => service_at(release, address.rsplit_once(':')?.0),
    })
}

/// The Service that a host name refers to, if the name has a form that only a Service can have.
fn service_at(release: LintContext, host: &str) -> Option<ObjectRef> {
    let (name, namespace) = match host.split('.').collect::<Vec<_>>()[..] {
        _ if host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() => return None,
        [name] => (name, release.chart.namespace.clone()),
        [name, namespace] if namespace == &*release.chart.namespace => (name, release.chart.namespace.clone()),
        [name, namespace, "svc", ..] => (name, namespace.parse().ok()?),
        _ => return None,
    };
    Some(ObjectRef::new(kinds::SERVICE, &namespace, name.parse::<Name>().ok()?))
}

pub fn check(release: LintContext, problems: &mut Vec<Problem>) {
    let named = named_targets(release);
    let objects = release.objects();
    for target in named.iter().filter(|target| !objects.contains(&target.object)) {
        let NamedTarget { object, verb, .. } = target;
        // An object that the plan already names correctly is the last to be suggested for another name.
        let is_taken = |other: &ObjectRef| named.iter().any(|target| target.verb == *verb && target.object == *other);
        let of_its_kind = objects.iter().filter(|other| other.resource.is(&object.resource));
        let distance = |other: &ObjectRef| strsim::damerau_levenshtein(&other.name, &object.name);
        let nearest = of_its_kind
            .min_by_key(|other| (is_taken(other), !is_similar_name(&other.name, &object.name), distance(other)));
        let is_a_slip = nearest.is_some_and(|other| !is_taken(other) && is_similar_name(&other.name, &object.name));
        let is_expected = target.phase == Phase::Post && (target.blocks || *verb == "restart") && *verb != "external";
        if !is_a_slip && !is_expected {
            continue;
        }
        let is_beside = nearest.is_some_and(|other| other.namespace == object.namespace);
        let hint = match nearest {
            Some(ObjectRef { name, namespace: Some(namespace), .. }) if !is_beside => {
                format!("; the nearest name is {name}, in the namespace {namespace}")
            }
            Some(ObjectRef { name, .. }) => format!("; the nearest name is {name}"),
            None => format!(", nor any other {}", object.resource.kind),
        };
        let remedy = if object.resource.is(&kinds::CRD) {
            "correct the name. If it is under crds/, render with --include-crds"
        } else {
            "correct the name, unless something outside the chart creates it"
        };
        let cause = format!("the plan names it under `{verb}`, but the chart does not render it{hint}");
        problems.push(Severity::error_if(is_a_slip && is_expected && is_beside).at(object.short_name(), cause, remedy));
    }
}

/// Whether two names differ only by a typo, or by the release's name as a prefix.
fn is_similar_name(one: &str, other: &str) -> bool {
    let has_prefix = |long: &str, short: &str| long.strip_suffix(short).is_some_and(|rest| rest.ends_with('-'));
    strsim::damerau_levenshtein(one, other) <= (one.len().max(other.len()) / 3).min(2)
        || has_prefix(one, other)
        || has_prefix(other, one)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_similar_if_it_has_a_typo_or_a_prefix() {
        for (one, other, expected) in [
            ("server", "sevrer", true),
            ("server", "app-server", true),
            ("server", "observer", true),
            ("server", "apiserver", false),
            ("db", "dc", false),
            ("server", "agent", false),
        ] {
            assert_eq!([is_similar_name(one, other), is_similar_name(other, one)], [expected; 2], "{one} {other}");
        }
    }
}
