//! What the consumer of someone else's chart uses: `hookwright.upgradeCRDs`, `--crds`, and `init` on a wrapper.

use crate::support::{
    Workspace,
    conversion::{assert_has, certgen_chart, init, plain_chart},
    documents,
    helm::{self, Helm},
    json,
    manifests::{config_map, crd},
    process, text,
};

fn named(plural: &str, fields: &str) -> String {
    crd(fields).replace("widgets", plural).replace("Widget", &plural.to_uppercase())
}

fn applied_crds(workspace: &Workspace, rendered: &str) -> Vec<String> {
    let crds = documents(&workspace.hookwright("crds", rendered).ok().stdout);
    crds.iter().map(|crd| text(&crd["spec"]["names"]["plural"]).to_owned()).collect()
}

#[test]
fn one_line_upgrades_the_crds_of_every_enabled_dependency_at_any_depth() {
    let workspace = Workspace::new("wrapper");
    let line = r#"{{ include "hookwright.upgradeCRDs" . }}"#;
    helm::parent(&workspace, "wrapper", &[("templates/crds.yaml", line), ("crds/own.yml", &named("own", ""))]);
    let dependencies = "[{name: hookwright, version: '*', alias: hooks}, {name: packed, version: 1.0.0},
                         {name: packed, version: 1.0.0, alias: twice}, {name: optional, version: 1.0.0, condition: optional.enabled}]";
    workspace.file(
        "wrapper/Chart.yaml",
        &format!("{{apiVersion: v2, name: wrapper, version: 1.0.0, dependencies: {dependencies}}}"),
    );
    let several = format!(
        "{}---\n{}\n---\n{{kind: List, apiVersion: v1, items: [{}]}}",
        named("a", ""),
        config_map("other"),
        named("b", "")
    );
    plain_chart(&workspace, "packed", &[("crds/sub/several.yaml", &several), ("crds/README.md", "text")]);
    plain_chart(&workspace, "packed/charts/inner", &[("crds/c.yaml", &named("c", ""))]);
    workspace.tool(&Helm::V3.program(), "package packed --destination wrapper/charts").ok();
    plain_chart(
        &workspace,
        "wrapper/charts/optional",
        &[("crds/d.yaml", &named("d", "")), ("values.yaml", "enabled: false")],
    );
    for helm in Helm::BOTH {
        let render = |flags: &str| helm.run(&workspace, &format!("template app wrapper {flags}"));
        assert_eq!(applied_crds(&workspace, &render("").ok().stdout), ["a", "b", "c", "own"]);
        assert_eq!(
            applied_crds(&workspace, &render("--set optional.enabled=true").ok().stdout),
            ["a", "b", "c", "d", "own"]
        );
        assert_eq!(render("--set hooks.skipCRDs=true").ok().stdout.trim(), "");
    }
    workspace.file("wrapper/crds/c.yaml", &named("c", "added: {type: string}"));
    Helm::V4
        .run(&workspace, "template app wrapper")
        .exits(1)
        .says("crds/c.yaml and charts/packed/charts/inner/crds/c.yaml have different versions");
    let excluded =
        Helm::V4.run(&workspace, "template app wrapper --set hooks.overrides.crds.exclude={c.$GROUP}").ok().stdout;
    assert_eq!(applied_crds(&workspace, &excluded), ["a", "b", "own"]);
    helm::assert_least_rights(&workspace, &documents(&excluded), "");
    let none = Helm::V4.run(&workspace, "template app wrapper --set hooks.overrides.crds.exclude={$GROUP}").ok().stdout;
    assert!(!none.contains("kind: Job"));
    workspace.hookwright("validate", &none).ok();
}

#[test]
fn the_one_line_also_takes_a_plan_and_default_values() {
    let workspace = Workspace::new("wrapper-with-plan");
    let line = r#"{{ include "hookwright.upgradeCRDs" (dict "root" . "plan" (dict "crds" (dict "migrate" true))
        "values" (dict "priorityClassName" "urgent")) }}"#;
    helm::parent(&workspace, "wrapper", &[("templates/crds.yaml", line), ("crds/own.yml", &named("own", ""))]);
    for helm in Helm::BOTH {
        let rendered = helm.run(&workspace, "template app wrapper").ok().stdout;
        assert_eq!(applied_crds(&workspace, &rendered), ["own"]);
        let jobs = documents(&rendered).into_iter().filter(|object| object["kind"] == "Job");
        let classes: Vec<_> = jobs.map(|job| job["spec"]["template"]["spec"]["priorityClassName"].clone()).collect();
        assert_eq!(classes, ["urgent"; 4], "a migration needs both Jobs, and each has another for a rollback");
    }
}

