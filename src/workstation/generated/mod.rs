//! Tests that generate the chart's tables and `docs/reference`, and that fail if the checked-in files differ.

mod chart_tables;
mod reference;

/// Fails unless the file at this path in the repository has the wanted content. `UPDATE_GENERATED=1` writes it first.
fn check_generated(path: &str, wanted: &str) {
    let file = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&file, wanted).unwrap();
    }
    let is_current = std::fs::read_to_string(&file).is_ok_and(|found| found == wanted);
    assert!(is_current, "{path} is out of date; run UPDATE_GENERATED=1 cargo test --lib generated");
}
