//! Renders the original chart under each variant, and notes what each of its templates renders.
//!
//! A value that differs between two renderings of one variant is a generated one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use zeroize::Zeroizing;

use super::{
    certgen::CertgenCalls,
    helm::{ChartRendering, in_parallel, is_from_template, trimmed},
    keys, leftovers,
    random_pieces::RandomPieces,
    recipes::{self, KeySamples},
    variant::{USERS_TEXT, ValueKeys, Variant},
    workspace::ChartCopy,
};
use crate::{
    failure::{Failure, Result},
    k8s::{Crd, Fields, Labels, Resource, is_service_name, kinds},
    stored::installed::is_plan,
    workstation::chart::{
        admission::{self, Intercepts, NewObject},
        item::{Item, ItemOrigin},
        rendered::Chart,
    },
};

/// How often a variant is rendered to learn the alphabet of a new generated key.
const SAMPLES: usize = 8;

/// Something that a template renders.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TemplateContent {
    Crd,
    CertgenJob,
    /// An account, a role or a binding that only the certgen Jobs need.
    CertgenRbac,
    CertgenNetworkPolicy,
    GeneratedCertificate,
    GeneratedSecret,
    Workload,
    /// An object that has the API server call a server of the chart.
    Webhook,
    /// A webhook with a `caBundle`, or one that a hook's own objects may be sent to.
    WebhookToEdit,
    Other,
}

#[derive(Default)]
pub struct TemplateFacts {
    /// For each content, the first variant in which the template rendered it, and the object's name there.
    pub contents: BTreeMap<TemplateContent, (Variant, String)>,
    pub keys: BTreeMap<String, KeySamples>,
    /// The kinds of the custom resources that are not hooks.
    pub custom_kinds: BTreeSet<Resource>,
    /// Those among the custom kinds that a webhook with a generated certificate must admit.
    pub admitted_kinds: BTreeSet<Resource>,
}

impl TemplateFacts {
    pub fn has(&self, content: TemplateContent) -> bool {
        self.contents.contains_key(&content)
    }
}

pub struct Observation {
    pub variant: Variant,
    pub rendering: ChartRendering,
    /// A second rendering, if the first has a Secret that may be generated.
    pub again: Option<ChartRendering>,
    /// The dependency whose own values this variant varies. The variant matters only if a part of that is converted.
    pub only_for: Option<Vec<String>>,
}

#[derive(Default)]
pub struct ChartSurvey {
    /// The variants that render, without those whose output is exactly that of the first.
    pub observations: Vec<Observation>,
    pub templates: BTreeMap<String, TemplateFacts>,
    /// The kinds of all CRDs that were seen, and for each whether that CRD is a template.
    pub defined_kinds: BTreeMap<Resource, bool>,
    /// The folder of each chart that has CRDs under `crds/`, such as `charts/crds/`. The chart's own is empty.
    pub crd_folders: BTreeSet<String>,
    pub unchanged: usize,
    pub unrenderable: usize,
    tried: Vec<Variant>,
}

impl ChartSurvey {
    pub fn of(workspace: &ChartCopy) -> Result<Self> {
        let mut survey = Self::default();
        let base = &workspace.base;
        survey.add(workspace, vec![base.clone()])?;
        let Some(first) = survey.observations.first() else {
            let cause = format!("the output of {base} cannot be read");
            return Err(workspace
                .render_original(base)?
                .ok()
                .and_then(|output| output.chart().err())
                .unwrap_or_else(|| Failure::usage(&workspace.name, cause, "run that command to see why")));
        };
        if let Some(holder) =
            first.rendering.chart()?.items_of_kind(&kinds::CONFIG_MAP).find(|item| is_plan(&item.body))
        {
            return Err(Failure::usage(holder, "this chart has a plan already", "check it with `hookwright validate`"));
        }
        let own = super::yaml_edit::parse("values.yaml", &workspace.read("values.yaml")?.unwrap_or_default())?;
        let conditions =
            workspace.dependencies().iter().flat_map(|dependency| dependency["condition"].text().split(','));
        let conditions: Vec<_> =
            conditions.map(|path| ValueKeys(path.trim().split('.').map(Into::into).collect())).collect();
        let switches = ValueKeys::leaves(&own).into_iter().map(|(keys, _)| keys).chain(conditions.clone());
        let flipped = switches.filter_map(|keys| {
            let variant = base.with(&keys, (!keys.find(&workspace.values).as_bool()?).into());
            let names_crds =
                |folder: &String| keys.0.iter().rev().nth(1).is_some_and(|name| folder.ends_with(&format!("/{name}/")));
            let has_crd_folders = conditions.contains(&keys) || survey.crd_folders.iter().any(names_crds);
            Some(Variant { has_crd_folders, ..variant })
        });
        let variants =
            base.renamed(&workspace.name).into_iter().chain(workspace.value_files.clone()).chain(flipped).collect();
        survey.add(workspace, variants)?;
        Ok(survey)
    }

