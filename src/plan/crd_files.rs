//! Loads the CRDs that a plan and `--crds` name.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    crds::{CrdPolicy, CrdSettings, GivenCrds},
    definition::Definition,
    loader::Loader,
    syntax,
    syntax::Text,
};
use crate::{
    failure::{Failure, Result, joined},
    input::{Location, Place},
    k8s::{Fields, kinds},
    warning::Warning,
};

#[derive(Default)]
pub struct LoadedCrds {
    pub definitions: Vec<Definition>,
    /// The names of those that `exclude` has left out.
    pub excluded: BTreeSet<String>,
}

/// One object in a file of CRDs.
enum Found {
    /// The text is the file and the line.
    Crd(Box<Definition>, String),
    Excluded(String),
    /// Helm prints all that is under `crds/`, and installs the other kinds itself.
    OtherKind(Failure),
}

pub fn load(
    loader: &Loader,
    settings: CrdSettings,
    given: GivenCrds,
    policy: &CrdPolicy,
    place: &Place,
) -> Result<LoadedCrds> {
    let (mut files, charts): (Vec<_>, Vec<_>) = given.files.into_iter().unzip();
    if settings.embedded {
        files.extend(Location::embedded_crds());
    }
    let mut seen = BTreeSet::new();
    for (path, place) in settings.paths.placed(place.key("paths")) {
        files.extend(loader.files(&path, &mut seen, &place)?);
    }
    let patches: Value = settings.patches.iter().map(|(name, patch)| (name, Value::from(patch.clone()))).collect();
    if let Some(expression) = place.key("patches").helm_expression_in(&patches) {
        return Err(syntax::unrendered(&expression));
    }
    let common = json!({"metadata": {"labels": settings.labels, "annotations": settings.annotations}});
    if let Some(expression) = place.helm_expression_in(&common["metadata"]) {
        return Err(syntax::unrendered(&expression));
    }
    let removals: BTreeMap<_, Vec<_>> =
        settings.remove.into_iter().map(|(name, list)| (name, list.values().collect())).collect();
    let mut found = Loader::read(&files, |mut body, place| {
        if policy.excludes(body["metadata"]["name"].text()) {
            return Ok(Found::Excluded(body["metadata"]["name"].text().into()));
        } else if is_of_another_kind(&body) {
            let cause = format!(
                "{} {} is not a CustomResourceDefinition",
                body["kind"].text(),
                body["metadata"]["name"].text()
            );
            return Ok(Found::OtherKind(place.fail(cause, "move it to a stage's `apply`")));
        }
        for Text(path) in removals.get(body["metadata"]["name"].text()).into_iter().flatten() {
            if path.remove_from(&mut body).is_none() {
                place.warn(Warning::PlanAdvice, format!("`crds.remove` names {path}, which this CRD does not have"));
            }
        }
        for map in ["labels", "annotations"] {
            for (key, value) in common["metadata"][map].entries().filter(|(_, value)| !value.is_null()) {
                *body.at(&["metadata", map, key]) = value.clone();
            }
        }
        let patch = patches[body["metadata"]["name"].text()].as_object();
        let definition = Definition::new(body, patch, place)?;
        loader.add_to_total_size(&definition.body, place)?;
        Ok(Found::Crd(definition.into(), place.to_string()))
    })?;
    let of_plan = found.split_off(charts.len());
    let mut crds = Collection::default();
    for (objects, chart) in found.into_iter().zip(charts) {
        for mut object in objects {
            if let Found::Crd(definition, _) = &mut object {
                definition.chart.clone_from(&chart);
            }
            crds.add(object, Origin::Flag)?;
        }
    }
    if !given.paths.is_empty() && crds.loaded.is_empty() {
        let remedy = "correct --crds. If it is piped in, see why that command printed none. From `helm template`, only what --include-crds adds counts, since Helm upgrades the rest. To apply a rendering of only CRDs, name it as a file";
        return Err(Failure::usage(given.paths.join(", "), "it holds no CRD", remedy));
    }
    for object in of_plan.into_iter().flatten() {
        crds.add(object, Origin::Plan)?;
    }
    let Collection { loaded, .. } = crds;
    if loaded.is_empty() && !files.is_empty() {
        return Err(place.key("paths").fail("these files hold no CRD", "correct the paths"));
    }
    for definition in &loaded.definitions {
        loader.check_not_defined_twice(&definition.object, place)?;
    }
    let mut named =
        settings.patches.keys().map(|name| ("patches", name)).chain(removals.keys().map(|name| ("remove", name)));
    match named.find(|(_, name)| !loaded.names().any(|crd| crd == *name)) {
        Some((key, name)) if !loader.is_partial() => {
            let cause = format!("there is a patch for {name}, but no such CRD in the plan");
            Err(place.key(key).key(name).fail(cause, "correct the name, or add the CRD"))
        }
        _ => Ok(loaded),
    }
}

/// A misspelt CRD does not count, so that it gets an error and is not passed over.
fn is_of_another_kind(body: &Value) -> bool {
    let [api_version, kind] = ["apiVersion", "kind"].map(|key| body[key].text());
    !api_version.is_empty()
        && !kind.is_empty()
        && !api_version.starts_with(&*kinds::CRD.group)
        && kind != kinds::CRD.kind
}

impl LoadedCrds {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.definitions.iter().map(|crd| &*crd.object.name).chain(self.excluded.iter().map(String::as_str))
    }

    pub fn is_empty(&self) -> bool {
        self.names().next().is_none()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Flag,
    Plan,
}

#[derive(Default)]
struct Collection {
    loaded: LoadedCrds,
    /// The index, the place and the origin of each CRD, by its name.
    seen: BTreeMap<String, (usize, String, Origin)>,
}

impl Collection {
    /// What Helm prints may have other kinds, and the same CRD from two dependencies. A plan's own files may not.
    fn add(&mut self, found: Found, origin: Origin) -> Result<()> {
        let (definition, place) = match (found, origin) {
            (Found::Crd(definition, place), _) => (definition, place),
            (Found::OtherKind(failure), Origin::Plan) => return Err(failure),
            (Found::OtherKind(failure), Origin::Flag) => {
                tracing::info!("{}, so it is left to Helm", joined(failure.findings, "; "));
                return Ok(());
            }
            (Found::Excluded(name), _) => {
                self.loaded.excluded.insert(name);
                return Ok(());
            }
        };
        let name = definition.object.name.to_string();
        let definitions = &mut self.loaded.definitions;
        match self.seen.get(&name) {
            None => {
                self.seen.insert(name, (definitions.len(), place, origin));
                definitions.push(*definition);
                Ok(())
            }
            Some((.., Origin::Plan)) => Err(Failure::usage(
                place,
                format!("{} is in the plan twice", definition.object),
                "remove or rename one of the two",
            )),
            Some((first, ..)) if definitions[*first].body.value()["spec"] == definition.body.value()["spec"] => Ok(()),
            Some((_, other, _)) => {
                let cause = format!("this and {other} are different editions of the CRD {name}");
                let remedy = format!(
                    "turn one of the two dependencies off and pipe in `helm template --include-crds`, or pass --exclude-crds {name}"
                );
                Err(Failure::usage(place, cause, remedy))
            }
        }
    }
}
