//! Reads Helm's release record to find out whether the chart renders an object.
//!
//! The object itself cannot show that. Helm 3 takes an object back without writing to it, so an object that has
//! returned to the chart looks the same as one that has been dropped altogether.

use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    k8s::{Fields, KindQuery, Object, ObjectRef, Reference, encode_bytes, ownership, release::NamespacedName},
    plan::ReleaseArgs,
    stored::helm_record::{self, ListError, Record, ReleaseStatus},
};

/// What Helm's record says of one object. It has no `Debug`, since the object may be a Secret.
#[derive(Clone)]
pub enum Rendering {
    /// The chart renders the object. This holds the rendered manifest.
    Renders(Value),
    Dropped,
    /// The record is forbidden, missing, damaged or from another revision. This holds the reason.
    Unreadable(String),
}

/// What is known of the revisions after the one whose record was read.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Successor {
    /// There is no later revision, or the requested revision is certainly the one that this run belongs to.
    Irrelevant,
    Exists,
    Unknown,
}

/// Helm's record of this run's revision. It is fetched only when it is first needed.
pub struct HelmRecord<'a> {
    arguments: &'a ReleaseArgs,
    release: Option<NamespacedName>,
    /// Whether the record counts even if its revision is not the one that is being deployed.
    may_be_past: bool,
    /// If the record cannot be read, the error is the answer for every object.
    record: OnceCell<Result<Record, Rendering>>,
}

impl<'a> HelmRecord<'a> {
    pub fn new(arguments: &'a ReleaseArgs, release: Option<NamespacedName>) -> Self {
        Self { arguments, release, may_be_past: false, record: OnceCell::new() }
    }

    /// The record of the revision that rendered this Job. In a rollback, that is the revision which Helm has restored.
    pub fn of_own_revision(arguments: &'a ReleaseArgs) -> Self {
        Self { may_be_past: true, ..Self::new(arguments, arguments.release.clone()) }
    }

    pub async fn rendering(&self, cluster: &Cluster, object: &ObjectRef) -> Rendering {
        if let Some(rendered) = &self.arguments.rendered {
            let manifest = rendered.iter().find(|manifest| is_manifest_of(manifest, object));
            return manifest.map_or(Rendering::Dropped, renders);
        }
        let record = self.record.get_or_init(|| self.read(cluster)).await;
        record.as_ref().map_or_else(Clone::clone, |record| rendering_in(record, object))
    }

    async fn read(&self, cluster: &Cluster) -> Result<Record, Rendering> {
        let release = self.release.as_ref().ok_or_else(|| unreadable("this run was not given --release"))?;
        let (revision, successor) = match self.arguments.revision {
            // `.Release.Revision` is 1 in every install, even if Helm then continues the numbering of a kept history.
            Some(1) => (1, successor_of_first(cluster, release).await?),
            Some(revision) => (revision, Successor::Irrelevant),
            None => (latest_revision(cluster, release).await?, Successor::Irrelevant),
        };
        let record = Record::read(cluster, release, revision).await.map_err(unreadable)?;
        if self.may_be_past || is_current(record.status(), successor) {
            return Ok(record);
        }
        let secret = helm_record::secret_of(release, revision).map_err(unreadable)?;
        Err(unreadable(format!(
            "{secret} may be of another revision than this run, as after a reinstall or in a rollback"
        )))
    }
}

/// Whether the record describes what is being deployed now. A Job that is not a hook may run after Helm has finished.
fn is_current(status: ReleaseStatus, successor: Successor) -> bool {
    match status {
        ReleaseStatus::Past | ReleaseStatus::Uninstalled => false,
        ReleaseStatus::Deployed => successor == Successor::Irrelevant,
        ReleaseStatus::Pending => successor != Successor::Exists,
    }
}

async fn successor_of_first(cluster: &Cluster, release: &NamespacedName) -> Result<Successor, Rendering> {
    let second = helm_record::secret_of(release, 2).map_err(unreadable)?;
    match cluster.with(RetryPolicy::Optional).get(&second, Extent::Metadata).await {
        Ok(None) => Ok(Successor::Irrelevant),
        Ok(Some(_)) => Ok(Successor::Exists),
        Err(ApiError { fault: Fault::Forbidden(_), .. }) => Ok(Successor::Unknown),
        Err(error) => Err(unreadable(error)),
    }
}

