//! Table tests of the decisions on a Secret's keys.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    decision::{Circumstances, KeyChanges, decide_all},
    stored::StoredSecrets,
    values,
};
use crate::{
    failure::Result,
    k8s::{FIELD_MANAGER, Object, encode_bytes, ownership},
    pki::password_hash::find_bcrypt,
    plan::{SecretHistory, tests::parse},
};

const URL: &str = "password: {random: 8}, url: {text: 'db:${password}'}";
const OURS: &str = ownership::SECRETS_MANAGER;
/// The field manager of every key after a restore from a backup.
const RESTORE: &str = "velero";
static NO_SECRETS: SecretHistory = SecretHistory { existed: BTreeSet::new(), recorded_at: None, gap: None };
const USUAL: Circumstances = Circumstances {
    changes: KeyChanges::All,
    awaits_certificates: false,
    history: &NO_SECRETS,
    giver: None,
    leaving: &[],
    awaits_helm: false,
};

/// Each key comes with its value and its field manager. Each of the `marks` is an annotation's name and its value.
fn stored(keys: &[(&str, &str, &str)], marks: &[(&str, &str)]) -> Object {
    let data: Value = keys.iter().map(|(key, value, _)| (*key, encode_bytes(value))).collect();
    let annotations: Value = marks.iter().map(|(key, value)| (format!("hookwright/{key}"), *value)).collect();
    let entry = |(key, _, manager): &(&str, &str, &str)| json!({"manager": manager, "operation": "Update", "fieldsV1": {"f:data": {format!("f:{key}"): {}}}});
    let entries: Value = keys.iter().map(entry).collect();
    Object(json!({"metadata": {"annotations": annotations, "managedFields": entries}, "data": data}))
}

/// Runs a plan on Secrets that stand in the plan's order. Returns each Secret afterwards, with the keys that were written.
fn run_all(secrets: &str, live: &[Option<&Object>], terms: Circumstances) -> Result<Vec<(Object, String)>> {
    let plan = parse(&format!("secrets: [{secrets}]")).unwrap();
    let secrets: Vec<_> = plan.secrets.iter().collect();
    let existing =
        secrets.iter().zip(live).filter_map(|(secret, live)| Some((secret.object.clone(), (*live)?.clone())));
    let before: StoredSecrets = existing.collect();
    let updates = decide_all(&secrets, &before, terms)?;
    let after = secrets.iter().zip(updates).map(|(secret, update)| {
        let mut after = before.get(&secret.object).cloned().unwrap_or(Object(json!({})));
        json_patch::merge(&mut after.0, &update.content.unwrap_or(json!({})));
        (after, update.keys.join(" "))
    });
    Ok(after.collect())
}

fn run_with(keys: &str, more: &str, live: Option<&Object>, terms: Circumstances) -> Result<(Object, String)> {
    Ok(run_all(&format!("{{secret: db, keys: {{{keys}}}, {more}}}"), &[live], terms)?.remove(0))
}

fn run(keys: &str, live: &Object) -> Result<(Object, String)> {
    run_with(keys, "", Some(live), USUAL)
}

/// One key's value afterwards, or the refusal.
fn outcome(keys: &str, live: &Object, key: &str) -> String {
    run(keys, live).map_or_else(|failure| format!("refused: {failure}"), |(after, _)| value(&after, key))
}

#[track_caller]
fn assert_outcome(found: &str, expected: &str) {
    match expected.strip_prefix("refused: ") {
        Some(cause) => {
            assert!(found.starts_with("refused: ") && found.contains(cause), "expected {expected}, found {found}");
        }
        None => assert_eq!(found, expected),
    }
}

fn hash_of(password: &str) -> String {
    String::from_utf8(values::bcrypt(password.as_bytes()).unwrap().to_vec()).unwrap()
}

fn value(live: &Object, key: &str) -> String {
    String::from_utf8(live.secret_value(key)).unwrap()
}

