//! A small chart with a webhook and a plan, for the commands that read a rendered chart.

use super::{Workspace, helm, helm::Helm, process::Ended};

pub const VALUES: &str = "
hookwright:
  plan:
    name: app
    certificates:
      - {secret: server-tls, service: server, inject: [validatingwebhookconfiguration/$NS]}
    stages:
      - {wait: [deployment/server]}
";

pub const TEMPLATE: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: server}
spec:
  selector: {matchLabels: {app: server}}
  template:
    metadata: {labels: {app: server}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: server
          image: localhost/standin:test
          args: [webhook, /tls/tls.crt, /tls/tls.key]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: server-tls}}]
---
apiVersion: v1
kind: Service
metadata: {name: server}
spec: {selector: {app: server}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
  - name: hook.$GROUP
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: server, namespace: $NS}}
    rules: [{apiGroups: [$GROUP], apiVersions: [v1], resources: [widgets], operations: [CREATE], scope: '*'}]
";

/// A text, and what takes its place in the values or the template. What takes the place of nothing is a further manifest.
pub type Change<'a> = (&'a str, &'a str);

#[track_caller]
pub fn write(workspace: &Workspace, changes: &[Change]) {
    let (mut values, mut template) = (VALUES.to_owned(), TEMPLATE.to_owned());
    for (from, to) in changes {
        if from.is_empty() {
            template = format!("{template}---\n{to}\n");
        } else {
            assert!(values.contains(from) || template.contains(from), "nothing has {from:?}");
            (values, template) = (values.replace(from, to), template.replace(from, to));
        }
    }
    helm::parent(workspace, "app", &[("values.yaml", &values), ("templates/app.yaml", &template)]);
}

/// `helm template app CHART | hookwright COMMAND -f -`, with no namespace but the one that the chart was rendered for.
#[track_caller]
pub fn piped(workspace: &Workspace, chart: &str, command: &str) -> Ended {
    let rendered = Helm::V4.run(workspace, &format!("template app {chart}")).ok().stdout;
    workspace.hookwright(command, &rendered)
}
