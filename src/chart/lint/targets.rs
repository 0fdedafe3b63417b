//! A target that the chart does not render.

use std::net::IpAddr;

use super::release::{Problem, Release, Severity};
use crate::{
    chart::item::short,
    k8s::{Name, ObjectRef, kinds},
    plan::{
        Goal, Stage, Wait,
        certificate::{Creation, Role},
        footprint::Phase,
    },
};

/// An object that a plan names and does not make.
pub struct Named {
    pub object: ObjectRef,
    /// The plan's key for it.
    pub verb: &'static str,
    pub phase: Phase,
    /// The index of its stage. Certificates come before every stage.
    pub stage: Option<usize>,
    /// Whether the run waits for it until the deadline.
    pub blocks: bool,
}

pub fn named(release: Release) -> Vec<Named> {
    let mut all = Vec::new();
    for certificate in &release.plan().certificates {
        let mut add = |object: &ObjectRef, verb, blocks| {
            all.push(Named { object: object.clone(), verb, phase: Phase::Post, stage: None, blocks });
        };
        for target in certificate.inject.iter().filter(|it| it.key.is_none() && !it.is_deferred) {
            add(&target.object, "inject", true);
        }
        match &certificate.role {
            Role::Managed(managed) => {
                managed.restart.iter().for_each(|workload| add(workload, "restart", false));
                if managed.creation == Creation::Never {
                    add(&certificate.secret, "create: false", true);
                }
            }
            Role::External { .. } => add(&certificate.secret, "external", true),
            Role::Borrowed => {}
        }
    }
    for (index, stage) in release.plan().stages.iter().enumerate() {
        let named = |object, verb, blocks| Named { object, verb, phase: stage.phase, stage: Some(index), blocks };
        all.extend(awaited(release, stage).map(|object| named(object, "wait", stage.give_up_after.is_none())));
        // At an upgrade, what is deleted is what an older chart made.
        for (verb, target) in stage.changes().filter(|(verb, _)| *verb != "delete" || stage.phase.is_uninstall()) {
            all.extend(target.selection.single().map(|it| named(release.chart.resolve(&it), verb, false)));
        }
    }
    all
}

fn awaited(release: Release, stage: &Stage) -> impl Iterator<Item = ObjectRef> {
    stage.wait.iter().filter_map(move |wait| match wait {
        Wait::Object { reference, .. } => Some(release.chart.resolve(reference)),
        Wait::Webhook { configuration, .. } => Some(configuration.clone()),
        Wait::Selected { goal: Goal::Absent, .. } => None,
        Wait::Selected { target, .. } => Some(release.chart.resolve(&target.selection.single()?)),
        Wait::Url { url, .. } => service_at(release, url.host_str()?),
        Wait::Tcp(address) => service_at(release, address.rsplit_once(':')?.0),
    })
}

/// The Service behind a host name, if only a Service could have that name.
fn service_at(release: Release, host: &str) -> Option<ObjectRef> {
    let (name, namespace) = match host.split('.').collect::<Vec<_>>()[..] {
        _ if host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() => return None,
        [name] => (name, release.chart.namespace.clone()),
        [name, namespace] if namespace == &*release.chart.namespace => (name, release.chart.namespace.clone()),
        [name, namespace, "svc", ..] => (name, namespace.parse().ok()?),
        _ => return None,
    };
    Some(ObjectRef::new(kinds::SERVICE, &namespace, name.parse::<Name>().ok()?))
}

pub fn check(release: Release, problems: &mut Vec<Problem>) {
    let (named, objects) = (named(release), release.objects());
    for target in named.iter().filter(|target| !objects.contains(&target.object)) {
        let Named { object, verb, .. } = target;
        // What the plan names rightly as well was not what this one meant.
        let is_taken = |other: &ObjectRef| named.iter().any(|it| it.verb == *verb && it.object == *other);
        let of_its_kind = objects.iter().filter(|it| it.resource.is(&object.resource));
        let nearest = of_its_kind.min_by_key(|it| {
            (is_taken(it), !is_alike(&it.name, &object.name), strsim::damerau_levenshtein(&it.name, &object.name))
        });
        let is_a_slip = nearest.is_some_and(|it| !is_taken(it) && is_alike(&it.name, &object.name));
        let is_expected = target.phase == Phase::Post && (target.blocks || *verb == "restart") && *verb != "external";
        if !is_a_slip && !is_expected {
            continue;
        }
        let is_beside = nearest.is_some_and(|it| it.namespace == object.namespace);
        let hint = match nearest.map(|it| (&it.name, it.namespace.as_ref().filter(|_| !is_beside))) {
            Some((name, Some(namespace))) => format!("; the nearest name is {name}, in the namespace {namespace}"),
            Some((name, None)) => format!("; the nearest name is {name}"),
            None => format!(", nor any other {}", object.resource.kind),
        };
        let remedy = if object.resource.is(&kinds::CRD) {
            "correct the name. If it is under crds/, render with --include-crds"
        } else {
            "correct the name, unless something outside the chart makes it"
        };
        problems.push(Severity::error_if(is_a_slip && is_expected && is_beside).at(
            short(object),
            format!("the plan names it under `{verb}`, but the chart does not render it{hint}"),
            remedy,
        ));
    }
}

/// Whether one name could be a slip for the other: a typing error, or the release's name left off or put on.
fn is_alike(one: &str, other: &str) -> bool {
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
            assert_eq!([is_alike(one, other), is_alike(other, one)], [expected; 2], "{one} {other}");
        }
    }
}
