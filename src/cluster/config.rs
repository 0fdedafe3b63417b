//! Finds the cluster: a kubeconfig, or the pod's own ServiceAccount.

use std::{env, fs, path::PathBuf};

use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;
use zeroize::Zeroizing;

use super::{kubeconfig, proxy};
use crate::failure::{Failure, Result, joined, root_cause};

/// Unlike `Config::infer`, this never falls back from a broken kubeconfig to other credentials.
pub async fn find(named: Option<PathBuf>, context: Option<String>) -> Result<Config> {
    let listed: Vec<_> = env::split_paths(&env::var_os("KUBECONFIG").unwrap_or_default()).collect();
    let listed: Vec<_> = listed.into_iter().filter(|path| !path.as_os_str().is_empty()).collect();
    let paths = match named {
        Some(path) => vec![path],
        // As in kubectl, `$KUBECONFIG` may list missing files, as long as one of the files exists.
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
    let merge = |all: Kubeconfig, path: &PathBuf| all.merge(as_kubectl_reads(kubeconfig::read(path)?));
    let kubeconfig = paths.iter().try_fold(Kubeconfig::default(), merge).map_err(fail)?;
    let own_proxy = proxy_url(&kubeconfig, context.as_ref());
    let options = KubeConfigOptions { context, ..Default::default() };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(fail)?;
    let proxy = own_proxy.or_else(|| proxy::from_environment(&config.cluster_url, |name| env::var(name).ok()));
    config.proxy_url =
        proxy.map(|url| url.parse()).transpose().map_err(|error| fail(KubeconfigError::ParseProxyUrl(error)))?;
    Ok(config)
}

/// The proxy that the context's cluster names. It is used whatever the environment says.
fn proxy_url(kubeconfig: &Kubeconfig, context: Option<&String>) -> Option<String> {
    let name = context.or(kubeconfig.current_context.as_ref())?;
    let context = kubeconfig.contexts.iter().find(|named| named.name == *name)?.context.as_ref()?;
    kubeconfig.clusters.iter().find(|named| named.name == context.cluster)?.cluster.as_ref()?.proxy_url.clone()
}

/// Matches kubectl, which treats an empty value as absent and allows line breaks in base64.
fn as_kubectl_reads(mut kubeconfig: Kubeconfig) -> Kubeconfig {
    let unwrapped = |data: &str| Some(data.replace(['\r', '\n'], "")).filter(|data| !data.is_empty());
    let clear = |text: &mut Option<String>| drop(text.take_if(|text| text.is_empty()));
    kubeconfig.kind = None;
    kubeconfig.api_version = None;
    clear(&mut kubeconfig.current_context);
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.certificate_authority_data = cluster.certificate_authority_data.as_deref().and_then(unwrapped);
        clear(&mut cluster.tls_server_name);
        clear(&mut cluster.proxy_url);
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        user.client_certificate_data = user.client_certificate_data.as_deref().and_then(unwrapped);
        user.client_key_data =
            user.client_key_data.as_ref().and_then(|key| unwrapped(key.expose_secret())).map(Into::into);
        user.token.take_if(|token| token.expose_secret().is_empty());
        // kubectl prefers a token file and trims it. kube rereads the file, but only if it needs no trimming.
        if let Some(text) = user.token_file.as_ref().and_then(|path| fs::read_to_string(path).ok()).map(Zeroizing::new)
        {
            user.token = (text.trim() != *text).then(|| text.trim().into());
        }
        [&mut user.username, &mut user.impersonate, &mut user.impersonate_uid].into_iter().for_each(clear);
    }
    kubeconfig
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
        // The parser's message is not shown, because it quotes the kubeconfig and may include a token.
        KubeconfigError::Parse(error) => match error.location() {
            Some(location) => format!("is not a valid kubeconfig at line {}", location.line()),
            None => "is not a valid kubeconfig".into(),
        },
        KubeconfigError::ReadConfig(error, _) => format!("cannot be read: {error}"),
        other => other.to_string(),
    }
}
