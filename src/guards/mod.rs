//! The questions that come before a removal. Each is answered in one place, for every step that asks it.
//!
//! Each has three answers: yes, no and "cannot tell". Only evidence leads to a removal.

pub mod data;
pub mod old_ca;
