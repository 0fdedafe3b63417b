//! Lists the files to compile in: the CRDs in `manifests/crds` or in the folder that `HOOKWRIGHT_CRDS` names, and the
//! chart, which `init` adds to the charts that it converts.

use std::{env, error::Error, fmt::Write, fs, path::Path};

#[path = "src/input/listing.rs"]
mod listing;

fn main() -> Result<(), Box<dyn Error>> {
    list_crds()?;
    list_chart()
}

fn list_chart() -> Result<(), Box<dyn Error>> {
    let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("chart-snippets/hookwright");
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut names = Vec::from(["Chart.yaml", "values.yaml", "values.schema.json"].map(String::from));
    for entry in fs::read_dir(folder.join("templates"))? {
        names.push(format!("templates/{}", entry?.file_name().display()));
    }
    names.sort();
    let mut table = String::from("&[");
    for name in names {
        write!(table, "({name:?}, include_str!({:?})),", folder.join(&name).display().to_string())?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("embedded_chart.rs"), table + "]")?)
}

fn list_crds() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=HOOKWRIGHT_CRDS");
    let named = env::var("HOOKWRIGHT_CRDS").ok().filter(|folder| !folder.is_empty());
    let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(named.as_deref().unwrap_or("manifests/crds"));
    println!("cargo::rerun-if-changed={}", folder.display());

    let files = listing::manifests_in(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    if files.is_empty() {
        return Err(format!("{} holds no .yaml, .yml or .json file to embed", folder.display()).into());
    }
    let mut table = String::from("&[");
    for file in files {
        let path = file.to_str().ok_or_else(|| format!("{} is not a UTF-8 path", file.display()))?;
        let name = file.strip_prefix(&folder)?.display().to_string();
        write!(table, "({name:?}, include_bytes!({path:?})),")?;
    }
    table.push(']');
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("embedded_crds.rs"), table)?)
}
