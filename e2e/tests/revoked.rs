//! A key that was only ever given goes with its value. No other key does.

use crate::support::{
    World,
    helm::{CHARTS, Helm},
};

fn plan(name: &str, keys: &str) -> String {
    format!("{{name: {name}, secrets: [{{secret: app, keys: {{{name}-id: {{uuid: {{}}}}, {keys}}}}}]}}")
}

#[test]
#[ignore = "needs the test cluster"]
fn a_given_key_goes_with_its_value_unless_it_may_be_more_than_that() {
    let world = World::new("revoked");
    let value = |key: &str| world.get("secrets/app")["data"][key].is_string().then(|| world.secret("app", key));
    world.converge(&plan("other", "others: {given: a}, both: {given: a}"));
    world.converge(&plan("app", "generated: {random: 8}"));
    let generated = world.secret("app", "generated");
    let given = format!(
        "both: {{given: a}}, emptied: {{given: a}}, dropped: {{given: a}}, edited: {{given: a}}, pinned: {{given: a}}, source: {{given: a}},
         fallback: {{random: 8, given: a}}, generated: {{given: '{generated}'}}, url: {{text: 'x${{emptied}}'}}"
    );
    world.converge(&plan("app", &given));
    world.patch("secrets/app", "stringData: {edited: theirs}");

    let withdrawn = "emptied: {given: ''}, pinned: {given: '', replace: false}, fallback: {random: 8, given: ''},
        url: {text: 'x${emptied}'}, copy: {text: '${app/source}'}";
    world.converge(&plan("app", withdrawn));
    assert_eq!([value("emptied"), value("dropped"), value("url")], [Some(String::new()), None, Some("x".into())]);
    let kept = ["both", "others", "pinned", "fallback", "source", "edited", "generated"].map(|key| value(key).unwrap());
    assert_eq!(kept, ["a", "a", "a", "a", "a", "theirs", &generated]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_value_that_was_withdrawn_before_its_giver_was_recorded_stays() {
    let world = World::new("revoked-earlier");
    world.converge(&plan("app", "token: {given: a}"));
    world.patch("secrets/app", "metadata: {annotations: {hookwright/givers: null}}");
    world.converge(&plan("app", "token: {given: ''}"));
    assert_eq!(world.secret("app", "token"), "a");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_token_is_emptied_when_its_whole_secret_leaves_the_plan() {
    let world = World::new("revoked-entry");
    for more in ["{secret: app, keys: {token: {given: a}, id: {uuid: {}}}}", ""] {
        world.file(
            "values.yaml",
            &format!("plan: {{secrets: [{{secret: other, keys: {{id: {{uuid: {{}}}}}}}}, {more}]}}"),
        );
        Helm::V3.run(&world, &format!("upgrade --install app {CHARTS}/hookwright -f values.yaml")).ok();
        assert_eq!((world.secret("app", "token").is_empty(), world.secret("app", "id").len()), (more.is_empty(), 36));
    }
}
