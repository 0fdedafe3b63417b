//! Judges one rendering of the converted chart against the original's. No message here may quote a value.
//!
//! Each old object must be rendered the same, or be in the plan with the same content, or be one of certgen's. The plan
//! must have nothing else, and `validate` must find no error that the original would not have had.

use serde_json::Value;

use super::{
    certgen::{CertgenCalls, CreateCall, PatchCall},
    helm::ChartRendering,
    leftovers,
    secret_comparison::{Judgement, SecretComparison},
    survey::twins,
};
use crate::{
    failure::{Failure, Finding},
    k8s::{
        Fields, Injector, Object, kinds, strip_server_fields,
        view::{pod, webhook},
    },
    plan::{Plan, footprint::Phase, lint::Severity},
    stored::installed::is_plan,
    workstation::chart::{
        admission::EXEMPTION,
        delivery::{self, RenderedPlan},
        item::{Item, without_origin},
        rendered::Chart,
    },
    workstation::lint,
};

/// The start of a certificate's placeholder, and the same in base64 at each of the three offsets.
const PLACEHOLDER_MARKS: [&str; 4] =
    ["hookwright-stands-in-for", "a3dyaWdodC1zdGFuZHMtaW4t", "b2t3cmlnaHQtc3RhbmRzLWlu", "b29rd3JpZ2h0LXN0YW5kcy1p"];

pub fn compare(old: &ChartRendering, again: Option<&ChartRendering>, new: &ChartRendering) -> Judgement {
    let unreadable =
        |failure: Failure| Finding::new("`validate` fails", crate::failure::joined(failure.findings, "; "));
    if new.pieces().any(|piece| PLACEHOLDER_MARKS.iter().any(|mark| piece.contains(mark))) {
        return Err(Finding::new("a generated certificate", "it is also used where no plan can write it"));
    }
    let again = again.and_then(|again| again.without_crds_of(new).chart().ok());
    let old_chart = old.without_crds_of(new).chart().map_err(unreadable)?;
    let mut new = new.without_crds_of(old).chart().map_err(unreadable)?;
    let old = old_chart;
    let has_plan = new.items_of_kind(&kinds::CONFIG_MAP).any(|item| is_plan(&item.body));
    let plans = if has_plan { delivery::plans(&mut new).map_err(unreadable)? } else { Vec::new() };
    let empty = RenderedPlan::without_work(&old).map_err(unreadable)?;
    let comparison = ChartComparison {
        old: &old,
        twins: twins(&old, again.as_ref()),
        new: &new,
        rendered: plans.first().unwrap_or(&empty),
    };
    comparison.check_objects()?;

    let errors = lint::check(&new, &plans).into_iter().filter(|problem| problem.severity == Severity::Error);
    let mut earlier = None;
    for error in errors {
        if !earlier
            .get_or_insert_with(|| lint::check(&old, std::slice::from_ref(&empty)))
            .iter()
            .any(|known| without_origin(&known.object) == without_origin(&error.object))
        {
            return Err(Finding::new(format!("`validate` fails at {}", error.object), error.cause));
        }
    }
    Ok(())
}

struct ChartComparison<'a> {
    old: &'a Chart,
    twins: Vec<(&'a Item, &'a Item)>,
    new: &'a Chart,
    rendered: &'a RenderedPlan,
}

