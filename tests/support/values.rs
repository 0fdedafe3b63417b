//! Renders hookwright's own chart with some values.

use super::{
    Value, Workspace,
    helm::{CHARTS, Helm},
    text,
};

pub const FULL: &str = "
plan:
  name: app
  certificates: [{secret: tls, service: hook}]
  stages: [{apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: '{{ .TrustDomain }} $(HOME) $$'}}]}]
";
pub const WITH_FILES: &str = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "files/*")) }}"#;
pub const ALL_JOBS: &str = "--set jobs.cleanup.enabled=true,jobs.renew.enabled=true";

pub fn render(helm: Helm, workspace: &Workspace, values: &str, flags: &str) -> Vec<Value> {
    workspace.file("values.yaml", values);
    helm.template(workspace, &format!("app {CHARTS}/hookwright -f values.yaml {flags}"))
}

/// Each Job's and CronJob's name, without the release's, and its job spec.
pub fn jobs(manifests: &[Value]) -> Vec<(&str, &Value)> {
    let spec = |it: &'_ Value| it["kind"] == "Job" || it["kind"] == "CronJob";
    let all = manifests.iter().filter(|it| spec(it)).map(|it| {
        let name = text(&it["metadata"]["name"]).trim_start_matches("app-hookwright-");
        (name, it.pointer("/spec/jobTemplate/spec").unwrap_or(&it["spec"]))
    });
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|(name, _)| *name);
    all
}

pub fn names(manifests: &[Value]) -> Vec<&str> {
    jobs(manifests).into_iter().map(|(name, _)| name.split('-').next().unwrap()).collect()
}

/// A plan with every kind of Job, and a value for most settings.
pub fn many_values() -> String {
    format!(
        "{FULL}
global: {{imageRegistry: mirror.example}}
image: {{digest: 'sha256:{}'}}
imagePullSecrets: [pull]
podSecurityContext: {{enabled: true, fsGroup: 5}}
containerSecurityContext: {{enabled: true, runAsUser: 7}}
nodeSelector: {{pool: a}}
tolerations: [{{operator: Exists}}]
priorityClassName: high
podLabels: {{team: a}}
podAnnotations: {{note: 1}}
affinity: {{podAntiAffinity: {{}}}}
networkPolicy: {{enabled: true}}
extraVolumes: [{{name: more, emptyDir: {{}}}}]
extraVolumeMounts: [{{name: more, mountPath: /more}}]
jobs:
  cleanup: {{enabled: true, podSecurityContext: {{runAsNonRoot: false, fsGroup: 0}}, containerSecurityContext: {{runAsUser: 0, readOnlyRootFilesystem: false}}}}
  renew: {{enabled: true, podSecurityContext: {{enabled: false}}, resources: {{limits: {{memory: 1Gi}}}}, shutdownSidecar: istio}}",
        "0".repeat(64)
    )
}
