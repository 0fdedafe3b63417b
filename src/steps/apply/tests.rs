//! Table tests of the decisions on ownership, on objects that are built from a list of writes.

use serde_json::{Value, json};

use super::{
    adoption, decision,
    evidence::{Evidence, Intent},
    helm_record::Rendering,
    owner::{self, Owner},
    sharing::Sharing,
};
use crate::{
    cluster::Action,
    k8s::{Fields, Name, Namespace, Object, ObjectRef, Resource, kinds, release::Identity, writers},
    stored::{
        inventory::{HelmClaim, InventoryEntry},
        migrate,
        signature::{Contents, Signature, entry_hash},
    },
};

/// One writer's part in an object: its field manager, and the fields that it set.
type Part = (&'static str, Value);

fn object(parts: &[Part]) -> Object {
    fn fields(value: &Value) -> Value {
        value.entries().map(|(key, below)| (format!("f:{key}"), fields(below))).collect()
    }
    let (mut object, mut entries) = (json!({"metadata": {"name": "x", "uid": "u"}}), Vec::new());
    for (manager, content) in parts {
        json_patch::merge(&mut object, content);
        let is_apply = manager.starts_with("hookwright/") || *manager == "hookwright";
        let operation = if is_apply { "Apply" } else { "Update" };
        entries.push(json!({"manager": manager, "operation": operation, "fieldsV1": fields(content)}));
    }
    object["metadata"]["managedFields"] = entries.into();
    Object(object)
}

/// The object as a backup tool creates it again. With no manager, it has no `managedFields`.
fn restored(parts: &[Part], manager: Option<&'static str>) -> Object {
    let mut content = json!({});
    for (_, part) in parts {
        json_patch::merge(&mut content, part);
    }
    let mut copy = object(&[(manager.unwrap_or_default(), content)]);
    if manager.is_none() {
        copy.0["metadata"].unset(&["managedFields"]);
    }
    copy
}

fn signature(plan: &str) -> Signature {
    Signature::new(Some(format!("shop/{plan}")), Some(format!("release/shop/{plan}")), None)
}

fn annotated(manager: &'static str, key: &str, value: &str) -> Part {
    (manager, json!({"metadata": {"annotations": {key: value}}}))
}

fn key(manager: &'static str, key: &str) -> Part {
    (manager, json!({"data": {key: "1"}}))
}

fn helm(release: &str) -> Part {
    let marks = json!({"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": "shop"});
    ("helm", json!({"metadata": {"annotations": marks}}))
}

fn argo_cd(application: &str) -> Part {
    annotated("argocd-controller", "argocd.argoproj.io/tracking-id", &format!("{application}:/ConfigMap:shop/x"))
}

fn kustomization(name: &str) -> Part {
    ("kustomize-controller", json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": name}}}))
}

/// What a plan's apply of the key `ours` leaves in an object that the plan owns.
fn made_by(plan: &str) -> Part {
    let mut body = json!({"data": {"ours": "1"}});
    let contents = Contents::of(&kinds::CONFIG_MAP, &body);
    signature(plan).sign_as_owner(&mut body, contents);
    ("hookwright", body)
}

fn adopted() -> Part {
    let (manager, mut body) = made_by("app");
    body["metadata"]["annotations"]["hookwright/adopted"] = "true".into();
    (manager, body)
}

fn shared_by_neighbour(content: Value, entries: &[Value]) -> Part {
    let (mut body, entries) = (content, entries.iter().map(entry_hash).collect());
    signature("neighbour").sign_as_sharer(&mut body, Contents { entries, ..Contents::default() });
    ("hookwright/shop/neighbour", body)
}

fn applying(manifest: &Value) -> Intent<'_> {
    Intent::Apply { manifest, is_inject_target: false }
}

const LISTED: InventoryEntry = InventoryEntry { stage: 0, uid: None, helm: None };

/// Calls `judge` with what the plan `shop/app` would know, and with its verdict.
fn with_verdict<T>(
    live: &Object,
    intent: Intent,
    entry: &InventoryEntry,
    record: &Rendering,
    judge: impl FnOnce(&Evidence, Owner) -> T,
) -> T {
    let identity = Identity { release: "shop/app".parse().ok(), application: None };
    let live = &migrated(live, &signature("app"));
    let evidence = Evidence { live, intent, signature: &signature("app"), identity: &identity, entry: Some(entry) };
    let owner = owner::decide(&evidence.facts(evidence.needs_helm_record().then_some(record)));
    judge(&evidence, owner)
}

fn migrated(live: &Object, signature: &Signature) -> Object {
    let identity = Identity { release: "shop/app".parse().ok(), application: None };
    let mut migrated = live.clone();
    if let Some(patch) = migrate::stage_object(&kinds::CONFIG_MAP, live, signature, &identity) {
        json_patch::merge(&mut migrated.0, &patch);
        assert_eq!(
            migrate::stage_object(&kinds::CONFIG_MAP, &migrated, signature, &identity),
            None,
            "a second run writes"
        );
    }
    migrated
}

fn variant(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").split('(').next().unwrap().into()
}

fn config_map() -> ObjectRef {
    ObjectRef::new(kinds::CONFIG_MAP, &Namespace::default(), Name::fixed("x"))
}

fn records() -> [Rendering; 3] {
    [Rendering::Renders(json!({})), Rendering::Dropped, Rendering::Unreadable(String::new())]
}

#[test]
fn an_object_with_helms_marks_is_adopted_or_pruned_only_if_the_record_shows_it_dropped() {
    let manifest = json!({"data": {"ours": "1"}});
    let (apply, prune) = (applying(&manifest), Intent::Prune);
    let rewritten = ("helm", json!({"data": {"charts": "1"}}));
    // The answers are for a record that has the object, one that lacks it, and an unreadable one.
    for (parts, intent, expected) in [
        (vec![helm("app")], apply, ["Chart", "PlanAfterChart", "Unknown"]),
        (vec![helm("app"), adopted()], apply, ["Chart", "PlanAfterChart", "Unknown"]),
        (vec![helm("app"), adopted(), rewritten], apply, ["Chart", "PlanAfterChart", "Unknown"]),
        (vec![helm("app"), adopted()], prune, ["Chart", "PlanAfterChart", "Unknown"]),
        (vec![helm("app"), made_by("app")], prune, ["Chart", "PlanAfterChart", "Unknown"]),
        (vec![helm("other")], apply, ["Other"; 3]),
        (vec![helm("other"), made_by("app")], prune, ["Other"; 3]),
        (vec![helm("app"), made_by("neighbour")], prune, ["Other"; 3]),
    ] {
        let verdict = |record| with_verdict(&object(&parts), intent, &LISTED, &record, |_, owner| variant(owner));
        assert_eq!(records().map(verdict), expected, "{parts:?}");
    }
}

#[test]
fn an_uninstall_takes_an_object_with_the_releases_marks_only_if_the_plan_has_marked_it_too() {
    let earlier_sharing = annotated("hookwright", "hookwright/shared", "true");
    let rendered = InventoryEntry { helm: Some(HelmClaim::Rendered), ..LISTED };
    let protected = annotated("hookwright-keep", "helm.sh/resource-policy", "keep");
    let earlier_mark = annotated("hookwright", "hookwright/inventory", "shop/app");
    for (parts, entry, expected) in [
        (vec![helm("app"), adopted()], &LISTED, "Plan"),
        (vec![helm("app"), adopted(), earlier_sharing.clone()], &LISTED, "Plan"),
        (vec![helm("app"), protected, earlier_mark.clone()], &LISTED, "Plan"),
        (vec![helm("app"), adopted()], &rendered, "Chart"),
        (vec![helm("app"), earlier_mark, earlier_sharing], &LISTED, "Chart"),
        (vec![helm("app")], &LISTED, "Chart"),
    ] {
        let verdict =
            with_verdict(&object(&parts), Intent::Uninstall, entry, &Rendering::Dropped, |_, owner| variant(owner));
        assert_eq!(verdict, expected, "{parts:?}");
    }
}

#[test]
fn an_unmarked_object_is_a_nameless_plans_own_only_if_its_manifest_sets_no_field() {
    let (live, identity) = (object(&[key("kubectl", "theirs")]), Identity { release: None, application: None });
    let named = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}});
    for (signature, manifest, is_own) in [
        (Signature::new(None, None, None), named.clone(), true),
        (signature("app"), named, false),
        (Signature::new(None, None, None), json!({"metadata": {"name": "x", "labels": {"a": "b"}}}), false),
        (Signature::new(None, None, None), json!({"data": {"ours": "1"}}), false),
    ] {
        let evidence = Evidence {
            live: &live,
            intent: applying(&manifest),
            signature: &signature,
            identity: &identity,
            entry: None,
        };
        assert_eq!(evidence.origin().is_own(), is_own, "{manifest}");
    }
}

