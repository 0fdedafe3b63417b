//! What both the chart and the plan make, and what Helm cannot make before the plan has run.

use serde_json::Value;

use super::release::{Problem, Release, Severity};
use crate::{
    chart::item::{Item, Origin},
    k8s::{Crd, Fields},
    plan::{certificate::Creation, footprint::Phase},
};

pub fn check(release: Release, problems: &mut Vec<Problem>) {
    made_twice(release, problems);
    applied_twice(release, problems);
    rendered_keys(release, problems);
    kinds_from_the_plan(release, problems);
    for phase in [Phase::Cleanup, Phase::PostCleanup] {
        if release.plan().stages_in(phase).next().is_some() && release.own.job(release.chart, phase).is_none() {
            let cause = "they will not run at uninstall, since their Job is not rendered";
            let remedy = format!("set jobs.{phase}.enabled, and a jobs.post.mode other than argocd");
            problems.push(Severity::Warning.at(format!("the stages of phase {phase}"), cause, remedy));
        }
    }
}

/// Helm refuses to install over an object that it did not make, and `pre` makes these first.
fn made_twice(release: Release, problems: &mut Vec<Problem>) {
    let plan = release.plan();
    let mut made = Vec::new();
    for certificate in &plan.certificates {
        if certificate.managed().is_some_and(|managed| managed.creation != Creation::Never) {
            made.push((&certificate.secret, "remove its template, or give the certificate `create: false`"));
            let mut requests = release.items().filter(|it| it.requested_secret().as_ref() == Some(&certificate.secret));
            problems.extend(requests.next().map(|request| {
                let cause = format!("it has cert-manager write {}, which the plan makes too", certificate.secret.name);
                Severity::Warning.at(request, cause, "remove it, or give the plan's certificate `external: true`")
            }));
        }
        for target in certificate.inject.iter().filter(|it| it.key.is_some() && !it.is_deferred) {
            made.extend(
                certificate
                    .managed()
                    .map(|_| (&target.object, "remove its template, or give the `inject` entry `deferred: true`")),
            );
        }
    }
    made.extend(plan.secrets.iter().map(|it| (&it.object, "remove its template; the Secret keeps its values")));
    made.extend(
        plan.namespaces.iter().map(|it| (&it.object, "remove its template, or take it out of `createNamespaces`")),
    );
    made.extend(plan.crds.iter().map(|it| (&it.object, "remove its template; the CRD and its objects stay")));
    for (object, remedy) in made {
        if let Some(item) = release.chart.find(object).filter(|it| matches!(it.origin, Origin::Template(_))) {
            problems.push(Severity::Error.at(item, "both the chart and the plan make it", remedy));
        }
    }
}

/// A stage may add to one of the chart's objects, but the two must not pull one field both ways.
fn applied_twice(release: Release, problems: &mut Vec<Problem>) {
    fn clash(ours: &Value, theirs: &Value) -> Option<String> {
        if ours.is_object() && theirs.is_object() {
            ours.entries().find_map(|(key, value)| Some(format!(".{key}{}", clash(value, theirs.get(key)?)?)))
        } else {
            // Lists may be merged by key.
            (ours != theirs && !ours.is_array() && !theirs.is_null()).then(String::new)
        }
    }
    for staged in release.own.items.iter().filter(|it| matches!(it.origin, Origin::Stage(_))) {
        let Some(item) = release.ordinary(&staged.object) else { continue };
        let cause = format!("both the chart and {} make it", staged.origin);
        match clash(&staged.body, &item.body).filter(|field| field != ".apiVersion") {
            Some(field) => problems.push(Severity::Error.at(
                item,
                format!("{cause}, and they differ in {field}"),
                "remove one of the two",
            )),
            None if staged.body.annotation("hookwright/adopt") == Some("false") => {}
            None => {
                let remedy = "remove its template. If the plan is only to add to it, annotate its manifest with hookwright/adopt: \"false\"";
                problems.push(Severity::Warning.at(item, cause, remedy));
            }
        }
    }
}

/// Helm 4 conflicts on a key that someone else has filled, and Helm 3 puts the rendered value back.
fn rendered_keys(release: Release, problems: &mut Vec<Problem>) {
    for certificate in &release.plan().certificates {
        let keys = &certificate.keys;
        let is_filled = certificate.managed().is_some_and(|managed| managed.creation == Creation::Never);
        let own =
            [&keys.cert, &keys.key, &keys.ca].into_iter().filter(|_| is_filled).map(|it| (&certificate.secret, it));
        if let Some(item) =
            release.ordinary(&certificate.secret).filter(|it| is_filled && it.body["type"] == "kubernetes.io/tls")
        {
            let cause = "its type makes the chart render tls.crt and tls.key, which the plan writes";
            problems.push(Severity::Error.at(
                item,
                cause,
                "remove its template, and the certificate's `create: false`",
            ));
            continue;
        }
        let published = certificate.inject.iter().filter_map(|it| Some((&it.object, it.key.as_ref()?)));
        for (object, key) in own.chain(published) {
            let has_key = |item: &&Item| ["data", "stringData"].iter().any(|map| !item.body[map][&**key].is_null());
            if let Some(item) = release.ordinary(object).filter(has_key) {
                let cause = format!("the chart renders its key {key}, which the plan writes");
                problems.push(Severity::Error.at(
                    item,
                    cause,
                    "remove that key from the template, even if it is empty",
                ));
            }
        }
    }
}

fn kinds_from_the_plan(release: Release, problems: &mut Vec<Problem>) {
    for crd in &release.own.items {
        let Some(defined) = Crd(&crd.body).defined_kind() else { continue };
        if release.chart.items.iter().any(|it| it.object == crd.object && it.is_in_crd_folder()) {
            continue;
        }
        let phase = if crd.origin == Origin::PlanCrds { Phase::Pre } else { Phase::Post };
        let is_early_hook = |item: &Item| {
            let is_first = |event| {
                item.runs_at(event)
                    && release
                        .own
                        .job(release.chart, phase)
                        .is_some_and(|job| !job.runs_at(event) || item.runs_before(job))
            };
            is_first("pre-install") || phase == Phase::Post && is_first("post-install")
        };
        for item in release.chart.all(&defined.resource).filter(|item| is_early_hook(item)) {
            let cause = format!("this hook runs before the plan has installed its CRD, {}", crd.object.name);
            problems.push(Severity::Error.at(
                item,
                cause,
                "make it a post-install hook, with a higher weight than the plan's Jobs",
            ));
        }
        for item in release.chart.all(&defined.resource).filter(|item| item.is_ordinary()) {
            let cause = format!(
                "its CRD, {}, comes from the plan, and Helm resolves every kind before any hook runs",
                crd.object.name
            );
            let remedy = "move it to a stage's `apply`. If the CRD is also under crds/, render with --include-crds";
            problems.push(Severity::Error.at(item, cause, remedy));
        }
    }
}