#[test]
fn a_text_that_differs_is_written_only_if_hookwright_made_it() {
    let password = ("password", "new", "admin");
    let stale = |manager| ("url", "db:old", manager);
    let derived = &[("derived", "url")];
    let differs = "refused: the key url does not match";
    for (live, expected) in [
        (stored(&[password], &[]), "db:new"),
        (stored(&[password, stale(OURS)], derived), "db:new"),
        (stored(&[password, stale(FIELD_MANAGER)], derived), "db:new"),
        (stored(&[password, ("url", "db:new\n", "admin")], derived), "db:new\n"),
        (stored(&[password, stale(RESTORE)], derived), differs),
        (stored(&[password, stale("admin")], derived), differs),
        (stored(&[password, ("url", "db:newer", "admin")], derived), differs),
        (stored(&[password, stale(OURS), stale("admin")], derived), differs),
        (stored(&[password, stale(OURS)], &[]), differs),
        (stored(&[stale("helm")], &[]), differs),
        (stored(&[password, ("url", "", "helm")], &[]), "refused: the key url is empty"),
        (stored(&[("password", "", "helm")], &[]), "refused: the key password is empty"),
    ] {
        let found = outcome(URL, &live, "url");
        assert_outcome(&found, expected);
        assert!(!found.contains("emove") || found.contains("is empty"), "this advice can destroy a key: {found}");
    }
}

#[test]
fn replace_decides_between_the_plans_value_and_a_stored_one_that_differs() {
    for (recipe, value, wanted) in [
        ("given: new", "theirs", Some("new")),
        ("text: new", "theirs", Some("new")),
        ("text: 'new ${n}', with: {n: {random: 4}}", "theirs", None),
        ("bcrypt: password", "{SHA}theirs", None),
        ("bcrypt: password", &hash_of("theirs"), None),
        ("random: 8", "", None),
    ] {
        let live = stored(&[("password", "x", OURS), ("a", value, "helm")], &[]);
        let with = |replace: &str| outcome(&format!("password: {{random: 8}}, a: {{{recipe}, {replace}}}"), &live, "a");
        assert_outcome(&with(""), "refused: set `replace` on the key");
        assert_eq!(with("replace: false"), value);
        let replaced = with("replace: true");
        assert!(
            replaced != value && !replaced.starts_with("refused") && wanted.is_none_or(|wanted| wanted == replaced)
        );
    }
}

#[test]
fn a_given_value_replaces_only_one_that_was_given_or_is_empty() {
    let key = |value, manager| [("a", value, manager)];
    let (given, plain) = (&[("given", "a")][..], &[][..]);
    let refused = "refused: the given value of the key a differs";
    for (recipe, live, expected) in [
        ("random: 8, given: new", stored(&[], plain), "new"),
        ("random: 8, given: new", stored(&key("old", OURS), given), "new"),
        ("random: 8, given: new", stored(&key("", "helm"), plain), "new"),
        ("random: 8, given: new", stored(&key("new", "helm"), plain), "new"),
        ("random: 8, given: new", stored(&key("old", RESTORE), given), refused),
        ("random: 8, given: new", stored(&key("old", OURS), plain), refused),
        ("random: 8, given: new", stored(&key("old", "helm"), plain), refused),
        ("random: 8, given: new", stored(&key("old", "kubectl-edit"), given), refused),
        ("random: 8, given: new, replace: false", stored(&key("old", OURS), given), "old"),
        ("random: 8, given: '', replace: true", stored(&key("old", OURS), given), "old"),
        ("random: 8, replace: true", stored(&key("old", "helm"), plain), "old"),
        ("given: ''", stored(&key("old", OURS), given), "old"),
        ("given: null", stored(&[], plain), ""),
        ("text: '', given: ''", stored(&[], plain), ""),
        ("text: made, given: new", stored(&key("made", OURS), &[("derived", "a")]), "new"),
        ("text: made", stored(&key("old", OURS), given), "old"),
    ] {
        assert_outcome(&outcome(&format!("a: {{{recipe}}}"), &live, "a"), expected);
    }
}

