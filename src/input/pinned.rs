//! Reads a Job's plan and files once, and checks them against the digests in its pod's spec.
//!
//! They come from ConfigMaps, which many more people may write than may create a Job with these permissions. The kubelet
//! can replace a file at any time, so the run uses the very bytes that were checked.

use std::{
    fs,
    path::{Path, PathBuf},
    str::FromStr,
};

use super::Files;
use crate::{
    failure::{Failure, Result},
    pki::fingerprint,
};

/// The file beside the plan that is hashed before each file from a Secret. The chart's `_digests.tpl` explains it.
pub const SALT_FILE: &str = "digest-salt";

#[derive(Clone)]
pub struct FileDigest {
    digest: String,
    /// The path starts from the plan's folder.
    path: PathBuf,
}

impl FromStr for FileDigest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (digest, path) = text.split_once(':').ok_or("write DIGEST:PATH")?;
        Ok(Self { digest: digest.into(), path: path.into() })
    }
}

/// Doc comments here are the help text.
#[derive(Clone, Default, clap::Args)]
pub struct Digests {
    /// Refuse to run unless this file in the plan's folder has this digest, which is the first half of its SHA-256. The
    /// chart passes one for the plan and for each file
    #[arg(long, global = true, value_name = "DIGEST:PATH")]
    digest: Vec<FileDigest>,
    /// The same for a file from a Secret, which is hashed after the file `digest-salt`
    #[arg(long, global = true, value_name = "DIGEST:PATH")]
    salted_digest: Vec<FileDigest>,
}

impl Digests {
    /// The files that have a digest, by their paths. The name `plan.yaml` stands for the plan, whatever its file is called.
    pub fn read(&self, folder: &Path, plan: Option<&Path>) -> Result<Files> {
        let locate = |path: &Path| match plan {
            Some(plan) if path == Path::new("plan.yaml") => plan.into(),
            _ => folder.join(path),
        };
        let read = |path: &Path| {
            let unreadable = |error| Failure::usage(path.display(), format!("it cannot be read: {error}"), REMEDY);
            fs::read(locate(path)).map_err(unreadable)
        };
        let salt = if self.salted_digest.is_empty() { Vec::new() } else { read(Path::new(SALT_FILE))? };
        let mut files = Files::new();
        for (digests, salt) in [(&self.digest, &[][..]), (&self.salted_digest, &salt)] {
            for FileDigest { digest, path } in digests {
                let bytes = read(path)?;
                if fingerprint([salt, &bytes].concat()) != *digest {
                    let cause = "it is not what was rendered with this Job, so nothing is run";
                    return Err(Failure::refused(path.display(), cause, REMEDY));
                }
                files.insert(locate(path), bytes.into());
            }
        }
        Ok(files)
    }
}

const REMEDY: &str = "upgrade the release again. If this comes back, find out who edits the release's ConfigMaps or Secrets, or which post-renderer changes them";