impl ChartComparison<'_> {
    fn check_objects(&self) -> Judgement {
        let plan = &self.rendered.plan;
        let certgen = CertgenCalls::read(self.old);
        let mut rendered: Vec<_> = self.new.items.iter().filter(|item| !item.is_from_hookwright_chart()).collect();
        let mut planned: Vec<_> = self.rendered.items.iter().collect();
        let mut secrets = SecretComparison::new(plan, &self.twins);
        for (item, twin) in &self.twins {
            if let Some(injector) = Injector::of(&item.body)
                && self.is_injected(item)
            {
                return Err(Finding::new(item, format!("the plan would leave its caBundle to {}", injector.name)));
            }
            let is_the_same = |other: &&Item| self.is_same_object(item, other, item.body.name() != twin.body.name());
            let is_rendered_alike =
                |other: &&Item| is_the_same(other) && other.origin == item.origin && other.hook() == item.hook();
            let is_templated_too =
                || self.old.items.iter().any(|other| is_the_same(&other) && !other.is_in_crd_folder());
            if let Some(at) = planned.iter().position(is_the_same)
                && !(item.is_in_crd_folder() && is_templated_too())
            {
                self.check_planned(item, planned.swap_remove(at))?;
                rendered.retain(|other| !(item.is_in_crd_folder() && is_rendered_alike(other)));
            } else if let Some(at) = rendered.iter().position(is_rendered_alike) {
                self.check_rendered(item, twin, rendered.remove(at))?;
            } else if item.is(&kinds::SECRET) {
                secrets.check(item, twin)?;
            } else if certgen.jobs.iter().any(|job| std::ptr::eq(*job, *item)) {
                self.check_scheduling(item)?;
            } else if !leftovers::is_needless(item, self.new) {
                return Err(Finding::new(item, "it is neither rendered nor in the plan"));
            }
        }
        if let Some(extra) = rendered.first().or(planned.first()) {
            return Err(Finding::new(extra.object.short_name(), "the original does not have it"));
        }
        if certgen.jobs.iter().any(|job| self.new.find(&job.object).is_none()) {
            certgen.creates.iter().try_for_each(|call| secrets.check_certgen(call))?;
            certgen.patches.iter().try_for_each(|call| self.check_injection(call, &certgen.creates))?;
        }
        secrets.finish()
    }

    /// The two charts may guess a custom kind's scope differently, so this compares what the manifests state.
    fn is_same_object(&self, one: &Item, other: &Item, has_random_name: bool) -> bool {
        let namespace = |body: &Object| {
            Some(body.namespace().to_owned()).filter(|stated| !stated.is_empty() && **stated != *self.old.namespace)
        };
        let kind = &one.object.resource;
        let other_kind = &other.object.resource;
        (&kind.group, &kind.kind) == (&other_kind.group, &other_kind.kind)
            && (has_random_name || one.body.name() == other.body.name())
            && namespace(&one.body) == namespace(&other.body)
    }

    fn is_injected(&self, item: &Item) -> bool {
        self.rendered.plan.targets().any(|target| target.object == item.object)
    }

    fn check_planned(&self, old: &Item, new: &Item) -> Judgement {
        let [mut before, mut after] = [old, new].map(|item| item.body.0.clone());
        for body in [&mut before, &mut after] {
            strip_server_fields(body);
            body.unset(&["metadata", "namespace"]);
            if self.is_injected(old) {
                webhook::remove_bundles(body);
            }
        }
        difference(&before, &before, &after)
            .map_or(Ok(()), |path| Err(Finding::new(old, format!("the plan has another {path}"))))
    }

    fn check_rendered(&self, old: &Item, twin: &Item, new: &Item) -> Judgement {
        if old.body == new.body {
            return Ok(());
        }
        let [mut before, mut again, mut after] = [old, twin, new].map(|item| item.body.0.clone());
        if self.is_injected(old) {
            [&mut before, &mut again].into_iter().for_each(webhook::remove_bundles);
            webhook::remove_match_condition(&mut after, EXEMPTION);
        }
        // A checksum restarts the pods when a Secret changes. It may go if it was random, or if the plan now restarts them.
        let is_restarted = restarts(&self.rendered.plan, old);
        for (key, value) in pod::template_annotations(&old.body).entries() {
            let is_digest = value.text().len() >= 32 && value.text().bytes().all(|byte| byte.is_ascii_hexdigit());
            if is_digest && (is_restarted || pod::template_annotations(&twin.body)[key] != *value) {
                for body in [&mut before, &mut again, &mut after] {
                    body.unset(&["spec", "template", "metadata", "annotations", key]);
                }
            }
        }
        difference(&before, &again, &after)
            .map_or(Ok(()), |path| Err(Finding::new(old, format!("its {path} is rendered differently"))))
    }

    /// The Jobs that replace a certgen Job must be able to start wherever that Job could.
    fn check_scheduling(&self, job: &Item) -> Judgement {
        let phase = if job.runs_at("pre-install") || job.hook().is_none() { Phase::Pre } else { Phase::Post };
        let new = self.rendered.job(self.new, phase).or(self.rendered.job(self.new, Phase::Pre));
        let new = new.map(|new| pod::scheduling(&new.body)).unwrap_or_default();
        for (field, wanted) in pod::scheduling(&job.body).entries() {
            if !wanted.items().iter().all(|item| new[field].items().contains(item))
                || !wanted.is_array() && new[field] != *wanted
            {
                return Err(Finding::new(job, format!("the new Job lacks its {field}")));
            }
        }
        Ok(())
    }

    fn check_injection(&self, call: &PatchCall, creates: &[CreateCall]) -> Judgement {
        let plan = &self.rendered.plan;
        let mut own = plan.certificates.iter().filter(|certificate| certificate.secret == call.secret);
        let is_injected = own.any(|certificate| certificate.inject.iter().any(|target| target.object == call.target));
        let is_open = self
            .new
            .find(&call.target)
            .is_some_and(|item| item.clients.iter().any(|client| client.admission.is_some() && !client.fails_closed()));
        let mut patches = plan.stages.iter().flat_map(|stage| &stage.patch);
        let is_closed_later =
            patches.any(|patch| patch.target.selection.single().is_some_and(|target| target.refers_to(&call.target)));
        if !is_injected || !creates.iter().any(|create| create.secret == call.secret) {
            Err(Finding::new(call.target.short_name(), "certgen injects it, but the plan does not"))
        } else if call.fails_closed && is_open && !is_closed_later {
            Err(Finding::new(call.target.short_name(), "certgen makes it fail closed, but the plan does not"))
        } else {
            Ok(())
        }
    }
}

fn restarts(plan: &Plan, item: &Item) -> bool {
    plan.secrets.iter().flat_map(|secret| &secret.restart).any(|workload| item.is_object(workload))
}

/// The path of the first field in which `after` differs from `before`. A value that differs in `again` too is random.
fn difference(before: &Value, again: &Value, after: &Value) -> Option<String> {
    let is_empty =
        |value: &Value| value.is_null() || value.as_object().is_some_and(|map| map.values().all(Value::is_null));
    match (before, after) {
        _ if before == after || is_empty(before) && is_empty(after) => None,
        (Value::Object(one), Value::Object(other)) => one
            .keys()
            .chain(other.keys())
            .find_map(|key| difference(&before[key], &again[key], &after[key]).map(|below| format!(".{key}{below}"))),
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => (0..one.len())
            .find_map(|at| difference(&before[at], &again[at], &after[at]).map(|below| format!("[{at}]{below}"))),
        (Value::Number(one), Value::Number(other)) if one.as_f64() == other.as_f64() => None,
        (Value::String(_) | Value::Number(_), Value::String(_) | Value::Number(_)) if before != again => None,
        _ => Some(String::new()),
    }
}
