//! docs/getting-started.md, block by block.

use std::path::Path;

use wildmatch::WildMatch;

use crate::support::{World, process, variable};

/// A block of commands must exit as its `# exits N` says, or with 0. Each line of a text block after it must be in
/// its output, where `…` stands for anything.
#[test]
#[ignore = "needs the test cluster"]
fn each_command_works_as_written_and_prints_what_the_page_shows() {
    let (world, binary) = (World::new("getting-started"), variable("E2E_BINARY"));
    let path = format!("{}:{}", Path::new(&binary).parent().unwrap().display(), variable("PATH"));
    let (mut output, mut count) = (String::new(), 0);
    for block in include_str!("../../docs/getting-started.md").split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => {
                let code = script.split_once("# exits ").map_or(0, |(_, code)| code.trim().parse().unwrap());
                let mut command = world.command("bash", "-e -o pipefail -c");
                command.arg(script).env("PATH", &path).env("HOOKWRIGHT", env!("CARGO_MANIFEST_DIR"));
                output = process::start(&mut command, "").wait().exits(code).all();
                count += 1;
            }
            ("text", expected) => {
                for line in expected.lines().filter(|line| !line.is_empty()) {
                    let pattern = WildMatch::new(&line.replace('…', "*"));
                    assert!(output.lines().any(|it| pattern.matches(it)), "{line:?} is not in:\n{output}");
                }
            }
            (_, other) => assert_eq!(other, "$ e2e/shell\n", "this block would go untested"),
        }
    }
    assert!(count > 5);
}
