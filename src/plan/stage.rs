//! The syntax and the checks of a stage.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    changes::{DeleteEntry, Deletion, Patch, PatchEntry, Refusal, RefuseEntry},
    footprint::{Footprint, Phase},
    loader::Loader,
    manifest::Manifest,
    scope::Scope,
    syntax::{Shorthand, SparseList, Text},
    target::Target,
    wait::{Wait, WaitEntry},
};
use crate::{
    duration::GoDuration,
    failure::Result,
    input::{Place, each_object},
    k8s::{Fields, kinds},
    spire,
    warning::Warning,
};

/// The parts of a stage run in this order: `wait`, `apply`, `patch`, `delete`. The `refuse` entries of all stages of a
/// phase are checked first.
///
/// An entry of `refuse`, `wait`, `patch` or `delete` has exactly one of a name, a `selector` and `all: true`. The last
/// two select a set of objects. A set never includes Helm's release records, or an object with the label
/// `app.kubernetes.io/name: hookwright`.
///
/// `refuse`, `patch` and `delete` succeed if nothing matches. They also succeed if the kind is not served, and the log
/// says so. A forbidden read is an error.
///
/// A Helm value that is not set must not widen a change, so each of these is an error:
///
/// - An empty `namespace`, `selector`, `where`, name or operand, and an empty label value as in `app=`.
/// - A `*` in the name of a kind that cannot have one. It is no wildcard.
/// - A field path or a map with an empty key.
/// - `<no value>`, `<nil>`, `%!s(<nil>)` or `map[]` in a text of one line.
/// - `equals: ""`, `matches: ""` and `matches: "*"` in a `patch` or a `delete`. Write `empty: true` or `exists: true`
///   if that is meant.
/// - An empty `cascade`, and an empty `phase` in a stage that patches or deletes.
/// - A null in `merge` in the place of a map or a list with content.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct StageEntry {
    /// The moment of the release at which the stage runs. The default is `post`.
    phase: StagePhase,
    /// After this time, the run warns, skips the rest of the stage and goes on with the next.
    ///
    /// This forgives only slowness. A refusal or an error still fails the run, and a forbidden request is retried for
    /// ten seconds even if this limit is shorter. Keep the sum of these limits under the run's timeout. If a stage with
    /// `apply` is given up, that run prunes nothing.
    #[schemars(extend("pattern" = GoDuration::PATTERN))]
    give_up_after: Option<Text<GoDuration>>,
    /// Objects that must not exist. If one does, the run exits with code 3 before the phase writes anything.
    refuse: SparseList<Shorthand<RefuseEntry>>,
    /// The targets that must be ready before the rest of the stage runs.
    wait: SparseList<Shorthand<WaitEntry>>,
    /// Manifests, or the paths of files and folders of them. Only a stage of `post` may have this key.
    ///
    /// They are applied in order, server-side and forced, with strict field validation. An object that already matches
    /// is not written, and its webhooks are not called. A kind that is not served yet and a webhook that does not
    /// answer are waited for. A denial ends the run with the webhook's message.
    ///
    /// - A Secret's `stringData` is applied as `data`, so a key that leaves the manifest leaves the Secret.
    /// - The `rules` of an aggregated ClusterRole are left to its controller.
    /// - After a move to the strategy `Recreate` or `OnDelete`, the `rollingUpdate` that the server filled in is
    ///   removed.
    /// - A null is stored where a custom resource's schema allows it, and is dropped elsewhere.
    /// - A change to an immutable field exits 3 and names the field. Rename the object, or delete it.
    /// - Prune comes last, so a renamed object that needs something unique from the old object exits 3. Delete the old
    ///   one first.
    /// - A path without objects is an error. With `prune`, so is any empty file in a folder.
    ///
    /// An object that exists already is adopted or shared. The first rule that fits decides:
    ///
    /// - Its manifest has the annotation `hookwright/adopt: "true"`: adopted.
    /// - Another plan has created or adopted it, or this Helm release still renders it: shared.
    /// - Its manifest has `hookwright/adopt: "false"`: shared. This does not undo an earlier adoption.
    /// - It has a controlling owner, or an Argo CD tracking id that names another object: shared, because an operator
    ///   may have copied the marks.
    /// - It has the marks of this Helm release, and Helm's record shows that the chart no longer renders it: adopted.
    ///   If that record cannot be used, it is shared with a warning until the next run.
    /// - This Argo CD Application or Flux Kustomization tracks it: adopted.
    /// - Anything else: shared.
    ///
    /// Adoption takes over only the installer's fields, so what a controller or `kubectl edit` has set stays.
    ///
    /// On a shared object, each plan has a field manager of its own. A field that leaves the manifest leaves the
    /// object, unless another writer has set it too. If the whole object leaves the plan, its fields stay. Entries are
    /// merged into a ServiceAccount's `imagePullSecrets`, a binding's `subjects` and a role's `rules`. If an apply
    /// would drop someone else's entry from any other atomic list, the run exits 3 and names the field. In a rollback,
    /// it warns and leaves that field. Add the other entries to the manifest, use a `patch`, or adopt the object.
    apply: SparseList<Value>,
    /// Changes to objects that exist.
    patch: SparseList<Shorthand<PatchEntry>>,
    /// The objects to delete, in order. Each entry's objects are gone before the next entry starts.
    delete: SparseList<Shorthand<DeleteEntry>>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum StagePhase {
    /// Before an install or upgrade.
    Pre,
    /// After an install or upgrade.
    #[default]
    Post,
    /// Before an uninstall.
    Cleanup,
    /// After an uninstall.
    PostCleanup,
}

