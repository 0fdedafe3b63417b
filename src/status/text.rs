//! Prints the results of `status` as tables.

use jiff::Timestamp;

use super::Status;
use crate::{
    failure::joined,
    report::{
        colour::{Colour, Palette},
        table::{TableRow, table},
        text::printable,
    },
    steps::apply::health::ObjectState,
    steps::certificates::health::CertificateHealth,
    steps::secrets::health::SecretHealth,
    stored::last_run::RunRecord,
};

pub fn text(status: &Status, now: Timestamp, palette: Palette) -> String {
    let mut certificates = Vec::new();
    let mut targets = Vec::new();
    let mut inventories = Vec::new();
    for certificate in &status.certificates {
        let namespace = certificate.namespace.as_deref().unwrap_or_default().to_owned();
        let secret = certificate.secret.to_string();
        let (verdict, colour) = verdict(&certificate.problems, certificate.left_behind);
        let end = certificate.not_after.map_or("-".into(), |end| end.strftime("%Y-%m-%d").to_string());
        let kind = if certificate.is_ca { "CA" } else { "leaf" };
        let rotation = format!("{:?}", certificate.rotation).to_lowercase();
        let left = certificate.not_after.map_or("-".into(), |end| time_left(end, now));
        for target in &certificate.targets {
            let (trusts, colour) =
                target.cause.as_ref().map_or(("yes".into(), Colour::Green), |why| (format!("no: {why}"), Colour::Red));
            targets
                .push(TableRow { cells: [namespace.clone(), secret.clone(), target.target.clone(), trusts], colour });
        }
        certificates.push(TableRow { cells: [namespace, secret, kind.into(), end, left, rotation, verdict], colour });
    }
    for inventory in &status.inventories {
        let (verdict, colour) = verdict(&inventory.problems, inventory.left_behind);
        let objects = match inventory.objects.iter().filter(|listed| listed.state == ObjectState::Unknown).count() {
            0 => inventory.objects.len().to_string(),
            unknown => format!("{} ({unknown} not readable)", inventory.objects.len()),
        };
        let namespace = inventory.namespace.as_deref().unwrap_or_default();
        let release = inventory.release.as_deref().unwrap_or("-");
        let cells = [namespace.into(), inventory.plan.clone(), release.into(), objects, verdict];
        inventories.push(TableRow { cells, colour });
    }
    let secret_row = |health: &SecretHealth| {
        let (verdict, colour) = verdict(&health.problems, false);
        let namespace = health.namespace.as_deref().unwrap_or_default();
        TableRow {
            cells: [namespace.into(), health.secret.to_string(), health.keys.len().to_string(), verdict],
            colour,
        }
    };
    let secrets: Vec<_> = status.secrets.iter().map(secret_row).collect();
    let identities: Vec<_> = status.certificates.iter().map(identity_row).collect();
    let servers: Vec<_> = status.certificates.iter().flat_map(server_rows).collect();
    let tables = [
        table(["NAMESPACE", "CERTIFICATE", "KIND", "EXPIRES", "IN", "ROTATION", "STATUS"], &certificates, palette),
        table(["NAMESPACE", "CERTIFICATE", "RELEASE", "ISSUER", "RENEWS (UTC)", "SHA-256"], &identities, palette),
        table(["NAMESPACE", "CERTIFICATE", "TARGET", "TRUSTS IT"], &targets, palette),
        table(["NAMESPACE", "CERTIFICATE", "SERVER", "SERVES IT"], &servers, palette),
        table(["NAMESPACE", "SECRET", "KEYS", "STATUS"], &secrets, palette),
        table(["NAMESPACE", "INVENTORY", "RELEASE", "OBJECTS", "STATUS"], &inventories, palette),
        status.runs.iter().map(|run| run_text(run, palette)).collect(),
        status.refused_plans.iter().map(|plan| palette.paint(Colour::Yellow, &printable(plan)) + "\n").collect(),
        status.problems.iter().map(|problem| palette.paint(Colour::Red, &printable(problem)) + "\n").collect(),
    ];
    match tables.into_iter().filter(|table| !table.is_empty()).collect::<Vec<_>>() {
        tables if tables.is_empty() => {
            "no certificates and no inventories were found, and no generated Secrets\n".into()
        }
        tables => tables.join("\n"),
    }
}

fn run_text(RunRecord { namespace, name, phase, time, outcome }: &RunRecord, palette: Palette) -> String {
    let plan = printable(name.trim_end_matches("-last-run"));
    let failure = outcome.failure.iter().map(|text| (Colour::Red, format!("  failed: {text}")));
    let lines = failure.chain(outcome.warnings.iter().map(|text| (Colour::Yellow, format!("  warning: {text}"))));
    let lines: String = lines.map(|(colour, line)| palette.paint(colour, &printable(&line)) + "\n").collect();
    format!("The last run of {phase} for {namespace}/{plan}, at {time:.0}:\n{lines}")
}

fn verdict(problems: &[String], is_left_behind: bool) -> (String, Colour) {
    match (is_left_behind, problems) {
        (true, _) => {
            (joined(["left behind: no installed plan has it".into()].iter().chain(problems), "; "), Colour::Yellow)
        }
        (false, []) => ("ok".into(), Colour::Green),
        (false, _) => (problems.join("; "), Colour::Red),
    }
}

fn identity_row(health: &CertificateHealth) -> TableRow<6> {
    let or_dash = |text: Option<&str>| text.unwrap_or("-").to_owned();
    let renewal = health.renews_at.map(|time| time.strftime("%Y-%m-%d %H:%M").to_string());
    let cells = [
        health.namespace.as_deref(),
        Some(&*health.secret),
        health.release.as_deref(),
        health.issuer.as_deref(),
        renewal.as_deref(),
        health.fingerprint.as_deref(),
    ];
    TableRow { cells: cells.map(or_dash), colour: Colour::Plain }
}

fn server_rows(health: &CertificateHealth) -> impl Iterator<Item = TableRow<4>> {
    health.targets.iter().flat_map(|target| &target.servers).map(|server| {
        let (answer, colour) = match server.is_current {
            Some(true) => ("yes".into(), Colour::Green),
            Some(false) => {
                (format!("no: it serves {}", server.fingerprint.as_deref().unwrap_or_default()), Colour::Red)
            }
            None => (format!("it cannot be asked: {}", server.cause.as_deref().unwrap_or_default()), Colour::Yellow),
        };
        let namespace = health.namespace.as_deref().unwrap_or_default();
        TableRow { cells: [namespace.into(), health.secret.to_string(), server.server.clone(), answer], colour }
    })
}

fn time_left(end: Timestamp, now: Timestamp) -> String {
    match end.duration_since(now).as_secs() {
        ..0 => "-".into(),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