#[test]
fn what_a_rollback_falls_back_on_changes_no_stored_value() {
    let keys = "a: {given: new}, b: {given: new}, removed: {random: 8}, added: {random: 8}";
    let live = stored(&[("a", "old", "helm"), ("b", "old", OURS)], &[("given", "b"), ("keys", "removed")]);
    let terms = Circumstances { changes: KeyChanges::OnlyNewKeys, ..USUAL };
    assert_eq!(run_with(keys, "", Some(&live), terms).unwrap().1, "added");
}

#[test]
fn an_adopted_value_that_equals_the_plans_follows_the_plan_from_then_on() {
    let hash = hash_of("old");
    let keys = |password| {
        format!(
            "password: {{given: {password}}}, hash: {{bcrypt: password}}, line: {{text: 'a:${{hash}}'}}, url: {{text: 'db:${{password}}'}}"
        )
    };
    let live = stored(
        &[("password", "old", "helm"), ("url", "db:old", "helm"), ("line", &format!("a:{hash}\n"), "helm")],
        &[],
    );
    let (adopted, written) = run(&keys("old"), &live).unwrap();
    assert_eq!((written, value(&adopted, "hash")), ("hash".into(), hash));

    // The release that converts the chart may also change the password.
    for (keys, live) in [(keys("new"), &adopted), (keys("new, replace: true"), &live)] {
        let (changed, ..) = run(&keys, live).unwrap();
        assert_eq!(value(&changed, "url"), "db:new");
        assert!(find_bcrypt(b"new", &changed.secret_value("line")).is_some());
    }
}

#[test]
fn two_hashes_of_one_password_have_a_salt_each() {
    let (made, _) = run_with("a: {random: 8}, one: {bcrypt: a}, two: {bcrypt: a}", "", None, USUAL).unwrap();
    assert_ne!(value(&made, "one").get(..29), value(&made, "two").get(..29));
    let (again, _) = run("a: {random: 8}, one: {bcrypt: a}, three: {bcrypt: a}", &made).unwrap();
    assert_ne!(value(&again, "one").get(..29), value(&again, "three").get(..29));
}

