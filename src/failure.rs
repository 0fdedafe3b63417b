//! The error of a failed run: the objects concerned, the last state seen of each, and what the user should do.

use std::{fmt, fmt::Display};

use serde::Serialize;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The kinds of failure that a caller can tell apart by exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// Bad usage or a bad plan. Nothing was written.
    Usage,
    /// A request was denied, forbidden, invalid or unsafe, so running again would fail in the same way.
    Refused,
    Deadline,
    Terminated,
}

impl Class {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Usage => 2,
            Self::Refused => 3,
            Self::Deadline => 4,
            Self::Terminated => 128 + 15,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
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

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.object, self.cause)
    }
}

/// Every constructor takes a remedy, so that no error reaches a user without advice.
#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub class: Class,
    pub findings: Vec<Finding>,
    pub remedy: String,
}

impl Failure {
    pub fn new(class: Class, findings: Vec<Finding>, remedy: impl Display) -> Self {
        Self { class, findings, remedy: remedy.to_string() }
    }

    pub fn usage(place: impl Display, cause: impl Display, remedy: impl Display) -> Self {
        Self::new(Class::Usage, vec![Finding::new(place, cause)], remedy)
    }

    pub fn refused(object: impl Display, cause: impl Display, remedy: impl Display) -> Self {
        Self::new(Class::Refused, vec![Finding::new(object, cause)], remedy)
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. What to do: {}", joined(&self.findings, "; "), self.remedy)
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
