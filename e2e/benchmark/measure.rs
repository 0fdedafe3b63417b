//! Times one process, and reads its peak resident memory from GNU time.

use std::{fs, time::Instant};

use crate::support::{World, pause, process, variable};

pub const ROUNDS: usize = 5;

#[derive(Clone, Copy)]
pub struct Sample {
    pub seconds: f64,
    pub megabytes: f64,
}

impl Sample {
    pub fn then(self, next: Self) -> Self {
        Self { seconds: self.seconds + next.seconds, megabytes: self.megabytes.max(next.megabytes) }
    }
}

fn measure(world: &World, line: &str, code: i32) -> (Sample, String) {
    let mut command =
        world.command("/usr/bin/time", &format!("--quiet --format %M --output peak {line} --kubeconfig kubeconfig"));
    let started = Instant::now();
    let ended = process::start(&mut command, "").wait();
    let seconds = started.elapsed().as_secs_f64();
    let stdout = ended.exits(code).stdout;
    let kibibytes: f64 = fs::read_to_string(world.folder.path().join("peak")).unwrap().trim().parse().unwrap();
    (Sample { seconds, megabytes: kibibytes * 1024.0 / 1e6 }, stdout)
}

pub fn hookwright(world: &World, arguments: &str, plan: &str) -> Sample {
    measure(world, &line(world, arguments, plan), 0).0
}

/// A `diff` that finds something.
pub fn differing(world: &World, flags: &str, plan: &str) -> Sample {
    measure(world, &line(world, &format!("diff {flags}"), plan), 1).0
}

pub fn refused(world: &World, plan: &str) -> Sample {
    measure(world, &line(world, "validate", plan), 2).0
}

fn line(world: &World, arguments: &str, plan: &str) -> String {
    let file = if plan.is_empty() { String::new() } else { format!("-f {}", world.file("plan.yaml", plan).display()) };
    format!("{} {arguments} {file} --timeout 30m", variable("E2E_BINARY"))
}

/// With an empty discovery cache, as in a Job.
pub fn kubectl(world: &World, arguments: &str) -> (Sample, String) {
    let cache = tempfile::tempdir().unwrap();
    measure(world, &format!("kubectl {arguments} --cache-dir {}", cache.path().display()), 0)
}

/// Waits for the API server to finish the work that follows a change of CRDs, so that the next tool does not pay for it.
pub fn quiet() {
    let server = fs::read_to_string(format!("{}/apiserver.pid", variable("E2E_DIR"))).unwrap();
    let ticks = || -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", server.trim())).unwrap();
        stat.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().unwrap()).sum()
    };
    for _ in 0..200 {
        let before = ticks();
        pause(400);
        if ticks() - before < 5 {
            return;
        }
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn summary(samples: &[Sample]) -> Sample {
    let of = |field: fn(&Sample) -> f64| median(samples.iter().map(field).collect());
    Sample { seconds: of(|it| it.seconds), megabytes: of(|it| it.megabytes) }
}

pub fn cells(sample: Sample) -> String {
    format!("{:.3} s | {:.1} MB", sample.seconds, sample.megabytes)
}

pub fn row(work: &str, ours: &[Sample], theirs: &[Sample]) {
    let ours = summary(ours);
    let theirs = (!theirs.is_empty()).then(|| summary(theirs));
    let compared =
        theirs.map_or(" | |".into(), |theirs| format!("{} | {:.2}", cells(theirs), theirs.seconds / ours.seconds));
    println!("| {work} | {} | {compared} |", cells(ours));
}
