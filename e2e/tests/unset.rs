//! An unset or unquoted Helm value, anywhere in a patch or a delete, is refused or changes no more than the plan meant to.
//!
//! Helm renders each variant of a plan, hookwright runs it, and the API server's objects show what it changed.

use std::collections::{BTreeMap, BTreeSet};

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};

use crate::support::{
    Value, World, api, documents,
    helm::{self, Helm, Job},
    items,
};

/// How many variants a run tries, unless `UNSET_VARIANTS` gives another number.
const USUAL_COUNT: usize = 60;

const STAGES: [&str; 7] = [
    "{delete: [{target: cm, selector: 'app=web,tier notin (new)', where: {field: .metadata.labels.version, not: '2.0'}}]}",
    r#"{delete: [{target: cm, all: true, where: [{field: ".metadata.labels['a.example/keep']", exists: false}, {field: .data.mode, not: 'off'}]}]}"#,
    "{patch: [{target: cm, all: true, where: {field: .metadata.labels.version, below: '1.10', matches: '1.*'}, merge: {data: {mode: new}}}]}",
    "{patch: [{target: secret/s, merge: {data: {old: null}, metadata: {labels: {seen: 'yes'}}}}]}",
    "{patch: [{target: svc/s, remove: [.metadata.annotations.old], merge: {spec: {selector: {app: db}, ports: [{port: 80, targetPort: 81}]}}}]}",
    "{phase: cleanup, delete: [cm/a, {target: cm/b, cascade: orphan, where: {field: .data.mode, equals: auto}}]}",
    "{patch: [{target: cm, selector: app, namespace: $NS-other, where: {field: .data.size, equals: 1Mi}, merge: {data: {size: 2Mi}}}]}",
];

/// What a template may have in a value's place. `.Values.unset` is not set.
const WHOLE_VALUES: [&str; 11] = [
    "{{ .Values.unset }}",
    "{{ .Values.unset | quote }}",
    r#""{{ .Values.unset }}""#,
    "{{ .Values.unset | toYaml }}",
    "{{ .Values.unset | toJson | quote }}",
    "{{ .Values.unset | toString }}",
    r#"{{ printf "%s" .Values.unset | quote }}"#,
    "{{ .Values.unset | default dict | toYaml }}",
    "{{ .Values.unset | default list | toYaml }}",
    "{{ .Values.unset | default dict }}",
    r#"{{ .Values.unset | default "" | quote }}"#,
];
const PARTS_OF_A_TEXT: [&str; 3] =
    ["{{ .Values.unset }}", r#"{{ .Values.unset | default "" }}"#, r#"{{ printf "%s" .Values.unset }}"#];

/// Each way to write the value in a template with one mistake in it, and the JSON pointer to the mistake.
fn variants(value: &Value, pointer: &str, indent: &str) -> Vec<(String, String)> {
    let mut own: Vec<_> = WHOLE_VALUES.iter().map(|text| format!(" {text}")).collect();
    if let Some(text) = value.as_str() {
        own.push(format!(" {text}"));
        own.extend(with_a_word_unset(text).map(|text| format!(" {text}")));
    }
    let mut all: Vec<_> = own.into_iter().map(|template| (pointer.to_owned(), template)).collect();

    let keyed = value.as_object().into_iter().flatten().map(|(key, child)| (key.clone(), format!("{key}:"), child));
    let listed = items(value).iter().enumerate().map(|(index, child)| (index.to_string(), "-".into(), child));
    let children: Vec<_> = keyed.chain(listed).collect();
    for (key, head, child) in &children {
        let pointer = format!("{pointer}/{key}");
        let with_line = |line: &str| {
            let lines = children
                .iter()
                .map(|(other, head, child)| if other == key { line.into() } else { format!("{head} {child}") });
            lines.flat_map(|line| ["\n".into(), indent.into(), line]).collect::<String>()
        };
        let below = variants(child, &pointer, &format!("{indent}  "));
        all.extend(below.into_iter().map(|(pointer, template)| (pointer, with_line(&format!("{head}{template}")))));
        if value.is_object() && pointer.contains("/merge/") {
            all.extend(with_a_word_unset(key).map(|key| (pointer.clone(), with_line(&format!("{key}: {child}")))));
        }
    }
    all
}

/// The text in quotes, with one of its words replaced by an unset value.
fn with_a_word_unset(text: &str) -> impl Iterator<Item = String> {
    let pieces: Vec<_> =
        text.as_bytes().chunk_by(|a, b| is_in_word(*a) == is_in_word(*b)).map(String::from_utf8_lossy).collect();
    let words: Vec<_> = (0..pieces.len()).filter(|at| pieces[*at].bytes().all(is_in_word)).collect();
    words
        .into_iter()
        .flat_map(|at| PARTS_OF_A_TEXT.map(|part| (at, part)))
        .map(move |(at, part)| format!("\"{}{part}{}\"", pieces[..at].concat(), pieces[at + 1..].concat()))
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"$-".contains(&byte)
}

fn fixtures(world: &World) -> BTreeMap<String, Value> {
    let mut all = BTreeMap::new();
    for (namespace, name, labels, data) in [
        ("$NS", "a", "app: web, tier: old, version: '1.9'", "mode: auto, size: 1Mi"),
        ("$NS", "b", "app: web, tier: old, version: '2.0'", "mode: 'off', size: ''"),
        ("$NS", "c", "app: web, tier: new, version: '1.10', a.example/keep: ''", "mode: auto"),
        ("$NS", "d", "app: '', version: '0.5'", "mode: '', size: '0'"),
        ("$NS", "e", "tier: old, version: '3'", "mode: 'false'"),
        ("$NS-other", "a", "app: web, version: '1.9'", "mode: auto, size: '1048576'"),
        ("$NS-other", "b", "app: web", "mode: auto, size: ''"),
    ] {
        let object = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{{labels}}}}}, data: {{{data}}}}}"
        );
        all.insert(format!("{namespace}/configmaps/{name}"), object);
    }
    let metadata = "metadata: {name: s, labels: {a: b}, annotations: {old: a, other: b}}";
    let spec = "{clusterIP: None, selector: {app: web, tier: old}, ports: [{name: a, port: 80}, {name: b, port: 90}]}";
    all.insert(
        "$NS/secrets/s".into(),
        format!("{{apiVersion: v1, kind: Secret, {metadata}, data: {{old: YQ==, other: YQ==}}}}"),
    );
    all.insert("$NS/services/s".into(), format!("{{apiVersion: v1, kind: Service, {metadata}, spec: {spec}}}"));
    all.into_iter()
        .map(|(path, object)| (world.fill(&format!("/api/v1/namespaces/{path}")), documents(&object).remove(0)))
        .collect()
}

