//! Seeded mutations of right conversions. `prove` must catch each one, unless whole renderings show it to be harmless.
//!
//! `PROVE_MUTATIONS` is their number, and `PROVE_SEED` chooses others.

use std::{env, fs};

use crate::support::{
    Value, Workspace,
    conversion::{certgen_chart, init, plain_chart, prove},
    documents,
    helm::Helm,
    manifests::crd,
    text,
};

const SECRET: &str = r"{{- if not .Values.existingSecret }}
{{- $password := .Values.password | default (randAlphaNum (int .Values.length)) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-db
  labels: {app: shop}
stringData:
  password: {{ $password }}
  url: db://{{ .Values.user }}:{{ $password }}@db
  {{- if and .Values.cluster (gt (int .Values.replicas) 1) }}
  cookie: {{ randAlphaNum 24 }}
  {{- end }}
{{- end }}
";
const CERTIFICATE: &str = r#"{{- if .Values.tls }}
{{- $ca := genCA "shop-ca" 365 }}
{{- $leaf := genSignedCert "api" nil (list (print "api." .Release.Namespace ".svc") "127.0.0.1") (int .Values.days) $ca }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-tls
  labels: {app: shop}
data:
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $leaf.Cert }}
  tls.key: {{ b64enc $leaf.Key }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.shop.example
spec:
  service: {name: api, namespace: {{ .Release.Namespace }} }
  caBundle: {{ b64enc $ca.Cert }}
{{- end }}
"#;

/// Each chart, with the values that it retires and with settings that together reach all of it.
const CHARTS: [(&str, &str, &[&str]); 3] = [
    ("certgen", "--retired certgenImage", &["a=b", "certgen=false", "tolerations=null"]),
    (
        "secret",
        "",
        &[
            "a=b",
            "existingSecret=a",
            "password=a,user=b,length=9",
            "cluster=true",
            "replicas=2",
            "cluster=true,replicas=2",
            "cluster=true,replicas=3",
            "crds=false",
        ],
    ),
    ("certificate", "", &["a=b", "tls=false", "days=7"]),
];

fn write(workspace: &Workspace, name: &str) {
    let definition = format!("{{{{- if .Values.crds }}}}\n{}\n{{{{- end }}}}\n", crd(""));
    match name {
        "certgen" => certgen_chart(workspace, name),
        "secret" => {
            let values =
                "{existingSecret: '', password: '', length: 20, user: shop, cluster: false, replicas: 1, crds: true}";
            plain_chart(
                workspace,
                name,
                &[("values.yaml", values), ("templates/secret.yaml", SECRET), ("templates/crd.yaml", &definition)],
            );
        }
        _ => plain_chart(
            workspace,
            name,
            &[("values.yaml", "{tls: true, days: 30}"), ("templates/tls.yaml", CERTIFICATE)],
        ),
    }
    workspace.tool("cp", &format!("-r {name} {name}-old")).ok();
    assert_eq!(
        init(Helm::V3, workspace, &format!("{name} --write -o json")).ok().json()["leftAlone"],
        crate::support::json!([])
    );
}

/// Every text that one slip in this line could leave.
fn slips(line: &str) -> Vec<String> {
    let mut slips = Vec::new();
    if let Some(condition) = line.trim().strip_prefix("{{- if ").and_then(|rest| rest.strip_suffix(" }}")) {
        slips.extend(
            ["true".into(), "false".into(), format!("not ({condition})")].map(|other| line.replace(condition, &other)),
        );
    } else if line.contains("generatedKeys") {
        // This guards a stored password, which the old chart did not do and `prove` therefore does not ask for.
    } else if !line.trim().starts_with("{{") && !line.trim().is_empty() && !line.trim().starts_with(')') {
        slips.push(String::new());
    }
    let swaps = [
        ("and ", "or "),
        ("gt ", "ge "),
        (".Release.Name", "\"release-name\""),
        (".Release.Namespace", ".Release.Name"),
        ("(int .Values.length)", "20"),
        ("int .Values.days", "30"),
        (".Values.user", "\"shop\""),
        (".Values.password", "\"\""),
        ("Fail", "Ignore"),
        ("validating", "mutating"),
        ("RSA", "ECDSA"),
        ("PKCS1", "PKCS8"),
        (", client auth", ""),
        ("{{ $password }}@", "{{ include \"hookwright.generate\" (dict \"random\" 20) }}@"),
        ("24", "25"),
        ("0.1", "0.2"),
        (" 1)", " 2)"),
        ("server", "other"),
        ("api", "app"),
        ("shop}", "mall}"),
        ("-tls", "-cert"),
        ("-db", "-sql"),
        ("ca: ca", "ca: ca.crt"),
        ("@db", "@sql"),
        ("Opaque", "a/b"),
    ];
    slips.extend(
        swaps
            .iter()
            .filter(|(from, _)| line.contains(from) && !line.contains("/*"))
            .map(|(from, to)| line.replacen(from, to, 1)),
    );
    slips
}

/// What the chart renders in each setting, without what the old chart had no counterpart for.
fn behaviour(workspace: &Workspace, chart: &str, settings: &[&str]) -> Vec<Vec<Value>> {
    let of = |setting: &&str| {
        let output = Helm::V3.run(workspace, &format!("template other {chart} --set {setting}")).ok().stdout;
        let is_plan = |manifest: &Value| manifest["data"]["plan.yaml"].is_string();
        let essence = |manifest: Value| {
            if !is_plan(&manifest) {
                // The Jobs and their roles follow from the plan, apart from their scheduling.
                let is_own = manifest["metadata"]["labels"]["app.kubernetes.io/name"] == "hookwright"
                    && manifest["kind"] != "Secret";
                let has_old_job = *setting != "certgen=false";
                return match (is_own, has_old_job) {
                    (true, true) => manifest["spec"]["template"]["spec"]["tolerations"].clone(),
                    (true, false) => Value::Null,
                    (false, _) => manifest,
                };
            }
            let mut plan: Value = serde_json::from_str(text(&manifest["data"]["plan.yaml"])).unwrap();
            // Neither certgen nor genCA restarts a pod.
            for certificate in plan.get_mut("certificates").and_then(Value::as_array_mut).into_iter().flatten() {
                certificate.as_object_mut().unwrap().remove("restart");
            }
            plan
        };
        documents(&output).into_iter().map(essence).filter(|own| !own.is_null()).collect()
    };
    settings.iter().map(of).collect()
}

#[test]
fn prove_catches_each_mutation_of_a_right_conversion_that_is_not_harmless() {
    let number = |name: &str, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let workspace = Workspace::new("mutations");
    let mut mutations = Vec::new();
    for chart @ (name, ..) in &CHARTS {
        write(&workspace, name);
        for file in ["hookwright.yaml", "_secret.yaml"]
            .map(|file| workspace.folder.path().join(name).join("templates").join(file))
        {
            let right = fs::read_to_string(&file).unwrap_or_default();
            for (index, line) in right.lines().enumerate() {
                mutations.extend(slips(line).into_iter().map(|slip| (chart, file.clone(), index, slip)));
            }
        }
    }
    fastrand::Rng::with_seed(number("PROVE_SEED", 0)).shuffle(&mut mutations);
    assert!(mutations.len() >= 100, "{}", mutations.len());
    mutations.truncate(usize::try_from(number("PROVE_MUTATIONS", 3)).unwrap());

    let mut missed = Vec::new();
    let mut harmless = 0;
    for ((name, flags, settings), file, index, slip) in &mutations {
        let right = fs::read_to_string(file).unwrap();
        let lines = right.lines().enumerate().map(|(own, line)| if own == *index { slip } else { line });
        fs::write(file, lines.collect::<Vec<_>>().join("\n")).unwrap();
        let verdict = prove(&workspace, &format!("{name}-old {name} {flags}"));
        let mutant = (verdict.code == Some(0)).then(|| behaviour(&workspace, name, settings));
        fs::write(file, &right).unwrap();
        match mutant {
            None => drop(verdict.exits(1)),
            Some(mutant) if mutant == behaviour(&workspace, name, settings) => harmless += 1,
            Some(_) => missed.push(format!("{name}: {:?} became {slip:?}", right.lines().nth(*index).unwrap())),
        }
    }
    eprintln!("{} mutations, of which {harmless} are harmless", mutations.len());
    assert_eq!(missed, [""; 0]);
}
