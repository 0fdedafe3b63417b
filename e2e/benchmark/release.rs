//! Through Helm: one chart with the large CRDs and a webhook, with a plan and with the Jobs that a plan replaces.

use std::{fs, time::Instant};

use crate::{
    measure::{ROUNDS, median, quiet},
    remove_crds,
    support::{World, app, decoded, fixtures, helm::Helm, items, text},
};

const PLAN: &str = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Subcharts.crds.Files.Glob "files/*")) }}"#;

/// The least that any chart must render to hand the files to a Job.
const BARE: &str = r#"
{{- range $name, $content := .Subcharts.crds.Files.Glob "files/*" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ base $name }}}, data: {file: {{ toString $content | quote }}}}
{{- end }}"#;

/// As kube-prometheus-stack has them, with hookwright's own `create` and `patch` for certgen's. The two programs of
/// the CRD Job come from the node, and share a container, which makes it a little quicker than the real one.
const JOBS: &str = r#"
{{- range $name, $event := dict "crds" "pre" "create" "pre" "patch" "post" }}
{{- $hook := printf `{helm.sh/hook: "%s-install,%s-upgrade", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded", helm.sh/hook-weight: "%%d"}` $event $event }}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: {{ $name }}, annotations: {{ printf $hook -1 }}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-{{ $name }}, annotations: {{ printf $hook -1 }}},
 rules: [{apiGroups: ["*"], resources: [customresourcedefinitions, secrets, validatingwebhookconfigurations], verbs: ["*"]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS-{{ $name }}, annotations: {{ printf $hook -1 }}},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS-{{ $name }}}, subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: $NS}]}
{{- if eq $name "crds" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: crds, annotations: {{ printf $hook -1 }}},
 binaryData: {crds.bz2: "{{ $.Subcharts.crds.Files.Get "files/crds.bz2" | b64enc }}"}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: {{ $name }}, annotations: {{ printf $hook 0 }}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      containers:
        - name: main
          image: localhost/hookwright:VERSION
          {{- if eq $name "create" }}
          args: [create, --host=server.$NS.svc, --secret-name=server-tls, --cert-name=tls.crt, --key-name=tls.key]
          {{- else if eq $name "patch" }}
          args: [patch, --webhook-name=$NS, --patch-mutating=false, --secret-name=server-tls]
          {{- else }}
          command: [/busybox, sh, -c, "/busybox bzcat /crds/crds.bz2 | /kubectl apply --server-side -f -"]
          volumeMounts: [{name: crds, mountPath: /crds}, {name: busybox, mountPath: /busybox}, {name: kubectl, mountPath: /kubectl}, {name: loader, mountPath: /lib64/ld-linux-x86-64.so.2}]
      volumes:
        - {name: crds, configMap: {name: crds}}
        - {name: busybox, hostPath: {path: /bin/busybox}}
        - {name: kubectl, hostPath: {path: KUBECTL}}
        - {name: loader, hostPath: {path: /lib64/ld-linux-x86-64.so.2}}
          {{- end }}
{{- end }}"#;

/// The floor for any chart with hooks: two Jobs that exit at once, and have no RBAC.
const EMPTY_JOBS: &str = r#"
{{- range list "pre" "post" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ . }}
  annotations: {helm.sh/hook: "{{ . }}-install,{{ . }}-upgrade", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "localhost/hookwright:VERSION", args: [version]}]}}}
{{- end }}"#;

