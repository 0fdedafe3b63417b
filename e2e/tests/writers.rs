//! After hookwright has written a CRD, its other writers can still write it, and what they wrote stays.

use crate::{
    shared_crds::{annotated, live_fields, piped, with_fields},
    support::{
        World, api, conversion, decoded, encoded,
        fixtures::{CRD, Foreign, WITH_CRD, crd_of, version},
        helm::Helm,
        json,
        proxy::{self, Harm},
    },
};

/// Each edition has one more field than the last, and other metadata.
fn edition(fields: &str) -> String {
    annotated(&with_fields(fields), &format!("example.com/version: 1.0.{}", fields.len())).replace("}}", "} }")
}

#[test]
#[ignore = "needs the test cluster"]
fn each_installer_can_apply_the_next_edition_after_hookwright() {
    for (installer, has_made_it) in
        [("folder", true), ("folder", false), ("template", true), ("kubectl", true), ("kubectl", false)]
    {
        let world = World::new(&format!("writer-{installer}-{has_made_it}"));
        let install = |fields: &str| {
            let path = if installer == "template" { "templates/crd.yaml" } else { "crds/crd.yaml" };
            conversion::plain_chart(&world, "shop", &[(path, &format!("---\n{}", edition(fields)))]);
            match installer {
                "kubectl" => world.kubectl("apply --server-side -f shop/crds", "").ok(),
                "template" => Helm::V4.run(&world, "upgrade --install app shop").ok(),
                _ => Helm::V4.run(&world, &format!("install {fields} shop")).ok(),
            }
        };
        if has_made_it {
            install("a");
        }
        world.file("crd.yaml", &edition("ab"));
        world.converge(WITH_CRD);
        if has_made_it {
            // A third party conflicts with the installer, as it did before hookwright's write.
            world.kubectl("apply --server-side --field-manager third -f -", &edition("z")).exits(1).says("conflict");
        }
        install("abc");
        assert_eq!(live_fields(&world), "abc");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_run_that_is_stopped_before_it_gives_up_its_fields_is_finished_by_the_next() {
    let world = World::new("writer-stopped");
    world.file("crd.yaml", &edition("a"));
    let mut writes = 0;
    let via = proxy::start(&world, move |seen| {
        writes += usize::from(seen.is_write() && seen.uri.contains("customresourcedefinitions"));
        if writes > 1 { Harm::Reply(503, "", String::new()) } else { Harm::None }
    });
    world.hookwright(&format!("run --timeout 5s {via}"), WITH_CRD).exits(4);
    world.kubectl("apply --server-side -f -", &edition("ab")).exits(1).says("conflict");
    world.converge(WITH_CRD);
    world.kubectl("apply --server-side -f -", &edition("ab")).ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn an_annotation_that_the_file_drops_goes_unless_someone_else_has_set_it_since() {
    let world = World::new("writer-metadata");
    world.file("crd.yaml", &annotated(&with_fields("a"), "dropped: a, taken: a, kept: a"));
    world.converge(WITH_CRD);
    world.patch(CRD, "metadata: {annotations: {taken: b, theirs: b}}");
    world.file("crd.yaml", &annotated(&with_fields("a"), "kept: a"));
    world.converge(WITH_CRD);
    let annotations = &world.get(CRD)["metadata"]["annotations"];
    assert_eq!(
        json!(["dropped", "taken", "kept", "theirs"].map(|key| &annotations[key])),
        json!([null, "b", "a", "b"])
    );
}

#[test]
#[ignore = "needs the test cluster"]
fn a_stand_in_bundle_never_replaces_the_one_that_a_controller_has_written() {
    for is_hookwrights in [true, false] {
        let world = World::new(&format!("stand-in-{is_hookwrights}"));
        let [stand_in, real, chosen] = [(); 3].map(|()| Foreign::new(&world, "ec", "DNS:a").ca);
        let file = |ca: &str, fields: &str| {
            let client = format!("{{caBundle: {}, service: {{name: hook, namespace: $NS}}}}", encoded(ca));
            let conversion = format!(
                "conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], clientConfig: {client}}}}},"
            );
            crd_of(&[version("v1", true, fields)], &conversion)
        };
        let bundle = || decoded(&world.get(CRD)["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"]);
        if is_hookwrights {
            piped(&world, "run", &file(&stand_in, "")).ok();
        } else {
            world.apply(&file(&stand_in, ""));
        }
        let written = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": encoded(&real)}}}}});
        api::must("PATCH", &world.path(&format!("{CRD}?fieldManager=controller")), api::MERGE, &written);
        for fields in ["", "a: {type: string}"] {
            world.file("crd.yaml", &file(&stand_in, fields));
            world.converge(WITH_CRD);
            assert_eq!(bundle(), real);
        }
        world.file("crd.yaml", &file(&chosen, "a: {type: string}"));
        world.converge(WITH_CRD);
        assert_eq!(bundle(), chosen, "a bundle that has changed in the file is meant");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_keep_annotations_still_count_as_hookwrights_once_it_has_given_them_up() {
    let world = World::new("writer-delete");
    world.file("crd.yaml", &edition("a"));
    let plan =
        format!("{WITH_CRD}stages: [{{phase: cleanup, delete: [{{target: crd/widgets.$GROUP, withData: true}}]}}]");
    world.converge(&plan);
    world.hookwright("cleanup", &plan).ok();
    assert!(!world.has(CRD));
}
