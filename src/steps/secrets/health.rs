//! Checks each generated Secret for `status`. Nothing is written, and no value is shown.

use serde::Serialize;

use super::{
    generator::KeyGenerator,
    marks::SecretMarks,
    stored::{self, StoredSecrets},
    verdict::{KeyCase, KeyVerdict},
};
use crate::{
    cluster::{Cluster, RetryPolicy},
    failure::{Class, Failure, Result, joined},
    k8s::{Name, Namespace},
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

pub async fn health(cluster: &Cluster, secret: &Secret) -> Result<SecretHealth> {
    let problems = match stored::read(&cluster.with(RetryPolicy::Optional), &[secret]).await {
        Ok(stored) => problems(secret, &stored),
        Err(failure) if failure.class == Class::Refused => vec![format!("it cannot be checked: {}", causes(&failure))],
        Err(failure) => return Err(failure),
    };
    Ok(SecretHealth {
        namespace: secret.object.namespace.clone(),
        secret: secret.object.name.clone(),
        keys: secret.keys.iter().map(|key| key.name.to_string()).collect(),
        problems,
    })
}

fn causes(failure: &Failure) -> String {
    joined(failure.findings.iter().map(|finding| &finding.cause), "; ")
}

fn problems(secret: &Secret, stored: &StoredSecrets) -> Vec<String> {
    let Some(live) = stored.get(&secret.object) else {
        return vec!["the Secret is missing. Restore it from a backup, or create it empty to get new values".into()];
    };
    let values = KeyGenerator::new(secret, stored);
    let marks = SecretMarks::read(Some(live));
    let mut problems = Vec::new();
    for key in &secret.keys {
        // A given value that differs is a change which has yet to be released, and no fault of the stored Secret.
        let key = &SecretKey { given: Given::Nothing, ..key.clone() };
        let name = &key.name;
        match (KeyCase { key, live: Some(live), marks: &marks, before: &values, after: &values }).verdict() {
            Ok(KeyVerdict::Keep | KeyVerdict::Claim(_)) => {}
            Ok(_) => problems.push(match values.get(name) {
                None => format!("the key {name} is missing"),
                Some(value) if value.is_empty() => format!("the key {name} is empty"),
                Some(_) => format!("the key {name} does not match the values that it is made from"),
            }),
            Err(failure) => problems.push(causes(&failure)),
        }
    }
    if marks.restart.is_some() && !secret.restart.is_empty() {
        problems.push("its workloads have yet to be restarted".into());
    }
    problems
}
