//! Finds objects that both the chart and the plan create, and objects that Helm cannot create until the plan has run.

use serde_json::Value;

use super::release::LintContext;
use crate::{
    k8s::{Crd, Fields},
    plan::footprint::Phase,
    plan::lint::{Problem, Severity},
    workstation::chart::item::{Item, ItemOrigin},
};

pub fn check(release: LintContext, problems: &mut Vec<Problem>) {
    check_created_twice(release, problems);
    check_applied_twice(release, problems);
    check_rendered_keys(release, problems);
    check_kinds_defined_by_plan(release, problems);
    for phase in [Phase::Cleanup, Phase::PostCleanup] {
        if release.plan().stages_in(phase).next().is_some() && release.job(phase).is_none() {
            let cause = "they will not run at uninstall, since their Job is not rendered";
            let remedy = format!("set neither jobs.{phase}.enabled nor hooks to false");
            problems.push(Severity::Warning.at(format!("the stages of phase {phase}"), cause, remedy));
        }
    }
}

/// Helm refuses to install over an object that it did not create, and `pre` creates these objects before Helm does.
fn check_created_twice(release: LintContext, problems: &mut Vec<Problem>) {
    let plan = release.plan();
    let mut made = Vec::new();
    for certificate in &plan.certificates {
        if certificate.managed().is_some() && !certificate.is_only_filled() {
            made.push((&certificate.secret, "remove its template, or give the certificate `create: false`"));
            let mut requests =
                release.items().filter(|request| request.requested_secret().as_ref() == Some(&certificate.secret));
            problems.extend(requests.next().map(|request| {
                let cause =
                    format!("it has cert-manager write {}, which the plan creates too", certificate.secret.name);
                Severity::Warning.at(request, cause, "remove it, or give the plan's certificate `external: true`")
            }));
        }
        let published = certificate.inject.iter().filter(|target| target.key.is_some() && !target.is_deferred);
        if certificate.managed().is_some() {
            let remedy = "remove its template, or give the `inject` entry `deferred: true`";
            made.extend(published.map(|target| (&target.object, remedy)));
        }
    }
    made.extend(plan.secrets.iter().map(|secret| (&secret.object, "remove its template; the Secret keeps its values")));
    let remedy = "remove its template, or take it out of `createNamespaces`";
    made.extend(plan.namespaces.iter().map(|namespace| (&namespace.object, remedy)));
    made.extend(plan.crds.iter().map(|crd| (&crd.object, "remove its template; the CRD and its objects stay")));
    for (object, remedy) in made {
        if let Some(item) = release.chart.find(object).filter(|item| matches!(item.origin, ItemOrigin::Template(_))) {
            problems.push(Severity::Error.at(item, "both the chart and the plan create it", remedy));
        }
    }
}

/// A stage may add to one of the chart's objects, but the stage and the chart must not set one field differently.
fn check_applied_twice(release: LintContext, problems: &mut Vec<Problem>) {
    fn conflicting_field(ours: &Value, theirs: &Value) -> Option<String> {
        if ours.is_object() && theirs.is_object() {
            ours.entries()
                .find_map(|(key, value)| Some(format!(".{key}{}", conflicting_field(value, theirs.get(key)?)?)))
        } else {
            // Two different lists are no conflict, because the API server may merge them by key.
            (ours != theirs && !ours.is_array() && !theirs.is_null()).then(String::new)
        }
    }
    for staged in release.own.items.iter().filter(|item| matches!(item.origin, ItemOrigin::Stage(_))) {
        let Some(item) = release.release_object(&staged.object) else { continue };
        let cause = format!("both the chart and {} create it", staged.origin);
        let remedy = "remove one of the two";
        match conflicting_field(&staged.body, &item.body).filter(|field| field != ".apiVersion") {
            Some(field) => {
                problems.push(Severity::Error.at(item, format!("{cause}, and they differ in {field}"), remedy));
            }
            None if staged.body.annotation("hookwright/adopt") == Some("false") => {}
            None => {
                let remedy = "remove its template. If the plan should only add fields to it, annotate its manifest with hookwright/adopt: \"false\"";
                problems.push(Severity::Warning.at(item, cause, remedy));
            }
        }
    }
}

/// Finds Secret keys that both the chart and the plan fill. Helm 4 would conflict, and Helm 3 would reset the key.
fn check_rendered_keys(release: LintContext, problems: &mut Vec<Problem>) {
    for certificate in &release.plan().certificates {
        let keys = &certificate.keys;
        let is_filled = certificate.is_only_filled();
        let filled_keys = if is_filled { vec![&keys.cert, &keys.key, &keys.ca] } else { Vec::new() };
        let own = filled_keys.into_iter().map(|key| (&certificate.secret, key));
        let rendered = release.release_object(&certificate.secret);
        if is_filled && let Some(item) = rendered.filter(|item| item.body["type"] == "kubernetes.io/tls") {
            let cause = "its type makes the chart render tls.crt and tls.key, which the plan writes";
            let remedy = "remove its template, and the certificate's `create: false`";
            problems.push(Severity::Error.at(item, cause, remedy));
            continue;
        }
        let published =
            certificate.inject.iter().filter_map(|injection| Some((&injection.object, injection.key.as_ref()?)));
        for (object, key) in own.chain(published) {
            let has_key = |item: &&Item| ["data", "stringData"].iter().any(|map| !item.body[map][&**key].is_null());
            if let Some(item) = release.release_object(object).filter(has_key) {
                let cause = format!("the chart renders its key {key}, which the plan writes");
                let remedy = "remove that key from the template, even if it is empty";
                problems.push(Severity::Error.at(item, cause, remedy));
            }
        }
    }
}

fn check_kinds_defined_by_plan(release: LintContext, problems: &mut Vec<Problem>) {
    for crd in &release.own.items {
        let Some(defined) = Crd(&crd.body).defined_kind() else { continue };
        if release.chart.items.iter().any(|item| item.object == crd.object && item.is_in_crd_folder()) {
            continue;
        }
        let phase = if crd.origin == ItemOrigin::PlanCrds { Phase::Pre } else { Phase::Post };
        let is_early_hook = |item: &Item| {
            let job = release.job(phase);
            let is_first =
                |event| item.runs_at(event) && job.is_some_and(|job| !job.runs_at(event) || item.runs_before(job));
            is_first("pre-install") || phase == Phase::Post && is_first("post-install")
        };
        for item in release.chart.items_of_kind(&defined.resource).filter(|item| is_early_hook(item)) {
            let cause = format!("this hook runs before the plan has installed its CRD, {}", crd.object.name);
            let remedy = "make it a post-install hook, with a higher weight than the plan's Jobs";
            problems.push(Severity::Error.at(item, cause, remedy));
        }
        for item in release.chart.items_of_kind(&defined.resource).filter(|item| item.is_release_object()) {
            let name = &crd.object.name;
            let cause =
                format!("its CRD, {name}, comes from the plan, and Helm resolves every kind before any hook runs");
            let remedy = "move it to a stage's `apply`. If the CRD is also under crds/, render with --include-crds";
            problems.push(Severity::Error.at(item, cause, remedy));
        }
    }
}
