//! Whether one of the chart's uninstall Jobs is really running in an uninstall.
//!
//! Helm starts these Jobs after an install that `pre` refused too, and kubectl starts them at once when it applies a
//! rendered chart. So the chart mounts two optional ConfigMaps into one folder, and `_uninstall.tpl` explains each.

use std::path::Path;

/// This file exists if the release has ever completed `pre`.
const RECEIPT: &str = "passed-pre";
/// This file exists if a hook that Helm would create only after this Job is already there, as under kubectl.
const LATER_HOOK: &str = "later-hook";

/// Returns why the uninstall Job must do nothing, or `None` if this is a real uninstall.
pub fn reason_to_do_nothing(evidence: &Path) -> Option<String> {
    match (evidence.join(RECEIPT).try_exists(), evidence.join(LATER_HOOK).try_exists()) {
        (Ok(true), Ok(false)) => None,
        (Ok(true), Ok(true)) => {
            Some("the chart's hooks were all created at once, so this is not an uninstall by Helm".into())
        }
        (Ok(false), _) => Some("nothing shows that Helm installed this release and that it got through `pre`".into()),
        (Err(error), _) | (_, Err(error)) => Some(format!("{} cannot be read: {error}", evidence.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_acts_only_with_the_receipt_and_without_the_later_hook() {
        for (files, may_act) in [(&[][..], false), (&[RECEIPT], true), (&[RECEIPT, LATER_HOOK], false)] {
            let folder = tempfile::tempdir().unwrap();
            for file in files {
                std::fs::write(folder.path().join(file), "").unwrap();
            }
            assert_eq!(reason_to_do_nothing(folder.path()).is_none(), may_act, "{files:?}");
        }
    }
}
