//! A hop's machine code with each instruction's purpose, alone or beside another's.

use similar::{Algorithm, DiffTag};

use crate::compare::explanation::Hop;
use crate::output::table::Table;
use crate::results::HopLine;

/// A hop has a few dozen. A file with more than this is none of ours, and the diff would take long.
const MOST_LINES: usize = 500;

pub fn lines<'a>(hop: Hop<'a>) -> &'a [HopLine] {
    let lines = hop.result.proof_of(hop.cost).map_or(&[][..], |proof| &proof.hop);
    &lines[..lines.len().min(MOST_LINES)]
}

fn alone(hop: Hop) -> Table {
    let mut table = Table::new([&hop.name(), &hop.result.label]);
    for line in lines(hop) {
        table.row([&line.purpose, &line.instruction]);
    }
    table
}

/// What a user's version changed, if it changed anything.
fn tried(hop: Hop) -> Option<Table> {
    let changes = &hop.result.proof_of(hop.cost)?.tried;
    let mut table = Table::new([format!("your version of the {} of {}", hop.name(), hop.result.label)]);
    for line in changes.iter().take(MOST_LINES) {
        table.row([line]);
    }
    (!changes.is_empty()).then_some(table)
}

/// Lines that have one purpose share a row, even if their instructions differ.
fn rows<'a>(earlier: &'a [HopLine], later: &'a [HopLine]) -> Vec<(Option<&'a HopLine>, Option<&'a HopLine>)> {
    let mut rows = Vec::new();
    for operation in similar::capture_diff_slices(Algorithm::Lcs, earlier, later) {
        let (tag, left, right) = operation.as_tag_tuple();
        let (mut left, mut right) = (earlier[left].iter().peekable(), later[right].iter().peekable());
        while left.peek().is_some() || right.peek().is_some() {
            let purpose = left.peek().map(|line| &line.purpose);
            let is_alike = tag == DiffTag::Equal || right.peek().map(|line| &line.purpose) == purpose;
            rows.push(match (is_alike, right.clone().any(|line| Some(&line.purpose) == purpose)) {
                (true, _) => (left.next(), right.next()),
                (false, false) if purpose.is_some() => (left.next(), None),
                (false, _) => (None, right.next()),
            });
        }
    }
    rows
}

/// The marks are those of `diff --side-by-side`.
fn side_by_side(earlier: Hop, later: Hop, shows_all: bool) -> Table {
    let mut table = Table::new([&earlier.name(), &earlier.result.label, "", &later.result.label]);
    for (left, right) in rows(lines(earlier), lines(later)) {
        let mark = match (left, right) {
            _ if left == right => "",
            (None, _) => ">",
            (_, None) => "<",
            _ => "|",
        };
        if shows_all || left != right {
            let [left_text, right_text] = [left, right].map(|line| line.map_or("", |line| &line.instruction));
            table.row([left.or(right).map_or("", |line| &line.purpose), left_text, mark, right_text]);
        }
    }
    table
}

/// The first pair whose code differs is shown whole, and of the others only the lines that differ. If all are alike,
/// there is one listing.
pub fn tables(hops: &[Hop], pairs: &[(Hop, Hop)]) -> Vec<Table> {
    let mut shown = Vec::new();
    let mut tables = Vec::new();
    for &(earlier, later) in pairs {
        let code = (lines(earlier), lines(later));
        if code.0 != code.1 && !shown.contains(&code) {
            tables.push(side_by_side(earlier, later, shown.is_empty()));
            shown.push(code);
        }
    }
    if tables.is_empty() {
        tables.extend(hops.first().map(|hop| tried(*hop).unwrap_or_else(|| alone(*hop))));
    }
    tables
}