pub struct Stage {
    /// The stage's index in the plan file.
    pub position: usize,
    pub phase: Phase,
    pub give_up_after: Option<GoDuration>,
    pub refuse: Vec<Refusal>,
    pub wait: Vec<Wait>,
    pub apply: Vec<Manifest>,
    pub patch: Vec<Patch>,
    pub delete: Vec<Deletion>,
}

impl Stage {
    pub(super) fn parse_all(
        entries: SparseList<StageEntry>,
        loader: &Loader,
        scope: &Scope,
        prunes: bool,
        list: &Place,
    ) -> Result<Vec<Self>> {
        // Every stage's manifests come first, because a CRD in any stage can make the name of a kind ambiguous.
        let mut with_manifests = Vec::new();
        let mut scope = scope.clone();
        for (position, mut entry) in entries.indexed() {
            let place = list.index(position);
            if !matches!(entry.phase, StagePhase::Post) && !entry.apply.is_empty() {
                return Err(place.key("apply").fail("`apply` is only for a stage of phase post", "move it to one"));
            }
            let apply = load_manifests(std::mem::take(&mut entry.apply), loader, &scope, prunes, &place)?;
            scope
                .staged_kinds
                .extend(apply.iter().filter_map(|manifest| Some(manifest.definition.as_ref()?.defines.clone())));
            with_manifests.push((position, entry, apply));
        }
        let stage = |(position, entry, apply)| {
            let StageEntry { phase, give_up_after, refuse, wait, apply: _, patch, delete } = entry;
            let place = list.index(position);
            let scope = &scope;
            let phase = match phase {
                StagePhase::Pre => Phase::Pre,
                StagePhase::Post => Phase::Post,
                StagePhase::Cleanup => Phase::Cleanup,
                StagePhase::PostCleanup => Phase::PostCleanup,
            };
            let give_up_after = give_up_after.map(|text| text.0);
            if give_up_after.is_some_and(|limit| limit.0.is_zero()) {
                let cause = "the stage would be given up before it began";
                return Err(place.key("giveUpAfter").fail(cause, "allow it some time"));
            }
            Ok(Self {
                refuse: refuse.check_each(place.key("refuse"), |entry, place| Refusal::new(entry, scope, place))?,
                wait: wait.check_each(place.key("wait"), |entry, place| Wait::new(entry, scope, place))?,
                apply,
                patch: patch.check_each(place.key("patch"), |entry, place| Patch::new(entry, phase, scope, place))?,
                delete: delete
                    .check_each(place.key("delete"), |entry, place| Deletion::new(&entry, phase, scope, place))?,
                position,
                phase,
                give_up_after,
            })
        };
        with_manifests.into_iter().map(stage).collect()
    }

