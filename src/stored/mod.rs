//! What a run reads from earlier runs, from its chart and from Helm. Later versions must go on reading each format here.
//!
//! `migrate` turns the forms of earlier releases into today's, so that no other code needs to know them.

pub mod events;
pub mod helm_record;
pub mod installed;
pub mod inventory;
pub mod last_run;
pub mod migrate;
pub mod secret_record;
pub mod signature;
