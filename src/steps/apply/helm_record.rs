//! Reads Helm's release record to find out whether the chart renders an object.
//!
//! The object itself cannot show that. Helm 3 takes an object back without writing to it, so an object that has
//! returned to the chart looks the same as one that has been dropped altogether.

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    input::{Source, each_object},
    k8s::{
        Fields, KindQuery, Name, Object, ObjectRef, Reference, encode_bytes, kinds, ownership, release::NamespacedName,
    },
    plan::ReleaseArgs,
};

/// What Helm's record says of one object. It has no `Debug`, since the object may be a Secret.
#[derive(Clone)]
pub enum Rendering {
    /// The chart renders the object. This holds the rendered manifest.
    Renders(Value),
    Dropped,
    /// The run was given no revision, and has no permission to search for one. This holds the reason.
    NoAccess(String),
    /// The record is missing, damaged or from another revision. This holds the reason.
    Unreadable(String),
}

/// A release record also holds the release's values and Secrets, so no part of a record is ever printed.
#[derive(Deserialize)]
struct Record {
    #[serde(default)]
    manifest: String,
    info: Info,
}

#[derive(Deserialize)]
struct Info {
    status: ReleaseStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ReleaseStatus {
    #[serde(rename = "pending-install", alias = "pending-upgrade", alias = "pending-rollback")]
    Pending,
    Deployed,
    /// The revision is superseded, failed or uninstalled.
    #[serde(other)]
    Past,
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

    /// Returns `None`, and reads nothing, unless the answer `is_needed`.
    pub async fn rendering(&self, cluster: &Cluster, object: &ObjectRef, is_needed: bool) -> Option<Rendering> {
        if !is_needed {
            return None;
        } else if let Some(rendered) = &self.arguments.rendered {
            let manifest = rendered.iter().find(|manifest| is_manifest_of(manifest, object));
            return Some(manifest.map_or(Rendering::Dropped, renders));
        }
        let record = self.record.get_or_init(|| self.read(cluster)).await;
        Some(record.as_ref().map_or_else(Clone::clone, |record| record.rendering(object)))
    }

    async fn read(&self, cluster: &Cluster) -> Result<Record, Rendering> {
        let release =
            self.release.as_ref().ok_or_else(|| Rendering::NoAccess("this run was not given --release".into()))?;
        let (revision, successor) = match self.arguments.revision {
            // `.Release.Revision` is 1 in every install, even if Helm then continues the numbering of a kept history.
            Some(1) => (1, successor_of_first(cluster, release).await?),
            Some(revision) => (revision, Successor::Irrelevant),
            None => (latest_revision(cluster, release).await?, Successor::Irrelevant),
        };
        let secret = secret_of(release, revision)?;
        let live = cluster.with(RetryPolicy::Brief).get(&secret, Extent::Whole).await.map_err(unreadable)?;
        let live = live.ok_or_else(|| unreadable(format_args!("{secret} does not exist")))?;
        let damaged = || unreadable(format_args!("{secret} is not a record of a release"));
        let compressed = BASE64_STANDARD.decode(live.secret_value("release")).map_err(|_| damaged())?;
        let reader = std::io::BufReader::new(GzDecoder::new(compressed.as_slice()));
        let record: Record = serde_json::from_reader(reader).map_err(|_| damaged())?;
        let doubt = "may be of another revision than this run, as after a reinstall or in a rollback";
        if self.may_be_past || is_current(record.info.status, successor) {
            Ok(record)
        } else {
            Err(unreadable(format!("{secret} {doubt}")))
        }
    }
}

/// Whether the record describes what is being deployed now. A Job that is not a hook may run after Helm has finished.
fn is_current(status: ReleaseStatus, successor: Successor) -> bool {
    match status {
        ReleaseStatus::Past => false,
        ReleaseStatus::Deployed => successor == Successor::Irrelevant,
        ReleaseStatus::Pending => successor != Successor::Exists,
    }
}

async fn successor_of_first(cluster: &Cluster, release: &NamespacedName) -> Result<Successor, Rendering> {
    match cluster.with(RetryPolicy::Optional).get(&secret_of(release, 2)?, Extent::Metadata).await {
        Ok(None) => Ok(Successor::Irrelevant),
        Ok(Some(_)) => Ok(Successor::Exists),
        Err(ApiError { fault: Fault::Forbidden(_), .. }) => Ok(Successor::Unknown),
        Err(error) => Err(unreadable(error)),
    }
}

/// Finds the latest revision by listing Secrets. A user who runs the plan by hand may do that, but a Job may not.
async fn latest_revision(cluster: &Cluster, release: &NamespacedName) -> Result<u32, Rendering> {
    let records =
        cluster.with(RetryPolicy::Optional).list(&kinds::SECRET, Extent::Metadata).within(Some(&release.namespace));
    let (mut records, mut latest) = (records.with_labels(format!("owner=helm,name={}", release.name)), None);
    loop {
        match records.next().await {
            Ok(Some(record)) => {
                let version = record.label("version").and_then(|version| version.parse().ok());
                let damaged = || unreadable(format_args!("the Secret {} has no revision number", record.name()));
                latest = latest.max(Some(version.ok_or_else(damaged)?));
            }
            Ok(None) => {
                return latest.ok_or_else(|| unreadable(format_args!("release {release} has none in its namespace")));
            }
            Err(ApiError { fault: Fault::Forbidden(_), .. }) => {
                return Err(Rendering::NoAccess("this run was not given --revision, and may not list Secrets".into()));
            }
            Err(error) => return Err(unreadable(error)),
        }
    }
}

fn secret_of(release: &NamespacedName, revision: u32) -> Result<ObjectRef, Rendering> {
    let name = format!("sh.helm.release.v1.{}.v{revision}", release.name).parse::<Name>().map_err(unreadable)?;
    Ok(ObjectRef::new(kinds::SECRET, &release.namespace, name))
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

impl Record {
    fn rendering(&self, object: &ObjectRef) -> Rendering {
        let damaged = || unreadable("a manifest in it cannot be parsed");
        let Ok(source) = Source::read("the record", self.manifest.as_bytes()) else { return damaged() };
        let (mut found, mut answer) = (None, Rendering::Dropped);
        for part in source.parts().filter(|part| part.text.contains(&*object.name)) {
            let Ok(documents) = part.parse_as_helm() else {
                answer = damaged();
                continue;
            };
            for (document, place) in documents {
                let _ = each_object(document, &place, &mut |manifest, _| {
                    // The copy of a leaving object is hookwright's own, and no sign that the chart has that object.
                    let is_it = |manifest: &Object| {
                        is_manifest_of(manifest, object) && manifest.annotation(ownership::LEAVING).is_none()
                    };
                    found = found.take().or(Some(Object(manifest)).filter(is_it));
                    Ok(())
                });
            }
        }
        found.as_ref().map_or(answer, renders)
    }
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
    use crate::k8s::Namespace;

    fn record(manifest: &str) -> Record {
        Record { manifest: manifest.into(), info: Info { status: ReleaseStatus::Deployed } }
    }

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
            let answer = record(&format!("---\n# Source: app/a.yaml\n{{}}\n---\n{document}\n")).rendering(&object);
            let is_right =
                if expected { matches!(answer, Rendering::Renders(_)) } else { matches!(answer, Rendering::Dropped) };
            assert!(is_right, "{document}");
        }
        assert!(matches!(record("name: [app").rendering(&object), Rendering::Unreadable(_)));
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
