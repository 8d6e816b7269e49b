//! Tables for terminals and for Markdown.

use unicode_width::UnicodeWidthStr;

use super::prose::escape_markdown;
use crate::util::text::printable;

const COLUMN_GAP: &str = "  ";
const MISSING: &str = "-";

/// One line of harmless text. A string converts to a cell of words.
#[derive(Clone, Debug)]
pub struct Cell {
    text: String,
    is_figure: bool,
}

impl Cell {
    /// A number, or words that stand in for one.
    pub fn figure(text: impl ToString) -> Cell {
        Cell { text: printable(&text.to_string()), is_figure: true }
    }

    /// The dash that stands for a missing value. It suits a column of figures and a column of words.
    pub fn missing() -> Cell {
        Cell::figure(MISSING)
    }

    /// Text that a machine reported, such as a release or a sysctl's value. It has no type, so it counts as a figure
    /// if it starts as a number does.
    pub fn reported(text: &str) -> Cell {
        let is_figure = text.trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit());
        Cell { text: printable(text), is_figure }
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Cell {
        Cell { text: printable(text.as_ref()), is_figure: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    Left,
    Right,
}

pub struct Table {
    headings: Vec<Cell>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl AsRef<str>>) -> Table {
        Table { headings: headings.into_iter().map(Cell::from).collect(), rows: Vec::new() }
    }

    /// Adds a row, which has a cell for each heading.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) {
        let cells: Vec<Cell> = cells.into_iter().map(Into::into).collect();
        assert_eq!(cells.len(), self.headings.len(), "a row has a cell for each heading");
        self.rows.push(cells);
    }

    /// Leaves out the column under `heading` if no row has a value in it.
    pub fn without_empty(mut self, heading: &str) -> Table {
        let is_empty = |column: &usize| self.rows.iter().all(|row| row[*column].text == MISSING);
        if let Some(column) = self.headings.iter().position(|cell| cell.text == heading).filter(is_empty) {
            self.headings.remove(column);
            for row in &mut self.rows {
                row.remove(column);
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn headings(&self) -> &[Cell] {
        &self.headings
    }

    pub fn rows(&self) -> &[Vec<Cell>] {
        &self.rows
    }

    /// A column is flush right if all its cells are figures. The first column names the rows, and is flush left.
    pub fn alignments(&self) -> Vec<Alignment> {
        let mut alignments = Vec::new();
        for column in 0..self.headings.len() {
            let has_only_figures = !self.is_empty() && self.rows.iter().all(|row| row[column].is_figure);
            alignments.push(if column > 0 && has_only_figures { Alignment::Right } else { Alignment::Left });
        }
        alignments
    }

    /// The width of each column, in the columns of a terminal.
    fn widths(&self) -> Vec<usize> {
        let mut widths: Vec<usize> = self.headings.iter().map(|heading| heading.text.width()).collect();
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.text.width().max(*width);
            }
        }
        widths
    }

    pub fn text(&self) -> String {
        let alignments = self.alignments();
        let widths = self.widths();
        let mut text = text_line(&self.headings, &widths, &alignments);
        for row in &self.rows {
            text += &text_line(row, &widths, &alignments);
        }
        text
    }

    pub fn markdown(&self) -> String {
        let mut text = markdown_line(&self.headings);
        for alignment in self.alignments() {
            text += match alignment {
                Alignment::Left => "| --- ",
                Alignment::Right => "| --: ",
            };
        }
        text += "|\n";
        for row in &self.rows {
            text += &markdown_line(row);
        }
        text
    }
}

fn text_line(cells: &[Cell], widths: &[usize], alignments: &[Alignment]) -> String {
    let mut line = String::new();
    for (column, Cell { text, .. }) in cells.iter().enumerate() {
        let padding = " ".repeat(widths[column] - text.width());
        line += &match alignments[column] {
            Alignment::Left => format!("{text}{padding}{COLUMN_GAP}"),
            Alignment::Right => format!("{padding}{text}{COLUMN_GAP}"),
        };
    }
    format!("{}\n", line.trim_end())
}

fn markdown_line(cells: &[Cell]) -> String {
    let cells: Vec<String> = cells.iter().map(|cell| escape_markdown(&cell.text)).collect();
    format!("| {} |\n", cells.join(" | "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_stay_text() {
        let mut table = Table::new(["label", "ns"]);
        table.row(["a|b <i> per_hop\x1b[1m", "3.5"]);
        assert_eq!(table.markdown().lines().nth(2), Some(r"| a\|b &lt;i&gt; per_hop\\u{1b}\[1m | 3.5 |"));
        assert!(!table.text().contains('\x1b'));
    }

    #[test]
    fn a_column_is_aligned_by_what_its_cells_are_and_not_by_how_they_read() {
        let mut table = Table::new(["kind", "depth limit", "per hop"]);
        table.row(["call".into(), "8 frames".into(), Cell::figure("under 2")]);
        table.row(["direct".into(), "33 hops".into(), Cell::missing()]);
        assert_eq!(table.alignments(), [Alignment::Left, Alignment::Left, Alignment::Right]);
    }
}
