//! The step for `secrets`. Random values and private keys are generated once, and other keys are derived from them.
//!
//! `verdict` judges one key, `generator` makes its value, and `document` edits a text that has values of its own.
//! `decision` goes through every key of every Secret, `draft` builds each Secret's write, and `reconcile` does the I/O.

mod decision;
mod document;
mod draft;
mod generator;
pub mod health;
mod loss;
mod marks;
mod pattern;
mod reconcile;
mod restart;
mod revocation;
mod stored;
mod values;
mod verdict;

#[cfg(fuzzing)]
pub use marks::SecretMarks;
pub use reconcile::{
    check, prepare_for_new_certificates, restart_for_changed_values, update_certificate_texts, update_leaving,
};
pub use values::filter;

#[cfg(test)]
mod tests;
