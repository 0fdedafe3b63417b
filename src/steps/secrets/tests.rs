//! Table tests of the decisions on a Secret's keys.

use serde_json::{Value, json};

use super::{
    decision::{Circumstances, SecretPass, SecretUpdate, decide},
    generator::SourceSecrets,
    values,
};
use crate::{
    failure::Result,
    k8s::{FIELD_MANAGER, Fields, Object, encode_bytes, ownership},
    plan::tests::parse,
};

const URL: &str = "password: {random: 8}, url: {text: 'db:${password}'}";
const OURS: &str = ownership::SECRETS_MANAGER;
/// This field manager also owns the Secret's annotations, as one that has restored the Secret does.
const RESTORE: &str = "velero";
const COMPLETE: Circumstances = Circumstances { pass: SecretPass::Complete, is_rollback: false, has_existed: false };

/// Each key comes with its value and its field manager. Each of the `marks` is an annotation's name and its value.
fn stored(keys: &[(&str, &str, &str)], marks: &[(&str, &str)]) -> Object {
    let data: Value = keys.iter().map(|(key, value, _)| (*key, encode_bytes(value))).collect();
    let annotations: Value = marks.iter().map(|(key, value)| (format!("hookwright/{key}"), *value)).collect();
    let entry = |(key, _, manager): &(&str, &str, &str)| {
        let mut fields = json!({"f:data": {format!("f:{key}"): {}}});
        for (mark, _) in annotations.entries().filter(|_| *manager == RESTORE) {
            *fields.at(&["f:metadata", "f:annotations", &format!("f:{mark}")]) = json!({});
        }
        json!({"manager": manager, "fieldsV1": fields})
    };
    let entries: Value = keys.iter().map(entry).collect();
    Object(json!({"metadata": {"annotations": annotations, "managedFields": entries}, "data": data}))
}

fn decide_for(keys: &str, more: &str, live: Option<&Object>, terms: Circumstances) -> Result<SecretUpdate> {
    let plan = parse(&format!("secrets: [{{secret: db, keys: {{{keys}}}, {more}}}]")).unwrap();
    decide(&plan.secrets[0], live, &SourceSecrets::new(), terms)
}

/// Makes both passes of a `pre`. Returns the Secret afterwards, the keys that were written, and the warnings.
fn run_with(keys: &str, more: &str, live: Option<&Object>, terms: Circumstances) -> Result<(Object, String, String)> {
    let (mut live, mut written, mut warnings) = (live.cloned(), Vec::new(), String::new());
    for pass in [SecretPass::Survey, SecretPass::Complete] {
        let update = decide_for(keys, more, live.as_ref(), Circumstances { pass, ..terms })?;
        if let Some(content) = &update.content {
            json_patch::merge(&mut live.get_or_insert(Object(json!({}))).0, content);
        }
        written.extend(update.keys);
        warnings.extend(update.warnings);
    }
    Ok((live.unwrap(), written.join(" "), warnings))
}

fn run(keys: &str, live: &Object) -> Result<(Object, String, String)> {
    run_with(keys, "", Some(live), COMPLETE)
}

fn value(live: &Object, key: &str) -> String {
    String::from_utf8(live.secret_value(key)).unwrap()
}

#[test]
fn a_key_is_written_only_if_it_is_absent_or_is_a_text_that_hookwright_made() {
    let (password, stale, derived) =
        (("password", "new", "admin"), |manager| ("url", "db:old", manager), &[("derived", "url")]);
    for (live, written, warning) in [
        (stored(&[], &[]), "password url", ""),
        (stored(&[password], &[]), "url", ""),
        (stored(&[password, ("url", "db:new", OURS)], derived), "", ""),
        (stored(&[password, stale(OURS)], derived), "url", ""),
        (stored(&[password, stale(FIELD_MANAGER)], derived), "url", ""),
        (stored(&[password, stale(RESTORE)], derived), "url", ""),
        (stored(&[password, ("url", "edited:old", RESTORE)], derived), "", "someone else wrote it"),
        (stored(&[password, stale("admin")], derived), "", "someone else wrote it"),
        (stored(&[password, ("url", "db:new\n", "admin")], derived), "", ""),
        (stored(&[password, ("url", "db:newer", "admin")], derived), "", "someone else wrote it"),
        (stored(&[password, stale(OURS), stale("admin")], derived), "", "someone else wrote it"),
        (stored(&[password, stale(OURS)], &[]), "", ""),
        (stored(&[password, stale(RESTORE)], &[("derived", "other")]), "", ""),
        (stored(&[stale("helm")], &[]), "password", "someone else wrote it"),
        (stored(&[("password", "", "helm"), stale("helm")], &[]), "", "is empty"),
    ] {
        let (after, keys, warnings) = run(URL, &live).unwrap();
        assert_eq!(keys, written, "{}", live.0);
        assert!(warnings.contains(warning) && warnings.is_empty() == warning.is_empty(), "{}: {warnings}", live.0);
        assert!(!warnings.contains("emove") || warning == "is empty", "this advice can destroy a key: {warnings}");
        assert!(after["type"].is_null(), "the type of an existing Secret cannot change");
    }
}

