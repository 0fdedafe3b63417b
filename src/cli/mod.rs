//! Parses the arguments, runs the command, and turns every way of ending into a final message and an exit code.

mod args;
mod commands;
mod day_two;
mod given;
mod hook_jobs;
mod recorder;
mod session;
mod sidecar;
mod stop;
mod uninstall;
mod validate;

use std::{fmt::Display, io, io::Write, process::ExitCode, rc::Rc, time::Duration};

pub use args::Cli;
use args::Command;
use clap::{CommandFactory, Parser};
use session::Session;
use stop::{LAST_WORDS, Stop, Stopped};

use crate::{
    deadline::Deadline,
    failure::{Class, Failure, Finding},
    progress::Progress,
    report::{
        log,
        log::Format,
        stream::{STDERR, STDOUT},
    },
};

/// Steps report their own timeouts. After this extra time the process stops anyway, as when stdin never ends.
const OVERTIME: Duration = Duration::from_secs(1);
/// The exit code of `diff` on a difference, of `status` on a problem, and of the certgen commands on any failure.
const ONE: u8 = 1;

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return bad_arguments(&error),
    };
    let is_certgen = matches!(cli.command, Command::Create(_) | Command::Patch(_));
    let format = cli.common.log_format.unwrap_or(if is_certgen { Format::Json } else { Format::Text });
    log::install(cli.common.log_level.into(), format);
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    match tokio::runtime::Builder::new_current_thread().enable_all().thread_stack_size(crate::PARSER_STACK).build() {
        Ok(runtime) => {
            let code = runtime.block_on(run_and_report(cli));
            // A thread may still be blocked on standard input.
            runtime.shutdown_background();
            ExitCode::from(if is_certgen { code.min(ONE) } else { code })
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "cannot start: {error}");
            ExitCode::from(Class::Refused.exit_code())
        }
    }
}

fn bad_arguments(error: &clap::Error) -> ExitCode {
    let printed = error.print();
    if !error.use_stderr() {
        return ExitCode::from(printed.map_or(Class::Refused.exit_code(), |()| 0));
    }
    let cause = error.to_string();
    let failure = Failure::usage("the arguments", cause.lines().next().unwrap_or_default(), "see `hookwright --help`");
    log::failure(&failure, "start", args::TERMINATION_LOG.as_ref());
    let understood = Cli::command().ignore_errors(true).try_get_matches();
    let is_certgen = understood.is_ok_and(|arguments| matches!(arguments.subcommand_name(), Some("create" | "patch")));
    ExitCode::from(if is_certgen { ONE } else { Class::Usage.exit_code() })
}

async fn run_and_report(Cli { command, common }: Cli) -> u8 {
    // A rotation waits twice for pods to see a changed volume, which may take two minutes each time.
    let usual = Duration::from_mins(match command {
        Command::Rotate(_) => 10,
        Command::Init(_) | Command::Prove(_) => 60,
        _ => 4,
    });
    let early = if let Command::Early(arguments) = &command { Some(arguments.release.clone()) } else { None };
    let deadline = Deadline::after(common.timeout.map_or(usual, |given| given.0));
    let progress = Rc::new(Progress::default());
    progress.enter("start");
    let session = Session::new(&common, deadline, progress.clone());
    let interrupted = |class, cause: &str, remedy: &str| {
        let mut findings = progress.pending_waits();
        if findings.is_empty() {
            findings.push(Finding::new("this run", cause));
        }
        Err(Failure::new(class, findings, remedy))
    };
    let mut limits = Stop::listen(deadline.at + OVERTIME);
    let result = match limits.unless_stopped(Box::pin(session.execute(command))).await {
        Ok(result) => result,
        Err(Stopped::By(signal)) => {
            interrupted(Class::Terminated, &format!("it got {signal}"), "run again; it continues where it stopped")
        }
        Err(Stopped::Late) => {
            interrupted(Class::Deadline, "it was still working, or still reading its input", "raise --timeout")
        }
    };
    let step = progress.step();
    let result = match result {
        Err(failure) => Err(session.explain_lost_account(failure).await),
        Ok(()) => Ok(()),
    };
    let is_terminated = result.as_ref().is_err_and(|failure| failure.class == Class::Terminated);
    if !is_terminated {
        // Only the post Job may record that `post` has succeeded.
        if result.is_err() || early.is_none() {
            session.record_outcome(result.as_ref().err().map(|failure| (failure, step.as_str()))).await;
        }
        if let Some(release) = &early {
            session.give_up_permissions(release).await;
        }
    }
    // Flush the log first, so that a terminal shows the log, then the results, and then any failure.
    let _ = tokio::time::timeout(LAST_WORDS, STDERR.flush()).await;
    let has_findings = session.print_results(result.as_ref().err().map(|failure| (failure, step.as_str())));
    let remedy = "check the program that reads this output, and run again";
    let unwritten =
        |class, cause: &dyn Display| Failure::new(class, vec![Finding::new("standard output", cause)], remedy);
    let printed = match limits.unless_stopped(STDOUT.flush()).await {
        Ok(written) => written.map_err(|error| unwritten(Class::Refused, &error)),
        Err(Stopped::By(_)) => Err(unwritten(Class::Terminated, &"the reading program had not read all of it")),
        Err(Stopped::Late) => Err(unwritten(Class::Deadline, &"the reading program had not read all of it")),
    };
    for sidecar in &common.shutdown_sidecar {
        sidecar::shut_down(*sidecar).await;
    }
    let code = match result.and(printed) {
        Ok(()) => u8::from(has_findings),
        Err(failure) => {
            log::failure(&failure, &step, &common.termination_log);
            if early.is_some() && !is_terminated { 0 } else { failure.class.exit_code() }
        }
    };
    let _ = limits.unless_stopped(STDERR.flush()).await;
    code
}
