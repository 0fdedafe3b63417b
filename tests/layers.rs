//! The shape of the code that `docs/architecture.md` describes, checked by reading the source.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// A module, such as `["k8s", "view", "pod"]`, or a path to something inside one.
type ModulePath = Vec<String>;

/// The keys of the shapes that `k8s/view/` reads. A key that also occurs in a plan, such as `name`, is not listed.
const KEYS_OF_THE_VIEWS: &str = "managedFields fieldsV1 manager operation subresource finalizers ownerReferences \
    deletionTimestamp webhooks clientConfig caBundle failurePolicy insecureSkipTLSVerify rules subjects roleRef \
    versions storedVersions served storage conversion openAPIV3Schema shortNames plural scope conditions \
    observedGeneration replicas containerStatuses containers initContainers volumes volumeMounts env envFrom \
    endpoints ports externalName details causes reason message resources";

/// The code of each module under `src`, without its comments and tests.
fn modules() -> BTreeMap<ModulePath, String> {
    fn collect(folder: &Path, parent: &[String], found: &mut BTreeMap<ModulePath, String>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let module = if name == "mod" || name == "lib" { parent.to_vec() } else { [parent, &[name]].concat() };
            if module.last().is_some_and(|name| name == "tests" || name == "generated" || name == "absent") {
            } else if path.is_dir() {
                collect(&path, &module, found);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
                found.insert(module, code.lines().filter(|line| !line.trim().starts_with("//")).collect());
            }
        }
    }
    let mut found = BTreeMap::new();
    collect(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut found);
    found
}

/// Expands the path at the start of `text`, such as `a::{b, c::D}`. Returns each whole path, and the rest of the text.
fn expand(text: &str) -> (Vec<ModulePath>, &str) {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        let mut paths = Vec::new();
        while !rest.trim_start().starts_with('}') {
            let (found, after) = expand(rest);
            paths.extend(found);
            rest = after.trim_start_matches(|c| c != ',' && c != '}').trim_start_matches(',');
        }
        return (paths, rest.trim_start().strip_prefix('}').unwrap());
    }
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    let (tails, rest) = rest.strip_prefix("::").map_or((vec![Vec::new()], rest), expand);
    (tails.into_iter().map(|tail| [vec![word.to_owned()], tail].concat()).collect(), rest)
}

/// The paths that follow each `keyword` in the code.
fn paths_after(code: &str, keyword: &str) -> Vec<ModulePath> {
    code.split(keyword).skip(1).flat_map(|rest| expand(rest).0).collect()
}

/// The module that defines what `path` names. This follows the `pub use` lines of each `mod.rs` on the way.
fn definer(modules: &BTreeMap<ModulePath, String>, mut module: ModulePath, path: &[String]) -> ModulePath {
    for name in path {
        let child = [&module[..], std::slice::from_ref(name)].concat();
        if modules.contains_key(&child) {
            module = child;
            continue;
        }
        let exports = paths_after(&modules[&module], "pub use ");
        return match exports.iter().find(|export| export.len() > 1 && export.last() == Some(name)) {
            Some(export) => definer(modules, module, export),
            None => module,
        };
    }
    module
}

/// For each module, the modules whose items it uses.
fn dependencies() -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
    let modules = modules();
    let of_module = |module: &ModulePath, code: &str| {
        let parent = module.split_last().map_or(&[][..], |(_, parent)| parent);
        let from_root = paths_after(code, "crate::").into_iter().map(|path| definer(&modules, Vec::new(), &path));
        let from_parent =
            paths_after(code, "super::").into_iter().map(|path| definer(&modules, parent.to_vec(), &path));
        // A `mod.rs` uses its children by their bare names. Exporting one of their items is no use of it.
        let own_code: String = code.split(';').filter(|statement| !statement.contains("pub use ")).collect();
        let children = modules.keys().filter(|child| {
            child.split_last().is_some_and(|(name, above)| above == module && own_code.contains(&format!(" {name}::")))
        });
        from_root.chain(from_parent).chain(children.cloned()).collect()
    };
    modules.iter().map(|(module, code)| (module.clone(), of_module(module, code))).collect()
}

/// Removes again and again whatever uses nothing that is left. Only a cycle, and what leads into one, survives that.
fn in_a_cycle(mut uses: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    loop {
        let left: BTreeSet<_> = uses.keys().cloned().collect();
        uses.retain(|name, used| used.iter().any(|other| other != name && left.contains(other)));
        if uses.len() == left.len() {
            return left.into_iter().collect();
        }
    }
}

#[test]
fn in_no_folder_do_modules_use_each_other_in_a_cycle() {
    let dependencies = dependencies();
    let path = |text: &str| text.split('/').map(String::from).collect::<ModulePath>();
    assert!(dependencies[&path("run")].contains(&path("cluster/client")), "exports are not followed");
    for folder in dependencies.keys() {
        // Within a folder, each subfolder counts as one module. `lib.rs` holds only constants and `main`.
        let member = |module: &ModulePath| match module.strip_prefix(&folder[..])? {
            [] if folder.is_empty() => None,
            below => Some(below.first().map_or("mod.rs", String::as_str).to_owned()),
        };
        let mut uses = BTreeMap::<_, BTreeSet<_>>::new();
        for (module, used) in &dependencies {
            if let Some(name) = member(module) {
                uses.entry(name).or_default().extend(used.iter().filter_map(member));
            }
        }
        assert_eq!(in_a_cycle(uses), [""; 0], "in src/{}", folder.join("/"));
    }
}

#[test]
fn no_step_uses_another_or_asks_whether_it_is_a_preview() {
    let (modules, step_of) = (modules(), |module: &[String]| module.get(1).filter(|_| module[0] == "steps").cloned());
    for (module, used) in dependencies() {
        let Some(step) = step_of(&module) else { continue };
        assert!(
            used.iter().filter_map(|other| step_of(other)).all(|other| other == step),
            "{module:?} uses another step"
        );
        let code = &modules[&module];
        assert!(
            ![" Mode", ".mode()", "preview"].iter().any(|word| code.contains(word)),
            "{module:?} can tell a preview"
        );
    }
}

#[test]
fn pki_knows_nothing_of_kubernetes_and_k8s_does_no_io() {
    let (modules, is_in) = (modules(), |module: &[String], top: &str| module.first().is_some_and(|name| name == top));
    for (module, used) in dependencies() {
        assert!(!is_in(&module, "pki") || !used.iter().any(|other| is_in(other, "k8s")), "{module:?}");
        assert!(
            !(is_in(&module, "pki") || is_in(&module, "k8s")) || !modules[&module].contains("async "),
            "{module:?}"
        );
    }
}

#[test]
fn only_the_views_read_the_shapes_that_kubernetes_fixes() {
    let mut readers = Vec::new();
    for (module, code) in modules().into_iter().filter(|(module, _)| !module.join("/").starts_with("k8s/view")) {
        // `&["key"]` is the path of a write, which stays raw JSON.
        let code = code.replace("&[", "");
        for key in KEYS_OF_THE_VIEWS.split_whitespace() {
            if code.contains(&format!("[{key:?}]")) || code.contains(&format!(".get({key:?})")) {
                readers.push(format!("src/{} reads {key}", module.join("/")));
            }
        }
    }
    assert_eq!(readers, [""; 0]);
}

#[test]
fn every_warning_has_a_typed_reason() {
    let logs_a_warning = |code: &str| code.contains("warn!") || code.contains("event!");
    let found: Vec<_> = modules().into_iter().filter(|(_, code)| logs_a_warning(code)).map(|(path, _)| path).collect();
    assert_eq!(found, [["warning"]]);
}
