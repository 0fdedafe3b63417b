//! Writes the log to standard error, and describes a failure both there and in the pod's termination log.

use std::{fmt, fs::OpenOptions, io::Write, path::Path, sync::Mutex};

use jiff::Timestamp;
use serde_json::json;
use tracing::{Event, Level, Subscriber, field::Field, level_filters::LevelFilter};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
};

use super::{
    colour::{Colour, Palette},
    stream::STDERR,
    text::printable,
};
use crate::failure::{Class, Failure};

/// If the reader of the log falls this many bytes behind, only errors are logged.
const LONGEST_BACKLOG: usize = 4 << 20;
/// The kubelet keeps 4,096 bytes of a termination log.
const TERMINATION_LOG_BYTES: usize = 4_000;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Whatever the level, only this crate's events are logged, because dependencies may log request and response bodies.
pub fn install(level: LevelFilter, format: Format) {
    let filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level.max(LevelFilter::WARN));
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(LogWriter { level, format }).with(filter),
    );
}

/// The warnings so far, whatever the level of the log.
static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());
const MOST_WARNINGS_KEPT: usize = 20;

pub fn warnings() -> Vec<String> {
    WARNINGS.lock().map(|warnings| warnings.clone()).unwrap_or_default()
}

pub fn clipped(text: &str) -> String {
    printable(text).chars().take(700).collect()
}

struct LogWriter {
    level: LevelFilter,
    format: Format,
}

impl<S: Subscriber> Layer<S> for LogWriter {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        let mut reason = None;
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "reason" => reason = Some(format!("{value:?}")),
            _ => message = printable(&format!("{value:?}")),
        });
        let now = Timestamp::now();
        let level: Level = *event.metadata().level();
        if level == Level::WARN
            && let Ok(mut warnings) = WARNINGS.lock()
            && warnings.len() < MOST_WARNINGS_KEPT
        {
            warnings.push(clipped(&message));
        }
        let line = match self.format {
            _ if level > self.level => return,
            Format::Text => {
                let colour = match level {
                    Level::ERROR => Colour::Red,
                    Level::WARN => Colour::Yellow,
                    _ => Colour::Plain,
                };
                let level = Palette::of(&std::io::stderr()).paint(colour, &format!("{level:<5}"));
                format!("{} {level} {message}\n", now.strftime("%H:%M:%S%.3f"))
            }
            Format::Json => {
                let mut entry = json!({"time": now, "level": level.as_str().to_lowercase(), "msg": message});
                if let Some(reason) = reason {
                    entry["warning"] = reason.into();
                }
                format!("{entry}\n")
            }
        };
        if STDERR.backlog() < LONGEST_BACKLOG || level == Level::ERROR {
            STDERR.write(line);
        }
    }
}

/// Logs the failure with a self-contained last line, and writes it to the termination log for `kubectl describe`.
pub fn failure(failure: &Failure, step: &str, termination_log: &Path) {
    let verdict = match failure.class {
        Class::Usage => "bad usage or a bad plan; nothing was written",
        Class::Refused => "refused",
        Class::Deadline => "the deadline passed",
        Class::Terminated => "stopped by a signal",
    };
    match failure.findings.as_slice() {
        [_] => tracing::error!("{step}: {verdict}: {failure}"),
        findings => {
            for finding in findings {
                tracing::error!("{finding}");
            }
            let first = findings.first().map(|finding| format!(", the first being {}", clipped(&finding.to_string())));
            let count = findings.len();
            let first = first.unwrap_or_default();
            let remedy = &failure.remedy;
            tracing::error!("{step}: {verdict}, for the {count} above{first}. What to do: {remedy}");
        }
    }

    let mut account = format!("{verdict}\nstep: {step}\n");
    let remedy = format!("what to do: {}\n", clipped(&failure.remedy));
    for (index, finding) in failure.findings.iter().enumerate() {
        let lines = format!("object: {}\nlast seen: {}\n", clipped(&finding.object), clipped(&finding.cause));
        if index > 0 && account.len() + lines.len() + remedy.len() > TERMINATION_LOG_BYTES {
            account += "(more in the log)\n";
            break;
        }
        account += &lines;
    }
    // The file is never created, because it is only useful in a pod, where the kubelet has already created it.
    if let Ok(mut file) = OpenOptions::new().write(true).truncate(true).open(termination_log) {
        let _ = file.write_all((account + &remedy).as_bytes());
    }
}
