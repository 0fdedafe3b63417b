//! Installs and upgrades CRDs, and migrates their objects.

mod conversion_check;
mod decision;
mod install;
mod migrate;
mod safety;
mod served;
mod survey;

pub use install::{check, install_now, update_leaving};
pub use migrate::migrate;
