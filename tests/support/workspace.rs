//! One test's folder, and the programs that run in it.

use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;

use super::process::{self, Ended, Running};

const MAY_READ_A_CHART: [&str; 7] = ["init", "prove", "validate", "diff", "status", "rbac", "crds"];

/// In any text given to a workspace, `$NS` stands for its namespace and `$GROUP` for an API group of its own.
pub struct Workspace {
    pub namespace: String,
    pub folder: TempDir,
    binary: String,
    /// The build that has everything, for the commands in [`MAY_READ_A_CHART`].
    full_binary: String,
    /// What Helm and kubectl get as `KUBECONFIG`. hookwright gets the file `kubeconfig` in the folder.
    tools_kubeconfig: PathBuf,
}

impl Workspace {
    /// Every program gets an empty kubeconfig, so that none can reach a cluster.
    pub fn new(name: &str) -> Self {
        let binary = option_env!("CARGO_BIN_EXE_hookwright").unwrap_or_default();
        let workspace = Self::with(name, binary, binary, "/dev/null");
        workspace.file("kubeconfig", "");
        workspace
    }

    pub fn with(name: &str, binary: &str, full_binary: &str, tools_kubeconfig: &str) -> Self {
        Self {
            namespace: format!("{name}-{}", std::process::id()),
            folder: TempDir::new().unwrap(),
            binary: binary.into(),
            full_binary: full_binary.into(),
            tools_kubeconfig: tools_kubeconfig.into(),
        }
    }

    pub fn fill(&self, template: &str) -> String {
        template.replace("$GROUP", "$NS.example.com").replace("$NS", &self.namespace)
    }

    pub fn file(&self, name: &str, content: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, self.fill(content)).unwrap();
        path
    }

    /// A program, run in this workspace's folder. The arguments are split at white space.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(self.fill(arguments).split_whitespace()).current_dir(self.folder.path());
        command.env("KUBECONFIG", &self.tools_kubeconfig);
        command
    }

    pub fn tool(&self, program: &str, arguments: &str) -> Ended {
        process::start(&mut self.command(program, arguments), "").wait()
    }

    pub fn hookwright_command(&self, arguments: &str) -> Command {
        let may_read_a_chart = arguments.split_whitespace().any(|word| MAY_READ_A_CHART.contains(&word));
        let binary = if may_read_a_chart { &self.full_binary } else { &self.binary };
        let mut command = self.command(binary, &format!("--timeout 100s {arguments}"));
        command.env("KUBECONFIG", self.folder.path().join("kubeconfig"));
        command
    }

    /// Starts hookwright, with `plan` on standard input unless that is empty.
    pub fn start(&self, arguments: &str, plan: &str) -> Running {
        let arguments = format!("{arguments} {}", if plan.is_empty() { "" } else { "-f -" });
        process::start(&mut self.hookwright_command(&arguments), &self.fill(plan))
    }

    pub fn hookwright(&self, arguments: &str, plan: &str) -> Ended {
        self.start(arguments, plan).wait()
    }
}