#[test]
fn the_owner_of_any_other_object_follows_from_its_marks_and_the_manifest() {
    let asking = |answer: &str| json!({"metadata": {"annotations": {owner::ADOPT: answer}}});
    let (plain, requests, declines) = (json!({"data": {"ours": "1"}}), asking("true"), asking("false"));
    let unnamed_plans = ("hookwright", json!({"data": {"its": "1"}}));
    let operators = ("operator", json!({"metadata": {"ownerReferences": [{"controller": true}]}}));
    // The earlier versions left only this mark, and gave the keep annotations only to an object that they had found.
    let marked = || annotated("hookwright", "hookwright/inventory", "shop/app");
    let protected = || annotated("hookwright-keep", "helm.sh/resource-policy", "keep");
    let listed = || annotated("hookwright-keep", "hookwright/protected", "helm.sh/resource-policy");
    let kubectl_again = [adopted(), key("kubectl-client-side-apply", "a")];
    for (parts, intent, expected) in [
        (&[made_by("app")][..], applying(&plain), "Plan"),
        (&[made_by("app")], Intent::Prune, "Plan"),
        (&[made_by("neighbour")], applying(&plain), "Other"),
        (&[made_by("neighbour")], applying(&requests), "PlanOnRequest"),
        (&[annotated("hookwright", "hookwright/contents", "{")], applying(&plain), "Other"),
        (&[key("admin", "a")], applying(&plain), "Other"),
        (&[key("admin", "a")], applying(&requests), "PlanOnRequest"),
        (&[key("hookwright", "ours")], applying(&plain), "Plan"),
        (&[unnamed_plans], applying(&plain), "Other"),
        (&[helm("app")], applying(&declines), "Other"),
        (&[helm("app"), operators], applying(&plain), "Other"),
        (&[argo_cd("app")], applying(&plain), "PlanAfterChart"),
        (&[argo_cd("other")], applying(&plain), "Other"),
        (&[helm("app"), argo_cd("other")], applying(&plain), "Other"),
        (&[helm("app"), kustomization("other")], applying(&plain), "Other"),
        (&[helm("app"), kustomization("app")], applying(&plain), "PlanAfterChart"),
        (&[argo_cd("app"), adopted()], Intent::Uninstall, "Chart"),
        (&[kustomization("app"), made_by("app")], Intent::Uninstall, "Chart"),
        (&[argo_cd("app"), adopted()], Intent::Prune, "Chart"),
        (&kubectl_again, Intent::Prune, "Other"),
        (&kubectl_again, applying(&plain), "Plan"),
        (&[adopted(), key("kubectl-edit", "a")], Intent::Prune, "Plan"),
        (&[made_by("app"), key("kubectl-client-side-apply", "a")], Intent::Prune, "Plan"),
        (&[made_by("app"), annotated("hookwright", owner::ADOPT, "true"), argo_cd("other")], Intent::Prune, "Other"),
        (&[made_by("app"), argo_cd("other")], applying(&plain), "Other"),
        (&[made_by("app"), ("hookwright", argo_cd("other").1)], applying(&plain), "Plan"),
        (&[made_by("app"), ("hookwright", argo_cd("other").1)], Intent::Prune, "Other"),
        (&[made_by("app"), helm("app")], applying(&declines), "Plan"),
        (&[made_by("app"), argo_cd("app")], applying(&declines), "Plan"),
        (&[marked(), protected()], Intent::Prune, "Plan"),
        (&[marked(), key("admin", "a")], Intent::Prune, "Plan"),
        (&[marked(), protected(), key("admin", "a")], Intent::Prune, "Other"),
        (&[made_by("app"), annotated("hookwright", "hookwright/shared", "true")], Intent::Prune, "Other"),
        // A rollback protects the plan's own objects too, and lists the annotations that it has set.
        (&[marked(), protected(), listed(), key("operator", "a")], Intent::Prune, "Plan"),
        // `--force-replace` has erased every mark from a leaving object.
        (
            &[key("hookwright", "ours"), protected(), helm("app"), annotated("helm", "hookwright/leaving", "true")],
            applying(&plain),
            "PlanAfterChart",
        ),
        // A plan with no name had only added to this one, so a plan that gets a name must not take it for its own.
        (&[key("hookwright", "ours"), protected(), key("admin", "a")], applying(&plain), "Other"),
    ] {
        let verdict = with_verdict(&object(parts), intent, &LISTED, &Rendering::Dropped, |_, owner| variant(owner));
        assert_eq!(verdict, expected, "{parts:?}");
    }
}

