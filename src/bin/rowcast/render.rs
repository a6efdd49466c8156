//! Rows as an aligned table, JSON or CSV.

use std::borrow::Cow;
use std::io::{self, Write};

use rowcast_sql::{Cell, Csv, Output};
use unicode_width::UnicodeWidthStr;

/// A table's widths come from this many rows; later ones are printed as they come.
const MEASURED_ROWS: usize = 10_000;
/// A longer value pushes the rest of its own row to the right, and not the whole column.
const MAX_WIDTH: usize = 120;
/// Above this, readers that hold JSON numbers in floats would round.
const MAX_JSON_INTEGER: u64 = (1 << 53) - 1;

/// An [`Output`] that must be told when the rows have ended.
pub(crate) trait Printer: Output {
    fn finish(&mut self) -> io::Result<()>;

    /// Prints a whole result.
    fn print_all(&mut self, header: &[&str], rows: Vec<Vec<Cell>>) -> io::Result<()> {
        self.columns(header.iter().map(|name| (*name).to_owned()).collect())?;
        rows.into_iter().try_for_each(|row| self.row(row))?;
        self.finish()
    }
}

/// Controls, the separators of lines and paragraphs, and all that sets the direction of text.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text from a chain must not steer the terminal, or reorder what is beside it.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Guards a terminal from formats that are exact in a file or a pipe. Its escapes are those of JSON
/// and TOML, so these still say the same. Only newlines and tabs pass.
pub(crate) struct Terminal<W: Write> {
    out: W,
    /// The start of a character that the next write may finish.
    unfinished: Vec<u8>,
}

impl<W: Write> Terminal<W> {
    pub(crate) fn new(out: W) -> Terminal<W> {
        Terminal { out, unfinished: Vec::new() }
    }
}

impl<W: Write> Write for Terminal<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (all, mut shown) = ([&self.unfinished, bytes].concat(), String::new());
        self.unfinished.clear();
        for chunk in all.utf8_chunks() {
            shown.extend(self.unfinished.escape_ascii().map(char::from));
            for c in chunk.valid().chars() {
                if is_unsafe(c) && !matches!(c, '\n' | '\t') {
                    shown += &format!("\\u{:04x}", u32::from(c));
                } else {
                    shown.push(c);
                }
            }
            chunk.invalid().clone_into(&mut self.unfinished);
        }
        self.out.write_all(shown.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        write!(self.out, "{}", std::mem::take(&mut self.unfinished).escape_ascii())?;
        self.out.flush()
    }
}

pub(crate) struct Table<W> {
    out: W,
    /// The header and the rows that are being measured; empty once they are printed.
    pending: Vec<Vec<String>>,
    widths: Vec<usize>,
    is_number: Vec<bool>,
    stored_floats: Vec<String>,
    /// For each column, whether a float in it is an estimate.
    is_computed: Vec<bool>,
}

impl<W: Write> Table<W> {
    pub(crate) fn new(out: W) -> Table<W> {
        Table {
            out,
            pending: Vec::new(),
            widths: Vec::new(),
            is_number: Vec::new(),
            stored_floats: Vec::new(),
            is_computed: Vec::new(),
        }
    }

    fn print(&mut self, row: &[String]) -> io::Result<()> {
        let mut line = String::new();
        for ((text, width), is_number) in row.iter().zip(&self.widths).zip(&self.is_number) {
            let padding = " ".repeat(width.saturating_sub(text.width()));
            line.extend(if *is_number { [&padding, text, "  "] } else { [text, &padding, "  "] });
        }
        writeln!(self.out, "{}", line.trim_end())
    }
}

impl<W: Write> Output for Table<W> {
    fn stored_floats(&mut self, names: Vec<String>) {
        self.stored_floats = names;
    }

