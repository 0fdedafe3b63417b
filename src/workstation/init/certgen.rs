//! Turns the Jobs of kube-webhook-certgen into certificates.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    ops::Range,
};

use super::{
    assumptions::{Assumptions, negation},
    excerpt::Excerpt,
    jobs,
    part::{Choice, DependencyWork, Part, Switch, WorkKind},
    survey::{Sighting, Survey},
    targets::{self, Targets},
    tracing_copy::Place,
};
use crate::{
    failure::joined,
    workstation::{prove::CertgenCalls, template::Layout},
};

const RELEASE_NAMESPACE: &str = "{{ .Release.Namespace }}";

/// The source of one container's arguments.
struct WrittenCall<'a> {
    job: Place,
    layout: Layout<'a>,
    /// Each flag's value.
    flags: BTreeMap<&'a str, Range<usize>>,
    /// What the kubelet puts in the place of a variable for the pod's namespace.
    namespace: String,
}

pub fn draft(survey: &Survey, choice: &mut Choice) {
    for jobs in jobs_by_chart(survey).into_values() {
        let paths: BTreeSet<_> = jobs.iter().map(|job| survey.path(job.file)).collect();
        let mut part = Part::named(format!("the certgen Jobs in {}", joined(paths, ", ")));
        let Some(first) = jobs.first() else { continue };
        let support = jobs::support_of(survey, &jobs);
        let draft = if survey.is_own(first.file) {
            jobs::delete(survey, &mut part, &(&jobs | &support))
                .and_then(|()| write_plan(survey, &mut part, &jobs, None))
        } else {
            let (base, chart) = &survey.renderings[0];
            let gone = survey
                .sightings_in(base, chart)
                .filter(|own| own.place().is_some_and(|place| jobs.contains(&place) || support.contains(&place)));
            let objects = gone.map(|own| own.item.object.short_name()).collect();
            part.dependency = Some(DependencyWork { file: first.file, objects, kind: WorkKind::Certgen });
            Ok(())
        };
        choice.offer(part, draft);
    }
}

/// The places of the certgen Jobs of the chart and of each dependency, by that chart's folder.
pub fn jobs_by_chart<'a>(survey: &'a Survey) -> BTreeMap<&'a str, BTreeSet<Place>> {
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for (_, chart) in &survey.renderings {
        for place in CertgenCalls::read(chart).jobs.into_iter().filter_map(|job| Place::of(&job.body)) {
            found.entry(&*survey.source.subchart_of(place.file).folder).or_default().insert(place);
        }
    }
    found
}

/// A dependency's Jobs are read as if its `switch` had not been changed.
pub fn write_plan(
    survey: &Survey,
    part: &mut Part,
    jobs: &BTreeSet<Place>,
    switch: Option<&Switch>,
) -> Result<(), String> {
    let value = switch.map(|switch| (format!(".Values.{}", switch.value), switch.original == true));
    let assumptions = &Assumptions { value, ..Assumptions::default() };
    let begin = |file: usize| {
        let mut excerpt = Excerpt::new(survey.source, assumptions);
        excerpt.enter_chart_of(file);
        switch.inspect(|switch| excerpt.hold_header(switch.header()));
        excerpt
    };
    let calls: Vec<_> = jobs.iter().flat_map(|job| WrittenCall::all(survey, *job)).collect();
    let (creates, patches): (Vec<_>, Vec<_>) = calls.iter().partition(|call| call.flags.contains_key("host"));
    if creates.is_empty() {
        return Err("their flags are not written out in their templates".into());
    }
    for create in &creates {
        let is_own =
            |patch: &&&WrittenCall| creates.len() == 1 || patch.text("secret-name") == create.text("secret-name");
        let mut excerpt = begin(create.job.file);
        create.write_certificate(&mut excerpt);
        let own: Vec<_> = patches.iter().filter(is_own).collect();
        if !own.is_empty() {
            excerpt.line("    inject:");
        }
        for patch in own {
            for (kind, condition) in patch.targets(survey, assumptions) {
                patch.write_target(survey, &mut excerpt, &kind, condition.as_deref());
                let mut stage = begin(patch.job.file);
                patch.write_policy(survey, &mut stage, &kind, condition.as_deref());
                part.stages += &stage.finish();
            }
        }
        let mut readers = Targets::default();
        for job in survey.sightings().filter(|own| own.place() == Some(create.job)) {
            let calls = CertgenCalls::read(job.chart);
            calls.creates.iter().for_each(|call| readers.add_readers(survey, &job, &call.secret));
            let targets = survey
                .sightings_in(job.setting, job.chart)
                .filter(|own| calls.patches.iter().any(|call| call.target == own.item.object));
            targets.for_each(|target| targets::exempt_hooks(survey, part, &target));
        }
        readers.write(survey, &mut excerpt, "restart");
        part.certificates += &excerpt.finish();
    }
    jobs::keep_values(survey, assumptions, part, jobs, &jobs::support_of(survey, jobs));
    Ok(())
}