/// Every scalar of the object, by its JSON pointer.
fn leaves(value: &Value, pointer: &str, found: &mut BTreeMap<String, Value>) {
    let is_kept_by_the_server =
        |key: &str| ["managedFields", "resourceVersion", "uid", "creationTimestamp"].contains(&key);
    match value {
        Value::Object(map) => {
            for (key, child) in map.iter().filter(|(key, _)| !is_kept_by_the_server(key)) {
                leaves(child, &format!("{pointer}/{key}"), found);
            }
        }
        Value::Array(list) => {
            for (index, item) in list.iter().enumerate() {
                leaves(item, &format!("{pointer}/{index}"), found);
            }
        }
        _ => drop(found.insert(pointer.into(), value.clone())),
    }
}

struct Trial {
    world: World,
    objects: BTreeMap<String, Value>,
    original: BTreeMap<String, Value>,
}

impl Trial {
    fn new() -> Self {
        let world = World::new("unset");
        world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}");
        let render = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" (include "plan" . | fromYaml)) }}"#;
        let values = "hookwright: {jobs: {cleanup: {enabled: true}}}";
        helm::parent(&world, "app", &[("templates/plan.yaml", render), ("values.yaml", values)]);
        let mut trial = Self { objects: fixtures(&world), world, original: BTreeMap::new() };
        trial.objects.keys().for_each(|path| trial.restore(path));
        trial.original = trial.fields();
        trial
    }

    fn restore(&self, path: &str) {
        self.world.delete(path);
        api::must("POST", path.rsplit_once('/').unwrap().0, api::JSON, &self.objects[path]);
    }

    fn fields(&self) -> BTreeMap<String, Value> {
        let mut found = BTreeMap::new();
        self.objects.keys().for_each(|path| leaves(&self.world.get(path), path, &mut found));
        found
    }

    /// Renders and runs a stage. Returns the fields that changed, each with its phase, and the log.
    fn changes(&self, stage: &str) -> (BTreeSet<String>, String) {
        let world = &self.world;
        world.file(
            "app/templates/_plan.tpl",
            &format!("{{{{ define \"plan\" }}}}\nname: app\nstages:\n-{stage}\n{{{{ end }}}}"),
        );
        let rendered = Helm::V4.run(world, "template app app");
        let (manifests, mut changed, mut log) = (documents(&rendered.stdout), BTreeSet::new(), rendered.stderr);
        for job in Job::all(&manifests).iter().filter(|job| !job.is_rollback() && job.phase() != "validate") {
            let ended = world.hookwright(&format!("run --timeout 30s --phase {}", job.phase()), &job.mount(world));
            // The API server drops the connection if a list's merge key is a map, so such a patch ends at the deadline.
            assert!([0, 2, 3, 4].map(Some).contains(&ended.code), "{stage}\n{}", ended.all());
            log += &ended.stderr;
            let now = self.fields();
            let differing: Vec<_> =
                self.original.keys().chain(now.keys()).filter(|key| self.original.get(*key) != now.get(*key)).collect();
            changed.extend(differing.iter().map(|field| format!("{}: {field}", job.phase())));
            self.objects
                .keys()
                .filter(|path| differing.iter().any(|field| field.starts_with(*path)))
                .for_each(|path| self.restore(path));
        }
        (changed, log)
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn an_unset_or_unquoted_value_is_refused_or_changes_nothing_more() {
    let trial = Trial::new();
    let mut pending = Vec::new();
    for stage in STAGES.map(|stage| documents(stage).remove(0)) {
        let (meant, log) = trial.changes(&format!(" {stage}"));
        assert!(!meant.is_empty(), "{stage} changes nothing: {log}");
        pending.extend(variants(&stage, "", "  ").into_iter().map(|variant| (variant, meant.clone())));
    }
    let count = std::env::var("UNSET_VARIANTS").map_or(USUAL_COUNT, |count| count.parse().unwrap()).min(pending.len());
    eprintln!("trying {count} of {} variants", pending.len());

    let (mut random, mut widened) = (TestRng::from_seed(RngAlgorithm::ChaCha, &[23; 32]), Vec::new());
    for _ in 0..count {
        let ((pointer, template), meant) = pending.swap_remove(random.random_range(0..pending.len()));
        let (changed, log) = trial.changes(&template);
        // An empty `namespace` has always meant the plan's, so it gets only a warning.
        let is_announced = pointer.ends_with("/namespace") && log.contains("acts in the plan's namespace");
        if let Some(field) = changed.difference(&meant).next().filter(|_| !is_announced) {
            widened.push(format!("{pointer} changes {field}:{template}"));
        }
    }
    assert!(widened.is_empty(), "{} variants widen a change:\n{}", widened.len(), widened.join("\n"));
}
