//! What only a maintainer's or an operator's own machine needs. The image is built with `absent.rs` in place of this.

mod chart;
#[cfg(test)]
mod generated;
mod helm;
mod init;
mod lint;
mod prove;
mod rendering;
mod template;

pub use clap_complete::Shell;
pub use init::init;
#[cfg(fuzzing)]
pub use init::read_as_chart_files;
pub use prove::prove;
pub use rendering::RenderedChart;

use crate::failure::Result;

#[allow(clippy::unnecessary_wraps, reason = "the function of this name in absent.rs fails")]
pub fn completion(shell: Shell, mut command: clap::Command) -> Result<String> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "hookwright", &mut script);
    Ok(String::from_utf8_lossy(&script).into())
}
