//! Whether a Helm release renders an object, by Helm's own record of the release.
//!
//! Nothing else can tell. Helm 3 takes an object back without writing to it, so one that a chart has taken back
//! looks just like one that has been dropped altogether.

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use serde::Deserialize;

use crate::{
    cluster::{Cluster, Extent, RetryPolicy},
    k8s::{Name, ObjectRef, decode_bytes, kinds},
    plan::ReleaseArgs,
};

/// It also has the release's values and Secrets, so no part of it is ever shown.
#[derive(Deserialize)]
pub struct HelmRecord {
    #[serde(default)]
    manifest: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    kind: String,
    metadata: Metadata,
    items: Vec<Header>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    namespace: Option<String>,
}

impl HelmRecord {
    /// The error is why it cannot be read.
    pub async fn read(cluster: &Cluster, arguments: &ReleaseArgs) -> Result<Self, String> {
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

    /// A document that has the name and cannot be parsed counts too.
    pub fn renders(&self, object: &ObjectRef) -> bool {
        let mut candidates = self.manifest.split("\n---").filter(|document| document.contains(&*object.name));
        candidates.any(|document| serde_saphyr::from_str::<Header>(document).ok().is_none_or(|it| it.is(object)))
    }
}

impl Header {
    fn is(&self, object: &ObjectRef) -> bool {
        let namespaces =
            self.metadata.namespace.as_deref().filter(|it| !it.is_empty()).zip(object.namespace.as_deref());
        let is_it = self.kind == object.resource.kind
            && self.metadata.name == *object.name
            && namespaces.is_none_or(|(rendered, live)| rendered == live);
        is_it || self.items.iter().any(|item| item.is(object))
    }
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
            ("{kind: Secret, metadata: {name: app}}", false),
            ("{kind: ConfigMap, metadata: {name: app-plan}, data: {plan: 'name: app'}}", false),
        ] {
            let record = HelmRecord { manifest: format!("---\n# Source: app/a.yaml\n{{}}\n---\n{document}\n") };
            assert_eq!(record.renders(&object), expected, "{document}");
        }
    }
}