impl<'a> WrittenCall<'a> {
    fn all(survey: &Survey<'a>, job: Place) -> Vec<Self> {
        let Some((layout, document)) = survey.document(job) else { return Vec::new() };
        let namespace = targets::name_of(survey, job, "namespace").map_or(RELEASE_NAMESPACE.into(), |(_, text)| text);
        let paths = ["initContainers", "containers"]
            .into_iter()
            .flat_map(|list| ["command", "args"].map(|key| ["spec", "template", "spec", list, key]));
        let read = |list| {
            let items = layout.items(&list);
            let mut flags = BTreeMap::new();
            for (index, item) in items.iter().enumerate() {
                let text = layout.file.slice(item);
                let Some(flag) = text.strip_prefix("--").or(text.strip_prefix('-')) else { continue };
                match flag.split_once('=').filter(|(name, _)| !name.contains('{')) {
                    Some((name, value)) => flags.insert(name, item.end - value.len()..item.end),
                    None => flags.insert(flag, items.get(index + 1).cloned().unwrap_or_default()),
                };
            }
            let call = Self { job, layout: Layout::of(layout.file), flags, namespace: namespace.clone() };
            call.flags.contains_key("secret-name").then_some(call)
        };
        paths.flat_map(|path| layout.find(&document.fields, &path)).filter_map(read).collect()
    }

    fn place(&self, flag: &str) -> Place {
        Place { file: self.job.file, at: self.flags.get(flag).map_or(self.job.at, |value| value.start) }
    }

    fn text(&self, flag: &str) -> Option<String> {
        self.flags.get(flag).map(|value| self.expanded(value))
    }

    fn expanded(&self, span: &Range<usize>) -> String {
        let mut text = self.layout.file.slice(span).trim().replace("{{- ", "{{ ").replace(" -}}", " }}");
        // The proof shows whether each such variable really has the namespace.
        while let Some((before, (_, after))) =
            text.split_once("$(").and_then(|(before, rest)| Some((before, rest.split_once(')')?)))
        {
            text = format!("{before}{}{after}", self.namespace.replace("$(", ""));
        }
        text
    }

