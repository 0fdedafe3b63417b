//! Prints aligned columns, as kubectl does.

use super::{
    colour::{Colour, Palette},
    text::printable,
};

pub struct TableRow<const N: usize> {
    pub cells: [String; N],
    /// The colour of the row's last cell.
    pub colour: Colour,
}

/// Formats the table. The result is empty, without headings, if there are no rows.
pub fn table<const N: usize>(headings: [&str; N], rows: &[TableRow<N>], palette: Palette) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let mut lines = vec![(headings.map(String::from), Colour::Plain)];
    lines.extend(rows.iter().map(|row| (row.cells.each_ref().map(|cell| printable(cell)), row.colour)));
    let width = |column: usize| lines.iter().map(|(cells, _)| cells[column].chars().count()).max().unwrap_or_default();
    let widths: [usize; N] = std::array::from_fn(width);
    let mut text = String::new();
    for (cells, colour) in &lines {
        let Some((last, others)) = cells.split_last() else { continue };
        text.extend(others.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")));
        text += &(palette.paint(*colour, last) + "\n");
    }
    text
}
