//! The `hookwright` binary.

fn main() -> std::process::ExitCode {
    hookwright::main()
}
