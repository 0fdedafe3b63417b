//! The binary, where no cluster is needed.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use std::{fmt::Write as _, fs, io::Write, process::Command};

use flate2::{Compression, write::GzEncoder};
use serde_json::Value;
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, content) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        Self(folder)
    }

    /// Runs a shell line, in which `hw` is the binary, with no kubeconfig in reach.
    #[track_caller]
    fn run(&self, line: &str, code: i32) -> String {
        let script = format!("ulimit -d 262144; hw() {{ \"$BINARY\" \"$@\"; }}; {line}");
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &script]).current_dir(&self.0).env_clear().env("HOME", self.0.path());
        let output = command.env("BINARY", env!("CARGO_BIN_EXE_hookwright")).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}\n{text:.2000}");
        text
    }

    #[track_caller]
    fn refuses(&self, line: &str, expected: &str) -> String {
        let text = self.run(line, 2);
        assert!(text.contains(expected), "{line}\n{text:.2000}");
        text
    }
}

fn crd(plural: &str, fields: usize) -> String {
    let mut text = format!(
        "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: {plural}.a.example}}\nspec:\n  group: a.example\n  \
         scope: Cluster\n  names: {{kind: K{plural}, plural: {plural}}}\n  versions:\n  - name: v1\n    served: true\n    storage: true\n    \
         schema:\n      openAPIV3Schema:\n        properties:\n"
    );
    for field in 0..fields {
        writeln!(
            text,
            "          f{field}:\n            type: string\n            description: {}",
            "some words ".repeat(21)
        )
        .unwrap();
    }
    text
}

#[test]
fn a_plan_comes_from_a_file_standard_input_or_the_environment() {
    let crd = crd("things", 1);
    let folder = Folder::with(&[("sub/plan.yaml", b"crds: {paths: [defs]}"), ("sub/defs/a.yaml", crd.as_bytes())]);
    assert!(
        folder.run("hw crds -f sub/plan.yaml", 0).contains("name: things.a.example"),
        "paths start from the plan's folder"
    );
    assert!(folder.run("echo 'crds: {paths: [sub/defs]}' | hw crds -f -", 0).contains("things.a.example"));
    assert!(folder.run("export HOOKWRIGHT_PLAN='crds: {paths: [sub/defs]}'; hw validate", 0).contains("valid"));
    assert!(folder.run("hw crds", 0).contains("clusterspiffeids.spire.spiffe.io"));
    folder.refuses("hw validate", "none was given");
    folder.refuses("hw run -f absent.yaml", "absent.yaml: cannot be read");
    folder.refuses("hw run -f - </dev/null", "the plan is empty");
    folder.refuses("hw run --phase during", "possible values: pre, post, all");
}

#[test]
fn only_the_certgen_commands_exit_1_on_a_bad_argument() {
    let folder = Folder::with(&[]);
    for (line, code) in
        [("diff -n patch --bogus", 2), ("wait create --bogus", 2), ("-n a patch --bogus", 1), ("create", 1)]
    {
        folder.run(&format!("hw {line}"), code);
    }
}

#[test]
fn results_and_logs_can_be_json() {
    let folder = Folder::with(&[("plan.yaml", b"name: a\n\"bad\\u001b\\nkey\": 1")]);
    let version: Value = serde_json::from_str(&folder.run("hw version -o json", 0)).unwrap();
    assert_eq!(version["version"], env!("CARGO_PKG_VERSION"));
    let schema: Value = serde_json::from_str(&folder.run("hw schema", 0)).unwrap();
    assert!(schema["properties"]["stages"].is_object());
    let result: Value = serde_json::from_str(&folder.run("hw validate -f plan.yaml -o json 2>/dev/null", 2)).unwrap();
    assert_eq!(result["failure"]["findings"][0]["object"], "plan.yaml:2");
    let log: Value = serde_json::from_str(&folder.run("hw validate -f plan.yaml --log-format json", 2)).unwrap();
    assert_eq!(log["level"], "error");
    let plain = folder.run("hw validate -f plan.yaml", 2);
    assert!(plain.lines().count() == 1 && !plain.contains('\u{1b}'), "{plain}");
}

