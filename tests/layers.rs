//! The shape of the code that `docs/architecture.md` describes, held by reading its `use` lines.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// The code of each file under `folder`, without comments or tests, by its path from `src`.
fn sources(folder: &Path, found: &mut BTreeMap<String, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.to_str().unwrap().rsplit_once("/src/").unwrap().1.trim_end_matches(".rs").to_owned();
        if name.ends_with("tests") {
        } else if path.is_dir() {
            sources(&path, found);
        } else if path.extension().is_some_and(|it| it == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            found.insert(name, code.lines().filter(|line| !line.trim().starts_with("//")).collect());
        }
    }
}

fn all() -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut found);
    found
}

/// The names that directly follow `root::`, alone or in braces.
fn used<'a>(code: &'a str, root: &str) -> BTreeSet<&'a str> {
    let word = |text: &'a str| text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    let mut names = BTreeSet::new();
    for rest in code.split(&format!("{root}::")).skip(1) {
        let mut depth = 0;
        names.insert(word(rest));
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => drop(names.insert(word(rest.split_at(at + 1).1))),
                _ => {}
            }
        }
    }
    names
}

/// What is left once everything that uses nothing has been taken away, again and again.
fn in_a_cycle<'a>(mut uses: BTreeMap<&'a str, BTreeSet<&'a str>>) -> Vec<&'a str> {
    loop {
        let left: BTreeSet<_> = uses.keys().copied().collect();
        uses.retain(|name, used| used.iter().any(|it| it != name && left.contains(it)));
        if uses.len() == left.len() {
            return left.into_iter().collect();
        }
    }
}

#[test]
fn no_modules_use_each_other_in_a_cycle() {
    let files = all();
    let mut top: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (name, code) in &files {
        top.entry(name.split('/').next().unwrap()).or_default().extend(used(code, "crate"));
    }
    assert!(top["flow"].contains("steps"));
    assert_eq!(in_a_cycle(top), [""; 0]);

    for folder in ["plan/", "plan/footprint/", "report/", "pki/", "steps/apply/", "steps/certificates/", "steps/crds/"]
    {
        let inside = files.iter().filter_map(|(name, code)| Some((name.strip_prefix(folder)?, used(code, "super"))));
        let inside: BTreeMap<_, _> = inside.collect();
        // A name that comes through the folder's `mod.rs` would hide a cycle.
        let is_file = |name: &&str| name.is_empty() || inside.keys().any(|it| it.split('/').next() == Some(name));
        for (name, used) in inside.iter().filter(|(name, _)| !name.contains('/')) {
            assert!(used.iter().all(is_file), "{folder}{name} uses {used:?}");
        }
        assert_eq!(in_a_cycle(inside), [""; 0], "{folder}");
    }
}

#[test]
fn no_step_uses_another_or_asks_whether_it_is_a_preview() {
    for (name, code) in all().iter().filter(|(name, _)| name.starts_with("steps/")) {
        let is_at_the_top = name.matches('/').count() == 1 || name.ends_with("/mod");
        assert!(!used(code, "crate").contains("steps") && !code.contains("super::super"), "{name} uses another step");
        assert!(!is_at_the_top || !code.contains("super::"), "{name} uses another step");
        assert!(
            !used(code, "cluster").contains("Mode") && !code.contains(".mode()") && !code.contains("preview"),
            "{name} can tell a preview"
        );
    }
}

#[test]
fn pki_knows_nothing_of_kubernetes_and_k8s_does_no_io() {
    for (name, code) in all() {
        assert!(!name.starts_with("pki/") || !used(&code, "crate").contains("k8s"), "{name}");
        assert!(!(name.starts_with("k8s/") || name.starts_with("pki/")) || !code.contains("async "), "{name}");
    }
}
