//! The only code that talks to the API server.
//!
//! Steps use [`Cluster`]. For `diff`, that sends their writes to `preview` instead of to `api`.

mod api;
mod client;
pub mod config;
mod discovery;
mod error;
mod fault;
mod kubeconfig;
mod list;
mod poll;
mod preview;
mod proxy;
mod request;
mod retry;
mod rewrite;
mod select;
mod tls;
mod transport;
mod wait;
mod write;

pub use client::{Cluster, Mode};
pub use discovery::ANSWERS_IN_A_ROW;
pub use error::ApiError;
#[cfg(fuzzing)]
pub use error::error_from;
pub use fault::Fault;
#[cfg(fuzzing)]
pub use kubeconfig::read as read_kubeconfig;
pub use list::List;
pub use poll::WaitStatus;
pub use preview::Previewed;
pub use retry::RetryPolicy;
pub use rewrite::RewriteGoal;
pub use select::{Found, Matches};
pub use transport::Transport;
pub use wait::{Awaited, Deleting, UNSERVED, why_still_there};
pub use write::{Action, Extent, Precondition, Write};