#[test]
fn the_inventory_entry_decides_what_the_object_itself_cannot_show() {
    let entry = |uid: &str, helm| InventoryEntry { stage: 0, uid: Some(uid.into()), helm };
    let manifest = json!({});
    for (parts, intent, entry, expected) in [
        (&[made_by("app")][..], Intent::Prune, entry("another", None), "Other"),
        (&[made_by("app")], applying(&manifest), entry("another", None), "Plan"),
        (&[helm("app"), adopted()], Intent::Uninstall, entry("u", Some(HelmClaim::Marked)), "Plan"),
        (&[helm("app"), adopted()], Intent::Uninstall, entry("u", Some(HelmClaim::Rendered)), "Chart"),
        (
            &[helm("app"), made_by("app"), annotated("hookwright", "hookwright/shared", "true")],
            Intent::Uninstall,
            LISTED,
            "Chart",
        ),
        (&[helm("app")], Intent::Uninstall, entry("u", Some(HelmClaim::Marked)), "Chart"),
        (&[argo_cd("app"), adopted()], applying(&manifest), entry("u", None), "Chart"),
        (&[argo_cd("app"), adopted()], applying(&manifest), LISTED, "PlanAfterChart"),
        (
            &[argo_cd("app"), adopted()],
            applying(&manifest),
            InventoryEntry { helm: Some(HelmClaim::Rendered), ..LISTED },
            "Chart",
        ),
    ] {
        let verdict = with_verdict(&object(parts), intent, &entry, &Rendering::Dropped, |_, owner| variant(owner));
        assert_eq!(verdict, expected, "{parts:?} {entry:?}");
    }
}

