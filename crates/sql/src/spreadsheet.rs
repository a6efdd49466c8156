//! A result as CSV.

use std::io::{self, Write};

use crate::{Cell, Output};

/// Where a spreadsheet may begin a new cell inside a field. One that splits at semicolons, as in
/// much of Europe, or at tabs, does not heed a quote that follows a comma.
const CELL_BREAKS: [char; 4] = [';', '\t', '\n', '\r'];

/// Some spreadsheets trim a cell first, and some take full-width signs for the plain ones.
fn is_formula(cell: &str) -> bool {
    const SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    cell.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(SIGNS)
}

/// `field` as it is written to the file, with `'` before all that a spreadsheet could run.
fn inert(field: String) -> String {
    let digits = field.strip_prefix('-').unwrap_or_default();
    if digits.starts_with(|c: char| c.is_ascii_digit()) && digits.parse::<f64>().is_ok() {
        return field;
    }
    let mut text = String::with_capacity(field.len());
    for (position, cell) in field.split_inclusive(CELL_BREAKS).enumerate() {
        if is_formula(cell) || (position == 0 && cell.starts_with(['\t', '\r'])) {
            text.push('\'');
        }
        text.push_str(cell);
    }
    // Where the comma is the decimal sign, this would go on from a negative number before it.
    let extends_number =
        text.starts_with(|c: char| c.is_ascii_digit()) && text.contains(['(', '|']);
    if extends_number || text.contains(CELL_BREAKS) || text.contains([',', '"']) {
        return format!("\"{}\"", text.replace('"', "\"\""));
    }
    text
}

/// An [`Output`] that writes CSV.
pub struct Csv<W: Write> {
    out: csv::Writer<W>,
    guard: fn(String) -> String,
}

impl<W: Write> Csv<W> {
    /// For people: no cell can be run as a formula.
    pub fn new(out: W) -> Csv<W> {
        let out = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Never).from_writer(out);
        Csv { out, guard: inert }
    }

    /// For programs: text is left as it is.
    pub fn exact(out: W) -> Csv<W> {
        Csv { out: csv::Writer::from_writer(out), guard: std::convert::identity }
    }

    /// Writes what is buffered.
    ///
    /// # Errors
    /// If the writer fails.
    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn record(&mut self, fields: impl IntoIterator<Item = String>) -> io::Result<()> {
        let written = self.out.write_record(fields.into_iter().map(self.guard));
        written.map_err(|error| match error.kind() {
            csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
            _ => error.into(),
        })
    }
}

impl<W: Write> Output for Csv<W> {
    fn columns(&mut self, names: Vec<String>) -> io::Result<()> {
        self.record(names)
    }

    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        self.record(cells.into_iter().map(Cell::into_text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_numbers_stay() {
        for text in ["=1+1", "+1", "-1+1", "-A1", "-inf", "-", "@A1", " =1", "＝1"] {
            assert_eq!(inert(text.into()), format!("'{text}"));
        }
        for text in ["", "a=b", "-5", "-0.25", "-1e-7", &format!("-{}", "9".repeat(400))] {
            assert_eq!(inert(text.into()), text);
        }
    }

    #[test]
    fn no_separator_lets_a_formula_begin_a_cell() {
        for (text, written) in [
            ("x;=1+1", "x;'=1+1"),
            ("x; @A1;-2;y", "x;' @A1;'-2;y"),
            ("x\t+1", "x\t'+1"),
            ("x\r\n=1", "x\r\n'=1"),
            ("x;\"=1", "x;'\"\"=1"),
            ("\tx", "'\tx"),
            (" \n=1", " \n'=1"),
            ("a;b", "a;b"),
            ("a,=b", "a,=b"),
            ("1+f(2)", "1+f(2)"),
        ] {
            assert_eq!(inert(text.into()), format!("\"{written}\""));
        }
    }
}