#[test]
fn a_given_value_replaces_only_one_that_was_given_or_is_empty() {
    let key = |value, manager| [("a", value, manager)];
    let (given, plain) = (&[("given", "a")][..], &[][..]);
    for (recipe, live, expected) in [
        ("random: 8, given: new", stored(&[], plain), "new"),
        ("random: 8, given: new", stored(&key("old", OURS), given), "new"),
        ("random: 8, given: new", stored(&key("old", RESTORE), given), "new"),
        ("random: 8, given: new", stored(&key("", "helm"), plain), "new"),
        ("random: 8, given: new", stored(&key("new", "helm"), plain), "new"),
        ("random: 8, given: new", stored(&key("old", OURS), plain), "refused"),
        ("random: 8, given: new", stored(&key("old", "helm"), plain), "refused"),
        ("random: 8, given: new", stored(&key("old", "kubectl-edit"), given), "refused"),
        ("random: 8, given: new, replace: true", stored(&key("old", "helm"), plain), "new"),
        ("random: 8, given: '', replace: true", stored(&key("old", OURS), given), "old"),
        ("given: ''", stored(&key("old", OURS), given), "old"),
        ("given: null", stored(&[], plain), ""),
        ("text: '', given: ''", stored(&[], plain), ""),
        ("text: made, given: new", stored(&key("made", OURS), &[("derived", "a")]), "new"),
        ("text: made", stored(&key("old", OURS), given), "old"),
    ] {
        let keys = format!("a: {{{recipe}}}");
        let found = run(&keys, &live).map_or("refused".into(), |(after, ..)| value(&after, "a"));
        assert_eq!(found, expected, "{recipe} {}", live.0);
        let (after, _, warnings) =
            run_with(&keys, "", Some(&live), Circumstances { is_rollback: true, ..COMPLETE }).unwrap();
        assert_eq!(
            (value(&after, "a") == "old" && !warnings.is_empty()),
            expected == "refused",
            "a rollback of {recipe}"
        );
    }
}

#[test]
fn an_adopted_value_that_equals_the_plans_follows_the_plan_from_then_on() {
    let hash = String::from_utf8(values::bcrypt(b"old").unwrap().to_vec()).unwrap();
    let keys = |password| {
        format!(
            "password: {{given: {password}}}, hash: {{bcrypt: password}}, line: {{text: 'a:${{hash}}'}}, url: {{text: 'db:${{password}}'}}"
        )
    };
    let live =
        stored(&[("password", "old", "helm"), ("url", "db:old", "helm"), ("line", &format!("a:{hash}"), "helm")], &[]);
    let (adopted, written, warnings) = run(&keys("old"), &live).unwrap();
    assert_eq!((written, warnings, value(&adopted, "hash")), ("hash".into(), String::new(), hash));
    assert!(decide_for(&keys("old"), "", Some(&adopted), COMPLETE).unwrap().content.is_none());

    // The release that converts the chart may also change the password.
    for (keys, live) in [(keys("new"), &adopted), (keys("new, replace: true"), &live)] {
        let (changed, ..) = run(&keys, live).unwrap();
        assert_eq!(value(&changed, "url"), "db:new");
        assert!(crate::pki::password_hash::find_bcrypt(b"new", &changed.secret_value("line")).is_some());
    }
}

