//! Finds the cluster: a kubeconfig, or the pod's own ServiceAccount.

use std::{env, path::PathBuf};

use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::failure::{Failure, Result, joined, root_cause};

/// Unlike `Config::infer`, this never falls back from a broken kubeconfig to another identity.
pub async fn find(named: Option<PathBuf>, context: Option<String>) -> Result<Config> {
    let listed: Vec<_> = env::split_paths(&env::var_os("KUBECONFIG").unwrap_or_default()).collect();
    let listed: Vec<_> = listed.into_iter().filter(|path| !path.as_os_str().is_empty()).collect();
    let paths = match named {
        Some(path) => vec![path],
        // As in kubectl, a list may name files that are absent, as long as one is there.
        None if listed.iter().any(|path| path.exists()) => listed.into_iter().filter(|path| path.exists()).collect(),
        None if !listed.is_empty() => listed,
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists())),
    };
    if paths.is_empty() {
        return in_cluster(context);
    }

    let place = format!("kubeconfig {}", joined(paths.iter().map(|path| path.display()), ", "));
    let fail = |error: KubeconfigError| {
        Failure::usage(&place, explain(&error), "correct it, or name another with --kubeconfig and --context")
    };
    let merge = |all: Kubeconfig, path| all.merge(Kubeconfig::read_from(path)?);
    let kubeconfig = paths.iter().try_fold(Kubeconfig::default(), merge).map_err(fail)?;
    Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions { context, ..Default::default() }).await.map_err(fail)
}

fn in_cluster(context: Option<String>) -> Result<Config> {
    let remedy = "pass --kubeconfig, or run in a pod that mounts its ServiceAccount's token";
    if let Some(context) = context {
        return Err(Failure::usage(format!("--context {context}"), "there is no kubeconfig to look it up in", remedy));
    }
    Config::incluster().map_err(|error| {
        let cause = format!("there is no kubeconfig, and no pod's credentials either ({})", root_cause(&error));
        Failure::usage("the cluster", cause, remedy)
    })
}

fn explain(error: &KubeconfigError) -> String {
    match error {
        // The parser's message quotes the file, tokens included.
        KubeconfigError::Parse(error) => match error.location() {
            Some(location) => format!("is not a valid kubeconfig at line {}", location.line()),
            None => "is not a valid kubeconfig".into(),
        },
        KubeconfigError::ReadConfig(error, _) => format!("cannot be read: {error}"),
        other => other.to_string(),
    }
}
