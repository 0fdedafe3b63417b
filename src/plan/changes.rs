//! The syntax and the checks of a stage's `refuse`, `patch` and `delete`.

use serde_json::{Map, Value};

use super::{
    footprint::Phase,
    manifest::encode_string_data,
    merge,
    scope::Scope,
    syntax::SparseList,
    syntax::Text,
    target::{Target, target_entry},
};
use crate::{
    failure::Result,
    input::Place,
    k8s::{Cascade, Operator, ValuePath, kinds},
    warning::Warning,
};

target_entry!(
/// If anything matches, the run exits 3. So it does if `where` cannot compare an object, such as an image with the tag
/// `latest`. In `cleanup`, an entry without `where` ignores the objects that cleanup itself is about to delete.
RefuseEntry {
    /// The message for the user, which follows the names of up to 20 objects that match.
    message: Option<String>,
});

target_entry!(
/// A patch changes objects that exist. It creates nothing, is not listed in the inventory, and is never undone. An
/// object that it would not change is not written. If someone else writes the object meanwhile, `where` is tested
/// again, so a patch also succeeds on an object that a controller updates all the time.
///
/// The field manager `hookwright-patch` is removed again afterwards, so Helm 4 meets no conflict when it next sets
/// the same field. The exception is a patch that takes every field of an object's only manager. The next
/// server-side apply of another value must then be forced.
PatchEntry {
    /// A strategic merge patch, or for a custom resource, a JSON merge patch. A null removes a single value.
    ///
    /// It cannot change `status`, and of `metadata` it may change only `labels`, `annotations` and `ownerReferences`.
    /// The chart refuses a patch that sets a Secret's value, because the plan is stored in a ConfigMap.
    #[schemars(with = "Option<Value>")]
    merge: Option<Map<String, Value>>,
    /// The paths of the fields to remove, with all that they hold. Use this in a chart's own `values.yaml` too, from
    /// which Helm 4.2 drops every null.
    #[serde(default)]
    remove: SparseList<Text<ValuePath>>,
    /// The full names of the finalizers to remove. This is allowed only in an uninstall phase, and never for
    /// Kubernetes's own finalizers.
    #[serde(default)]
    remove_finalizers: SparseList<String>,
});

target_entry!(
/// Each delete carries the UID and the version of the object that was tested. An object that changes meanwhile is
/// tested again, and one that is created anew under the same name is left alone. Finalizers are waited for, and at
/// the deadline the run exits 4 and names the finalizer. These objects are kept, with a warning:
///
/// - One with `hookwright/keep: "true"`, Flux's label `prune: disabled`, or a keep annotation that hookwright did
///   not set.
/// - In `pre` and `post`, one that the plan creates, that object's namespace, or a Secret that a text is made from.
///   To name one of those is an error. An uninstall stage may delete them.
/// - The release's own namespace, if a set includes it.
DeleteEntry {
    /// What happens to the objects that this one owns. The default is `background`.
    #[serde(default)]
    cascade: Cascade,
    /// This must be true to delete a CRD, a Namespace, a PersistentVolume or a PersistentVolumeClaim, because that also
    /// deletes data. The stage must then state its `phase`.
    ///
    /// Without it, an object that would take one of those along is kept with a warning, unless `cascade` is `orphan`.
    /// That is an object that owns one at any depth, or a StatefulSet whose retention policy is `Delete`.
    #[serde(default)]
    with_data: bool,
});

pub struct Refusal {
    pub target: Target,
    pub message: Option<String>,
}

pub struct Patch {
    pub target: Target,
    /// The entry's `merge`, as it was written.
    pub merge: Value,
    /// The whole patch: `merge`, and a null for each path under `remove`.
    pub body: Option<Value>,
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
        let target = narrowly(entry.check_target(scope, place)?, place)?;
        let mut body = entry.merge.map(Value::Object);
        if let Some(merge) = &mut body {
            merge::check(merge, &place.key("merge"))?;
            if target.selection.kind.is(&kinds::SECRET) {
                encode_string_data(merge);
            }
        }
        let merge = body.clone().unwrap_or_default();
        for (Text(path), place) in entry.remove.placed(place.key("remove")) {
            merge::add_removal(body.get_or_insert_default(), &path, &place)?;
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
        if body.is_none() && finalizers.is_empty() {
            return Err(place.fail("this patch changes nothing", "add `merge`, `remove` or `removeFinalizers`"));
        }
        Ok(Self { target, merge, body, finalizers })
    }
}

/// Tightens the tests of a patch or a delete, where a value that Helm has emptied or changed must not select anything.
fn narrowly(target: Target, place: &Place) -> Result<Target> {
    for test in &target.tests {
        let (cause, remedy) = match &test.operator {
            Operator::Equals(operand) if operand.text.is_empty() => ("`equals` is empty", "`empty: true`"),
            Operator::Matches(glob) if glob.pattern().is_empty() => ("`matches` is empty", "`empty: true`"),
            Operator::Matches(glob) if glob.pattern() == "*" => ("`matches` fits everything", "`exists: true`"),
            Operator::Not(operand) if is_version_with_a_gap(&operand.text) => {
                let cause = "`not` is a version with an empty part, as an unset Helm value would leave it";
                return Err(place.key("where").fail(cause, "fill in that part"));
            }
            _ => continue,
        };
        let cause = format!("{cause}, as an unset Helm value would leave it");
        return Err(place.key("where").fail(cause, format!("fill it in, or if that is meant, write {remedy}")));
    }
    Ok(target)
}

fn is_version_with_a_gap(text: &str) -> bool {
    let parts = || text.split('.');
    parts().all(|part| part.bytes().all(|byte| byte.is_ascii_digit())) && parts().any(str::is_empty)
}

fn is_kubernetes_own(finalizer: &str) -> bool {
    let domain = format!(".{}", finalizer.split('/').next().unwrap_or_default());
    ["kubernetes", "orphan", "foregroundDeletion"].contains(&finalizer)
        || [".kubernetes.io", ".k8s.io"].iter().any(|own| domain.ends_with(own))
}

impl Deletion {
    pub(super) fn new(entry: &DeleteEntry, phase: Phase, scope: &Scope, place: &Place) -> Result<Self> {
        let target = narrowly(entry.check_target(scope, place)?, place)?;
        if let Some(resource) = target.selection.kind.known().filter(|kind| kind.holds_data() && !entry.with_data) {
            let cause = format!("deleting a {} deletes the data in it", resource.kind);
            return Err(place.fail(cause, "if that is meant, add `withData: true`"));
        }
        if target.tests.is_empty() && !phase.is_uninstall() {
            let selection = &target.selection;
            place.warn(
                Warning::PlanAdvice,
                format!("this delete has no `where`, so it deletes {selection} at every upgrade and sync"),
            );
        }
        Ok(Self { target, cascade: entry.cascade, with_data: entry.with_data })
    }
}
