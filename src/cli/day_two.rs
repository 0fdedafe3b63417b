//! `renew` and `rotate` for an operator who has the cluster but not the chart, and the check after a renewal.

use crate::{
    cluster::{ApiError, Extent, Fault, RetryPolicy},
    failure::{Class, Failure, Finding, Result},
    flow,
    k8s::{Namespace, ObjectRef},
    plan::{Plan, footprint::Phase},
    run::Run,
    status::{Status, Subjects},
    stored::installed,
};

/// Renews from each installed plan. A plan that fails, or that cannot be trusted, does not hold up the others.
pub async fn renew_installed(run: &Run, namespace: Option<&Namespace>, checks: bool) -> Result<()> {
    run.progress().enter("plan");
    let found = installed::find(&run.cluster, namespace).await?;
    let mut failures = Vec::new();
    if found.is_empty() {
        let place = namespace.map_or("the cluster".into(), |namespace| format!("the namespace {namespace}"));
        let remedy = "pass -f PLAN, or set HOOKWRIGHT_PLAN. For an installed release, name its namespace with -n";
        return Err(Failure::usage("the plan", format!("none was given, and none is installed in {place}"), remedy));
    }
    for stored in found {
        let renewal = async {
            run.progress().enter("plan");
            let Some(plan) = stored.load(&run.cluster).await? else { return Ok(()) };
            stored.check_vouched_for(&run.cluster, &plan).await?;
            flow::run_phases(run, &plan, &[Phase::Renew]).await?;
            if checks { check(run, &plan).await } else { Ok(()) }
        };
        failures.extend(renewal.await.err());
    }
    let Some(first) = failures.first().cloned() else { return Ok(()) };
    // Other plans may have been renewed, so even a plan that does not parse is no error of usage.
    let class = if first.class == Class::Usage { Class::Refused } else { first.class };
    Err(Failure::new(class, failures.into_iter().flat_map(|failure| failure.findings).collect(), first.remedy))
}

/// Rotates a certificate in each installed plan that has it. A plan that cannot be trusted fails the run afterwards.
pub async fn rotate_installed(run: &Run, secret: &ObjectRef, drops_old: bool) -> Result<()> {
    let (mut plans, refusals) = plans_with(run, secret).await?;
    flow::rotate(run, &mut plans, secret, drops_old).await?;
    let Some(mut failure) = Failure::combined(refusals) else { return Ok(()) };
    for finding in &mut failure.findings {
        finding.cause =
            format!("the certificate is replaced, but this plan may use it and was not run: {}", finding.cause);
    }
    Err(Failure { class: Class::Refused, ..failure })
}

/// The trusted plans that have this Secret among their certificates, and a refusal for each plan that is not trusted.
/// A plan that issues the certificate comes first.
async fn plans_with(run: &Run, secret: &ObjectRef) -> Result<(Vec<Plan>, Vec<Failure>)> {
    run.progress().enter("plan");
    // A plan in any namespace may issue into this one.
    let found = match installed::find(&run.cluster.with(RetryPolicy::Optional), None).await {
        Err(ApiError { fault: Fault::Forbidden(_), .. }) => {
            installed::find(&run.cluster, secret.namespace.as_ref()).await?
        }
        found => found?,
    };
    let mut plans = Vec::new();
    let mut refusals = Vec::new();
    for stored in found.iter().filter(|stored| stored.mentions(&secret.name)) {
        let vouched = async {
            let plan = stored
                .load(&run.cluster)
                .await?
                .filter(|plan| plan.certificates.iter().any(|certificate| certificate.secret == *secret));
            if let Some(plan) = &plan {
                stored.check_vouched_for(&run.cluster, plan).await?;
            }
            Ok::<_, Failure>(plan)
        };
        match vouched.await {
            Ok(plan) => plans.extend(plan),
            Err(refusal) => refusals.push(refusal),
        }
    }
    let issues = |plan: &Plan| plan.certificates.iter().any(|own| own.secret == *secret && own.managed().is_some());
    plans.sort_by_key(|plan| !issues(plan));
    if !plans.first().is_some_and(issues) && !refusals.is_empty() {
        return Err(refusals.swap_remove(0));
    } else if plans.is_empty() {
        let remedy = "correct its name or -n, or pass its plan with -f. `status -A` lists the certificates";
        return Err(Failure::refused(secret, "no installed plan has it among its certificates", remedy));
    }
    Ok((plans, refusals))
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
    let findings: Vec<Finding> = Status::read(run, &subjects, None).await?.findings();
    let remedy = "run `hookwright status` in this namespace for the details";
    if findings.is_empty() { Ok(()) } else { Err(Failure::new(Class::Refused, findings, remedy)) }
}
