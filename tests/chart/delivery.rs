//! How a plan and its files reach a Job: readable in a diff, unchanged to the byte, and under a digest.

use std::fs;

use crate::support::{
    Value, Workspace,
    helm::{self, Helm, Job},
    items,
    process::Ended,
    text,
    values::WITH_FILES,
};

/// Runs `validate` on the mounted files, with the digests in the Job's arguments.
fn validate(workspace: &Workspace, job: &Job) -> Ended {
    let arguments = items(&job.pod["containers"][0]["args"]).iter().map(text);
    let digests: Vec<_> = arguments.filter(|argument| argument.contains("digest=")).collect();
    workspace.hookwright(&format!("validate -f plan.yaml {}", digests.join(" ")), "")
}

fn chart(name: &str, plan: &str) -> Workspace {
    let workspace = Workspace::new(name);
    helm::parent(&workspace, "app", &[("values.yaml", &format!("plan: {plan}")), ("templates/plan.yaml", WITH_FILES)]);
    workspace
}

fn pre_job(manifests: &[Value]) -> Job<'_> {
    Job::all(manifests).into_iter().find(|job| job.phase() == "pre").unwrap()
}

#[test]
fn a_job_refuses_each_file_that_is_not_the_one_rendered_with_it() {
    let workspace = chart(
        "digests",
        "{secrets: [{secret: a, keys: {a: {given: one}, b: {text: two}}}], stages: [{apply: [files]}]}",
    );
    workspace.file("app/files/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    workspace.file("app/files/b.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: b}}");
    let manifests = Helm::V4.template(&workspace, "app app");
    let job = pre_job(&manifests);
    let sources = items(&job.pod["volumes"][0]["projected"]["sources"]).iter();
    let listed =
        sources.flat_map(|source| source.as_object().unwrap().values()).flat_map(|source| items(&source["items"]));
    let paths: Vec<_> = listed.map(|item| workspace.folder.path().join(text(&item["path"]))).collect();
    assert_eq!(paths.len(), 6, "{paths:?}");
    for path in paths {
        job.mount(&workspace);
        validate(&workspace, &job).ok();
        fs::write(&path, fs::read_to_string(&path).unwrap() + "\n").unwrap();
        validate(&workspace, &job).exits(3).says("it is not what was rendered with this Job");
    }
}

#[test]
fn any_text_reaches_the_job_unchanged_and_in_short_lines() {
    const ENDS: [&str; 7] = ["\n", "\n", "\n\n", "\n  \n", " \t\n", "\r\n", "\n\n\n"];
    const WORDS: [&str; 12] =
        ["a", "é", " ", "\t", "\\n", "\\", "\"", "'", "$(A)", "{{ a }}", "<no value>", "\u{feff}"];
    let workspace = chart("blocks", "{stages: [{apply: [files]}]}");
    let mut rng = fastrand::Rng::with_seed(33);
    let mut file = |number: usize| {
        // Half of the files have only what a block of YAML can hold.
        let (ends, words) = if number.is_multiple_of(2) { (&ENDS[..5], &WORDS[..10]) } else { (&ENDS[..], &WORDS[..]) };
        let mut comments = || -> String {
            let line = |_| {
                format!(
                    "{}# {}{}",
                    " ".repeat(rng.usize(..3)),
                    words[rng.usize(..words.len())],
                    ends[rng.usize(..ends.len())]
                )
            };
            (0..40).map(line).collect()
        };
        let text = format!(
            "{}---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a{number}}}}}\n{}",
            comments(),
            comments()
        );
        (format!("files/{number}.yaml"), if number.is_multiple_of(3) { text.trim_end().into() } else { text })
    };
    let files: Vec<(String, String)> = (0..24).map(&mut file).collect();
    for (path, content) in &files {
        workspace.file(&format!("app/{path}"), content);
    }
    for helm in Helm::BOTH {
        let output = helm.run(&workspace, "template app app").ok().stdout;
        let of_files = output.lines().filter(|line| line.contains("# "));
        assert!(of_files.map(str::len).max().unwrap() < 100);
        let manifests = crate::support::documents(&output);
        pre_job(&manifests).mount(&workspace);
        for (path, content) in &files {
            assert_eq!(fs::read_to_string(workspace.folder.path().join(path)).unwrap(), *content, "{path}");
        }
        validate(&workspace, &pre_job(&manifests)).ok();
    }
}
