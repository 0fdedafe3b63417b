//! `renew` and `rotate` for an operator who has the cluster but not the chart, and the check after a renewal.

use futures_util::future::join_all;

use crate::{
    cluster::{ApiError, Extent, Fault, RetryPolicy},
    failure::{Class, Failure, Finding, Result},
    flow,
    k8s::{Namespace, ObjectRef},
    plan::{Plan, footprint::Phase},
    run::Run,
    status::{Checks, Status, Subjects},
    steps::certificates::Rotation,
    stored::installed::{self, InstalledPlan},
    warning::Warning,
};

/// Renews from all installed plans side by side, so each has the whole time, and none waits for another.
pub async fn renew_installed(run: &Run, namespace: Option<&Namespace>, checks: bool) -> Result<()> {
    run.progress().enter("plan");
    let found = installed::find(&run.cluster, namespace).await?;
    if found.is_empty() {
        let place = namespace.map_or("the cluster".into(), |namespace| format!("the namespace {namespace}"));
        let remedy = "pass -f PLAN, or set HOOKWRIGHT_PLAN. For an installed release, name its namespace with -n";
        return Err(Failure::usage("the plan", format!("none was given, and none is installed in {place}"), remedy));
    }
    run.progress().enter("renew");
    run.report.reserve(found.iter().map(|stored| &stored.object));
    let renew = async |stored: &InstalledPlan| {
        let own = run.beside();
        let renewal = async {
            let Some(plan) = stored.load(&own.cluster).await? else { return Ok("it has nothing to renew") };
            flow::run_phases(&own, &plan, &[Phase::Renew]).await?;
            if checks {
                check(&own, &plan).await?;
            }
            Ok::<_, Failure>("its renewal has succeeded")
        };
        let result = Box::pin(renewal).await;
        match &result {
            Ok(outcome) => run.report.explain(&stored.object, outcome),
            Err(failure) => run.report.explain(&stored.object, format_args!("its renewal has failed: {failure}")),
        }
        result.err()
    };
    let failures = join_all(found.iter().map(renew)).await.into_iter().flatten().collect();
    Failure::combined(failures).map_or(Ok(()), |failure| {
        // Other plans may have been renewed, so even a plan that does not parse is no error of usage.
        Err(if failure.class == Class::Usage { Failure { class: Class::Refused, ..failure } } else { failure })
    })
}

/// Rotates a certificate in each trusted plan that has it.
pub async fn rotate_installed(run: &Run, secret: ObjectRef, drops_old: bool) -> Result<()> {
    let found = find_anywhere(run, secret.namespace.as_ref()).await?;
    let mut plans = plans_with(run, &found, &secret).await?;
    let leaked_root = if drops_old { plans.first().and_then(|plan| plan.root_of(&secret)).cloned() } else { None };
    if let Some(root) = leaked_root.as_ref().filter(|root| **root != secret) {
        plans = plans_with(run, &found, root).await?;
    }
    flow::rotate(run, &mut plans, &Rotation { secret, leaked_root }).await
}

/// The installed plan that has exactly this text, which the user has read and vouches for.
///
/// Such a text names files that only a Job has. Of those a renewal needs only the texts, which are in the cluster.
pub async fn reviewed_plan(run: &Run, namespace: &Namespace, text: &str) -> Result<Option<Plan>> {
    match installed::find(&run.cluster, Some(namespace)).await?.iter().find(|stored| stored.has_text(text)) {
        Some(stored) => stored.load_unchecked(&run.cluster).await,
        None => Ok(None),
    }
}

/// A plan in any namespace may issue into this one.
async fn find_anywhere(run: &Run, namespace: Option<&Namespace>) -> Result<Vec<InstalledPlan>> {
    run.progress().enter("plan");
    match installed::find(&run.cluster.with(RetryPolicy::Optional), None).await {
        Err(ApiError { fault: Fault::Forbidden(_), .. }) => Ok(installed::find(&run.cluster, namespace).await?),
        found => Ok(found?),
    }
}

/// The trusted plans that have this Secret among their certificates. One that issues the certificate comes first.
async fn plans_with(run: &Run, found: &[InstalledPlan], secret: &ObjectRef) -> Result<Vec<Plan>> {
    let has_it = |plan: &Plan| plan.certificates.iter().any(|certificate| certificate.secret == *secret);
    let mut plans = Vec::new();
    let mut refusals = Vec::new();
    for stored in found.iter().filter(|stored| stored.mentions(&secret.name)) {
        // The plans of other releases have Secrets of the same name, and their roles are of no concern here.
        if stored.load_unchecked(&run.cluster).await.is_ok_and(|plan| !plan.as_ref().is_some_and(has_it)) {
            continue;
        }
        match stored.load(&run.cluster).await {
            Ok(plan) => plans.extend(plan),
            Err(unused) => refusals.push((&stored.object, Failure::from(unused))),
        }
    }
    let issues = |plan: &Plan| plan.certificates.iter().any(|own| own.secret == *secret && own.managed().is_some());
    plans.sort_by_key(|plan| !issues(plan));
    refusals.sort_by_key(|(object, _)| object.namespace != secret.namespace);
    if !plans.first().is_some_and(issues) && !refusals.is_empty() {
        return Err(refusals.swap_remove(0).1);
    } else if plans.is_empty() {
        let remedy = "correct its name or -n, or pass its plan with -f. `status -A` lists the certificates";
        return Err(Failure::refused(secret, "no installed plan has it among its certificates", remedy));
    }
    // Anyone may have written such a plan. If it does keep a leaked CA in a bundle, the search for that CA fails the run.
    for (object, refusal) in refusals {
        run.report.warn(
            object,
            Warning::SomeoneElses,
            format_args!("this plan may use {secret}, and is not run: {refusal}"),
        );
    }
    Ok(plans)
}

/// Fails if `status` would need attention for this plan. Earlier runs do not count, or one failure would last for ever.
pub async fn check(run: &Run, plan: &Plan) -> Result<()> {
    run.progress().enter("check");
    let mut subjects = Subjects::of([plan]);
    // A renewal's plan has no stages, so only the inventory's existence shows that there is one to check.
    if let Some(inventory) = &plan.inventory
        && let Ok(Some(_)) = run.cluster.with(RetryPolicy::Optional).get(inventory, Extent::Metadata).await
    {
        subjects.inventories.insert(inventory.clone());
    }
    let findings: Vec<Finding> = Status::read(run, &subjects, Checks::default()).await?.findings();
    let remedy = "run `hookwright status` in this namespace for the details";
    if findings.is_empty() { Ok(()) } else { Err(Failure::new(Class::Refused, findings, remedy)) }
}