#[test]
fn a_missing_or_broken_kubeconfig_is_never_passed_over_or_quoted() {
    let plugin = "{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}], clusters: [{name: a, cluster: {server: 'http://127.0.0.1:1'}}],
        users: [{name: a, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: /bin/sh, args: [-c, 'echo hunter2; exit 7'], interactiveMode: Never}}}]}";
    let folder = Folder::with(&[
        ("broken", b"users:\n- name: a\n  user: {token: hunter2\n"),
        ("plugin", plugin.as_bytes()),
        ("cut", b"\xff\xfea\0b"),
    ]);
    for (line, expected) in [
        ("hw run --kubeconfig absent", "kubeconfig absent: cannot be read"),
        (
            "export KUBECONFIG=absent KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=1; hw run",
            "kubeconfig absent: cannot be read",
        ),
        ("hw run --kubeconfig broken", "is not a valid kubeconfig at line"),
        ("hw run --kubeconfig cut", "kubeconfig cut: cannot be read: it is neither UTF-8 nor UTF-16"),
        ("hw run --kubeconfig plugin --context other", "other"),
        ("hw run --kubeconfig plugin", "the credential plugin failed with exit status: 7"),
    ] {
        assert!(!folder.refuses(&format!("{line} --log-level trace"), expected).contains("hunter2"));
    }
}

#[test]
fn a_missing_class_name_is_only_a_warning() {
    let plan = b"stages: [{apply: [{apiVersion: spire.spiffe.io/v1alpha1, kind: ClusterSPIFFEID, metadata: {name: a}, spec: {spiffeIDTemplate: 'spiffe://a/b'}}]}]";
    assert!(
        Folder::with(&[("plan.yaml", plan)])
            .run("hw validate -f plan.yaml", 0)
            .contains("plan.yaml:1: a has no className")
    );
}

#[test]
fn input_past_a_limit_is_refused_within_256_mib() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&vec![b' '; 1 << 20]).unwrap();
    let bomb = encoder.finish().unwrap().repeat(1_024);
    let mut laughs = String::from("a0: &a0 {a: {a: {a: x}}}\n");
    for level in 1..12 {
        writeln!(laughs, "a{level}: &a{level} [{}]", format!("*a{}, ", level - 1).repeat(9)).unwrap();
    }
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(1_000));
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let many = format!("[{}]", "{a: {a: {a: {}}}},".repeat(60_000));
    let merges: String = (1..14)
        .map(|n| format!("a{n}: &a{n} {{<<: [{}]}}\n", format!("*a{}, ", n - 1).repeat(9)))
        .collect::<Vec<_>>()
        .concat();
    let merges = format!("a0: &a0 {{k: 1}}\n{merges}");
    let aliased = |n, aliases| {
        format!("{}x: &a {}\ny: [{}]\n", crd(&format!("p{n}"), 0), "x".repeat(10_000), "*a,".repeat(aliases))
    };
    let (one, several) = (aliased(0, 400), (0..23).map(|n| aliased(n, 299)).collect::<String>());
    let long = format!("[{}]", "a,".repeat(300_000));
    let cases = [
        ("bomb.yaml.gz", bomb.as_slice(), "64 MiB for one file"),
        ("laughs.yaml", laughs.as_bytes(), "may have under anchors"),
        ("merges.yaml", merges.as_bytes(), "may have under anchors"),
        ("wide.yaml", wide.as_bytes(), "MiB of text in one document"),
        ("deep.yaml", deep.as_bytes(), "levels of nesting"),
        ("many.yaml", many.as_bytes(), "maps in one document"),
        ("long.yaml", long.as_bytes(), "nodes in one document"),
        ("one.yaml", one.as_bytes(), "the API server's limit of 3 MiB"),
        ("several.yaml", several.as_bytes(), "64 MiB of manifests"),
    ];
    for (name, content, expected) in cases {
        let text = Folder::with(&[(name, content)])
            .refuses(&format!("echo 'crds: {{paths: [{name}]}}' | hw validate -f -"), expected);
        assert!(text.contains(name), "{text}");
    }
    Folder::with(&[]).refuses("hw validate -f /dev/zero", "64 MiB for one file");
}