#[test]
fn an_object_is_deleted_only_while_all_of_its_content_is_known_to_be_the_releases() {
    let [renders, dropped, unreadable] = &records();
    let kept = |manager| annotated(manager, "helm.sh/resource-policy", "keep");
    let ours = [made_by("app")];
    let mixed = [made_by("app"), key("admin", "theirs")];
    let charts_key = key("helm", "charts");
    for (live, record, expected) in [
        (object(&ours), dropped, "Delete"),
        (object(&mixed), dropped, "Keep"),
        (object(&[made_by("app"), key("hookwright-secrets", "password")]), dropped, "Keep"),
        (object(&[made_by("app"), shared_by_neighbour(json!({}), &[])]), dropped, "Keep"),
        (object(&[made_by("app"), kept("admin")]), dropped, "Keep"),
        (object(&[made_by("app"), kept("hookwright-keep")]), dropped, "Delete"),
        (object(&[made_by("app"), annotated("admin", "hookwright/keep", "true")]), dropped, "Keep"),
        (object(&[made_by("neighbour")]), dropped, "Forget"),
        (object(&[made_by("app"), key("helm", "charts")]), dropped, "Keep"),
        (object(&[made_by("app"), kept("hookwright")]), dropped, "Keep"),
        (
            object(&[
                made_by("app"),
                annotated("admin", "hookwright/protected", "helm.sh/resource-policy"),
                kept("other"),
            ]),
            dropped,
            "Keep",
        ),
        (object(&[helm("app"), adopted(), charts_key]), dropped, "Delete"),
        (object(&[helm("app"), adopted()]), renders, "Forget"),
        (object(&[helm("app"), adopted(), kept("hookwright-keep")]), renders, "Watch"),
        (object(&[helm("app"), adopted()]), unreadable, "Keep"),
        (restored(&ours, None), dropped, "Delete"),
        (restored(&ours, Some("velero")), dropped, "Delete"),
        (restored(&mixed, None), dropped, "Keep"),
        (restored(&mixed, Some("velero")), dropped, "Keep"),
    ] {
        let decide = |evidence: &Evidence, owner| variant(decision::removal(&config_map(), evidence, owner, false));
        assert_eq!(with_verdict(&live, Intent::Prune, &LISTED, record, decide), expected, "{}", live.0);
    }
}

