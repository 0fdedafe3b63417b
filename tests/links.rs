//! Every link between the project's pages, and every mention of a page in its source, leads somewhere.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use std::{
    fs,
    path::{Path, PathBuf},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The pages of the released versions, to which their messages and other people's pages may link.
const RELEASED_PAGES: &str = "architecture capsule certificates crds gatekeeper getting-started
    gitops moving performance plan recipes secrets security spire stages testing troubleshooting";

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

fn files(paths: &str) -> impl Iterator<Item = PathBuf> {
    paths.split(' ').flat_map(|path| files_under(&Path::new(ROOT).join(path)))
}

fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchor that GitHub gives to a heading.
fn anchor(heading: &str) -> String {
    let kept = |character: &char| character.is_alphanumeric() || " -_".contains(*character);
    heading.trim_start_matches('#').trim().chars().filter(kept).collect::<String>().to_lowercase().replace(' ', "-")
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (path, fragment) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.into() } else { page.with_file_name(path) };
    let has_heading = || prose(&target).lines().any(|line| line.starts_with('#') && anchor(line) == fragment);
    target.exists() && (fragment.is_empty() || has_heading())
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = files("README.md SECURITY.md CHANGELOG.md docs").filter(|file| file.extension().unwrap() == "md");
    let links_of = |page: PathBuf| {
        let text = prose(&page);
        text.split("](")
            .skip(1)
            .map(|rest| (page.clone(), rest.split(')').next().unwrap().to_owned()))
            .collect::<Vec<_>>()
    };
    let links: Vec<_> = pages.flat_map(links_of).filter(|(_, link)| !link.starts_with("https://")).collect();
    assert!(links.len() > 100, "{links:?}");
    let broken: Vec<_> = links.iter().filter(|(page, link)| !leads_somewhere(page, link)).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_that_the_source_or_a_release_names_exists() {
    let mut pages: Vec<String> = RELEASED_PAGES.split_whitespace().map(String::from).collect();
    for file in files("src chart-snippets/hookwright e2e .ci manifests") {
        let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        let names = text.split("docs/").skip(1).filter_map(|rest| Some(rest.split_once(".md")?.0));
        pages.extend(names.filter(|name| !name.contains([' ', '"', '\n'])).map(String::from));
    }
    assert!(pages.iter().any(|page| page == "recovery"), "the source was not read");
    pages.retain(|page| !Path::new(&format!("{ROOT}/docs/{page}.md")).exists());
    assert_eq!(pages, [""; 0]);
}
