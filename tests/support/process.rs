//! Runs programs, and asserts on how they ended.

use std::{
    fs,
    io::Write,
    process::{Child, Command, Stdio},
};

use serde_json::Value;
use tempfile::NamedTempFile;

pub struct Running {
    child: Child,
    label: String,
    output: [NamedTempFile; 2],
}

pub struct Ended {
    label: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn start(command: &mut Command, input: &str) -> Running {
    let output = [(); 2].map(|()| NamedTempFile::new().unwrap());
    command.stdin(Stdio::piped()).stdout(output[0].reopen().unwrap()).stderr(output[1].reopen().unwrap());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    // It may exit without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    Running { child, label: format!("{command:?}"), output }
}

impl Running {
    pub fn log(&self) -> String {
        fs::read_to_string(self.output[1].path()).unwrap()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn await_log(&mut self, expected: &str) -> &mut Self {
        super::eventually(&format!("the log says {expected:?}"), || {
            let (is_running, log) = (self.is_running(), self.log());
            assert!(is_running || log.contains(expected), "it ended without saying {expected:?}:\n{log}");
            log.contains(expected)
        });
        self
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
    }

    pub fn wait(mut self) -> Ended {
        let code = self.child.wait().unwrap().code();
        Ended {
            label: self.label.clone(),
            code,
            stdout: fs::read_to_string(self.output[0].path()).unwrap(),
            stderr: self.log(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    pub fn all(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{:.6000}", self.label, self.all());
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, expected: &str) -> Self {
        assert!(self.all().contains(expected), "expected {expected:?} from {}\n{:.6000}", self.label, self.all());
        self
    }

    #[track_caller]
    pub fn never_says(self, unwanted: &str) -> Self {
        assert!(
            !self.all().contains(unwanted),
            "did not expect {unwanted:?} from {}\n{:.6000}",
            self.label,
            self.all()
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.all()))
    }
}
