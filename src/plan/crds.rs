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
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CrdSettings {
    /// Apply the CRDs that are compiled into the binary.
    pub embedded: bool,
    /// Files or folders of CRDs: YAML or JSON, which may be packed with gzip or bzip2.
    pub paths: SparseList<PathBuf>,
    pub on_unsafe: OnUnsafe,
    /// Rewrite stored objects, so that an old version can be dropped.
    pub migrate: bool,
    /// Labels to add to every CRD.
    pub labels: BTreeMap<String, Option<String>>,
    /// Annotations to add to every CRD.
    pub annotations: BTreeMap<String, Option<String>>,
    /// JSON merge patches, by CRD name.
    pub patches: BTreeMap<String, Option<Map<String, Value>>>,
    /// The paths of fields to remove, by CRD name. Unlike a null in `patches`, these survive in a chart's values.
    pub remove: BTreeMap<String, SparseList<Text<ValuePath>>>,
}

/// What to do about a CRD change that would lose or strand data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum OnUnsafe {
    /// Change no CRD, and exit 3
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
                place.warn(format!("`crds.remove` names {path}, which this CRD does not have"));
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
