//! Coloured output for a terminal, which `NO_COLOR` turns off: <https://no-color.org>

use std::io::IsTerminal;

/// Each variant's value is its ANSI colour code.
#[derive(Clone, Copy)]
pub enum Colour {
    Plain = 0,
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

#[derive(Clone, Copy)]
pub struct Palette {
    is_on: bool,
}

impl Palette {
    pub fn of(stream: &impl IsTerminal) -> Self {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        Self { is_on: stream.is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb" }
    }

    pub fn paint(self, colour: Colour, text: &str) -> String {
        match colour as u8 {
            code @ 1.. if self.is_on => format!("\x1b[{code}m{text}\x1b[0m"),
            _ => text.into(),
        }
    }
}
