//! Reads the Secrets in which Helm stores the revisions of a release.
//!
//! A record also holds the release's values and Secrets, so no part of one is ever printed.

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use serde::Deserialize;

use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    input::{Source, each_object},
    k8s::{Name, Object, ObjectRef, kinds, release::NamespacedName},
};

#[derive(Deserialize)]
pub struct Record {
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
pub enum ReleaseStatus {
    #[serde(rename = "pending-install", alias = "pending-upgrade", alias = "pending-rollback")]
    Pending,
    Deployed,
    Uninstalled,
    /// The revision is superseded, has failed, or is being uninstalled.
    #[serde(other)]
    Past,
}

impl Record {
    /// An error is the reason why the record cannot be read.
    pub async fn read(cluster: &Cluster, release: &NamespacedName, revision: u32) -> Result<Self, String> {
        let secret = secret_of(release, revision)?;
        let live = cluster.with(RetryPolicy::Brief).get(&secret, Extent::Whole).await;
        let live = live.map_err(|error| error.to_string())?.ok_or_else(|| format!("{secret} does not exist"))?;
        let damaged = || format!("{secret} is not a record of a release");
        let compressed = BASE64_STANDARD.decode(live.secret_value("release")).map_err(|_| damaged())?;
        serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(compressed.as_slice()))).map_err(|_| damaged())
    }

    pub fn status(&self) -> ReleaseStatus {
        self.info.status
    }

    /// The first manifest that passes the test. Only the documents that contain `word` are parsed.
    pub fn find(&self, word: &str, is_it: impl Fn(&Object) -> bool) -> Result<Option<Object>, String> {
        let damaged = || "a manifest in it cannot be parsed".to_owned();
        let source = Source::read("the record", self.manifest.as_bytes()).map_err(|_| damaged())?;
        let mut found = None;
        let mut otherwise = Ok(None);
        for part in source.parts().filter(|part| part.text.contains(word)) {
            let Ok(documents) = part.parse_as_helm() else {
                otherwise = Err(damaged());
                continue;
            };
            for (document, place) in documents {
                let _ = each_object(document, &place, &mut |manifest, _| {
                    found = found.take().or(Some(Object(manifest)).filter(&is_it));
                    Ok(())
                });
            }
        }
        if found.is_some() { Ok(found) } else { otherwise }
    }

    #[cfg(test)]
    pub fn deployed(manifest: &str) -> Self {
        Self { manifest: manifest.into(), info: Info { status: ReleaseStatus::Deployed } }
    }
}

pub fn secret_of(release: &NamespacedName, revision: u32) -> Result<ObjectRef, String> {
    let name = format!("sh.helm.release.v1.{}.v{revision}", release.name).parse::<Name>();
    Ok(ObjectRef::new(kinds::SECRET, &release.namespace, name.map_err(|error| error.to_string())?))
}

#[derive(derive_more::Display)]
pub enum ListError {
    /// A user who runs a plan by hand may list Secrets, but a Job may not.
    #[display("this run may not list Secrets")]
    Forbidden,
    Failed(String),
}

/// The revision that is deployed and the latest one, in that order. A release that has no records has neither.
pub async fn current_revisions(cluster: &Cluster, release: &NamespacedName) -> Result<Vec<u32>, ListError> {
    let records =
        cluster.with(RetryPolicy::Optional).list(&kinds::SECRET, Extent::Metadata).within(Some(&release.namespace));
    let mut records = records.with_labels(format!("owner=helm,name={}", release.name));
    let mut deployed = None;
    let mut latest = None;
    let failed = |error: ApiError| match error.fault {
        Fault::Forbidden(_) => ListError::Forbidden,
        _ => ListError::Failed(error.to_string()),
    };
    while let Some(record) = records.next().await.map_err(failed)? {
        let damaged = || ListError::Failed(format!("the Secret {} has no revision number", record.name()));
        let revision = Some(record.label("version").and_then(|version| version.parse().ok()).ok_or_else(damaged)?);
        if record.label("status") == Some("deployed") {
            deployed = deployed.max(revision);
        }
        latest = latest.max(revision);
    }
    let mut revisions: Vec<_> = deployed.into_iter().chain(latest).collect();
    revisions.dedup();
    Ok(revisions)
}