    pub fn add(&mut self, workspace: &ChartCopy, variants: Vec<Variant>) -> Result<()> {
        let start = self.tried.len();
        for variant in variants {
            if !self.tried.contains(&variant) {
                self.tried.push(variant);
            }
        }
        let first = self.observations.first();
        let constant: HashSet<_> =
            first.iter().flat_map(|first| first.again.iter().flat_map(ChartRendering::pieces)).map(trimmed).collect();
        let may_be_generated = |rendering: &ChartRendering| {
            rendering
                .pieces()
                .any(|piece| piece.contains("Secret") && !constant.contains(trimmed(piece)) && is_secret(piece))
        };
        let random = first.and_then(|first| RandomPieces::of(&first.variant, &first.rendering, first.again.as_ref()?));
        let look = |variant: &Variant| {
            let Ok(rendering) = workspace.render_original(variant)? else { return Ok(VariantOutcome::Unrenderable) };
            let both = random.as_ref().and_then(|random| random.both_renderings(variant, &rendering));
            let (rendering, again) = match both.filter(|[_, again]| !may_be_generated(again)) {
                Some([rendering, again]) => (rendering, Some(again)),
                None => (rendering, None),
            };
            let is_unchanged = first.is_some_and(|first| {
                let has_same_names =
                    (&first.variant.release, &first.variant.namespace) == (&variant.release, &variant.namespace);
                // Helm prints the files under `crds/` first, and only the first piece of each has a heading.
                let is_omitted_crd = |piece: &&str| !variant.has_crd_folders && !is_from_template(piece);
                has_same_names
                    && first
                        .rendering
                        .pieces()
                        .skip_while(is_omitted_crd)
                        .map(trimmed)
                        .eq(rendering.pieces().map(trimmed))
            });
            if is_unchanged {
                return Ok(VariantOutcome::Unchanged);
            }
            let needs_another = again.is_none() && may_be_generated(&rendering);
            let again = if needs_another { workspace.render_original(variant)?.ok() } else { again };
            let observation = Observation { variant: variant.clone(), rendering, again, only_for: None };
            let mut found = Self::default();
            Ok(match found.note(&observation, first.map(|first| &first.rendering)) {
                Ok(()) => VariantOutcome::Seen(observation.into(), found.into()),
                Err(_) => VariantOutcome::Unrenderable,
            })
        };
        let outcomes =
            in_parallel("rendering the original chart", self.tried.get(start..).unwrap_or_default(), look, |_| false)?;
        for outcome in outcomes {
            match outcome {
                VariantOutcome::Unrenderable => self.unrenderable += 1,
                VariantOutcome::Unchanged => self.unchanged += 1,
                VariantOutcome::Seen(observation, found) => self.take(workspace, *observation, *found)?,
            }
        }
        Ok(())
    }

    /// Adds the findings of one variant. If they include a new generated key, more samples of that key are taken first.
    fn take(&mut self, workspace: &ChartCopy, observation: Observation, mut found: Self) -> Result<()> {
        let is_new = |path: &String, (key, samples): (&String, &KeySamples)| {
            let known = self.templates.get(path).and_then(|known| known.keys.get(key));
            !recipes::is_only_composed(samples) && known.is_none_or(|known| recipes::is_only_composed(known))
        };
        if found.templates.iter().any(|(path, facts)| facts.keys.iter().any(|entry| is_new(path, entry))) {
            let render = |(): &()| workspace.render_original(&observation.variant);
            for rendering in
                in_parallel("sampling generated values", &[(); SAMPLES - 1], render, |_| false)?.into_iter().flatten()
            {
                let variant = observation.variant.clone();
                let again = Some(observation.rendering.clone());
                found.note(&Observation { variant, rendering, again, only_for: None }, Some(&observation.rendering))?;
            }
        }
        for (path, facts) in found.templates {
            let known = self.templates.entry(path).or_default();
            for (content, first) in facts.contents {
                known.contents.entry(content).or_insert(first);
            }
            for (key, samples) in facts.keys {
                let kept = known.keys.entry(key).or_default();
                if recipes::is_only_composed(kept) {
                    *kept = samples;
                }
            }
            known.custom_kinds.extend(facts.custom_kinds);
            known.admitted_kinds.extend(facts.admitted_kinds);
        }
        for (kind, is_template) in found.defined_kinds {
            *self.defined_kinds.entry(kind).or_default() |= is_template;
        }
        self.crd_folders.extend(found.crd_folders);
        self.observations.push(observation);
        Ok(())
    }