/// `bench` has the CRDs in its folder `crds`.
pub fn all(bench: &World) {
    let mut files: Vec<_> =
        fs::read_dir(bench.folder.path().join("crds")).unwrap().map(|it| it.unwrap().path()).collect();
    files.sort();
    let plain = files.iter().map(|it| fs::read_to_string(it).unwrap()).collect::<Vec<_>>();
    let packed = fixtures::bzip2(&plain.join("\n---\n"));
    let listed = bench.hookwright("crds -o json", crate::CRDS).ok().json();
    let names: Vec<_> = items(&listed["items"]).iter().map(|it| text(&it["metadata"]["name"])).collect();
    let chart = |name: &str, template: &str, paths: &str| {
        let world = World::new(name);
        world.patch("namespaces/$NS", "metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}");
        let certificate = "{secret: server-tls, service: server, inject: [validatingwebhookconfiguration/$NS]}";
        let values = format!(
            "{{hookwright: {{rbac: {{crdNames: {names:?}}}}}, plan: {{crds: {{paths: [{paths}]}}, certificates: [{certificate}]}}}}"
        );
        app::write(&world, &[(app::VALUES, &values)]);
        world.file("app/templates/hooks.yaml", template);
        world.file("app/charts/crds/Chart.yaml", "{apiVersion: v2, name: crds, version: 1.0.0}");
        match paths {
            "" => {}
            "files" => plain
                .iter()
                .enumerate()
                .for_each(|(n, it)| drop(world.file(&format!("app/charts/crds/files/{n}.yaml"), it))),
            _ => fs::write(world.file("app/charts/crds/files/crds.bz2", ""), &packed).unwrap(),
        }
        world
    };
    let kubectl = bench.tool("which", "kubectl").ok().stdout;
    let jobs = JOBS.replace("KUBECTL", kubectl.trim()).replace("VERSION", env!("CARGO_PKG_VERSION"));
    let [without, ours, unpacked] = [("without", ""), ("packed", "files/crds.bz2"), ("plain", "files")]
        .map(|(name, paths)| chart(name, PLAN, paths));

    println!("\n| Through Helm | With a plan | Beside | Ratio |\n|---|---|---|---|");
    let row = |work: &str, unit: &str, [ours, other]: [f64; 2]| {
        println!("| {work} | {ours:.2} {unit} | {other:.2} {unit} | {:.2} |", ours / other);
    };
    let templating = |worlds| in_turns(Helm::V4, worlds, "template app app", ROUNDS * 3);
    let gzipped = bench.tool("sh", bench.file("size.sh", "cat crds/* | gzip -9 | wc -c").to_str().unwrap()).ok().stdout;
    for (form, world, packer, bytes) in [
        ("one bzip2 file", &ours, "bzip2", u32::try_from(packed.len()).unwrap()),
        ("plain files", &unpacked, "gzip", gzipped.trim().parse().unwrap()),
    ] {
        row(&format!("`helm template` with the CRDs as {form}, beside without"), "s", templating([world, &without]));
        let sizes = [stored_kilobytes(world) - stored_kilobytes(&without), f64::from(bytes) / 1e3];
        row(&format!("What they add to the release, before its base64, beside one copy in {packer}"), "kB", sizes);
    }
    let bare = chart("bare", BARE, "files");
    row(
        "`helm template` with plain files, beside only putting them in ConfigMaps",
        "s",
        templating([&unpacked, &bare]),
    );
    let theirs = chart("jobs", &jobs, "files/crds.bz2");
    let floor = chart("floor", &EMPTY_JOBS.replace("VERSION", env!("CARGO_PKG_VERSION")), "files/crds.bz2");
    fixtures::put_secret(&floor, "server-tls", &[]);
    for world in [&theirs, &ours, &floor] {
        Helm::V4.run(world, "install app app").ok();
    }
    for helm in Helm::BOTH {
        let [planned, empty, replaced] = in_turns(helm, [&ours, &floor, &theirs], "upgrade app app", ROUNDS);
        let work = format!("An upgrade that changes nothing, on Helm {helm:?}, beside");
        row(&format!("{work} two Jobs that exit at once"), "s", [planned, empty]);
        row(&format!("{work} a kubectl Job and certgen's two"), "s", [planned, replaced]);
    }
    remove_crds(bench);
}

/// The median seconds in each world.
fn in_turns<const N: usize>(helm: Helm, worlds: [&World; N], arguments: &str, rounds: usize) -> [f64; N] {
    let mut seconds = worlds.map(|_| Vec::new());
    for _ in 0..rounds {
        for (world, seconds) in worlds.iter().zip(&mut seconds) {
            if arguments.starts_with("upgrade") {
                quiet();
            }
            let started = Instant::now();
            helm.run(world, arguments).ok();
            seconds.push(started.elapsed().as_secs_f64());
        }
    }
    seconds.map(median)
}

/// Helm records a release's hooks even when it does not run them.
fn stored_kilobytes(world: &World) -> f64 {
    Helm::V4.run(world, "install app app --no-hooks").ok();
    let record = decoded(&world.get("secrets/sh.helm.release.v1.app.v1")["data"]["release"]);
    Helm::V4.run(world, "uninstall app --no-hooks").ok();
    f64::from(u32::try_from(record.len()).unwrap()) * 0.75 / 1e3
}
