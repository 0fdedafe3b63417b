//! Whether a CRD change would lose or strand data, judged by the objects that exist.

use serde_json::json;

use super::{
    advice,
    objects::{Objects, unreadable},
    survey::{Survey, list_first_few},
};
use crate::{
    cluster::{ApiError, Extent},
    k8s::{Crd, Object, crd_update, schema},
};

#[derive(Debug, Default)]
pub struct SafetyVerdict {
    /// The reasons why the change is unsafe. Each message ends with advice on how to proceed.
    pub dangers: Vec<String>,
    /// Set if the API server itself would reject the change.
    pub is_impossible: bool,
    pub warnings: Vec<String>,
}

/// Objects that are read at version `from` will be pruned and validated by the schema `to`.
struct VersionPair<'a> {
    from: &'a str,
    to: &'a str,
    /// If this is false, the version is only served through the conversion webhook, and no object is stored at it.
    holds_data: bool,
}

fn version_pairs<'a>(live: Crd<'a>, new: Crd<'a>) -> Vec<VersionPair<'a>> {
    let stored = live.stored_versions();
    let kept = live.versions().filter(|name| new.has_version(name));
    let same =
        kept.map(|name| VersionPair { from: name, to: name, holds_data: stored.contains(name) || !live.has_webhook() });
    // Without a webhook, conversion only changes `apiVersion`, and the new version's schema then prunes the object.
    let is_newly_relabelled = |to: &&str| {
        !new.has_webhook() && (live.has_webhook() || *to == new.storage_version() && *to != live.storage_version())
    };
    let pairs = new.versions().filter(is_newly_relabelled).flat_map(|to| stored.iter().map(move |from| (*from, to)));
    let moved = pairs.filter(|(from, to)| from != to).map(|(from, to)| VersionPair { from, to, holds_data: true });
    same.chain(moved).collect()
}

/// Checks the change against the existing objects. An error means that the API server could not be read in time.
pub async fn assess(objects: Objects<'_>, new: Crd<'_>) -> Result<SafetyVerdict, ApiError> {
    let live = objects.live;
    let mut assessment = SafetyCheck { objects, live, new, verdict: SafetyVerdict::default() };
    assessment.check_dropped_versions().await?;
    for passage in version_pairs(live, new) {
        assessment.check_schema(&passage).await?;
    }
    if live.served_versions().next().is_some() && new.served_versions().next().is_none() {
        let warning = "it leaves no version served, so its objects can be neither read nor deleted until one is";
        assessment.verdict.warnings.push(warning.into());
    }
    Ok(assessment.verdict)
}

struct SafetyCheck<'a> {
    objects: Objects<'a>,
    live: Crd<'a>,
    new: Crd<'a>,
    verdict: SafetyVerdict,
}

impl<'a> SafetyCheck<'a> {
    async fn check_dropped_versions(&mut self) -> Result<(), ApiError> {
        let live = self.live;
        let new = self.new;
        let stored = self.live.stored_versions();
        let dropped: Vec<_> = live.versions().filter(|name| !new.has_version(name)).collect();
        let way_on = if crd_update::can_migrate(live, new) && crd_update::retiring_versions(live, new) == dropped {
            advice::migrate("moves the objects of a CRD under `crds` to the newer version")
        } else {
            "a migration never goes back to an older version, so use an edition that has this one".into()
        };
        for name in dropped.iter().filter(|name| stored.contains(*name)) {
            self.verdict.dangers.push(format!("it drops version {name}, at which objects may be stored; {way_on}"));
            self.verdict.is_impossible = true;
        }
        if dropped.is_empty() || self.verdict.is_impossible {
            return Ok(());
        }
        let mut named = Survey::default();
        let examine = |object: &Object| {
            let entries = object.managed_fields();
            for name in dropped.iter().filter(|name| entries.iter().any(|entry| entry.is_at_version(name))) {
                named.add(format!("drops version {name}"), object);
            }
        };
        if let Some(cause) = self.objects.read_metadata(examine).await? {
            self.verdict.dangers.push(unreadable(&format!("drops version {}", dropped.join(", ")), &cause));
        }
        let harm = format!(" in managedFields, so that applying them would fail; {way_on}");
        self.verdict.dangers.extend(named.sentences("used by", &harm));
        Ok(())
    }

    async fn check_schema(&mut self, &VersionPair { from, to, holds_data }: &VersionPair<'a>) -> Result<(), ApiError> {
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let old = if self.live.keeps_unknown_fields() { &anything } else { self.live.schema(from) };
        let new = self.new.schema(to);
        let comparison = schema::compare(old, new);
        let label = if from == to { from.into() } else { format!("storing {from} objects as {to}") };
        if from == to && !comparison.tightened.is_empty() {
            let rules = list_first_few(&comparison.tightened);
            self.verdict.warnings.push(format!("{from} validates more strictly: {rules}"));
        }
        let may_lose = !comparison.losses.is_empty();
        let possible = if may_lose { &comparison.losses } else { &comparison.changed_defaults };
        if possible.is_empty() {
            return Ok(());
        }
        let change = format!("{} ({label})", list_first_few(possible));
        if !holds_data {
            self.verdict.warnings.push(format!("it {change}; nothing is stored at that version"));
            return Ok(());
        }

        let stored_at = if self.live.stored_versions().contains(from) { from } else { self.live.storage_version() };
        let view = self.objects.version_to_read_at(stored_at);
        let mut lost = Survey::default();
        let mut redefaulted = Survey::default();
        let mut has_objects = false;
        let examine = |object: &Object| {
            has_objects = true;
            for effect in schema::effects(object, old, new) {
                if effect.is_loss() { &mut lost } else { &mut redefaulted }.add(format!("{effect} ({label})"), object);
            }
        };
        let unread = self.objects.read_all(view, Extent::Whole, examine).await?;
        let is_hidden = has_objects && view.is_some_and(|view| self.hides_affected_field(view, from, &comparison));
        let SafetyVerdict { dangers, warnings, .. } = &mut self.verdict;
        match unread {
            Some(cause) => if may_lose { &mut *dangers } else { &mut *warnings }.push(unreadable(&change, &cause)),
            None if is_hidden => dangers.push(format!(
                "it {change}, which no served version shows; serve {from} again to have its objects checked"
            )),
            None if may_lose && lost.is_empty() => warnings.push(format!("it {change}, which no object uses")),
            None => {}
        }
        dangers.extend(lost.sentences("used by", "; first remove the field from those objects"));
        warnings
            .extend(redefaulted.sentences("used by", "; set the field in the objects that rely on the old default"));
        Ok(())
    }

    /// Whether reading at `view` hides a field of the objects stored at `from` that the change could erase.
    fn hides_affected_field(&self, view: &str, from: &str, change: &schema::Comparison) -> bool {
        let hidden = schema::compare(self.live.schema(from), self.live.schema(view)).losses;
        let is_hidden = |loss: &schema::Effect| hidden.iter().any(|effect| effect.overlaps(loss));
        self.live.stored_versions().contains(from) && change.losses.iter().any(is_hidden)
    }
}