#[test]
fn a_text_with_values_of_its_own_follows_a_password_and_keeps_those_values() {
    let differs = "refused: the key doc does not match";
    for (text, more, doc, manager, expected) in [
        ("p=${a} k=${k}", "", "p=old k=only-copy", OURS, "p=new k=only-copy"),
        ("p=${a} k=${k}", "", "p=old k=only-copy", "helm", "p=new k=only-copy"),
        ("p=${a} k=${k}", "", "p=new k=only-copy", "admin", "p=new k=only-copy"),
        ("p=${a} k=${k}", "", "p=older k=only-copy", OURS, "p=new k=only-copy"),
        ("p=${a} k=${k}", "", "p=edited k=only-copy", "admin", differs),
        ("p=${a} k=${k}", "", "another layout: old", OURS, differs),
        ("${a}${k}", "", "oldonly-copy", OURS, "newonly-copy"),
        ("${a}${k}", "", "editedonly-copy", OURS, differs),
        ("${k} ${a|base64} ${k}", "", "x b2xk x", OURS, "x bmV3 x"),
        ("${k}${a}${k}", "", "old-old-old", OURS, "refused: cannot follow"),
        ("p=${a} k=${k}", "replace: false", "p=old k=only-copy", OURS, "refused: would keep the old form"),
        ("p=${a} k=${k}", "replace: false", "b2xk, encoded", "helm", "refused: would keep the old form"),
        ("p=${a} k=${k}", "replace: false", "no password", "helm", "no password"),
    ] {
        let keys = format!("a: {{given: new}}, doc: {{text: '{text}', with: {{k: {{random: 4}}}}, {more}}}");
        let live = stored(
            &[("a", "old", OURS), ("doc", doc, manager)],
            &[("given", "a"), ("layouts", r#"{"doc":["/a","with"]}"#)],
        );
        assert_outcome(&outcome(&keys, &live, "doc"), expected);
    }
}

#[test]
fn a_value_of_a_texts_own_is_not_overwritten_when_the_plan_gives_its_place_to_a_shared_value() {
    let first = "a: {given: x}, doc: {text: 'e=${e} s=${s}', with: {e: {random: 8}, s: {random: 8}}}";
    let (made, _) = run_with(first, "", None, USUAL).unwrap();
    for keys in [
        "a: {given: x}, e: {random: 8}, doc: {text: 'e=${e} s=${s}', with: {s: {random: 8}}}",
        "a: {given: x}, doc: {text: 'e=${a} s=${s}', with: {s: {random: 8}}}",
    ] {
        assert_outcome(&outcome(keys, &made, "doc"), "refused: the key doc does not match");
    }
}

#[test]
fn a_text_that_was_given_once_does_not_keep_a_password_that_changes() {
    let live = |url| stored(&[("a", "old", OURS), ("url", url, OURS)], &[("given", "a,url")]);
    for (url, more, expected) in [
        ("mine:old", "", "refused: the key url does not match"),
        ("mine:old", "replace: true", "db:new"),
        ("mine:old", "replace: false", "refused: would keep the old form"),
        ("mine:other", "", "mine:other"),
    ] {
        let keys = format!("a: {{given: new}}, url: {{text: 'db:${{a}}', given: '', {more}}}");
        assert_outcome(&outcome(&keys, &live(url), "url"), expected);
    }
}

#[test]
fn the_remedy_for_a_lost_secret_keeps_its_type() {
    let history = db_has_existed();
    for (kind, expected) in [("a.example/b", "--type a.example/b`"), ("kubernetes.io/ssh-auth", "values of your own")] {
        let terms = Circumstances { history: &history, ..USUAL };
        let failure =
            run_with("ssh-privatekey: {privateKey: {}}", &format!("type: {kind}"), None, terms).err().unwrap();
        assert!(failure.to_string().contains(expected), "{failure}");
    }
}

fn db_has_existed() -> SecretHistory {
    let recorded_at = "2026-01-01T00:00:00Z".parse().ok();
    SecretHistory { existed: ["default/db".to_owned()].into(), recorded_at, gap: None }
}

#[test]
fn a_hash_inside_a_text_follows_its_password() {
    let keys = |password| {
        format!(
            "a: {{given: {password}}}, doc: {{text: '${{k}} ${{h|base64}}', with: {{k: {{uuid: {{}}}}, h: {{bcrypt: a}}}}}}"
        )
    };
    let (made, _) = run_with(&keys("old"), "", None, USUAL).unwrap();
    assert_eq!(run(&keys("old"), &made).unwrap().1, "");
    let (changed, _) = run(&keys("new, replace: true"), &made).unwrap();
    let (before, after) = (value(&made, "doc"), value(&changed, "doc"));
    let (id, hash) = after.split_once(' ').unwrap();
    assert!(before.starts_with(id) && id.parse::<uuid::Uuid>().unwrap().get_version_num() == 4);
    assert!(find_bcrypt(b"new", &crate::k8s::decode_bytes(&hash.into())).is_some());
}

#[test]
fn a_refusal_in_a_later_secret_comes_before_any_change() {
    let plan = |password: &str, other: &str| {
        format!("{{secret: a, keys: {{p: {{given: {password}}}}}}}, {{secret: b, keys: {{k: {{{other}}}}}}}")
    };
    let first = stored(&[("p", "old", OURS)], &[("given", "p")]);
    let run = |plan: &str, k: &str| run_all(plan, &[Some(&first), Some(&stored(&[("k", k, "helm")], &[]))], USUAL);
    let too_long = run(&plan(&"x".repeat(73), "bcrypt: a/p"), &hash_of("old")).err().unwrap();
    assert!(too_long.to_string().contains("72 bytes"), "{too_long}");
    let adopted = run(&plan("new", "text: 'db:${a/p}'"), "other:old").err().unwrap();
    assert!(adopted.to_string().contains("does not match"), "{adopted}");
    assert_eq!(value(&run(&plan("new", "text: 'db:${a/p}'"), "db:old").unwrap()[1].0, "k"), "db:new");
}

#[test]
fn a_lost_secret_is_refused_unless_the_plan_has_all_of_its_values() {
    let earlier = db_has_existed();
    let has_existed = Circumstances { history: &earlier, ..USUAL };
    let unreadable = SecretHistory { gap: Some("forbidden".into()), ..SecretHistory::default() };
    let made_at = |time: &str, mut live: Object| {
        live.0["metadata"]["creationTimestamp"] = time.into();
        live
    };
    let of_other_keys = || stored(&[("other", "a", OURS)], &[("keys", "other")]);
    let from_helm = Object(json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "app"}}}));
    let renewal = Circumstances { changes: KeyChanges::NoGeneration, ..USUAL };
    let empty = stored(&[], &[]);
    for (keys, live, terms, expected) in [
        (URL, None, USUAL, "password url"),
        (URL, None, has_existed, "refused: has been lost"),
        (URL, Some(&empty), has_existed, "password url"),
        (URL, None, Circumstances { history: &unreadable, ..USUAL }, "refused: may have been lost"),
        (URL, Some(&empty), Circumstances { history: &unreadable, ..USUAL }, "password url"),
        (URL, Some(&stored(&[("user", "a", "helm")], &[])), USUAL, "password url"),
        (URL, Some(&stored(&[("user", "a", "helm")], &[])), has_existed, "refused: hookwright/keys=password`"),
        (URL, Some(&stored(&[("user", "a", "helm")], &[("keys", "password")])), has_existed, "password url"),
        ("a: {random: 8, given: x}, b: {text: '${a}'}", None, has_existed, "a b"),
        (URL, None, Circumstances { changes: KeyChanges::OnlyNewKeys, ..has_existed }, ""),
        (URL, Some(&from_helm), has_existed, "refused: has been lost"),
        (URL, Some(&made_at("2025-01-01T00:00:00Z", of_other_keys())), has_existed, "password url"),
        (URL, Some(&made_at("2027-01-01T00:00:00Z", of_other_keys())), has_existed, "refused: keys=other,password`"),
        (URL, None, renewal, "refused: has been lost"),
        (URL, Some(&empty), renewal, "refused: never generate"),
        (URL, Some(&stored(&[("password", "a", OURS)], &[])), renewal, "url"),
    ] {
        let found =
            run_with(keys, "", live, terms).map_or_else(|failure| format!("refused: {failure}"), |(_, keys)| keys);
        assert_outcome(&found, expected);
    }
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
        assert_eq!(value(&run_with(&keys, "", None, USUAL).unwrap().0, "b"), expected);
    }
}

