//! Several copies of hookwright's chart in one release.

use std::{collections::BTreeSet, fs};

use crate::support::{
    Workspace, app,
    helm::{self, Helm, Job},
    text, umbrella,
};

const PLAN: &str = "{name: app, prune: true, certificates: [{secret: ALIAS, isCA: true, duration: 30d}],
    stages: [{apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: ALIAS}}]}]}";

#[test]
fn each_alias_has_its_own_objects_and_inventory_whatever_its_name() {
    let workspace = Workspace::new("aliases");
    let long = "a-dependency-whose-alias-is-longer-than-any-prefix";
    umbrella::write(
        &workspace,
        &["left", "Right_1", &format!("{long}-1"), &format!("{long}-2")],
        &PLAN.replace("ALIAS", "a"),
    );
    for helm in Helm::BOTH {
        let manifests = helm.template(&workspace, "shop top");
        let id = |it: &crate::support::Value| [&it["kind"], &it["metadata"]["name"]].map(|part| text(part).to_owned());
        assert_eq!(manifests.iter().map(id).collect::<BTreeSet<_>>().len(), manifests.len());
        let jobs = Job::all(&manifests);
        assert!(
            jobs.iter().all(|job| job.name.len() <= 63)
                && jobs.iter().any(|job| job.name.starts_with("shop-left-hookwright-"))
        );
        let inventories =
            jobs.iter().flat_map(Job::grants).filter(|grant| grant[3].ends_with("-inventory") && grant[4] == "create");
        let names: BTreeSet<_> = inventories.map(|grant| grant[3].clone()).collect();
        assert!(names.len() == 4 && names.contains("app.right-1-hookwright-inventory"), "{names:?}");
    }
    let direct = Helm::V4.template(&workspace, "shop top/charts/app");
    assert_eq!(Job::all(&direct).iter().filter(|job| job.name == "shop-hookwright-pre").count(), 1);
}

#[test]
fn copies_that_would_share_a_name_or_differ_in_their_templates_fail_to_render() {
    let workspace = Workspace::new("copies");
    umbrella::write(&workspace, &["left", "right"], PLAN);
    app::piped(&workspace, "top", "validate").ok();
    for helm in Helm::BOTH {
        let same = "--set left.hookwright.fullnameOverride=same,right.hookwright.fullnameOverride=same";
        helm.run(&workspace, &format!("template top {same}")).exits(1).says("would both name their objects same-*");
    }

    // Helm keeps the named templates of the outer copy, and either copy may be the other version.
    for other in ["top/charts/hookwright", "top/charts/app/charts/hookwright"] {
        helm::parent(&workspace, "top", &[]);
        umbrella::write(&workspace, &["left"], PLAN);
        let folder = workspace.folder.path().join(other);
        let edition = fs::read_to_string(folder.join("edition")).unwrap();
        for file in ["edition", "templates/_tables.tpl"].map(|file| folder.join(file)) {
            fs::write(&file, fs::read_to_string(&file).unwrap().replace(edition.trim(), "another-edition")).unwrap();
        }
        for helm in Helm::BOTH {
            helm.run(&workspace, "template top").exits(1).says("they must be the same version");
        }
    }
}

#[test]
fn validate_refuses_two_objects_of_one_name() {
    let workspace = Workspace::new("twins");
    let object = |annotations: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a, annotations: {{{annotations}}}}}}}")
    };
    for (one, other, code) in [
        ("", "", 2),
        ("helm.sh/hook: 'pre-install,pre-upgrade'", "helm.sh/hook: pre-upgrade", 2),
        ("helm.sh/hook: pre-install", "helm.sh/hook: pre-delete", 0),
        ("helm.sh/hook: pre-delete", "", 0),
    ] {
        app::write(&workspace, &[("", &object(one)), ("", &object(other))]);
        let ended = app::piped(&workspace, "app", "validate").exits(code);
        assert_eq!(ended.stderr.contains("renders an object of the same name"), code == 2);
    }
}
