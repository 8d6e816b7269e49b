//! A table with a `length` column and a column of ns for each kernel, as spreadsheets and people write them.

use anyhow::{Context, Result, bail, ensure};

use super::Sweep;
use crate::model::Hops;

const DELIMITERS: &[u8] = b",;\t|";
const MISSING: [&str; 9] = ["", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null"];
const MOST_COLUMNS: usize = 1000;

/// One line's cells. Each line is read alone, so that a stray quote in a title cannot swallow the table.
fn cells(line: &str, delimiter: u8) -> Vec<String> {
    // A quote opens a cell only right after the delimiter.
    let line = line.replace(&format!("{} \"", char::from(delimiter)), &format!("{}\"", char::from(delimiter)));
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .delimiter(delimiter)
        .from_reader(line.trim_start_matches(' ').as_bytes());
    reader
        .records()
        .next()
        .and_then(Result::ok)
        .map(|record| record.iter().map(|cell| cell.trim().to_owned()).collect())
        .unwrap_or_default()
}

/// The delimiter, the headings, and which of them is `length`.
fn header(line: &str) -> Option<(u8, Vec<String>, usize)> {
    DELIMITERS.iter().filter(|_| line.to_lowercase().contains("length")).find_map(|delimiter| {
        let headings = cells(line, *delimiter);
        let length = headings.iter().position(|heading| heading.eq_ignore_ascii_case("length"))?;
        (headings.iter().filter(|heading| !heading.is_empty()).count() > 1).then_some((*delimiter, headings, length))
    })
}

/// Whether the mark in `1,234` or `1.234` could as well separate thousands.
fn could_be_grouped(cell: &str, mark: char) -> bool {
    cell.split_once(mark)
        .is_some_and(|(whole, rest)| (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3)
}

fn without_unit(cell: &str) -> &str {
    cell.strip_suffix("ns").unwrap_or(cell).trim_end()
}

/// `decimal` has the marks that the table shows to be decimal ones.
fn number(cell: &str, decimal: &[char]) -> Result<f64> {
    let digits = without_unit(cell);
    if let Some(mark) = ['.', ','].into_iter().find(|mark| could_be_grouped(digits, *mark) && decimal != [*mark]) {
        bail!(
            "in {cell:?} the {mark:?} could mark decimals or thousands; save the numbers with no thousands separator, and not with three decimals"
        );
    }
    let number = digits.replace(',', ".").parse().ok().filter(|ns| (0.0..1e12).contains(ns));
    number.with_context(|| {
        format!("{cell:?} is not a number of ns; write it with no thousands separator, or leave the cell empty")
    })
}

fn check_headings(headings: &[String]) -> Result<()> {
    ensure!(headings.len() <= MOST_COLUMNS, "it has more than the limit of {MOST_COLUMNS} columns");
    for (nth, heading) in headings.iter().enumerate().filter(|(_, heading)| !heading.is_empty()) {
        ensure!(
            !headings[..nth].iter().any(|other| other.eq_ignore_ascii_case(heading)),
            "the heading {heading:?} is there twice; rename one"
        );
        let other_unit = ["us", "µs", "ms", "s", "cycles"]
            .iter()
            .any(|unit| heading.ends_with(&format!("({unit})")) || heading.ends_with(&format!("[{unit}]")));
        ensure!(!other_unit, "the column {heading:?} is not in ns; convert it");
    }
    Ok(())
}

pub fn parse(text: &str) -> Result<Vec<(String, Sweep)>> {
    let mut lines = text.lines().zip(1usize..);
    let found = lines.find_map(|(line, number)| Some((header(line)?, number)));
    let ((delimiter, headings, length), header_line) = found
        .context("no line has a `length` heading and another, with commas, semicolons, tabs or bars between them")?;
    check_headings(&headings).with_context(|| format!("line {header_line}"))?;
    let blank = |cell: &String| cell.chars().all(|c| c == '-' || c == ':');
    let rows = lines
        .filter(|(line, _)| !line.trim().is_empty() && !line.starts_with("# ") && !line.starts_with("```"))
        .map(|(line, number)| (cells(line, delimiter), number));
    // One row more than there are lengths is enough to find a repeat.
    let rows: Vec<(Vec<String>, usize)> =
        rows.filter(|(row, _)| !row.iter().all(blank)).take(Hops::all().count() + 1).collect();

    let shows_decimals = |mark: &char| {
        rows.iter()
            .flat_map(|(row, _)| row)
            .any(|cell| cell.contains(*mark) && !could_be_grouped(without_unit(cell), *mark))
    };
    let mut decimal: Vec<char> = ['.', ','].into_iter().filter(shows_decimals).collect();
    decimal.extend((decimal.is_empty() && delimiter == b',').then_some('.'));

    // A named column without a single digit holds remarks.
    let has_digit = |column: usize| {
        rows.iter().filter_map(|(row, _)| row.get(column)).any(|cell| cell.chars().any(char::is_numeric))
    };
    let figures: Vec<bool> = (0..headings.len()).map(|column| column != length && has_digit(column)).collect();
    let mut sweeps = vec![Sweep::new(); headings.len()];
    let mut seen = Vec::new();
    for (row, line) in &rows {
        let mut read = || {
            let cell = row.get(length).map_or("", String::as_str);
            let count = number(cell, &decimal).ok().filter(|count| count.fract() == 0.0);
            let hops = Hops::new(
                count.with_context(|| format!("the length {cell:?} is not a whole number; remove totals and notes"))?
                    as u32,
            )?;
            ensure!(!seen.contains(&hops), "length {hops} is there twice; keep one row");
            seen.push(hops);
            for (column, cell) in row.iter().enumerate().filter(|(column, cell)| {
                figures.get(*column) != Some(&false) && !MISSING.contains(&&*cell.to_lowercase())
            }) {
                let heading = headings
                    .get(column)
                    .context("it has more cells than the header; with decimal commas, separate cells by semicolons")?;
                ensure!(!heading.is_empty(), "column {} has a figure and no heading; name or remove it", column + 1);
                sweeps[column].insert(hops, number(cell, &decimal).with_context(|| format!("column {heading:?}"))?);
            }
            Ok(())
        };
        read().with_context(|| format!("line {line}"))?;
    }
    let columns: Vec<(String, Sweep)> =
        headings.into_iter().zip(sweeps).filter(|(_, sweep)| !sweep.is_empty()).collect();
    ensure!(!columns.is_empty(), "there are no figures under the header on line {header_line}");
    Ok(columns)
}
