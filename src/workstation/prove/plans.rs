//! Judges the new plan's stages and settings: all of an old plan must be there, and nothing that the old chart did not do.

use serde_json::{Value, json};

use super::{
    difference::{Difference, Judgement, differing_field, require},
    hooks::{GoneHooks, lacking_scheduling},
    release::Release,
    steps::{Step, steps},
};
use crate::{
    k8s::{Fields, kinds},
    plan::{Certificate, Plan, Secret, footprint::Phase},
    workstation::chart::{delivery::RenderedPlan, item::Item},
};

pub fn check(old: &Release, new: &Release, hooks: &GoneHooks) -> Vec<Judgement> {
    let mut judgements = Vec::new();
    let mut unmatched = steps(new);
    let mut earliest = 0;
    for step in steps(old) {
        if let Some(at) = unmatched.iter().skip(earliest).position(|other| *other == step) {
            earliest += at;
            unmatched.remove(earliest);
            continue;
        }
        let like = unmatched.iter().position(|other| other.name() == step.name()).map(|at| unmatched.remove(at));
        let field = like.as_ref().and_then(|other| differing_field(&step.entry, &other.entry));
        let cause = match (&like, &field) {
            (None, _) => "NEW lacks it",
            (_, None) => "NEW has it in another phase, or in another order",
            _ => "it is different in NEW",
        };
        judgements.push(Err(Difference::new(step.name(), field.unwrap_or_default(), cause)));
    }

    let has_other_work = new.certificates().next().is_some() || new.planned().any(|item| !item.is(&kinds::CRD));
    let is_explained = |step: &Step| {
        let is_certgens = || {
            hooks
                .certgen
                .patches
                .iter()
                .any(|call| step.entry["target"].text().ends_with(&format!("/{}", call.target.name)))
        };
        let sets_only_policies = step.entry["merge"]
            .entries()
            .all(|(key, list)| key == "webhooks" && list.items().iter().all(|entry| entry.entries().count() == 2));
        hooks.has_unproven_work(step.phase.is_uninstall())
            || step.verb == "apply"
            || step.verb == "wait" && step.phase == Phase::Post && has_other_work && old.plans.is_empty()
            || step.verb == "patch" && step.phase == Phase::Post && sets_only_policies && is_certgens()
    };
    let extra = unmatched.iter().filter(|step| !is_explained(step));
    judgements.extend(extra.map(|step| Err(Difference::new(step.name(), "", "OLD does nothing of the kind"))));

    for (index, before) in old.plans.iter().enumerate() {
        judgements.push(match new.plans.get(index) {
            Some(after) => check_settings(before, after).and_then(|()| check_jobs([(old, before), (new, after)])),
            None => Err(Difference::new("the plan", "", "NEW lacks it")),
        });
    }
    judgements.extend(old.certificates().map(|before| check_certificate(before, new)));
    judgements.extend(old.secrets().map(|before| check_secret(before, new)));
    judgements
}

fn check_settings(before: &RenderedPlan, after: &RenderedPlan) -> Judgement {
    let settings = |rendered: &RenderedPlan| {
        let Plan { name, prune, crd_policy, namespaces, .. } = &rendered.plan;
        let namespaces: Value =
            namespaces.iter().map(|own| (own.object.name.to_string(), json!([own.labels, own.annotations]))).collect();
        let mut settings = json!({"createNamespaces": namespaces});
        if before.plan.name.is_some() {
            settings["name"] = json!(name);
            settings["prune"] = json!(prune);
        }
        if !before.plan.crds.is_empty() {
            settings["crds"] = json!({"migrate": crd_policy.migrate, "takeOver": crd_policy.take_over, "onUnsafe": crd_policy.on_unsafe as u8});
        }
        settings
    };
    differing_field(&settings(before), &settings(after))
        .map_or(Ok(()), |field| Err(Difference::new("the plan", field, "it is different in NEW")))
}

fn check_jobs([(old, before), (new, after)]: [(&Release, &RenderedPlan); 2]) -> Judgement {
    let is_renewal = |item: &&Item| item.is_from_hookwright_chart() && item.object.resource.kind == "CronJob";
    if let Some(renewal) = old.chart.items.iter().find(is_renewal) {
        require(new.chart.items.iter().any(|item| is_renewal(&item)), renewal, "", "NEW lacks it")?;
    }
    for phase in [Phase::Pre, Phase::Post, Phase::Cleanup, Phase::PostCleanup] {
        let Some(job) = before.job(&old.chart, phase) else { continue };
        let successor = after.job(&new.chart, phase).ok_or_else(|| Difference::new(job, "", "NEW lacks it"))?;
        if let Some(field) = lacking_scheduling(job, successor, &[]) {
            return Err(Difference::new(job, format!(".spec.template.spec.{field}"), "the new Job lacks this"));
        }
    }
    Ok(())
}

fn check_certificate(before: (&Plan, &Certificate), new: &Release) -> Judgement {
    let fields = |(plan, own): (&Plan, &Certificate)| {
        let show = |value: &dyn std::fmt::Debug| format!("{value:?}");
        let sorted = |items: Vec<String>| std::collections::BTreeSet::from_iter(items);
        let profile = &own.profile;
        json!({
            "keys": show(&own.keys),
            "isCA": profile.is_ca,
            "commonName": profile.common_name,
            "subject": show(&profile.subject),
            "dnsNames": show(&profile.names),
            "usages": show(&profile.usages),
            "duration": show(&profile.duration()),
            "renewBefore": show(&profile.renew_before),
            "privateKey": show(&(profile.key_type, profile.encoding)),
            "issuer": own.issuer().and_then(|index| plan.certificates.get(index)).map(|issuer| issuer.secret.to_string()),
            "inject": sorted(own.inject.iter().map(|target| show(target)).collect()),
            "grace": show(&own.grace),
            "external": own.managed().is_none(),
            "restart": own.managed().map(|managed| sorted(managed.restart.iter().map(ToString::to_string).collect())),
            "secretTemplate": own.managed().map(|managed| show(&managed.template)),
            "type": own.managed().map(|managed| &managed.secret_type),
            "rotation": own.managed().map(|managed| show(&(&managed.rotation, managed.rotate_until, managed.settle))),
            "create": own.is_only_filled(),
        })
    };
    let object = format!("{} (the plan's certificates)", before.1.secret.short_name());
    let after = new
        .certificates()
        .find(|(_, own)| own.secret == before.1.secret)
        .ok_or_else(|| Difference::new(&object, "", "NEW lacks it"))?;
    differing_field(&fields(before), &fields(after))
        .map_or(Ok(()), |field| Err(Difference::new(object, field, "it is different in NEW")))
}

fn check_secret(before: &Secret, new: &Release) -> Judgement {
    let object = format!("{} (the plan's secrets)", before.object.short_name());
    let after = new
        .secrets()
        .find(|own| own.object == before.object)
        .ok_or_else(|| Difference::new(&object, "", "NEW lacks it"))?;
    for (one, other) in [(before, after), (after, before)] {
        if let Some(key) = one.keys.iter().find(|key| !other.keys.contains(key)) {
            return Err(Difference::new(object, format!(".keys.{}", key.name), "it is different in NEW"));
        }
    }
    let fields = |own: &Secret| {
        let restart: std::collections::BTreeSet<_> = own.restart.iter().map(ToString::to_string).collect();
        json!({"type": own.new_type.as_deref().unwrap_or("Opaque"), "secretTemplate": format!("{:?}", own.template), "restart": restart})
    };
    differing_field(&fields(before), &fields(after))
        .map_or(Ok(()), |field| Err(Difference::new(object, field, "it is different in NEW")))
}
