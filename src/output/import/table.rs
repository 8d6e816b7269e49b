//! A table with a `length` column and a column of ns for each kernel, as spreadsheets and people write them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::numbers::NumberFormat;
use super::sweep::Sweep;
use crate::model::Hops;

const LENGTH_HEADING: &str = "length";
const DELIMITERS: &[u8] = b",;\t|";
/// The ways to write a missing figure, in lower case.
const MISSING: [&str; 9] = ["", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null"];
/// A column whose heading ends in one of these units, in brackets, would be misread as ns.
const OTHER_UNITS: [&str; 5] = ["us", "µs", "ms", "s", "cycles"];
/// Each column becomes a file, so their number is bounded.
const MOST_COLUMNS: usize = 1000;

/// One kernel's figures.
pub struct Column {
    pub heading: String,
    pub sweep: Sweep,
}

/// Reads the columns that have figures. Whatever is above the header is a title, and is skipped.
pub fn parse(text: &str) -> Result<Vec<Column>> {
    let header = Header::find(text)
        .context("no line has a `length` heading and another, with commas, semicolons, tabs or bars between them")?;
    header.check().with_context(|| format!("line {}", header.line_number))?;
    let rows = rows_under(&header, text);
    let mut reader = RowReader::new(&header, &rows);
    for row in &rows {
        reader.read(row).with_context(|| format!("line {}", row.line_number))?;
    }
    let mut columns = reader.columns;
    columns.retain(|column| !column.sweep.is_empty());
    ensure!(!columns.is_empty(), "there are no figures under the header on line {}", header.line_number);
    Ok(columns)
}

/// Splits one line. Each line is read alone, so that a stray quote in a title cannot swallow the table.
fn split_cells(line: &str, delimiter: u8) -> Vec<String> {
    // A quote opens a cell only right after the delimiter, and people type a space there.
    let separator = char::from(delimiter);
    let line = line.trim_start_matches(' ').replace(&format!("{separator} \""), &format!("{separator}\""));
    let mut reader = csv::ReaderBuilder::new().has_headers(false).delimiter(delimiter).from_reader(line.as_bytes());
    match reader.records().next() {
        Some(Ok(record)) => record.iter().map(|cell| cell.trim().to_owned()).collect(),
        _ => Vec::new(),
    }
}

struct Header {
    line_number: usize,
    delimiter: u8,
    headings: Vec<String>,
    length_column: usize,
}

impl Header {
    /// The first line that some delimiter splits into a `length` heading and at least one other.
    fn find(text: &str) -> Option<Header> {
        for (line, line_number) in text.lines().zip(1..) {
            if !line.to_lowercase().contains(LENGTH_HEADING) {
                continue;
            }
            for &delimiter in DELIMITERS {
                let headings = split_cells(line, delimiter);
                if let Some(length_column) = headings.iter().position(|text| text.eq_ignore_ascii_case(LENGTH_HEADING))
                    && headings.iter().filter(|heading| !heading.is_empty()).count() > 1
                {
                    return Some(Header { line_number, delimiter, headings, length_column });
                }
            }
        }
        None
    }

    fn check(&self) -> Result<()> {
        ensure!(self.headings.len() <= MOST_COLUMNS, "it has more than the limit of {MOST_COLUMNS} columns");
        let mut seen = BTreeSet::new();
        for heading in self.headings.iter().filter(|heading| !heading.is_empty()) {
            ensure!(seen.insert(heading.to_ascii_lowercase()), "the heading {heading:?} is there twice; rename one");
            for unit in OTHER_UNITS {
                let has_unit = heading.ends_with(&format!("({unit})")) || heading.ends_with(&format!("[{unit}]"));
                ensure!(!has_unit, "the column {heading:?} is not in ns; convert it");
            }
        }
        Ok(())
    }
}

struct Row {
    line_number: usize,
    cells: Vec<String>,
}

impl Row {
    /// A short row is empty in its last columns.
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// Whether it has only empty cells, or is the rule under the header of a Markdown table.
    fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.chars().all(|c| c == '-' || c == ':'))
    }
}

/// The rows, without blank ones, comments and the fences of a code block.
fn rows_under(header: &Header, text: &str) -> Vec<Row> {
    let mut rows = Vec::new();
    for (line, line_number) in text.lines().zip(1..).skip(header.line_number) {
        if line.trim().is_empty() || line.starts_with("# ") || line.starts_with("```") {
            continue;
        }
        let row = Row { line_number, cells: split_cells(line, header.delimiter) };
        if !row.is_blank() {
            rows.push(row);
        }
        // With more rows than there are lengths, one of them is wrong, so the rest of a huge file is not needed.
        if rows.len() > Hops::all().count() {
            break;
        }
    }
    rows
}

/// Adds the figures of one row after another to their columns.
struct RowReader {
    length_column: usize,
    numbers: NumberFormat,
    /// The columns that hold no figures: the lengths, and remarks.
    skipped_columns: BTreeSet<usize>,
    seen_lengths: BTreeSet<Hops>,
    /// There is one for each heading.
    columns: Vec<Column>,
}

impl RowReader {
    fn new(header: &Header, rows: &[Row]) -> RowReader {
        let mut skipped_columns = BTreeSet::from([header.length_column]);
        let mut columns = Vec::new();
        for (index, heading) in header.headings.iter().enumerate() {
            let has_digit = rows.iter().any(|row| row.cell(index).chars().any(char::is_numeric));
            if !has_digit {
                skipped_columns.insert(index);
            }
            columns.push(Column { heading: heading.clone(), sweep: Sweep::new() });
        }
        let cells: Vec<&str> = rows.iter().flat_map(|row| &row.cells).map(String::as_str).collect();
        RowReader {
            length_column: header.length_column,
            numbers: NumberFormat::of(&cells, header.delimiter),
            skipped_columns,
            seen_lengths: BTreeSet::new(),
            columns,
        }
    }

    fn read(&mut self, row: &Row) -> Result<()> {
        let hops = self.length_of(row)?;
        ensure!(self.seen_lengths.insert(hops), "length {hops} is there twice; keep one row");
        for (index, cell) in row.cells.iter().enumerate() {
            if self.skipped_columns.contains(&index) || MISSING.contains(&cell.to_lowercase().as_str()) {
                continue;
            }
            let Column { heading, sweep } = self
                .columns
                .get_mut(index)
                .context("it has more cells than the header; with decimal commas, separate cells by semicolons")?;
            ensure!(!heading.is_empty(), "column {} has a figure and no heading; name or remove it", index + 1);
            sweep.insert(hops, self.numbers.parse(cell).with_context(|| format!("column {heading:?}"))?);
        }
        Ok(())
    }

    fn length_of(&self, row: &Row) -> Result<Hops> {
        let cell = row.cell(self.length_column);
        let count = self.numbers.parse(cell).ok().filter(|count| count.fract() == 0.0);
        let count =
            count.with_context(|| format!("the length {cell:?} is not a whole number; remove totals and notes"))?;
        Hops::new(count as u32)
    }
}
