//! The syntax of `crds` in a plan file, and the loading of the CRDs that it names.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{definition::Definition, loader::Loader, syntax, syntax::SparseList, syntax::Text};
use crate::{
    failure::{Failure, Result, joined},
    input::{Location, Place},
    k8s::Fields,
    k8s::ValuePath,
    warning::Warning,
};

/// A run applies the CRDs server-side and waits until they are served. It takes them over from any other field manager,
/// and removes whatever their manifests drop from `spec`. Other parties' labels and annotations stay.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CrdSettings {
    /// Apply the CRDs that are compiled into the binary. These are SPIRE's three, unless it was built with others.
    pub embedded: bool,
    /// Files or folders of CRDs in YAML or JSON, which may be packed with gzip or bzip2.
    pub paths: SparseList<PathBuf>,
    /// What to do about a change that would lose data.
    ///
    /// A change is unsafe in these cases:
    ///
    /// - It drops a version at which objects may be stored, or which their `managedFields` name.
    /// - It drops a field that an object has set, or changes that field's type, at any depth. A field that has only its
    ///   default value does not count.
    /// - It moves storage to a version that lacks such a field, and there is no conversion webhook.
    /// - It might do one of those, and the objects cannot be read, because permissions are missing, the conversion
    ///   webhook is down or no version is served.
    ///
    /// A field counts as dropped if the API server would prune it. Objects of a version that is not served are read
    /// through one that is. If that hides the field in question, the change is unsafe. Tighter validation, a changed
    /// default and a CRD with no served version get a warning.
    pub on_unsafe: OnUnsafe,
    /// Rewrite the stored objects at the newest version, so that an old version can be dropped.
    pub migrate: bool,
    /// Labels for every CRD. They win over those in the CRD's file.
    pub labels: BTreeMap<String, Option<String>>,
    /// Annotations for every CRD. They win over those in the CRD's file.
    pub annotations: BTreeMap<String, Option<String>>,
    /// A JSON merge patch for each CRD, by its name. Patches are applied last.
    pub patches: BTreeMap<String, Option<Map<String, Value>>>,
    /// The paths of the fields to remove from each CRD, by its name, before anything is added. Use this in a chart's
    /// own `values.yaml`, from which Helm 4.2 drops every null.
    pub remove: BTreeMap<String, SparseList<Text<ValuePath>>>,
}

/// What to do about a CRD change that would lose or strand data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum OnUnsafe {
    /// Change no CRD's schema, and exit 3
    #[default]
    Refuse,
    /// Leave the live CRD as it is, with a warning
    Keep,
    /// Apply it anyway
    Apply,
}

pub fn definitions(
    loader: &Loader,
    settings: CrdSettings,
    more: Vec<Location>,
    place: &Place,
) -> Result<Vec<Definition>> {
    let given = more.len();
    let mut files: Vec<_> = more.into_iter().chain(Location::embedded_crds().filter(|_| settings.embedded)).collect();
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
    let definitions = Loader::read(&files, |mut body, place| {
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
        loader.check_not_defined_twice(&definition.object, place)?;
        Ok(definition)
    })?;
    if given > 0 && definitions.iter().take(given).all(Vec::is_empty) {
        let remedy = "correct --crds. If it is piped in, see why that command printed nothing";
        return Err(Failure::usage(joined(files.iter().take(given), ", "), "it holds no CRD", remedy));
    }
    let definitions: Vec<_> = definitions.into_iter().flatten().collect();
    if definitions.is_empty() && !files.is_empty() {
        return Err(place.key("paths").fail("these files hold no CRD", "correct the paths"));
    }
    let mut named =
        settings.patches.keys().map(|name| ("patches", name)).chain(removals.keys().map(|name| ("remove", name)));
    match named.find(|(_, name)| !definitions.iter().any(|crd| *crd.object.name == ***name)) {
        Some((key, name)) if !loader.is_partial() => {
            let cause = format!("there is a patch for {name}, but no such CRD in the plan");
            Err(place.key(key).key(name).fail(cause, "correct the name, or add the CRD"))
        }
        _ => Ok(definitions),
    }
}
