//! A chart with kube-webhook-certgen, CRDs and a custom resource, and its conversion by `init`.

use super::{
    Value, Workspace,
    app::{self, Change},
    documents, json,
    manifests::{crd, crd_of, version, widget},
    text,
};

pub const NO_PLAN: Change = (app::VALUES, "");
pub const CERTGEN: &str = "
{{- $hook := `annotations: {helm.sh/hook: 'pre-install,post-install'}` }}
{apiVersion: v1, kind: ServiceAccount, metadata: {name: certgen, {{ $hook }}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: certgen, {{ $hook }}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: certgen, {{ $hook }}},
 roleRef: {kind: Role, name: certgen}, subjects: [{kind: ServiceAccount, name: certgen}]}
{{- range $name, $arguments := dict `create` `'--host=server,server.$(HERE).svc,10.0.0.1'` `patch` `--webhook-name=$NS, --patch-mutating=false, --patch-failure-policy=Fail` }}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: {{ $name }}, {{ $hook }}}, spec: {template: {spec: {serviceAccountName: certgen, containers: [
  {name: a, image: any, env: [{name: HERE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}],
   args: [{{ $name }}, --secret-name, server-tls, --namespace=$(HERE), {{ $arguments }}]}]}}}}
{{- end }}";

pub fn yaml(workspace: &Workspace, text: &str) -> Value {
    documents(&workspace.fill(text)).remove(0)
}

#[track_caller]
pub fn assert_has(list: &Value, expected: &str) {
    assert!(list.to_string().contains(expected), "{expected:?} is not in {list:#}");
}

/// Leaves the converted chart in `./app`.
pub fn convert_a_chart_with_certgen(workspace: &Workspace) {
    let named = |text: &str| text.replace("server-tls", "{{ $.Release.Name }}-tls");
    let changes =
        [NO_PLAN, ("/tls/tls.crt, /tls/tls.key", "/tls/cert, /tls/key"), ("server-tls", &named("server-tls"))];
    app::write(
        workspace,
        &[&changes[..], &[("Service\nmetadata: {", "Service\nmetadata: {labels: {app.kubernetes.io/instance: app}, ")]]
            .concat(),
    );
    let conversion = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
                      clientConfig: {caBundle: Cg==, service: {name: server, namespace: $NS, path: /convert}}}},";
    let fields = "owner: {type: string}";
    workspace.file("app/templates/certgen.yaml", &named(CERTGEN));
    workspace.file("app/templates/crd.yaml", &crd_of(&[version("v1", true, fields)], conversion));
    workspace.file("app/templates/widget.yaml", &widget("own", "owner: '{{ `{{ .Braces }}` }}'"));
    workspace.file("app/charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}");
    workspace.file(
        "app/charts/sub/crds/gizmos.yaml",
        &crd("").replace("idget", "izmo").replace("wizmo", "gizmo").replace("Wizmo", "Gizmo"),
    );

    let printed = app::piped(workspace, "app --include-crds", "init").ok();
    let proposal = app::piped(workspace, "app --include-crds", "init --write app -o json").ok().json();
    assert_eq!(documents(&printed.stdout), [proposal["plan"].clone()]);
    assert_eq!(proposal["remove"], json!(["templates/certgen.yaml", "templates/crd.yaml", "templates/widget.yaml"]));
    assert_eq!([&proposal["edit"], &proposal["jobsNotUnderstood"]], [&json!({}), &json!([])]);
    let expected = "{secret: app-tls, service: server, ipAddresses: [10.0.0.1], keys: {ca: ca, cert: cert, key: key}, restart: [deployment/server]}";
    let mut certificate = proposal["plan"]["certificates"][0].clone();
    let inject = certificate.as_object_mut().unwrap().remove("inject").unwrap();
    assert_eq!(certificate, yaml(workspace, expected));
    assert_eq!(inject, yaml(workspace, "[crd/widgets.$GROUP, validatingwebhookconfiguration/$NS]"));

    for template in proposal["remove"].as_array().unwrap() {
        workspace.tool("rm", &format!("app/{}", text(template))).ok();
    }
    assert_eq!(app::piped(workspace, "app", "validate").ok().stderr, "");
}