#[test]
fn several_packed_files_past_the_limit_are_refused_within_256_mib() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&vec![b' '; 1 << 20]).unwrap();
    let bomb = encoder.finish().unwrap().repeat(200);
    let folder = Folder::with(&["a.yaml.gz", "b.yaml.gz", "c.yaml.gz"].map(|name| (name, bomb.as_slice())));
    folder.refuses("echo 'crds: {paths: [.]}' | hw validate -f -", "64 MiB for one file");
}

#[test]
fn ten_times_the_prometheus_crds_load_within_256_mib() {
    let all: Vec<_> = (0..100).map(|n| crd(&format!("p{n}"), 1_540)).collect();
    let all = all.concat();
    assert!(all.len() > 45_000_000, "{}", all.len());
    Folder::with(&[("all.yaml", all.as_bytes())]).run("echo 'crds: {paths: [all.yaml]}' | hw validate -f -", 0);
}

#[test]
fn a_failed_write_to_standard_output_is_an_error() {
    let folder = Folder::with(&[]);
    for command in ["crds", "version", "schema -o json", "rbac --service-account a/b"] {
        assert!(folder.run(&format!("hw {command} >/dev/full"), 3).contains("standard output: No space left"));
    }
    folder.run("hw --help >/dev/full", 3);
}

#[test]
fn a_reader_that_stalls_stops_neither_the_deadline_nor_a_signal() {
    // Each of these gets a warning, and all of them fill a pipe.
    let noisy = "{apiVersion: v1, kind: ConfigMap, metadata: {name: n#}, data: {a: '{{ .Values.a }}'}}";
    let noisy: Vec<_> = (0..2_000).map(|n| noisy.replace('#', &n.to_string())).collect();
    let (plan, crds) = (format!("stages: [{{apply: [{}]}}]", noisy.join(",\n")), crd("things", 1_000));
    let folder = Folder::with(&[
        ("noisy.yaml", plan.as_bytes()),
        ("crds.yaml", crds.as_bytes()),
        ("large.yaml", b"crds: {paths: [crds.yaml]}"),
    ]);
    // The shell holds the pipe open, and never reads it.
    folder.run("mkfifo pipe", 0);
    let stalled = |line: &str, code| folder.run(&format!("exec 3<>pipe; {line}"), code);
    assert!(stalled("hw crds -f large.yaml --timeout 2s >pipe", 4).contains("standard output"));
    stalled("hw validate -f noisy.yaml --timeout 5s 2>pipe", 0);
    let until_it_writes = "head -c 1 <&3 >/dev/null";
    stalled(&format!("\"$BINARY\" crds -f large.yaml >pipe 2>&1 & {until_it_writes}; kill $!; wait $!"), 143);
}

#[test]
fn colour_goes_only_to_a_terminal_and_never_under_no_color() {
    let folder = Folder::with(&[]);
    let on_terminal = |variables: &str| {
        folder.run(&format!("{variables} /usr/bin/script -qec '\"$BINARY\" validate -f absent' /dev/null"), 2)
    };
    assert!(on_terminal("").contains("\x1b[31mERROR\x1b[0m"));
    assert!(on_terminal("NO_COLOR=").contains('\x1b'));
    for plain in [on_terminal("NO_COLOR=1"), on_terminal("TERM=dumb"), folder.run("hw validate -f absent", 2)] {
        assert!(plain.contains("ERROR") && !plain.contains('\x1b'), "{plain}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = b". ./completion; COMP_WORDS=(hookwright \"$@\"); COMP_CWORD=$#; \
                   _hookwright hookwright \"${COMP_WORDS[-1]}\" \"${COMP_WORDS[-2]}\"; echo \"${COMPREPLY[@]}\"";
    let folder = Folder::with(&[("complete", script)]);
    assert_eq!(folder.run("hw completion bash >completion; /bin/bash complete sta", 0), "status\n");
    assert_eq!(folder.run("/bin/bash complete status --exp", 0), "--expires-within\n");
    assert!(folder.run("hw completion zsh; hw completion fish", 0).contains("complete -c hookwright"));
}
