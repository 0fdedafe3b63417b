//! The syntax and the checks of a stage's `refuse`, `patch` and `delete`.

use serde_json::{Map, Value};

use super::{
    footprint::Phase,
    scope::Scope,
    syntax::SparseList,
    target::{Target, target_entry},
};
use crate::{
    failure::Result,
    input::Place,
    k8s::{Cascade, Fields, Which},
};

target_entry!(RefuseEntry {
    /// The message to show when the run is refused.
    message: Option<String>,
});

target_entry!(PatchEntry {
    /// A strategic merge patch, or for a custom resource, a JSON merge patch.
    #[schemars(with = "Option<Value>")]
    merge: Option<Map<String, Value>>,
    /// The names of the finalizers to remove. This is allowed only in an uninstall phase.
    #[serde(default)]
    remove_finalizers: SparseList<String>,
});

target_entry!(DeleteEntry {
    #[serde(default)]
    cascade: Cascade,
    /// Must be true to delete a CRD, a Namespace or a volume, because that also deletes data.
    #[serde(default)]
    with_data: bool,
});

pub struct Refusal {
    pub target: Target,
    pub message: Option<String>,
}

pub struct Patch {
    pub target: Target,
    pub merge: Option<Value>,
    pub finalizers: Vec<String>,
}

pub struct Deletion {
    pub target: Target,
    pub cascade: Cascade,
    pub with_data: bool,
}

impl Refusal {
    pub(super) fn new(entry: RefuseEntry, scope: &Scope, place: &Place) -> Result<Self> {
        Ok(Self { target: entry.check_target(scope, place)?, message: entry.message })
    }
}

impl Patch {
    pub(super) fn new(entry: PatchEntry, phase: Phase, scope: &Scope, place: &Place) -> Result<Self> {
        let (target, merge) = (entry.check_target(scope, place)?, entry.merge.map(Value::Object));
        if let Some(merge) = &merge {
            check_merge(merge, &place.key("merge"))?;
        }
        let mut finalizers = Vec::new();
        for (name, place) in entry.remove_finalizers.placed(place.key("removeFinalizers")) {
            if !phase.is_uninstall() {
                let cause = "finalizers are removed only at uninstall, when their controller is removed too";
                return Err(place.fail(cause, "move this to a stage of phase cleanup or postCleanup"));
            } else if is_kubernetes_own(&name) {
                let cause = format!("{name} is Kubernetes's own finalizer, which guards data or cleans it up");
                return Err(place.fail(cause, "remove what it is waiting for instead"));
            } else if name.contains(['*', '?']) || name.contains(char::is_whitespace) {
                return Err(place.fail(format!("`{name}` is not a finalizer's name"), "list each one in full"));
            }
            finalizers.push(name);
        }
        if merge.is_none() && finalizers.is_empty() {
            return Err(place.fail("this patch changes nothing", "add `merge` or `removeFinalizers`"));
        }
        Ok(Self { target, merge, finalizers })
    }
}

/// Within `metadata`, a merge may change only labels, annotations and owner references. So a merge cannot remove
/// finalizers, or use a patch directive to replace all of the metadata.
fn check_merge(merge: &Value, place: &Place) -> Result<()> {
    if let Some(expression) = place.helm_expression_in(merge) {
        expression.warn("this looks like an unrendered Helm expression; it is applied as written");
    }
    let is_fixed = |key: &&String| ["apiVersion", "kind", "status"].contains(&key.as_str()) || key.starts_with('$');
    if let Some(key) = merge.entries().map(|(key, _)| key).find(is_fixed) {
        return Err(place.key(key).fail(format!("a patch cannot have `{key}` at its top"), "remove it"));
    }
    let Some(metadata) = merge.get("metadata") else { return Ok(()) };
    let is_allowed = |key: &String| ["labels", "annotations", "ownerReferences"].contains(&key.as_str());
    if let Some(key) = ["labels", "annotations"].into_iter().find(|key| metadata.get(key).is_some_and(Value::is_null)) {
        let cause = format!("`{key}` is empty, which would remove all of them");
        return Err(place.key("metadata").key(key).fail(cause, "name each one, with null to remove it"));
    }
    if metadata.is_object() && metadata.entries().all(|(key, _)| is_allowed(key)) {
        return Ok(());
    }
    let cause = "of an object's metadata, a patch may change only labels, annotations and ownerReferences";
    Err(place.key("metadata").fail(cause, "remove the rest; finalizers go by name, under `removeFinalizers`"))
}

fn is_kubernetes_own(finalizer: &str) -> bool {
    let domain = format!(".{}", finalizer.split('/').next().unwrap_or_default());
    ["kubernetes", "orphan", "foregroundDeletion"].contains(&finalizer)
        || [".kubernetes.io", ".k8s.io"].iter().any(|own| domain.ends_with(own))
}

impl Deletion {
    pub(super) fn new(entry: &DeleteEntry, phase: Phase, scope: &Scope, place: &Place) -> Result<Self> {
        let target = entry.check_target(scope, place)?;
        if let Some(resource) = target.selection.kind.known().filter(|kind| kind.holds_data() && !entry.with_data) {
            let cause = format!("deleting a {} deletes the data in it", resource.kind);
            return Err(place.fail(cause, "if that is meant, add `withData: true`"));
        }
        if let Which::Named(name) = &target.selection.which
            && name.contains('*')
        {
            place.warn("a `*` in a name is no wildcard. Use `all: true`, with a `where` that `matches` .metadata.name");
        }
        if target.tests.is_empty() && !phase.is_uninstall() {
            let selection = &target.selection;
            place.warn(format!("this delete has no `where`, so it deletes {selection} at every upgrade and sync"));
        }
        Ok(Self { target, cascade: entry.cascade, with_data: entry.with_data })
    }
}
