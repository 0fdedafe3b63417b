//! Finds the Helm releases that a CRD change would strand.
//!
//! Helm can neither upgrade nor uninstall a release whose stored manifest has an API version that is no longer served.

use std::collections::BTreeMap;

use super::{
    advice,
    objects::{Objects, unreadable},
};
use crate::{
    cluster::ApiError,
    failure::joined,
    k8s::{
        Crd, Namespace, Object, crd_update,
        release::{self, NamespacedName},
    },
    plan::ReleaseArgs,
    stored::helm_record::{self, ListError, Record, ReleaseStatus},
};

/// Which manifests of the run's own release must still work once the version is no longer served.
#[derive(Clone, Copy, PartialEq)]
pub enum OwnRelease {
    /// Helm has yet to upgrade the release, and may fail to.
    NotUpgraded,
    /// None, because the version is served until `post`.
    CheckedLater,
    Upgraded,
}

/// What a release's objects show of it.
#[derive(Default)]
struct Sighting {
    /// An object that Helm did not last write at a version that stays.
    suspect: Option<String>,
    /// Flux keeps a release's records beside its `HelmRelease`.
    flux_namespace: Option<Namespace>,
}

/// A message for each release that would be stranded, or of which that cannot be told.
pub async fn stranded(
    objects: Objects<'_>,
    new: Crd<'_>,
    arguments: &ReleaseArgs,
    own: OwnRelease,
) -> Result<Vec<String>, ApiError> {
    let withdrawn: Vec<_> = crd_update::withdrawn_versions(objects.live, new).collect();
    if withdrawn.is_empty() {
        return Ok(Vec::new());
    }
    let change = format!("stops serving {}", withdrawn.join(", "));
    let mut releases = BTreeMap::<NamespacedName, Sighting>::new();
    let examine = |object: &Object| {
        // Operators copy Helm's marks to the objects that they control.
        if object.has_controller() {
            return;
        }
        let Some(release) = release::helm_release_of(object) else { return };
        let sighting = releases.entry(release).or_default();
        let entries = object.managed_fields();
        let last = entries.iter().filter(|entry| entry.is_helms()).max_by_key(|entry| entry.time);
        if last.is_none_or(|entry| withdrawn.iter().any(|version| entry.is_at_version(version))) {
            sighting.suspect = Some(super::survey::name_of(object));
        }
        sighting.flux_namespace = object.label(release::FLUX_HELM_NAMESPACE).and_then(|name| name.parse().ok());
    };
    if let Some(cause) = objects.read_metadata(examine).await? {
        return Ok(vec![unreadable(&change, &cause)]);
    }

    let check = ClientCheck { objects, withdrawn, arguments };
    let mut dangers = Vec::new();
    for (release, sighting) in releases {
        let own = if arguments.release.as_ref() == Some(&release) { Some(own) } else { None };
        let way_on = match own {
            Some(OwnRelease::CheckedLater) => continue,
            Some(OwnRelease::NotUpgraded) => {
                advice::migrate("serves that version until Helm has upgraded this release")
            }
            _ => check.what_to_do(&release, new),
        };
        match (check.has_withdrawn_version(&release, &sighting, own).await, sighting.suspect) {
            (Ok(true), _) => dangers.push(format!(
                "it {change}, which the Helm release {release} still uses, so Helm could neither upgrade nor uninstall that release; {way_on}"
            )),
            (Err(cause), Some(object)) => dangers.push(format!(
                "it {change}, at which the Helm release {release} may have written {object}, and its record cannot show that it has moved on: {cause}; {way_on}. If that is done, run `hookwright run --crds` as a user who may list that release's Secrets"
            )),
            (Ok(false), _) | (Err(_), None) => {}
        }
    }
    Ok(dangers)
}

struct ClientCheck<'a> {
    objects: Objects<'a>,
    withdrawn: Vec<&'a str>,
    arguments: &'a ReleaseArgs,
}

impl ClientCheck<'_> {
    fn what_to_do(&self, release: &NamespacedName, new: Crd) -> String {
        let Objects { resource, live, .. } = self.objects;
        let mut staying: Vec<_> = new.served_versions().filter(|version| live.is_served(version)).collect();
        staying.sort_by_key(|version| *version != new.storage_version());
        match staying.first().map(|version| resource.at(version).api_version()) {
            Some(api_version) => {
                format!("first upgrade it to a chart that renders each {} as {api_version}", resource.kind)
            }
            None => format!(
                "first serve {} beside it, as `hookwright run --crds PATH --migrate --phase pre --release {release}` does if no other release is listed, and upgrade that release to the new version",
                joined(new.served_versions(), " or ")
            ),
        }
    }

    /// Asks Helm's records, since Helm 3 leaves no trace on an object whose manifest changes only its `apiVersion`.
    async fn has_withdrawn_version(
        &self,
        release: &NamespacedName,
        sighting: &Sighting,
        own: Option<OwnRelease>,
    ) -> Result<bool, String> {
        let Objects { cluster, resource, .. } = self.objects;
        let is_stranded = |manifest: &Object| {
            resource.describes(manifest)
                && self.withdrawn.iter().any(|version| manifest["apiVersion"] == resource.at(version).api_version())
        };
        let is_upgraded = own == Some(OwnRelease::Upgraded);
        if is_upgraded && let Some(rendered) = &self.arguments.rendered {
            return Ok(rendered.iter().any(is_stranded));
        }
        let mut home = release.clone();
        let mut revisions = self.revisions(&home).await?;
        if revisions.is_empty()
            && let Some(namespace) = &sighting.flux_namespace
        {
            home.namespace = namespace.clone();
            revisions = self.revisions(&home).await?;
        }
        for revision in revisions.into_iter().rev().take(if is_upgraded { 1 } else { usize::MAX }) {
            let record = Record::read(cluster, &home, revision).await?;
            if record.status() != ReleaseStatus::Uninstalled && record.find(&resource.kind, is_stranded)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The revisions that an upgrade or an uninstall would start from, in order: the deployed one, and the latest.
    async fn revisions(&self, release: &NamespacedName) -> Result<Vec<u32>, String> {
        let told = self.arguments.client_revision.iter().filter(|revision| revision.release == *release);
        let mut revisions: Vec<_> = told.map(|revision| revision.number).collect();
        match helm_record::current_revisions(self.objects.cluster, release).await {
            Ok(listed) => return Ok(listed),
            Err(ListError::Forbidden) if !revisions.is_empty() => {}
            Err(error) => return Err(error.to_string()),
        }
        revisions.retain(|number| *number > 0);
        revisions.sort_unstable();
        Ok(revisions)
    }
}
