//! Whether a Helm release renders an object, by Helm's own record of the release.
//!
//! Nothing else can tell. Helm 3 takes an object back without writing to it, so one that a chart has taken back
//! looks just like one that has been dropped altogether.

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options};
use tokio::sync::OnceCell;

use crate::{
    cluster::{Cluster, Extent, RetryPolicy},
    k8s::{Fields, Name, ObjectRef, decode_bytes, kinds},
    plan::ReleaseArgs,
};

/// It also has the release's values and Secrets, so no part of it is ever shown.
#[derive(Deserialize)]
struct Record {
    #[serde(default)]
    manifest: String,
}

/// The record of this run's revision, which is read only if it is asked about.
#[derive(Default)]
pub struct HelmRecord(OnceCell<Result<Record, String>>);

impl HelmRecord {
    /// The error is why that cannot be told.
    pub async fn renders(&self, cluster: &Cluster, arguments: &ReleaseArgs, object: &ObjectRef) -> Result<bool, &str> {
        if let Some(rendered) = &arguments.rendered {
            return Ok(rendered.iter().any(|manifest| is_of(manifest, object)));
        }
        self.0.get_or_init(|| Record::read(cluster, arguments)).await.as_ref().map_err(String::as_str)?.renders(object)
    }
}

impl Record {
    async fn read(cluster: &Cluster, arguments: &ReleaseArgs) -> Result<Self, String> {
        let (Some(release), Some(revision)) = (&arguments.release, arguments.revision) else {
            return Err("this run was not given --release and --revision".into());
        };
        let name = format!("sh.helm.release.v1.{}.v{revision}", release.name).parse::<Name>();
        let secret = ObjectRef::new(kinds::SECRET, &release.namespace, name.map_err(|error| error.to_string())?);
        let live = cluster.with(RetryPolicy::Brief).get(&secret, Extent::Whole).await;
        let live = live.map_err(|error| error.to_string())?.ok_or_else(|| format!("{secret} does not exist"))?;
        let compressed = BASE64_STANDARD.decode(decode_bytes(&live["data"]["release"])).unwrap_or_default();
        let reader = std::io::BufReader::new(GzDecoder::new(compressed.as_slice()));
        serde_json::from_reader(reader).map_err(|_| format!("{secret} is not a record of a release"))
    }

    fn renders(&self, object: &ObjectRef) -> Result<bool, &'static str> {
        let mut verdict = Ok(false);
        for document in self.manifest.split("\n---").filter(|document| document.contains(&*object.name)) {
            // As Helm reads it.
            let mut options = Options::default();
            options.duplicate_keys = DuplicateKeyPolicy::LastWins;
            match serde_saphyr::from_str_with_options::<Value>(document, options) {
                Ok(manifest) if is_of(&manifest, object) => return Ok(true),
                Ok(_) => {}
                Err(_) => verdict = Err("a manifest in it cannot be parsed"),
            }
        }
        verdict
    }
}

fn is_of(manifest: &Value, object: &ObjectRef) -> bool {
    let namespace = manifest["metadata"]["namespace"].text();
    let is_it = manifest["kind"] == *object.resource.kind
        && manifest["metadata"]["name"] == *object.name
        && (namespace.is_empty() || object.namespace.as_deref().is_none_or(|it| it == namespace));
    is_it || manifest["items"].items().iter().any(|item| is_of(item, object))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::Namespace;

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
            ("{kind: ConfigMap, metadata: {name: app-plan}, data: {plan: 'name: app'}}", false),
        ] {
            let record = Record { manifest: format!("---\n# Source: app/a.yaml\n{{}}\n---\n{document}\n") };
            assert_eq!(record.renders(&object), Ok(expected), "{document}");
        }
        assert!(Record { manifest: "name: [app".into() }.renders(&object).is_err());
    }
}
