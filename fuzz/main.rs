//! One libFuzzer binary for all parsers. `PARSER` picks which.

#![no_main]

use std::{env, sync::LazyLock};

static PARSER: LazyLock<String> = LazyLock::new(|| env::var("PARSER").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|data: &[u8]| hookwright::fuzz::run(&PARSER, data));