#[test]
fn a_text_with_values_of_its_own_is_made_once_and_a_hash_is_never_written_over_other_data() {
    let keys = "a: {given: x}, doc: {text: '${a} ${id} ${n} ${n}', with: {id: {uuid: {}}, n: {random: 4, as: hex}}}";
    let (made, ..) = run_with(keys, "", None, COMPLETE).unwrap();
    let words: Vec<_> = value(&made, "doc").split(' ').map(String::from).collect();
    assert_eq!(
        (words[1].parse::<uuid::Uuid>().unwrap().get_version_num(), words[2].len(), &words[2]),
        (4, 8, &words[3])
    );
    assert_eq!(made["data"].entries().count(), 2);
    let (after, written, warnings) =
        run(&keys.replace("given: x", "given: z, replace: true").replace("${n} ", ""), &made).unwrap();
    assert_eq!((&after["data"]["doc"], &*written, &*warnings), (&made["data"]["doc"], "a", ""));

    let live = stored(&[("a", "x", OURS), ("hash", "{SHA}other", "helm")], &[]);
    let (_, written, warnings) = run("a: {random: 8}, hash: {bcrypt: a}", &live).unwrap();
    assert!(written.is_empty() && warnings.contains("is not a bcrypt hash"), "{warnings}");
}

#[test]
fn each_filter_encodes_as_its_standard_says() {
    for (filters, expected) in [
        ("base64", "YSI/Pj4gw6l+"),
        ("base64url", "YSI_Pj4gw6l-"),
        ("urlencode", "a%22%3F%3E%3E%20%C3%A9~"),
        ("json", r#""a\"?>> é~""#),
        ("base64 | json", r#""YSI/Pj4gw6l+""#),
        ("sha256", "fa1d299319d838e16032c662050f7f641dc6e79e72c5aef39cf5a514cb84c25e"),
    ] {
        let keys = format!(r#"a: {{given: 'a"?>> é~'}}, b: {{text: '${{a|{filters}}}'}}"#);
        assert_eq!(value(&run_with(&keys, "", None, COMPLETE).unwrap().0, "b"), expected);
    }
}

#[test]
fn workloads_are_marked_for_a_restart_only_by_a_change_and_a_loss_is_a_warning() {
    let restart = "restart: [deploy/a]";
    let known = [("keys", "password,url"), ("derived", "url")];
    for (live, has_existed, restarts, warns) in [
        (None, false, false, false),
        (None, true, false, true),
        (Some(stored(&[("password", "a", "helm")], &[])), true, false, false),
        (Some(stored(&[("password", "a", OURS), ("url", "db:a", OURS)], &known)), true, false, false),
        (Some(stored(&[("password", "b", "admin"), ("url", "db:a", OURS)], &known)), true, true, false),
        (Some(stored(&[("url", "db:a", OURS)], &known)), false, true, true),
    ] {
        let (after, _, warnings) =
            run_with(URL, restart, live.as_ref(), Circumstances { has_existed, ..COMPLETE }).unwrap();
        assert_eq!(
            (after.annotation("hookwright/restart").is_some(), warnings.contains("has been lost")),
            (restarts, warns),
            "{}",
            after.0
        );
    }
}

#[test]
fn a_template_removes_only_what_the_same_entry_has_set() {
    let (first, ..) = run_with("a: {random: 8}", "secretTemplate: {labels: {x: '1', z: '1'}}", None, COMPLETE).unwrap();
    let (shared, ..) = run("other: {random: 8}", &first).unwrap();
    assert_eq!(shared["metadata"]["labels"], json!({"x": "1", "z": "1"}));
    let (later, ..) =
        run_with("a: {random: 8}, b: {random: 8}", "secretTemplate: {labels: {x: '2'}}", Some(&shared), COMPLETE)
            .unwrap();
    assert_eq!(later["metadata"]["labels"], json!({"x": "2"}));
    assert_eq!(first.annotation(ownership::HELM_KEEP), Some("keep"));
}

#[test]
fn what_cannot_be_written_or_made_is_refused_with_its_cause() {
    let (refers, long) = ("url: {text: '${other/key}'}", "a: {random: 73}, b: {bcrypt: a}");
    let issued = json!({"metadata": {"annotations": {ownership::CERT_MANAGER: "a"}}});
    for (keys, live, expected) in [
        (URL, json!({"immutable": true}), "it is immutable"),
        (URL, issued, "cert-manager owns it"),
        (refers, json!({}), "that Secret does not exist"),
        (long, json!({}), "72 bytes"),
        ("a: {random: 999, as: bytes}, b: {text: '${a|json}'}", json!({}), "not UTF-8"),
    ] {
        let failure = run(keys, &Object(live)).err().unwrap();
        assert!(failure.to_string().contains(expected), "{failure}");
    }
    let provisional = Circumstances { pass: SecretPass::Provisional, ..COMPLETE };
    assert!(decide_for(refers, "", None, provisional).unwrap().content.is_none());
}