    fn columns(&mut self, names: Vec<String>) -> io::Result<()> {
        self.is_computed = names.iter().map(|name| !self.stored_floats.contains(name)).collect();
        self.is_number = vec![false; names.len()];
        self.pending.push(names.iter().map(|name| printable(name).into()).collect());
        Ok(())
    }

    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        for (cell, is_number) in cells.iter().zip(&mut self.is_number) {
            *is_number |= matches!(cell, Cell::Integer(_) | Cell::Float(_) | Cell::Number(_));
        }
        let show = |(cell, is_computed): (Cell, &bool)| match cell {
            Cell::Float(_) if *is_computed => format!("~{}", cell.into_text()),
            _ => printable(&cell.into_text()).into(),
        };
        let row: Vec<String> = cells.into_iter().zip(&self.is_computed).map(show).collect();
        if self.pending.len() > MEASURED_ROWS {
            self.finish()?;
        }
        if self.pending.is_empty() {
            return self.print(&row);
        }
        self.pending.push(row);
        Ok(())
    }
}

impl<W: Write> Printer for Table<W> {
    fn finish(&mut self) -> io::Result<()> {
        let mut rows = std::mem::take(&mut self.pending);
        if !rows.is_empty() {
            let width = |column: usize| {
                rows.iter().map(|row| row[column].width().min(MAX_WIDTH)).max().unwrap_or(0)
            };
            self.widths = (0..self.is_number.len()).map(width).collect();
            rows.insert(1, self.widths.iter().map(|width| "-".repeat(*width)).collect());
        }
        rows.iter().try_for_each(|row| self.print(row))
    }
}

/// An array of objects, one to a line.
pub(crate) struct Json<W> {
    out: W,
    keys: Vec<String>,
    has_rows: bool,
}

impl<W: Write> Json<W> {
    pub(crate) fn new(out: W) -> Json<W> {
        Json { out, keys: Vec::new(), has_rows: false }
    }
}

impl<W: Write> Output for Json<W> {
    /// A repeated name gets a number, or readers would keep only one of the values.
    fn columns(&mut self, names: Vec<String>) -> io::Result<()> {
        let mut keys: Vec<String> = Vec::new();
        for name in &names {
            let numbered =
                (2..).map(|number| format!("{name}_{number}")).filter(|key| !names.contains(key));
            keys.extend([name.clone()].into_iter().chain(numbered).find(|key| !keys.contains(key)));
        }
        self.keys = keys.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        self.out.write_all(if self.has_rows { b",\n{" } else { b"[\n{" })?;
        self.has_rows = true;
        for (position, (key, cell)) in self.keys.iter().zip(cells).enumerate() {
            let value = match cell {
                Cell::Null => "null".to_owned(),
                Cell::Bool(_) | Cell::Json(_) => cell.into_text(),
                Cell::Integer(number) if number.unsigned_abs() <= MAX_JSON_INTEGER => {
                    cell.into_text()
                }
                Cell::Float(number) if number.is_finite() => cell.into_text(),
                _ => serde_json::to_string(&cell.into_text())?,
            };
            write!(self.out, "{}{key}:{value}", if position > 0 { "," } else { "" })?;
        }
        self.out.write_all(b"}")
    }
}

impl<W: Write> Printer for Json<W> {
    fn finish(&mut self) -> io::Result<()> {
        writeln!(self.out, "{}", if self.has_rows { "\n]" } else { "[]" })
    }
}

impl<W: Write> Printer for Csv<W> {
    fn finish(&mut self) -> io::Result<()> {
        self.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_no_control_however_the_writes_are_cut() {
        let bytes = ["é\t\x1b[2J\r\u{9b}\u{202e}\u{200f}\n".as_bytes(), b"\x9b!\xe2"].concat();
        for size in 1..=bytes.len() {
            let mut terminal = Terminal::new(Vec::new());
            bytes.chunks(size).try_for_each(|chunk| terminal.write_all(chunk)).unwrap();
            terminal.flush().unwrap();
            assert_eq!(
                String::from_utf8(terminal.out).unwrap(),
                "é\t\\u001b[2J\\u000d\\u009b\\u202e\\u200f\n\\x9b!\\xe2"
            );
        }
    }
}
