//! Which file may replace a CRD that other charts and people ship too.

use crate::support::{
    World, conversion,
    fixtures::{CRD, WITH_CRD, crd, crd_of, version, widget},
    helm::{self, Helm},
    items, process,
    values::WITH_FILES,
};

/// A CRD with a string field for each letter.
pub fn with_fields(letters: &str) -> String {
    crd(&letters.chars().map(|letter| format!("{letter}: {{type: string}}")).collect::<Vec<_>>().join(", "))
}

pub fn annotated(crd: &str, annotations: &str) -> String {
    crd.replacen("metadata: {", &format!("metadata: {{annotations: {{{annotations}}}, "), 1)
}

pub fn live_fields(world: &World) -> String {
    let fields =
        &world.get(CRD)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    fields.as_object().unwrap().keys().map(String::as_str).collect()
}

/// Runs hookwright with this text on standard input, and with no plan.
pub fn piped(world: &World, arguments: &str, input: &str) -> process::Ended {
    process::start(&mut world.hookwright_command(&format!("{arguments} --crds -")), &world.fill(input)).wait()
}

#[test]
#[ignore = "needs the test cluster"]
fn a_file_takes_a_field_from_someone_elses_crd_only_if_it_is_the_later_edition() {
    const BUNDLE: &str = "example.com/bundle-version";
    const GENERATOR: &str = "controller-gen.kubebuilder.io/version";
    // The live CRD has the fields a and b, and version 1.4.0 under the key.
    for (number, (key, version, file, code, fields)) in [
        (BUNDLE, "1.2.0", "a", 0, "ab"),
        (BUNDLE, "1.2.0", "abc", 3, "ab"),
        (BUNDLE, "1.4.0", "abc", 0, "abc"),
        (BUNDLE, "1.10.0", "ac", 0, "ac"),
        (BUNDLE, "1.4.0", "a", 0, "ab"),
        (BUNDLE, "main", "ac", 3, "ab"),
        (GENERATOR, "1.2.0", "ac", 3, "ab"),
        (GENERATOR, "1.10.0", "ac", 3, "ab"),
        (GENERATOR, "1.10.0", "a", 0, "ab"),
    ]
    .into_iter()
    .enumerate()
    {
        let world = World::new(&format!("edition-{number}"));
        world.apply(&annotated(&with_fields("ab"), &format!("{key}: 1.4.0")));
        let manifest = annotated(&with_fields(file), &format!("{key}: {version}"));
        let run = piped(&world, "run", &manifest).exits(code);
        assert_eq!(live_fields(&world), fields, "{key} {version} {file}");
        if code == 3 {
            run.says("field manager tests").says("--take-over").says("overrides.crds.exclude");
            piped(&world, "run --rollback", &manifest).ok().says("kept");
            piped(&world, "run --exclude-crds $GROUP", &manifest).ok();
            assert_eq!(live_fields(&world), "ab");
        } else if fields == "ab" {
            run.says("kept");
        }
        piped(&world, "run --take-over", &manifest).ok();
        assert_eq!(live_fields(&world), file);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn only_the_plan_that_wrote_a_crd_last_may_drop_its_fields() {
    let world = World::new("last-writer");
    let run = |flags: &str, name: &str, fields: &str| {
        world.file("crd.yaml", &with_fields(fields));
        world.hookwright(&format!("run {flags}"), &format!("{name}\n{WITH_CRD}"))
    };
    run("--release $NS/one", "name: app", "abc").ok();
    run("--release $NS/two", "name: app", "abd")
        .exits(3)
        .says(&world.fill("the plan of release/$NS/one"))
        .says("take away .spec.c (v1)");
    run("--release $NS/one --subchart other", "", "abd").exits(3);
    run("", "", "abd").exits(3);
    run("--release $NS/two", "", "abc").ok().never_says("configured");
    run("", "name: app", "abd").ok();
    piped(&world, "run", &with_fields("abe")).exits(3);

    // A restore from a backup resets every field manager, and is no change of the CRD.
    world.patch(CRD, "metadata: {managedFields: [{}]}");
    run("", "name: app", "abe").ok();
    world.apply(&with_fields("abef"));
    run("", "name: app", "abg").exits(3).says("field manager tests");

    piped(&world, "run", &with_fields("abefg")).ok();
    piped(&world, "run", &with_fields("abh")).exits(3).says("an earlier `hookwright run --crds`");
    run("", "", "abefg").ok().says("configured");
    run("", "", "abh").ok();
    assert_eq!(live_fields(&world), "abh");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_refused_diff_shows_every_change_and_a_takeover_still_spares_data() {
    let world = World::new("refused-diff");
    world.apply(&with_fields("ab"));
    world.apply(&widget("used", "b: data"));
    let files = format!(
        "{}---\n{}",
        with_fields("ac"),
        with_fields("z").replace("widgets", "gadgets").replace("Widget", "Gadget")
    );
    let diff = piped(&world, "diff", &files).exits(3).says("a run would refuse this change").says("used by");
    let changed: Vec<_> =
        diff.stdout.lines().filter(|line| line.starts_with(['+', '-'])).map(|line| line.replace(' ', "")).collect();
    assert!(["-b:", "+c:", "+z:"].iter().all(|line| changed.contains(&(*line).to_owned())), "{}", diff.stdout);
    piped(&world, "run", &files).exits(3).never_says("created");
    piped(&world, "run --take-over", &files).exits(3).says("drops .spec.b");
    piped(&world, "run --on-unsafe apply", &files).exits(3).says("--take-over");
    assert_eq!(live_fields(&world), "ab");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_file_that_moves_storage_forward_is_applied_or_refused_and_a_kept_crd_is_not_migrated() {
    let (world, a, ab) = (World::new("storage-forward"), "a: {type: string}", "a: {type: string}, b: {type: string}");
    let live = crd_of(&[version("v1", false, ab), version("v1beta2", true, ab)], "");
    let file = crd_of(&[version("v1", true, a)], "");
    world.apply(&annotated(&live, "example.com/version: 2.0.0"));
    piped(&world, "run --migrate", &annotated(&file, "example.com/version: 1.0.0")).ok().says("kept");
    assert_eq!(items(&world.get(CRD)["spec"]["versions"])[1]["storage"], true);

    world.apply(&live);
    for command in ["diff", "run"] {
        piped(&world, command, &file).exits(3).says("would take away version v1beta2").says("--migrate");
    }
    piped(&world, "run --migrate", &file).ok();
    assert_eq!((items(&world.get(CRD)["spec"]["versions"]).len(), &*live_fields(&world)), (1, "a"));
}

#[test]
#[ignore = "needs the test cluster"]
fn the_version_of_a_piped_chart_tells_the_later_edition() {
    let world = World::new("piped-chart");
    let run = |name: &str, version: &str, fields: &str| {
        let labelled = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  labels:\n    helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}";
        conversion::plain_chart(
            &world,
            name,
            &[("crds/crd.yaml", &with_fields(fields)), ("templates/a.yaml", labelled)],
        );
        world.file(&format!("{name}/Chart.yaml"), &format!("{{apiVersion: v2, name: {name}, version: {version}}}"));
        piped(&world, "run", &Helm::V4.run(&world, &format!("template app {name} --include-crds")).ok().stdout)
    };
    run("shop", "1.9.0", "ab").ok();
    run("logs", "7.0.0", "ac").exits(3);
    run("shop", "1.10.0", "ac").ok();
    run("shop", "1.9.0", "ab").exits(3).says("the chart's version is 1.10.0 in the cluster and 1.9.0 in the file");
    assert_eq!(live_fields(&world), "ac");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_release_may_change_the_crd_that_it_rendered_and_helm_keeps_an_excluded_one() {
    for (name, flags, fields) in
        [("own-template", "", "ac"), ("excluded", "--set hookwright.overrides.crds.exclude={$GROUP}", "ab")]
    {
        let world = World::new(name);
        conversion::plain_chart(&world, "old", &[("templates/crd.yaml", &with_fields("ab").replace("}}", "} }"))]);
        let files = [
            ("values.yaml", "plan: {crds: {paths: [files]}}"),
            ("templates/plan.yaml", WITH_FILES),
            ("files/crd.yaml", &with_fields("ac")),
        ];
        helm::parent(&world, "new", &files);
        Helm::V4.run(&world, "install app old").ok();
        let uid = world.uid(CRD);
        for _ in 0..2 {
            Helm::V4.run(&world, &format!("upgrade app new {flags}")).ok();
            assert_eq!((world.uid(CRD), &*live_fields(&world)), (uid.clone(), fields));
        }
        let hooks = Helm::V4.run(&world, "get hooks app").ok().stdout;
        assert_eq!(hooks.contains("customresourcedefinitions"), flags.is_empty());
    }
}
