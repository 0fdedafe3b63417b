//! Manifests that many tests need.

pub const CRD: &str = "customresourcedefinitions/widgets.$GROUP";
pub const HOOK: &str = "validatingwebhookconfigurations/$NS";
pub const WITH_CRD: &str = "crds: {paths: [crd.yaml]}\n";
pub const RESTRICTED: &str = "securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, \
                              capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}";

/// One version of the Widget CRD. `fields` are the properties of its `spec`.
pub fn version(name: &str, is_storage: bool, fields: &str) -> String {
    let spec = format!("{{type: object, properties: {{{fields}}}}}");
    let status = "{type: object, x-kubernetes-preserve-unknown-fields: true}";
    let schema = format!("{{type: object, properties: {{spec: {spec}, status: {status}}}}}");
    format!("{{name: {name}, served: true, storage: {is_storage}, schema: {{openAPIV3Schema: {schema}}}}}")
}

/// `more` is further keys of the CRD's spec, each followed by a comma.
pub fn crd_of(versions: &[String], more: &str) -> String {
    format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: widgets.$GROUP}}, \
         spec: {{{more} group: $GROUP, scope: Namespaced, names: {{kind: Widget, plural: widgets}}, versions: [{}]}}}}\n",
        versions.join(", ")
    )
}

pub fn crd(fields: &str) -> String {
    crd_of(&[version("v1", true, fields)], "")
}

pub fn widget(name: &str, spec: &str) -> String {
    format!("{{apiVersion: $GROUP/v1, kind: Widget, metadata: {{name: {name}}}, spec: {{{spec}}}}}")
}

pub fn config_map(name: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{a: b}}}}")
}

/// A webhook configuration called `$NS`, on the world's Widgets.
pub fn configuration(kind: &str, client: &str, failure_policy: &str) -> String {
    format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: {kind}WebhookConfiguration, metadata: {{name: $NS}}, webhooks: [
          {{name: hook.$GROUP, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: {failure_policy}, clientConfig: {{{client}}},
            rules: [{{apiGroups: [$GROUP], apiVersions: ['*'], resources: [widgets], operations: [CREATE, UPDATE]}}]}}]}}"
    )
}

/// A workload called `$NS` whose pods run the stand-in and become ready.
pub fn workload(kind: &str, arguments: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: $NS}}, spec: {{selector: {{matchLabels: {{app: {kind}}}}}, template: {{
          metadata: {{labels: {{app: {kind}}}}}, spec: {{terminationGracePeriodSeconds: 0, {arguments}}}}}}}}}"
    )
}

pub fn idle_pod() -> String {
    format!("containers: [{{name: idle, image: 'localhost/pause:test', {RESTRICTED}}}]")
}