    /// The targets that the stage patches or deletes, each with the plan's key for its verb. A rollback skips these.
    pub fn changes(&self) -> impl Iterator<Item = (&'static str, &Target)> {
        // Every field is named, so that a new verb does not compile until someone has decided whether it belongs here.
        let Self { patch, delete, refuse: _, wait: _, apply: _, position: _, phase: _, give_up_after: _ } = self;
        let patched = patch.iter().map(|patch| ("patch", &patch.target));
        patched.chain(delete.iter().map(|deletion| ("delete", &deletion.target)))
    }

    pub fn has_changes(&self) -> bool {
        self.changes().next().is_some()
    }

    /// The targets that the stage refuses or changes.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.refuse.iter().map(|refusal| &refusal.target).chain(self.changes().map(|(_, target)| target))
    }

    /// The targets of the waits on a set, on a field or for absence.
    pub fn awaited_targets(&self) -> impl Iterator<Item = &Target> {
        self.wait.iter().filter_map(|wait| if let Wait::Selected { target, .. } = wait { Some(target) } else { None })
    }

    /// Outside an uninstall, refuses to delete the plan's own objects, and warns about a patch of one.
    pub(super) fn check_own_objects_untouched(&self, footprint: &Footprint, list: &Place) -> Result<()> {
        let Self { patch, delete, position, phase, refuse: _, wait: _, apply: _, give_up_after: _ } = self;
        if phase.is_uninstall() {
            return Ok(());
        }
        let place = list.index(*position);
        for target in patch.iter().filter_map(|patch| patch.target.selection.single()) {
            if footprint.applied().any(|applied| applied.is_same_as(&target)) {
                let concern =
                    format!("a stage also applies {target}. If both set one field, every run writes it twice");
                place.key("patch").warn(Warning::PlanAdvice, concern);
            }
        }
        for target in delete.iter().filter_map(|deletion| deletion.target.selection.single()) {
            let Some((_, cause)) = footprint.indispensable().find(|(own, _)| own.is_same_as(&target)) else { continue };
            let remedy = "take it out of the plan instead, or give this stage the phase cleanup";
            return Err(place.key("delete").fail(format!("{cause}, so only an uninstall stage may delete it"), remedy));
        }
        Ok(())
    }
}

fn load_manifests(
    items: SparseList<Value>,
    loader: &Loader,
    scope: &Scope,
    prunes: bool,
    place: &Place,
) -> Result<Vec<Manifest>> {
    let manifest = |body: Value, place: &Place| {
        let namespace = body["metadata"]["namespace"].as_str().unwrap_or(&scope.namespace).to_owned();
        let checked = (body["apiVersion"].text().starts_with(kinds::SPIRE)).then(|| body.clone());
        let manifest = Manifest::new(body, scope, place)?;
        checked.map_or(Ok(()), |body| spire::check(&body, place))?;
        loader.add_to_total_size(&manifest.body, place)?;
        match manifest.reference.known() {
            Some(object) => loader.check_not_defined_twice(object, place)?,
            None => loader.check_not_defined_twice(format!("{} -n {namespace}", manifest.reference), place)?,
        }
        Ok(manifest)
    };
    let mut apply = Vec::new();
    let mut seen = BTreeSet::new();
    for (item, place) in items.placed(place.key("apply")) {
        match item {
            Value::String(path) if path.contains('\n') => {
                return Err(place.fail("this is a block of text, not a manifest or a path", "remove the `|`"));
            }
            Value::String(path) if path.is_empty() => {}
            Value::Object(map) if map.is_empty() => {}
            Value::String(path) => {
                let files = loader.files(path.as_ref(), &mut seen, &place)?;
                let read = Loader::read(&files, manifest)?;
                // A failed render leaves an empty file, and prune would then delete the objects that the file once had.
                if let Some((file, _)) = files.iter().zip(&read).find(|(_, objects)| objects.is_empty())
                    && (prunes || read.iter().all(Vec::is_empty))
                {
                    let remedy =
                        "check that it was written completely; if it is meant to be empty, take it out of the stage";
                    return Err(place.fail(format!("{file} holds no objects to apply"), remedy));
                }
                apply.extend(read.into_iter().flatten());
            }
            inline => each_object(inline, &place, &mut |body, place| manifest(body, place).map(|m| apply.push(m)))?,
        }
    }
    Ok(apply)
}