    /// `known` is a rendering whose CRDs have been noted already.
    fn note(
        &mut self,
        Observation { variant, rendering, again, .. }: &Observation,
        known: Option<&ChartRendering>,
    ) -> Result<()> {
        let read = |rendering: &ChartRendering| {
            known.map_or(rendering.clone(), |known| rendering.without_crds_of(known)).chart()
        };
        let chart = read(rendering)?;
        let again = again.as_ref().map(read).transpose()?;
        // A long release name can make a chart that Kubernetes would refuse, and such a chart proves nothing.
        if let Some(service) = chart.items_of_kind(&kinds::SERVICE).find(|item| !is_service_name(item.body.name())) {
            return Err(Failure::usage(service, "its name is not valid", "correct the chart's names"));
        }
        let certgen = CertgenCalls::read(&chart);
        let needless = leftovers::needed_only_by(&chart, &certgen.jobs);
        let twins = twins(&chart, again.as_ref());
        if let Some((secret, _)) = twins.iter().find(|(item, twin)| has_half_a_pair(item, twin)) {
            return Err(Failure::usage(
                secret,
                "its certificate and key do not belong together",
                "set both or neither",
            ));
        }
        let gates = twins.iter().flat_map(|(item, twin)| item.clients.iter().zip(&twin.clients));
        let gates: Vec<_> =
            gates.filter(|(one, other)| one.ca_bundle != other.ca_bundle && one.fails_closed()).collect();
        for (item, twin) in &twins {
            let defined = Crd(&item.body).defined_kind().map(|names| names.resource);
            if let Some(kind) = defined {
                *self.defined_kinds.entry(kind).or_default() |= !item.is_in_crd_folder();
            }
            let ItemOrigin::Template(path) = &item.origin else {
                if let (ItemOrigin::CrdFolder(file), true) = (&item.origin, item.is(&kinds::CRD)) {
                    self.crd_folders.insert(file.prefix());
                }
                continue;
            };
            let facts = self.templates.entry(path.clone()).or_default();
            let is_among = |items: &[&Item]| items.iter().any(|other| std::ptr::eq(*other, *item));
            let mut contents = if is_among(&certgen.jobs) {
                vec![TemplateContent::CertgenJob]
            } else if is_among(&needless) && item.object.resource.kind.ends_with("NetworkPolicy") {
                vec![TemplateContent::CertgenNetworkPolicy]
            } else if is_among(&needless) {
                vec![TemplateContent::CertgenRbac]
            } else {
                contents_of(item, twin)
            };
            let resource = &item.object.resource;
            if item.is_release_object() && !resource.may_be_built_in() {
                facts.custom_kinds.insert(resource.clone());
                let labels = &item.body.labels();
                let namespace = &*chart.namespace;
                let object = || NewObject { resource, labels, namespace, namespace_labels: Labels::new() };
                if gates.iter().any(|(client, _)| admission::intercepts(client, object()) != Intercepts::No) {
                    facts.admitted_kinds.insert(resource.clone());
                }
            }
            if contents.is_empty() {
                contents.push(TemplateContent::Other);
            }
            for content in contents {
                facts.contents.entry(content).or_insert((variant.clone(), item.object.short_name()));
            }
        }
        for (path, key, sample) in recipes::samples(&twins) {
            self.templates.entry(path).or_default().keys.entry(key).or_default().push(sample);
        }
        Ok(())
    }
}

enum VariantOutcome {
    Unrenderable,
    Unchanged,
    Seen(Box<Observation>, Box<ChartSurvey>),
}

/// Pairs each object with its counterpart in a second rendering, or with itself if there is none.
pub fn twins<'a>(chart: &'a Chart, again: Option<&'a Chart>) -> Vec<(&'a Item, &'a Item)> {
    let again = again.filter(|again| again.items.len() == chart.items.len()).unwrap_or(chart);
    chart.items.iter().zip(&again.items).collect()
}

fn contents_of(item: &Item, twin: &Item) -> Vec<TemplateContent> {
    let generated: Vec<_> = keys::generated_values(item, twin).into_iter().map(|(_, value)| value).collect();
    let has_certificate = generated.iter().any(|value| recipes::has_certificate(value));
    let needs_edit =
        item.clients.iter().any(|client| !client.ca_bundle.is_null() || admission::has_rule_for_hooks(client));
    let contents = [
        (TemplateContent::Crd, item.is(&kinds::CRD) && !item.is_test()),
        (TemplateContent::GeneratedCertificate, has_certificate && !item.is_test()),
        (TemplateContent::GeneratedSecret, !generated.is_empty() && !item.is_test()),
        (TemplateContent::Workload, kinds::WORKLOADS.iter().any(|kind| item.is(kind))),
        (TemplateContent::Webhook, !item.clients.is_empty() && !item.is(&kinds::CRD)),
        (TemplateContent::WebhookToEdit, needs_edit && !item.is(&kinds::CRD)),
    ];
    contents.into_iter().filter(|(_, is_there)| *is_there).map(|(content, _)| content).collect()
}

/// Whether a variant has replaced one part of a generated certificate with a plain text. No server could use that Secret.
fn has_half_a_pair(item: &Item, twin: &Item) -> bool {
    let is_replaced = |(key, value): (&String, &Zeroizing<Vec<u8>>)| {
        matches!(key.rsplit_once('.'), Some((_, "crt" | "key"))) && **value == USERS_TEXT.as_bytes()
    };
    keys::generated_values(item, twin).iter().any(|(_, value)| value.starts_with(b"-----BEGIN"))
        && keys::values(&item.body).iter().any(is_replaced)
}

fn is_secret(piece: &str) -> bool {
    let words = piece.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.clone().zip(words.skip(1)).any(|pair| pair == ("kind", "Secret"))
}
