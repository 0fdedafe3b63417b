//! Checks each generated Secret for `status`. Nothing is written, and no value is shown.

use serde::Serialize;

use super::{
    generator::{KeyGenerator, SourceSecrets},
    marks::SecretMarks,
    sources::read_sources,
    verdict::{KeyCase, KeyVerdict},
};
use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    failure::{Result, joined},
    k8s::{Name, Namespace, Object},
    plan::{Given, Secret, SecretKey},
};

#[derive(Serialize)]
pub struct SecretHealth {
    pub namespace: Option<Namespace>,
    pub secret: Name,
    pub keys: Vec<String>,
    /// Empty if nothing needs attention.
    pub problems: Vec<String>,
}

/// Returns `None`, with a warning, if the Secret may not be read. Roles from earlier versions lack that permission.
pub async fn health(cluster: &Cluster, secret: &Secret) -> Result<Option<SecretHealth>> {
    let cluster = cluster.with(RetryPolicy::Optional);
    let read = async { Ok((cluster.get(&secret.object, Extent::Whole).await?, read_sources(&cluster, secret).await?)) };
    let problems = match read.await {
        Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => {
            tracing::warn!("{} is not checked: {}", secret.object, error.cause);
            return Ok(None);
        }
        Err(error) => return Err(error.into()),
        Ok((None, _)) => {
            vec!["the Secret is missing. Restore it from a backup before the next run generates new values".into()]
        }
        Ok((Some(live), sources)) => problems(secret, &live, &sources),
    };
    let keys = secret.keys.iter().map(|key| key.name.to_string()).collect();
    Ok(Some(SecretHealth {
        namespace: secret.object.namespace.clone(),
        secret: secret.object.name.clone(),
        keys,
        problems,
    }))
}

fn problems(secret: &Secret, live: &Object, sources: &SourceSecrets) -> Vec<String> {
    let (generator, marks) =
        (KeyGenerator { secret, sources, data: live["data"].clone() }, SecretMarks::read(Some(live)));
    let mut problems = Vec::new();
    for key in &secret.keys {
        // A given value that differs is a change which has yet to be released, and no fault of the stored Secret.
        let key = &SecretKey { given: Given::Nothing, ..key.clone() };
        problems.extend(
            match (KeyCase { key, live: Some(live), marks: &marks, generator: &generator, has_new_source: false })
                .verdict()
            {
                Ok(KeyVerdict::Generate) => Some(format!("the key {} is missing", key.name)),
                Ok(KeyVerdict::Write(..) | KeyVerdict::Warn { is_stale: true, .. }) => {
                    Some(format!("the key {} does not match the values that it is made from", key.name))
                }
                Ok(_) => None,
                Err(failure) => Some(joined(failure.findings.iter().map(|finding| &finding.cause), "; ")),
            },
        );
    }
    if marks.restart.is_some() && !secret.restart.is_empty() {
        problems.push("its workloads have yet to be restarted".into());
    }
    problems
}
