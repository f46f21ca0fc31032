//! Writing to the terminal. Results go to standard output, and the rest to standard error.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use a2akit_core::printable;
use anyhow::Result;
use serde::Serialize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// For every column but the first, which is what a reader copies.
const MAX_COLUMN_WIDTH: usize = 48;

/// Prints a result, without its control codes, and ends the line.
pub(super) fn print(text: impl Display) -> Result<()> {
    print_piece(&format!("{text}\n"))
}

pub(super) fn print_piece(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(printable(text).as_bytes())?;
    Ok(stdout.flush()?)
}

pub(super) fn note(text: impl Display) {
    note_piece(&format!("{text}\n"));
}

pub(super) fn note_piece(text: &str) {
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(printable(text).as_bytes());
}

/// Prints a value on one line.
pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    print(escape_controls(&serde_json::to_string(value)?))
}

pub(super) fn print_pretty_json(value: &impl Serialize) -> Result<()> {
    print(escape_controls(&serde_json::to_string_pretty(value)?))
}

/// JSON lets DEL and the C1 codes stand unescaped, and [`print`] would drop them from the data.
fn escape_controls(json: &str) -> String {
    json.chars().fold(String::with_capacity(json.len()), |mut escaped, character| {
        match character {
            '\u{7f}'..='\u{9f}' => drop(write!(escaped, "\\u{:04x}", u32::from(character))),
            _ => escaped.push(character),
        }
        escaped
    })
}

/// Prints rows in aligned columns.
pub(super) fn print_table<const N: usize>(
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let fit = |column, cell: &str| {
        one_line(cell, if column == 0 { usize::MAX } else { MAX_COLUMN_WIDTH })
    };
    let rows: Vec<[String; N]> =
        rows.into_iter().map(|row| std::array::from_fn(|at| fit(at, &row[at]))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0));
    let mut table = String::new();
    for row in &rows {
        let padded =
            |(cell, width): (&String, usize)| cell.clone() + &" ".repeat(width - cell.width() + 2);
        table += row.iter().zip(widths).map(padded).collect::<String>().trim_end();
        table.push('\n');
    }
    print_piece(&table)
}

/// Text that cannot pass for another row or event.
pub(super) fn one_line(text: &str, max_width: usize) -> String {
    let text = printable(text).replace(['\n', '\t'], " ");
    if text.width() <= max_width {
        return text;
    }
    let mut width = 0;
    let fits = |character: &char| {
        width += character.width().unwrap_or(0);
        width < max_width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