    fn write_certificate(&self, excerpt: &mut Excerpt) {
        let at = self.place("secret-name");
        let secret = self.text("secret-name").unwrap_or_default();
        excerpt.hold(at, &secret);
        excerpt.line(format!("  - secret: {secret}"));
        let namespace = self.text("namespace").unwrap_or(self.namespace.clone());
        if namespace != RELEASE_NAMESPACE {
            excerpt.line_at(at, None, &format!("    namespace: {namespace}"));
        }
        excerpt.line("    keys:");
        for role in ["ca", "cert", "key"] {
            let flag = format!("{role}-name");
            excerpt.line_at(
                self.place(&flag),
                None,
                &format!("      {role}: {}", self.text(&flag).unwrap_or(role.into())),
            );
        }
        let at = self.place("host");
        let hosts: Vec<_> =
            self.layout.split(&self.flags["host"], b',').iter().map(|host| self.expanded(host)).collect();
        if let [only] = &hosts[..]
            && let Some(expression) = sole_expression(only)
        {
            return excerpt.line_at(
                at,
                None,
                &format!(r#"    dnsNames: {{{{ {expression} | nospace | splitList "," | toJson }}}}"#),
            );
        }
        let (addresses, names): (Vec<_>, Vec<_>) = hosts.iter().partition(|host| host.parse::<IpAddr>().is_ok());
        for (key, list) in
            [("dnsNames", names), ("ipAddresses", addresses)].into_iter().filter(|(_, list)| !list.is_empty())
        {
            let entries = list.iter().map(|host| {
                if host.starts_with(['*', ':']) { format!("\n      - '{host}'") } else { format!("\n      - {host}") }
            });
            excerpt.line_at(at, None, &format!("    {key}:{}", joined(entries, "")));
        }
    }

    /// The kinds that a `patch` injects into, each with a further condition if a flag can turn it off.
    fn targets(&self, survey: &Survey, assumptions: &Assumptions) -> Vec<(String, Option<String>)> {
        let mut targets =
            Vec::from_iter(self.flags.contains_key("apiservice-name").then(|| ("apiservice".into(), None)));
        if !self.flags.contains_key("webhook-name") {
            return targets;
        }
        for kind in ["validating", "mutating"] {
            let flag = format!("patch-{kind}");
            let when_written = assumptions.condition_between(
                survey.source,
                self.job.file,
                self.place("webhook-name").at,
                self.place(&flag).at,
            );
            let condition = match self.text(&flag).as_deref() {
                Some(text) if let Some(expression) = sole_expression(text) => Some(expression.into()),
                Some(text) if text.eq_ignore_ascii_case("false") => {
                    Some(negation(&when_written.unwrap_or("true".into())))
                }
                _ => None,
            };
            if condition.as_deref() != Some("not true") {
                targets.push((format!("{kind}webhookconfiguration"), condition));
            }
        }
        targets
    }

    fn name_flag(kind: &str) -> &'static str {
        if kind == "apiservice" { "apiservice-name" } else { "webhook-name" }
    }

    /// The target as the chart renders it beside this Job, with the policy that certgen gives it there.
    fn rendered_target<'b>(&self, survey: &'b Survey, kind: &str) -> Option<(Sighting<'b>, Option<String>)> {
        survey.sightings().filter(|own| own.place() == Some(self.job)).find_map(|job| {
            let mut patches = CertgenCalls::read(job.chart).patches.into_iter();
            let call = patches.find(|call| call.target.resource.kind.eq_ignore_ascii_case(kind))?;
            Some((survey.sightings_in(job.setting, job.chart).find(|own| own.item.object == call.target)?, call.policy))
        })
    }

    fn write_target(&self, survey: &Survey, excerpt: &mut Excerpt, kind: &str, condition: Option<&str>) {
        let flag = Self::name_flag(kind);
        let target = format!("{kind}/{}", self.text(flag).unwrap_or_default());
        // A target that the chart never renders is made by the chart's own program.
        let is_deferred = self.rendered_target(survey, kind).is_none() && condition.is_none();
        let entry = if is_deferred {
            format!("      - target: {target}\n        deferred: true")
        } else {
            format!("      - {target}")
        };
        excerpt.line_at(self.place(flag), condition, &entry);
    }

    /// A stage is needed only if certgen sets another policy than the chart renders.
    fn write_policy(&self, survey: &Survey, excerpt: &mut Excerpt, kind: &str, condition: Option<&str>) {
        let (Some(written), Some((target, Some(policy)))) =
            (self.text("patch-failure-policy"), self.rendered_target(survey, kind))
        else {
            return;
        };
        let changed = target
            .item
            .clients
            .iter()
            .filter(|client| client.admission.is_some() && client.fails_closed() != (policy == "Fail"));
        let entries = joined(
            changed.map(|client| {
                format!("\n            - name: {}\n              failurePolicy: {written}", client.name())
            }),
            "",
        );
        if !entries.is_empty() {
            let name = self.text(Self::name_flag(kind)).unwrap_or_default();
            let stage =
                format!("  - patch:\n      - target: {kind}/{name}\n        merge:\n          webhooks:{entries}");
            excerpt.hold(self.place("patch-failure-policy"), &stage);
            sole_expression(&written).inspect(|expression| excerpt.hold_header(format!("if {expression}")));
            excerpt.line_at(self.place("patch-failure-policy"), condition, &stage);
        }
    }
}

/// The expression of a text that is one action and nothing else.
fn sole_expression(text: &str) -> Option<&str> {
    let inner = text.strip_prefix("{{")?.strip_suffix("}}")?.trim();
    (!inner.contains("{{") && !inner.starts_with("template ")).then_some(inner)
}
