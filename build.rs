//! Lists the files to compile in: the CRDs in `manifests/crds` or in the folder that `HOOKWRIGHT_CRDS` names, and the
//! chart, which `init` adds to the charts that it converts. It also finds the commit that `hookwright version` prints.

use std::{env, error::Error, fmt::Write, fs, path::Path, process::Command};

#[path = "src/input/listing.rs"]
mod listing;

fn main() -> Result<(), Box<dyn Error>> {
    list_crds()?;
    list_chart()?;
    println!(
        "cargo::rustc-env=HOOKWRIGHT_COMMIT={}",
        commit(Path::new(&env::var("CARGO_MANIFEST_DIR")?)).unwrap_or_default()
    );
    Ok(())
}

/// A package records the commit that it was made from. A folder that is neither a package nor a clone has none.
fn commit(root: &Path) -> Option<String> {
    if let Ok(record) = fs::read_to_string(root.join(".cargo_vcs_info.json")) {
        return record.split('"').skip_while(|word| *word != "sha1").nth(2).map(Into::into);
    }
    let git = |arguments: &[&str]| {
        let output = Command::new("git")
            .arg("--git-dir")
            .arg(root.join(".git"))
            .arg("rev-parse")
            .args(arguments)
            .output()
            .ok()?;
        Some(String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?.trim().to_owned())
    };
    let moved_with_head = ["HEAD", "logs/HEAD"].map(|file| git(&["--git-path", file]));
    for path in moved_with_head.iter().flatten().filter(|path| Path::new(path).exists()) {
        println!("cargo::rerun-if-changed={path}");
    }
    git(&["HEAD"])
}

fn list_chart() -> Result<(), Box<dyn Error>> {
    let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("chart-snippets/hookwright");
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut names =
        Vec::from(["Chart.yaml", "defaults.yaml", "edition", "values.yaml", "values.schema.json"].map(String::from));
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