#[test]
fn no_crd_is_lost_from_what_helm_show_crds_prints() {
    let workspace = Workspace::new("show-crds");
    let block = |plural: &str| {
        let fields = documents(&workspace.fill(&named(plural, ""))).remove(0);
        let line = |key: &str| format!("{key}: {}\n", fields[key]);
        ["kind", "apiVersion", "metadata", "spec"].map(line).concat()
    };
    let json = documents(&workspace.fill(&named("d", ""))).remove(0);
    let files = [
        ("crds/a.yaml", block("a")),
        ("crds/b.yaml", format!("# a comment\r\n{}", block("b").replace('\n', "\r\n").trim_end())),
        ("crds/c.yaml", format!("---\n{}", block("c"))),
        ("crds/d.json", format!("{json:#}")),
        ("crds/e.yaml", block("e")),
    ];
    plain_chart(&workspace, "shop", &files.each_ref().map(|(path, content)| (*path, content.as_str())));
    let run = |arguments: &str, input: &str| process::start(&mut workspace.hookwright_command(arguments), input).wait();
    let printed = Helm::BOTH.map(|helm| workspace.tool(&helm.program(), "show crds shop").ok().stdout);
    let without_separators = files.iter().map(|(_, content)| content.clone() + "\n").collect::<String>();
    for (path, input) in
        printed.iter().chain([&without_separators]).map(|input| ("-", input.as_str())).chain([("shop/crds", "")])
    {
        let roles = run(&format!("rbac --service-account a/a -o json --crds {path}"), input).ok().json();
        let expected = ["a", "b", "c", "d", "e"].map(|plural| workspace.fill(&format!("{plural}.$GROUP")));
        assert_has(&roles, &json!(expected).to_string());
    }
    run("validate --crds -", "").exits(2).says("standard input: it holds no CRD");
    run("validate --crds -", &config_map("a"))
        .exits(2)
        .says("is not a CustomResourceDefinition")
        .says("it holds no CRD");
    run("validate --crds -", &block("a").replace("CustomResourceDefinition", "CustomResourceDefinitions"))
        .exits(2)
        .never_says("left to Helm");
    run("validate --crds - -f -", "").exits(2).says("it is named twice");
}

#[test]
fn from_what_helm_prints_only_the_crds_of_enabled_crd_folders_are_taken() {
    let workspace = Workspace::new("piped");
    let policy = "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicy\nmetadata: {name: a}\n";
    let generated = format!(
        "---\n# Source: upstream/templates/crd.yaml\n{}---\n# Source: upstream/templates/policy.yaml\n{policy}",
        named("a", "")
    );
    let templated = format!("{}---\n{}", named("templated", ""), config_map("a")).replace("}}", "} }");
    plain_chart(&workspace, "shop", &[("crds/a.yaml", &generated), ("templates/all.yaml", &templated)]);
    let shared = |fields: &str| format!("---\n{}", named("shared", fields));
    plain_chart(&workspace, "shop/charts/one", &[("crds/shared.yaml", &shared(""))]);
    plain_chart(
        &workspace,
        "shop/charts/two",
        &[("crds/shared.yaml", &shared("")), ("crds/z.yaml", &format!("---\n{}", named("z", "")))],
    );
    let dependencies = "[{name: one, version: 1.0.0}, {name: two, version: 1.0.0, condition: two.enabled}]";
    workspace.file(
        "shop/Chart.yaml",
        &format!("{{apiVersion: v2, name: shop, version: 1.0.0, dependencies: {dependencies}}}"),
    );
    let piped = |flags: &str, input: &str| {
        let arguments = format!("rbac --service-account a/a -o json --phase pre --crds - {flags}");
        process::start(&mut workspace.hookwright_command(&arguments), input).wait()
    };
    let taken = |flags: &str, input: &str| {
        let roles = piped(flags, input).ok().stdout;
        let is_taken = |plural: &&str| roles.contains(&workspace.fill(&format!("\"{plural}.$GROUP\"")));
        ["a", "shared", "templated", "z"].into_iter().filter(is_taken).collect::<Vec<_>>().join(" ")
    };
    let render = |helm: Helm, flags: &str| helm.run(&workspace, &format!("template app shop {flags}")).ok().stdout;
    let notice = "Pulled: registry.example/shop:1.0.0\nDigest: sha256:0a\n";
    for helm in Helm::BOTH {
        let (rendered, shown) =
            (render(helm, "--include-crds"), workspace.tool(&helm.program(), "show crds shop").ok().stdout);
        for input in [&rendered, &shown] {
            for input in [
                input.clone(),
                format!("{notice}{input}"),
                format!("# Saved.\n \n{notice}{input}").replace('\n', "\r\n"),
            ] {
                assert_eq!(taken("", &input), "a shared z", "{input}");
            }
        }
        assert_eq!(taken("", &render(helm, "--include-crds --set two.enabled=false")), "a shared");
        piped("", &render(helm, "")).exits(2).says("only what --include-crds adds counts");
    }
    // A chart of only templated CRDs prints what a chart with that rendering under crds/ shows, but for the last line.
    plain_chart(&workspace, "templated", &[("templates/a.yaml", &named("a", "").replace("}}", "} }"))]);
    for helm in Helm::BOTH {
        let rendered = helm.run(&workspace, "template app templated --include-crds").ok().stdout;
        piped("", &rendered).exits(2).says("templates/a.yaml is a template");
        plain_chart(&workspace, "copied", &[("crds/a.yaml", &rendered)]);
        assert_eq!(taken("", &workspace.tool(&helm.program(), "show crds copied").ok().stdout), "a");
        assert_eq!(taken("", &helm.run(&workspace, "template app copied --include-crds").ok().stdout), "a");
        workspace.hookwright("validate --crds copied/crds/a.yaml", "").ok();
    }

    workspace.file("shop/charts/two/crds/shared.yaml", &shared("added: {type: string}"));
    let rendered = render(Helm::V4, "--include-crds");
    piped("", &rendered)
        .exits(2)
        .says("charts/one/crds/shared.yaml:2")
        .says("charts/two/crds/shared.yaml:2")
        .says("different editions");
    assert_eq!(taken("--exclude-crds shared.$GROUP", &rendered), "a z");
    assert_eq!(taken("--exclude-crds $GROUP", &rendered), "");
    piped("--exclude-crds shared.$GROUP,misspelt.example", &rendered)
        .ok()
        .says("misspelt.example is excluded, but no CRD");
}