/// The keys that each of these managers owns once the claim that precedes an apply has been written.
fn keys_after_claim(resource: Resource, live: &Object, owner: &Owner, managers: [&str; 2]) -> [String; 2] {
    let (manifest, mut after) = (json!({"data": {"ours": "1"}}), migrated(live, &signature("app")));
    with_verdict(live, applying(&manifest), &LISTED, &Rendering::Dropped, |evidence, _| {
        let claim = adoption::ownership_transfer(&ObjectRef { resource, ..config_map() }, &manifest, evidence, owner);
        if let Some(Action::Merge(patch)) = claim.map(|claim| claim.write.action) {
            json_patch::merge(&mut after.0, &patch);
        }
    });
    managers.map(|manager| {
        let paths = after.managed_fields().apply_by(manager).map(|entry| entry.fields.paths()).unwrap_or_default();
        paths.iter().map(ToString::to_string).filter(|path| path.starts_with(".data.")).collect::<Vec<_>>().join(" ")
    })
}

#[test]
fn a_claim_takes_the_installers_fields_and_moves_what_earlier_releases_shared() {
    let (stages, sharing, secrets) = ("hookwright", "hookwright/shop/app", "hookwright-secrets");
    let (left_the_chart, other) = (Owner::PlanAfterChart, Owner::Other(String::new()));
    let installed = object(&[helm("app"), key("helm", "charts"), key("kubectl-edit", "theirs")]);
    let keys = |live, owner| keys_after_claim(kinds::CONFIG_MAP, live, owner, [stages, sharing]);
    assert_eq!(keys(&installed, &left_the_chart), [".data.charts", ""]);
    assert_eq!(keys(&installed, &Owner::Chart), ["", ""]);
    let unknown = Owner::Unknown(String::new());
    assert_eq!(keys(&installed, &unknown), ["", ""]);

    let mut legacy = made_by("app");
    legacy.1["metadata"]["annotations"]["hookwright/shared"] = "true".into();
    let shared = object(&[key("admin", "theirs"), legacy]);
    assert_eq!(keys(&shared, &other), ["", ".data.ours"]);
    let neighbours = object(&[made_by("neighbour")]);
    assert_eq!(keys(&neighbours, &other), [".data.ours", ""], "another plan's fields stay with that plan");
    let copy = restored(&[made_by("app"), key("admin", "theirs")], Some("velero"));
    assert_eq!(keys(&copy, &Owner::Plan), [".data.ours", ""]);

    let keeps = crate::k8s::ownership::missing_keep_annotations(None);
    let generated = object(&[(stages, json!({"data": {"password": "x"}, "metadata": {"annotations": keeps}}))]);
    let requested = Owner::PlanOnRequest;
    let edited =
        object(&[key("operator", "installed"), ("kubectl-edit", json!({"data": {"ours": "2", "theirs": "1"}}))]);
    assert_eq!(keys(&edited, &requested), ["", ""], "an edit by hand is never taken for the installer's");
    assert_eq!(keys_after_claim(kinds::SECRET, &generated, &requested, [stages, secrets]), ["", ".data.password"]);
}

