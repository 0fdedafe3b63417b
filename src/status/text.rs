//! A status as tables.

use jiff::Timestamp;

use super::Status;
use crate::{
    report::{
        colour::{Colour, Palette},
        table::{Row, table},
        text::printable,
    },
    steps::apply::health::State,
};

pub fn text(status: &Status, now: Timestamp, palette: Palette) -> String {
    let (mut certificates, mut targets, mut inventories) = (Vec::new(), Vec::new(), Vec::new());
    for it in &status.certificates {
        let (namespace, secret) = (it.namespace.as_deref().unwrap_or_default().to_owned(), it.secret.to_string());
        let (verdict, colour) = verdict(&it.problems);
        let end = it.not_after.map_or("-".into(), |end| end.strftime("%Y-%m-%d").to_string());
        let (kind, rotation) = (if it.is_ca { "CA" } else { "leaf" }, format!("{:?}", it.rotation).to_lowercase());
        let left = it.not_after.map_or("-".into(), |end| time_left(end, now));
        for target in &it.targets {
            let (trusts, colour) =
                target.cause.as_ref().map_or(("yes".into(), Colour::Green), |why| (format!("no: {why}"), Colour::Red));
            targets.push(Row { cells: [namespace.clone(), secret.clone(), target.target.clone(), trusts], colour });
        }
        certificates.push(Row { cells: [namespace, secret, kind.into(), end, left, rotation, verdict], colour });
    }
    for it in &status.inventories {
        let (verdict, colour) = verdict(&it.problems);
        let objects = match it.objects.iter().filter(|it| it.state == State::Unknown).count() {
            0 => it.objects.len().to_string(),
            unknown => format!("{} ({unknown} not readable)", it.objects.len()),
        };
        let (namespace, release) = (it.namespace.as_deref().unwrap_or_default(), it.release.as_deref().unwrap_or("-"));
        inventories.push(Row { cells: [namespace.into(), it.plan.clone(), release.into(), objects, verdict], colour });
    }
    let tables = [
        table(["NAMESPACE", "CERTIFICATE", "KIND", "EXPIRES", "IN", "ROTATION", "STATUS"], &certificates, palette),
        table(["NAMESPACE", "CERTIFICATE", "TARGET", "TRUSTS IT"], &targets, palette),
        table(["NAMESPACE", "INVENTORY", "RELEASE", "OBJECTS", "STATUS"], &inventories, palette),
        status.problems.iter().map(|it| palette.paint(Colour::Red, &printable(it)) + "\n").collect(),
    ];
    match tables.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>() {
        tables if tables.is_empty() => "no certificates and no inventories were found\n".into(),
        tables => tables.join("\n"),
    }
}

fn verdict(problems: &[String]) -> (String, Colour) {
    if problems.is_empty() { ("ok".into(), Colour::Green) } else { (problems.join("; "), Colour::Red) }
}

fn time_left(end: Timestamp, now: Timestamp) -> String {
    match end.duration_since(now).as_secs() {
        ..0 => "-".into(),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
