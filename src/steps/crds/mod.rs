//! Installs and upgrades CRDs, and migrates their objects.

mod advice;
mod clients;
mod conversion_check;
mod decision;
mod handover;
mod install;
mod judge;
mod migrate;
mod objects;
mod outlook;
mod precedence;
mod safety;
mod served;
mod survey;

pub use install::{check, install_now, update_leaving};
pub use migrate::migrate;