#[test]
fn init_on_a_wrapper_turns_off_the_dependencys_own_work_through_its_values() {
    let workspace = Workspace::new("wrapper-init");
    plain_chart(&workspace, "wrapper", &[("values.yaml", "operator:\n  # Ours.\n  tolerations: [{key: ours}]\n")]);
    certgen_chart(&workspace, "wrapper/charts/operator");
    let secret = "{{- if not .Values.existingSecret }}
{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }}-db}, stringData: {password: {{ .Values.password | default (randAlphaNum 12) | quote }} }}
{{- end }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {secret: {{ tpl .Values.existingSecret . | default (print .Release.Name `-db`) }} }}";
    plain_chart(
        &workspace,
        "wrapper/charts/db",
        &[("templates/a.yaml", secret), ("values.yaml", "{existingSecret: '', password: ''}")],
    );
    let fixed = "{apiVersion: v1, kind: Secret, metadata: {name: fixed}, stringData: {a: {{ uuidv4 }} }}";
    plain_chart(&workspace, "wrapper/charts/fixed", &[("templates/a.yaml", fixed)]);
    workspace.tool("cp", "-r wrapper/charts before").ok();

    let summary = init(Helm::V3, &workspace, "wrapper --write -o json").ok().json();
    workspace.tool("diff", "-r --exclude hookwright before wrapper/charts").ok();
    assert_has(&summary["leftAlone"], "secret/fixed (charts/fixed/templates/a.yaml): that is in a dependency");
    let values = std::fs::read_to_string(workspace.folder.path().join("wrapper/values.yaml")).unwrap();
    assert!(values.contains("# Ours."), "{values}");
    let values = documents(&values).remove(0);
    assert_eq!(
        [&values["operator"]["certgen"], &values["db"]["existingSecret"]],
        [&json!(false), &json!("{{ .Release.Name }}-db")],
        "{summary:#}"
    );

    let rendered = Helm::V4.run(&workspace, "template other wrapper").ok().stdout;
    assert!(
        rendered.contains(r#""secret": "other-tls""#)
            && rendered.contains(r#""secret": "other-db""#)
            && !rendered.contains("name: certgen")
    );
    assert_eq!(applied_crds(&workspace, &rendered), ["widgets"]);
    let own = Helm::V4.run(&workspace, "template other wrapper --set db.existingSecret=mine").ok().stdout;
    assert!(!own.contains("other-db"));
}