#[test]
fn a_shared_list_loses_only_the_entries_that_this_plan_alone_added() {
    let list = |names: &str| names.chars().map(|name| json!({"name": name.to_string()})).collect::<Vec<_>>();
    let rendered = json!({"subjects": list("b")});
    // The columns are: the live list, this plan's entries in it, the neighbour's, the manifest's, and the result.
    for (live, ours, neighbours, wanted, retained, expected) in [
        ("t", "", "", "a", &Value::Null, "ta"),
        ("tab", "ab", "", "a", &Value::Null, "ta"),
        ("tb", "", "", "a", &Value::Null, "tba"),
        ("tab", "ab", "b", "a", &Value::Null, "tab"),
        ("tabc", "abc", "", "a", &rendered, "tab"),
        ("tab", "ab", "", "", &json!({"subjects": list("tab")}), "tab"),
    ] {
        let (signature, mut own) = (signature("app"), json!({"subjects": list(live)}));
        let entries = list(ours).iter().map(entry_hash).collect();
        signature.sign_as_sharer(&mut own, Contents { entries, ..Contents::default() });
        let object = object(&[("hookwright/shop/app", own), shared_by_neighbour(json!({}), &list(neighbours))]);
        let mut body = json!({"subjects": list(wanted)});
        let sharing = Sharing {
            live: &object,
            entries: object.managed_fields(),
            manager: "hookwright/shop/app",
            signature: &signature,
            retained,
        };
        let recorded = sharing.merge_list("subjects", &mut body);
        assert_eq!(body["subjects"], json!(list(expected)), "{live} {ours} {neighbours} {wanted}");
        assert!(!recorded.contains(&entry_hash(&list("t")[0])), "someone else's entry is recorded as the plan's");
    }
}

#[test]
fn an_atomic_list_counts_as_replaced_only_if_it_loses_someone_elses_entry() {
    let (signature, manager) = (signature("app"), "hookwright/shop/app");
    let with = |manager, hosts: &[&str]| object(&[(manager, json!({"spec": {"hosts": hosts}}))]);
    for (live, sent, is_replaced) in [
        (with("admin", &["theirs"]), &["ours"][..], true),
        (with("admin", &["theirs"]), &["theirs", "ours"], false),
        (with(manager, &["old"]), &["ours"], false),
    ] {
        let sharing = Sharing {
            live: &live,
            entries: live.managed_fields(),
            manager,
            signature: &signature,
            retained: &Value::Null,
        };
        let replaced: Vec<_> = sharing.replaced_fields(&with(manager, sent)).iter().map(ToString::to_string).collect();
        assert_eq!(replaced == [".spec.hosts"], is_replaced, "{sent:?}");
    }
}

#[test]
fn a_field_that_leaves_the_manifest_stays_while_the_chart_may_render_it() {
    let (signature, manager) = (signature("app"), "hookwright/shop/app");
    let live = object(&[(manager, json!({"data": {"moved": "1", "dropped": "1"}}))]);
    let rendered = json!({"data": {"moved": "1"}});
    for (retained, expected) in [
        (&Value::Null, Value::Null),
        (&rendered, json!({"moved": "1"})),
        (&live.0, json!({"moved": "1", "dropped": "1"})),
    ] {
        let mut body = json!({});
        Sharing { live: &live, entries: live.managed_fields(), manager, signature: &signature, retained }
            .retain_dropped_fields(&mut body, None, &[]);
        assert_eq!(body["data"], expected);
    }
}

#[test]
fn a_field_managers_name_fits_the_servers_limit_and_still_tells_plans_apart() {
    let managers = ["1", "2"].map(|end| signature(&format!("{}{end}", "a".repeat(200))).id.sharing_manager());
    assert!(managers[0] != managers[1] && managers[0].len() <= 128);
}