#[test]
fn workloads_are_marked_for_a_restart_only_by_a_change() {
    let known = [("keys", "password,url"), ("derived", "url")];
    let earlier = db_has_existed();
    for (live, history, restarts) in [
        (None, &NO_SECRETS, false),
        (Some(stored(&[], &[])), &NO_SECRETS, false),
        (Some(stored(&[], &[])), &earlier, true),
        (Some(stored(&[("password", "a", "helm")], &[])), &earlier, false),
        (Some(stored(&[("password", "a", OURS), ("url", "db:a", OURS)], &known)), &earlier, false),
        (Some(stored(&[("password", "b", "admin"), ("url", "db:a", OURS)], &known)), &earlier, true),
        (Some(stored(&[("url", "db:a", OURS)], &known)), &NO_SECRETS, true),
    ] {
        let terms = Circumstances { history, ..USUAL };
        let (after, _) = run_with(URL, "restart: [deploy/a]", live.as_ref(), terms).unwrap();
        assert_eq!(after.annotation("hookwright/restart").is_some(), restarts, "{}", after.0);
    }
}

#[test]
fn a_template_removes_only_what_the_same_entry_has_set() {
    let (first, ..) = run_with("a: {random: 8}", "secretTemplate: {labels: {x: '1', z: '1'}}", None, USUAL).unwrap();
    let (shared, ..) = run("other: {random: 8}", &first).unwrap();
    assert_eq!(shared["metadata"]["labels"], json!({"x": "1", "z": "1"}));
    let (later, ..) =
        run_with("a: {random: 8}, b: {random: 8}", "secretTemplate: {labels: {x: '2'}}", Some(&shared), USUAL).unwrap();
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
}
