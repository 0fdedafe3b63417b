//! The error of a failed run: the objects concerned, the last state seen of each, and what the user should do.

use std::fmt::Display;

use serde::Serialize;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A remedy may name its object, so a failure with many objects shows only the first few remedies.
const MOST_REMEDIES: usize = 3;

/// The kinds of failure, each with its exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// Bad usage or a bad plan. Nothing was written.
    Usage = 2,
    /// A request was denied, forbidden, invalid or unsafe, so running again would fail in the same way.
    Refused = 3,
    Deadline = 4,
    Terminated = 128 + 15,
}

impl Class {
    pub fn exit_code(self) -> u8 {
        self as u8
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[display("{object}: {cause}")]
pub struct Finding {
    /// A Kubernetes object, a URL, or a file and line.
    pub object: String,
    pub cause: String,
}

impl Finding {
    pub fn new(object: impl Display, cause: impl Display) -> Self {
        Self { object: object.to_string(), cause: cause.to_string() }
    }
}

/// Every constructor takes a remedy, so that no error reaches a user without advice.
#[derive(Clone, Debug, Serialize, derive_more::Display)]
#[display("{}. What to do: {remedy}", joined(findings, "; "))]
pub struct Failure {
    pub class: Class,
    pub findings: Vec<Finding>,
    pub remedy: String,
}

impl Failure {
    pub fn new(class: Class, findings: Vec<Finding>, remedy: impl Display) -> Self {
        Self { class, findings, remedy: remedy.to_string() }
    }

    /// Joins several failures into one, with the first one's class and each distinct remedy. An empty list gives `None`.
    pub fn combined(failures: Vec<Self>) -> Option<Self> {
        let mut failures = failures.into_iter();
        let mut combined = failures.next()?;
        let mut remedies = vec![combined.remedy];
        for Self { findings, remedy, .. } in failures {
            for finding in findings {
                if !combined.findings.contains(&finding) {
                    combined.findings.push(finding);
                }
            }
            if remedies.len() < MOST_REMEDIES && !remedies.contains(&remedy) {
                remedies.push(remedy);
            }
        }
        combined.remedy = remedies.join(". Also: ");
        Some(combined)
    }

    pub fn usage(place: impl Display, cause: impl Display, remedy: impl Display) -> Self {
        Self::new(Class::Usage, vec![Finding::new(place, cause)], remedy)
    }

    pub fn refused(object: impl Display, cause: impl Display, remedy: impl Display) -> Self {
        Self::new(Class::Refused, vec![Finding::new(object, cause)], remedy)
    }
}

pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The innermost cause. Network libraries wrap it in layers that each say only "request failed".
pub fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