#[test]
fn kubectl_takes_an_adopted_object_back_only_by_an_apply_after_the_adoption() {
    for (adopted_at, applied_at, expected) in
        [(2, Some(1), false), (2, Some(2), true), (2, Some(3), true), (2, None, true)]
    {
        let mut live = object(&[adopted(), key("kubectl", "a")]);
        for (entry, day) in [Some(adopted_at), applied_at].into_iter().enumerate() {
            live.0["metadata"]["managedFields"][entry]["time"] =
                day.map(|day: u8| format!("2027-01-0{day}T00:00:00Z")).into();
        }
        assert_eq!(writers::has_kubectl_applied_since_adoption(&live), expected, "{applied_at:?}");
    }
    assert!(!writers::has_kubectl_applied_since_adoption(&restored(&[adopted()], Some("kubectl-create"))));
}

#[test]
fn an_adoption_takes_the_keys_of_the_installer_and_of_nobody_else() {
    let (requested, left) = (Owner::PlanOnRequest, Owner::PlanAfterChart);
    let marking = |manager| (manager, json!({"data": {"a": "1"}, "metadata": helm("other").1["metadata"]}));
    let overlapping = |manager| (manager, json!({"data": {"a": "1", "ours": "1"}}));
    for (parts, owner, expected) in [
        (vec![key("kubectl-client-side-apply", "a")], &requested, ".data.a"),
        (vec![key("kubectl-client-side-apply", "a")], &left, ""),
        (vec![key("kubectl-edit", "a")], &requested, ""),
        (vec![key("before-first-apply", "a")], &requested, ".data.a"),
        (vec![key("before-first-apply", "a")], &left, ""),
        (vec![key("before-first-apply", "a"), adopted()], &requested, ".data.ours"),
        (vec![marking("terraform")], &requested, ".data.a"),
        (vec![marking("kubectl-annotate")], &requested, ""),
        (vec![overlapping("installer"), key("operator", "b")], &requested, ".data.a .data.ours"),
        (vec![overlapping("operator"), key("helm", "b")], &requested, ".data.b"),
        (vec![overlapping("operator")], &left, ""),
        (vec![overlapping("hookwright-secrets")], &requested, ""),
    ] {
        let [taken, _] = keys_after_claim(kinds::CONFIG_MAP, &object(&parts), owner, ["hookwright", ""]);
        assert_eq!(taken, expected, "{parts:?} {owner:?}");
    }
}

#[test]
fn the_plan_reclaims_after_a_restore_only_what_its_manifest_or_its_record_names() {
    let keys = |live: &Object| keys_after_claim(kinds::CONFIG_MAP, live, &Owner::Plan, ["hookwright", ""])[0].clone();
    let mut copy = restored(&[made_by("app"), key("admin", "theirs")], Some("velero"));
    *copy.0.at(&["metadata", "annotations", "hookwright/contents"]) = Value::Null;
    assert_eq!(keys(&copy), ".data.ours");
    let shared = [made_by("app"), shared_by_neighbour(json!({}), &[])];
    assert_eq!(keys(&restored(&shared, Some("velero"))), "", "the other plan may have set any of the fields");

    let mut edited = restored(&[made_by("app")], None);
    edited.0["metadata"]["managedFields"] = object(&[key("kubectl-edit", "ours")])["metadata"]["managedFields"].clone();
    assert_eq!(keys(&edited), "");
}

#[test]
fn a_secrets_key_that_another_writer_gave_as_string_data_survives_the_apply() {
    let plan = crate::plan::tests::parse("{name: app, prune: true}").unwrap();
    let secret = ObjectRef { resource: kinds::SECRET, ..config_map() };
    let ours = ("hookwright", json!({"data": {"shared": "1", "dropped": "1"}}));
    let live = object(&[
        ours,
        ("admin", json!({"data": {}, "stringData": {"shared": "", "theirs": ""}})),
        key("other", "theirs"),
    ]);
    for (object, expected) in [(secret, json!({"shared": "1"})), (config_map(), Value::Null)] {
        let mut body = json!({});
        let depends_on_live = decision::add_preserved_fields(&plan, &mut body, &object, &live, "hookwright");
        assert_eq!((&body["data"], depends_on_live), (&expected, !expected.is_null()));
    }
}
