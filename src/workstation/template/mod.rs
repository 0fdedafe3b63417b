//! Reads the source of a chart's templates. Nothing here runs a template, so its findings only guide what Helm renders.
//!
//! `file` and `expression` parse one template, and `layout` finds the YAML between its actions. `source` holds all
//! templates of a chart. `reading` finds the values that a template mentions, and the settings that reach each branch.

mod expression;
mod file;
mod layout;
mod reading;
mod samples;
mod solver;
mod source;

pub use expression::{Expression, Form};
pub use file::{Action, Block, Guard, Keyword, Role, TemplateFile};
pub use layout::{Document, Field, Layout};
pub use reading::{Mention, Reading, Usage};
pub use samples::{USERS_TEXT, emptied, samples};
pub use source::{CERTIFICATE_FUNCTIONS, ChartSource, RANDOM_FUNCTIONS, Scope};

#[cfg(test)]
mod tests;