async fn latest_revision(cluster: &Cluster, release: &NamespacedName) -> Result<u32, Rendering> {
    match helm_record::current_revisions(cluster, release).await {
        Ok(mut found) => {
            found.pop().ok_or_else(|| unreadable(format_args!("release {release} has none in its namespace")))
        }
        Err(ListError::Forbidden) => Err(unreadable("this run was not given --revision, and may not list Secrets")),
        Err(error) => Err(unreadable(error)),
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Rendering {
    Rendering::Unreadable(cause.to_string())
}

/// Moves a Secret's `stringData` to `data`, so that the manifest can be compared with the live object.
fn renders(manifest: &Object) -> Rendering {
    let mut manifest = manifest.0.clone();
    for (key, value) in manifest.unset(&["stringData"]).unwrap_or_default().entries() {
        *manifest.at(&["data", key]) = encode_bytes(value.text());
    }
    Rendering::Renders(manifest)
}

fn rendering_in(record: &Record, object: &ObjectRef) -> Rendering {
    // The copy of a leaving object is hookwright's own, and no sign that the chart has that object.
    let is_it =
        |manifest: &Object| is_manifest_of(manifest, object) && manifest.annotation(ownership::LEAVING).is_none();
    record.find(&object.name, is_it).map_or_else(unreadable, |found| found.as_ref().map_or(Rendering::Dropped, renders))
}

/// The API group and an unstated namespace are ignored. A false match only keeps an object, which is the safe side.
fn is_manifest_of(manifest: &Object, object: &ObjectRef) -> bool {
    let kind = KindQuery { group: None, ..KindQuery::of(manifest) };
    let namespace = manifest.namespace().parse().ok().or(object.namespace.clone()).unwrap_or_default();
    manifest.name().parse().is_ok_and(|name| Reference::Unresolved { kind, namespace, name }.refers_to(object))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::{Name, Namespace, kinds};

    #[test]
    fn an_object_is_rendered_only_under_its_own_kind_name_and_namespace() {
        let object = ObjectRef::new(kinds::CONFIG_MAP, &Namespace::default(), Name::fixed("app"));
        for (document, expected) in [
            ("{kind: ConfigMap, metadata: {name: app}}", true),
            ("{kind: List, items: [{kind: ConfigMap, metadata: {name: app, namespace: default}}]}", true),
            ("{kind: ConfigMap, kind: ConfigMap, metadata: {name: app}}", true),
            ("{kind: ConfigMap, metadata: {name: app, namespace: other}}", false),
            ("{kind: Secret, metadata: {name: a, labels: {app: a, app: b}}}", false),
            ("{kind: Secret, metadata: {name: app}}", false),
            ("{kind: ConfigMap, metadata: {name: app, annotations: {hookwright/leaving: 'true'}}}", false),
            ("{kind: ConfigMap, metadata: {name: app-plan}, data: {plan: 'name: app'}}", false),
        ] {
            let answer = rendering_in(
                &Record::deployed(&format!("---\n# Source: app/a.yaml\n{{}}\n---\n{document}\n")),
                &object,
            );
            let is_right =
                if expected { matches!(answer, Rendering::Renders(_)) } else { matches!(answer, Rendering::Dropped) };
            assert!(is_right, "{document}");
        }
        assert!(matches!(rendering_in(&Record::deployed("name: [app"), &object), Rendering::Unreadable(_)));
    }

    #[test]
    fn only_the_record_of_what_is_being_deployed_is_trusted() {
        for (status, successor, expected) in [
            ("pending-install", Successor::Irrelevant, true),
            ("pending-install", Successor::Unknown, true),
            ("pending-install", Successor::Exists, false),
            ("pending-upgrade", Successor::Irrelevant, true),
            ("deployed", Successor::Irrelevant, true),
            ("deployed", Successor::Unknown, false),
            ("deployed", Successor::Exists, false),
            ("superseded", Successor::Irrelevant, false),
            ("failed", Successor::Irrelevant, false),
            ("uninstalled", Successor::Irrelevant, false),
        ] {
            let status = serde_json::from_value(status.into()).unwrap();
            assert_eq!(is_current(status, successor), expected, "{status:?} {successor:?}");
        }
    }
}
