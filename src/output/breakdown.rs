//! A chain's time by function, line, helper or map.

use unicode_width::UnicodeWidthStr;

use super::number;
use super::prose::{WIDTH, join_blocks, paragraph, shortened};
use super::table::{Cell, Table};
use crate::model::{Dimension, Metric, Unit};
use crate::results::{Breakdown, Part, ResultFile, Stacks};
use crate::util::text::counted;

const DEAREST_LINES: usize = 5;
/// `--json` has every row.
const MOST_ROWS: usize = 25;
/// Under a helper or a map are up to this many lines, each with at least this share of its time.
const LINES_UNDER_A_ROW: usize = 5;
const LEAST_OF_A_ROW: f64 = 0.02;
/// A name takes at most this share of the width, so that the source text has room.
const WIDEST_NAME: f64 = 0.4;

/// The heading over a part's time.
pub fn time_heading(unit: &Unit) -> String {
    if *unit == Unit::Percent { Metric::CpuTime.label().to_owned() } else { unit.to_string() }
}

/// One row: a name, a part, and what explains it.
type Row<'a> = (String, &'a Part, String);

fn source_text(part: &Part) -> String {
    part.text.as_deref().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn rows<'a>(parts: &[&'a Part]) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for &part in parts {
        rows.push((part.name.clone(), part, source_text(part)));
        for line in part
            .lines
            .iter()
            .take(LINES_UNDER_A_ROW)
            .filter(|line| line.share.value >= LEAST_OF_A_ROW * part.share.value)
        {
            let text = source_text(line);
            let with = line.with.as_ref().filter(|with| !text.contains(*with)).map(|with| format!("[{with}] "));
            rows.push((format!("  {}", line.name), line, with.unwrap_or_default() + &text));
        }
    }
    rows
}

fn table(heading: &str, parts: &[&Part], unit: &Unit, width: usize) -> String {
    let mut table = Table::new([heading, "share, %", &time_heading(unit)]);
    let rows = rows(parts);
    for (name, part, _) in &rows {
        table.row([
            shortened(name, (WIDEST_NAME * width as f64) as usize).into(),
            Cell::figure(number::estimate(part.share.estimate(), &Unit::Percent)),
            Cell::figure(number::estimate(part.time.estimate(), unit)),
        ]);
    }
    // The last column is flush right, so the text can follow it, cut to what is left of the width.
    let texts = [String::new()].into_iter().chain(rows.into_iter().map(|(.., text)| text));
    let with_text =
        |(line, text): (&str, String)| format!("{line}  {}", shortened(&text, width.saturating_sub(line.width() + 2)));
    table.text().lines().zip(texts).map(|row| with_text(row).trim_end().to_owned() + "\n").collect()
}

fn skid_note(stacks: &Stacks, by: Dimension) -> Option<String> {
    let points = match by {
        Dimension::Line => stacks.skid.line,
        Dimension::Function => stacks.skid.function,
        _ => return None,
    };
    Some(format!("Skid: were every sample off by an instruction, a {by} would move by up to {points:.1} points."))
}

/// The table of one dimension, with up to `most` rows.
pub fn section(breakdown: &Breakdown, by: Dimension, stacks: &Stacks, most: usize, width: usize) -> String {
    if breakdown.parts.is_empty() {
        return paragraph(&format!("No {by} has a sample."), width);
    }
    let (shown, rest) = breakdown.parts.split_at(most.min(breakdown.parts.len()));
    let mut text = table(by.into(), &Vec::from_iter(shown), &breakdown.unit, width);
    let share = |parts: &[Part]| parts.iter().map(|part| part.share.value).sum::<f64>();
    if !rest.is_empty() {
        text += &format!("... and {} with {:.1}% (--json)\n", counted(rest.len(), &format!("more {by}")), share(rest));
    }
    if matches!(by, Dimension::Helper | Dimension::Map) {
        text += &format!("All {by}s together take {:.1}% of the chain's time.\n", share(&breakdown.parts));
    }
    if by == Dimension::Line && breakdown.parts.iter().all(Part::is_nameless) {
        return text + &paragraph("The programs have no line records; compile them with -g.", width);
    }
    text + &skid_note(stacks, by).map(|note| paragraph(&note, width)).unwrap_or_default()
}

pub fn dearest_lines(stacks: &Stacks) -> String {
    let breakdown = Breakdown::of(stacks, Dimension::Line);
    let lines: Vec<&Part> = breakdown.parts.iter().filter(|part| !part.is_nameless()).take(DEAREST_LINES).collect();
    if lines.is_empty() {
        return String::new();
    }
    table("dearest lines", &lines, &breakdown.unit, WIDTH)
        + &paragraph(&skid_note(stacks, Dimension::Line).unwrap_or_default(), WIDTH)
}

/// What `--by` asked for beyond the table of programs, or else the dearest lines.
pub fn text(result: &ResultFile) -> String {
    let Some(stacks) = &result.stacks else { return String::new() };
    if result.breakdown.is_empty() {
        return dearest_lines(stacks);
    }
    let mut asked: Vec<(Dimension, &Breakdown)> =
        result.breakdown.iter().filter_map(|(name, breakdown)| Some((name.parse().ok()?, breakdown))).collect();
    asked.retain(|(by, _)| *by != Dimension::Program);
    asked.sort_by_key(|(by, _)| *by);
    join_blocks(asked.into_iter().map(|(by, breakdown)| section(breakdown, by, stacks, MOST_ROWS, WIDTH)).collect())
}
