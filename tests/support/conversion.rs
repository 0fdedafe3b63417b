//! Small charts with the patterns that `init` converts.

use super::{
    Value, Workspace,
    app::{self, Change},
    documents,
    helm::Helm,
    manifests::{crd, widget},
    process::{self, Ended},
};

pub const NO_PLAN: Change = (app::VALUES, "");
pub const CERTGEN: &str = r#"
{{- $hook := `annotations: {helm.sh/hook: 'pre-install,post-install'}` }}
{apiVersion: v1, kind: ServiceAccount, metadata: {name: certgen, {{ $hook }}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: certgen, {{ $hook }}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: certgen, {{ $hook }}},
 roleRef: {kind: Role, name: certgen}, subjects: [{kind: ServiceAccount, name: certgen}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: create, annotations: {helm.sh/hook: pre-install}}
spec:
  template:
    spec:
      serviceAccountName: certgen
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: a
          image: {{ .Values.certgenImage }}
          env: [{name: HERE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
          args:
            - create
            - --secret-name
            - server-tls
            - --namespace=$(HERE)
            - "--host=server,server.$(HERE).svc,10.0.0.1"
---
{apiVersion: batch/v1, kind: Job, metadata: {name: patch, annotations: {helm.sh/hook: post-install}}, spec: {template: {spec: {
  serviceAccountName: certgen, tolerations: {{ toJson $.Values.tolerations }}, containers: [{name: a, image: any,
  args: [patch, --secret-name=server-tls, --webhook-name=$NS, --patch-mutating=false, --patch-failure-policy=Fail]}]}}}}"#;

const HELPERS: &str = r#"
{{- define "shop.name" }}{{ .Values.fullnameOverride | default (print .Release.Name "-shop") }}{{ end }}
{{- define "shop.tls" }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (print (include "shop.name" .) "-tls") }}
{{- if $stored }}{{ toYaml $stored.data }}{{ else }}
{{- $ca := genCA "shop-ca" 365 }}{{ $leaf := $ca | genSignedCert "server" nil (list (print "server." .Release.Namespace ".svc")) 365 }}
ca.crt: {{ b64enc $ca.Cert }}
tls.crt: {{ b64enc $leaf.Cert }}
tls.key: {{ b64enc $leaf.Key }}
{{- end }}
{{- end }}"#;

pub const GENERATED_SECRET: &str = r#"{{- $stored := (lookup "v1" "Secret" .Release.Namespace (include "shop.name" .)).data | default dict }}
{{- $password := .Values.password | default ($stored.password | default "" | b64dec) | default (randAlphaNum 20) }}
apiVersion: v1
kind: Secret
metadata: {name: {{ include "shop.name" . }}, labels: {app: shop}}
stringData:
  user: {{ .Values.user }}
  password: {{ $password }}
  url: db://{{ .Values.user }}:{{ $password }}@db
  id: {{ uuidv4 }}
  htpasswd: {{ htpasswd .Values.user .Values.adminPassword | quote }}
"#;

pub fn yaml(workspace: &Workspace, text: &str) -> Value {
    documents(&workspace.fill(text)).remove(0)
}

#[track_caller]
pub fn assert_has(list: &Value, expected: &str) {
    assert!(list.to_string().contains(expected), "{expected:?} is not in {list:#}");
}

/// Writes a chart that does not depend on hookwright into the folder `name`.
pub fn plain_chart(workspace: &Workspace, name: &str, files: &[(&str, &str)]) {
    let own_name = name.rsplit('/').next().unwrap();
    workspace.file(
        &format!("{name}/Chart.yaml"),
        &format!("apiVersion: v2\nname: {own_name} # a comment\nversion: 1.0.0\n"),
    );
    for (path, content) in [("templates/_helpers.tpl", HELPERS)].iter().chain(files) {
        workspace.file(&format!("{name}/{path}"), content);
    }
}

pub fn init(helm: Helm, workspace: &Workspace, arguments: &str) -> Ended {
    with_helm(helm, workspace, &format!("init {arguments}"))
}

pub fn prove(workspace: &Workspace, arguments: &str) -> Ended {
    with_helm(Helm::V3, workspace, &format!("prove {arguments}"))
}

fn with_helm(helm: Helm, workspace: &Workspace, arguments: &str) -> Ended {
    let mut command = workspace.hookwright_command(&format!("--timeout 10m {arguments}"));
    process::start(command.env("HELM_BIN", helm.program()), "").wait()
}

/// A chart in `./shop` with genCA, a generated Secret, a templated CRD and a resource of that CRD.
pub fn generating_chart(workspace: &Workspace) {
    let on_jobs = "rules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}, ";
    let own_namespace =
        "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }} }}\n    sideEffects:";
    let checksum = r#"metadata: {labels: {app: server}, annotations: {checksum/db: {{ include (print $.Template.BasePath "/secret.yaml") . | sha256sum }} }}"#;
    let server = app::TEMPLATE
        .replace("server-tls", r#"{{ include "shop.name" . }}-tls "#)
        .replace("namespace: $NS}", r#"namespace: {{ .Release.Namespace }} }, caBundle: {{ get $tls "ca.crt" }} "#)
        .replace("rules: [", on_jobs)
        .replace("sideEffects:", own_namespace)
        .replace("metadata: {labels: {app: server}}", checksum);
    let secret = r#"{apiVersion: v1, kind: Secret, metadata: {name: {{ include "shop.name" . }}-tls}, data: {{ toJson $tls }} }"#;
    let server = format!("{{{{- $tls := include \"shop.tls\" . | fromYaml }}}}{server}---\n{secret}\n");
    let conditional =
        |value: &str, manifest: &str| format!("{{{{- if .Values.{value} }}}}\n{manifest}\n{{{{- end }}}}\n");
    let values = "# Who logs in.\nuser: shop\npassword: ''\nadminPassword: first-admin\ninstallCRDs: true\nwithWidget: false\nowner: the-maintainer\n";
    let schema = r#"{"additionalProperties": false, "properties": {"user": {}, "password": {}, "adminPassword": {},
        "installCRDs": {}, "withWidget": {}, "owner": {}, "fullnameOverride": {}}}"#;
    let files = [
        ("values.yaml", values),
        ("values.schema.json", schema),
        ("templates/server.yaml", &server),
        ("templates/secret.yaml", GENERATED_SECRET),
        ("templates/crd.yaml", &conditional("installCRDs", &crd("owner: {type: string}"))),
        ("templates/widget.yaml", &conditional("withWidget", &widget("own", "owner: '{{ .Values.owner }}'"))),
    ];
    plain_chart(workspace, "shop", &files);
}

/// A chart in the folder `name` with certgen's Jobs, which the value `certgen` turns on, and CRDs under `crds/`.
pub fn certgen_chart(workspace: &Workspace, name: &str) {
    let named = |text: &str| text.replace("server-tls", "{{ $.Release.Name }}-tls");
    let server = named(app::TEMPLATE)
        .replace("/tls/tls.crt, /tls/tls.key", "/tls/cert, /tls/key")
        .replace("namespace: $NS}", "namespace: {{ .Release.Namespace }} }")
        .replace("sideEffects:", "failurePolicy: Ignore\n    sideEffects:");
    let role = "{{- if .Values.certgen }}\napiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: certgen}\n{{- end }}";
    let binding = "{{- if .Values.certgen }}\napiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRoleBinding\nmetadata: {name: certgen}
roleRef: {kind: ClusterRole, name: certgen}\nsubjects: [{kind: ServiceAccount, name: certgen}]\n{{- end }}";
    let files = [
        ("values.yaml", "certgen: true\ncertgenImage: any\ntolerations: [{key: infra, operator: Exists}]\n"),
        ("templates/server.yaml", &server),
        ("templates/certgen.yaml", &format!("{{{{- if .Values.certgen }}}}{}\n{{{{- end }}}}", named(CERTGEN))),
        ("templates/rbac/role.yaml", role),
        ("templates/rbac/binding.yaml", binding),
        ("crds/widgets.yaml", &crd("owner: {type: string}")),
    ];
    plain_chart(workspace, name, &files);
}
