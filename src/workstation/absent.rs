//! Takes the place of this folder in the image. Each function says where to get the full program.

#![allow(clippy::unused_async, clippy::needless_pass_by_value, reason = "the signatures are those of the full program")]

use std::path::{Path, PathBuf};

use crate::{
    failure::{Failure, Result},
    input::Source,
    k8s::Namespace,
    plan::{Plan, footprint::Phase, lint::Problem},
    report::output::Answer,
    run::Run,
};

pub type Shell = String;

/// No value of this type exists, because `read` always fails.
pub enum RenderedChart {}

impl RenderedChart {
    pub fn read(source: &Source, _: Namespace) -> Result<Self> {
        Err(left_out(&source.name, "reading a rendered chart"))
    }

    pub fn namespace(&self) -> &Namespace {
        match *self {}
    }

    pub fn plans(&mut self) -> Vec<&mut Plan> {
        match *self {}
    }

    pub fn problems(&self) -> Vec<Problem> {
        match *self {}
    }

    pub async fn preview(&self, _: &Run, _: &[Phase]) -> Result<()> {
        match *self {}
    }
}

pub fn init(_: &Path, _: &[PathBuf], _: Option<&Namespace>, _: bool) -> Result<Answer> {
    Err(left_out("init", "this command"))
}

pub fn prove(_: [&Path; 2], _: &[PathBuf], _: [&[String]; 2], _: Option<&Namespace>) -> Result<(Answer, bool)> {
    Err(left_out("prove", "this command"))
}

pub fn completion(_: Shell, _: clap::Command) -> Result<String> {
    Err(left_out("completion", "this command"))
}

fn left_out(place: &str, what: &str) -> Failure {
    let cause = format!("this build has only what runs in a cluster, and {what} is left out");
    let remedy =
        "use the binary from a release's downloads, or build one with `cargo install` and its default features";
    Failure::usage(place, cause, remedy)
}
