//! How the work of two builds differs, for `compare` and for `profile --vs`.

use std::ops::Range;

use super::paths;
use super::prose::{join_blocks, paragraphs};
use super::table::{Cell, Table};
use crate::compare::behaviour::Changes;
use crate::results::PathTaken;
use crate::util::text::{counted, distinct, names_by_text, some_names};

/// A large capture can have many changes, so only this many of a sort are shown. `--json` has them all.
const MOST_SHOWN: usize = 6;

/// This follows a change that failed the gate.
pub const REMEDY: &str =
    "A changed verdict or output packet fails the gate; if it is meant, add --allow-changed-verdict.";

/// The first few of `items`, and a count of the rest.
fn shortened(mut items: Vec<String>, noun: &str) -> Vec<String> {
    if items.len() > MOST_SHOWN {
        let rest = items.len() - MOST_SHOWN;
        items.truncate(MOST_SHOWN);
        items.push(format!("and {}", counted(rest, &format!("more {noun}"))));
    }
    items
}

/// Ranges with both ends included, whose numbers are counted from `first`.
fn numbers(ranges: &[Range<usize>], first: usize) -> String {
    let mut parts = Vec::new();
    for range in ranges {
        let from = range.start.saturating_add(first);
        let to = range.end.saturating_add(first).saturating_sub(1);
        parts.push(if from == to { from.to_string() } else { format!("{from}-{to}") });
    }
    shortened(parts, "range").join(", ")
}

/// Says which packets a change is in. They are counted from 1, as in Wireshark.
fn in_packets(packets: &[Range<usize>]) -> String {
    match packets {
        [] => String::new(),
        [only] if only.len() == 1 => format!(" for packet {}", numbers(packets, 1)),
        _ => format!(" among packets {}", numbers(packets, 1)),
    }
}

fn in_scenario(scenario: &Option<String>) -> String {
    scenario.as_ref().map(|name| format!(" in the scenario {name:?}")).unwrap_or_default()
}

/// A sentence for each change of verdict and of output packet.
pub fn sentences(changes: &Changes) -> Vec<String> {
    let mut verdicts = Vec::new();
    for change in &changes.verdicts {
        let old = change.old.join(" or ");
        let new = change.new.join(" or ");
        verdicts.push(format!(
            "The verdict changed{}{}: {old} → {new}.",
            in_packets(&change.packets),
            in_scenario(&change.scenario)
        ));
    }
    let mut packets = Vec::new();
    for change in &changes.packets {
        let bytes = numbers(&change.bytes, 0);
        packets.push(format!(
            "The output changed{}{}, within bytes {bytes}.",
            in_packets(&change.packets),
            in_scenario(&change.scenario)
        ));
    }
    [shortened(verdicts, "changed verdict"), shortened(packets, "changed output")].concat()
}

/// The share of each build's runs that take each changed path. `builds` has their headings.
pub fn changed_paths(changes: &Changes, builds: [&str; 2]) -> Option<Table> {
    if changes.paths.is_empty() {
        return None;
    }
    let mut table = Table::new(["changed path", builds[0], builds[1]]);
    let percent = |weight: f64| Cell::figure(format!("{:.1}%", 100.0 * weight));
    for change in changes.paths.iter().take(paths::MOST_PATHS) {
        let (programs, hops_from) = (change.programs.clone(), change.hops_from.clone());
        let mut route =
            PathTaken { programs, hops_from, ..PathTaken::default() }.route() + &in_scenario(&change.scenario);
        if !change.fell_through.is_empty() {
            route += &format!("; fell through: {}", distinct(change.fell_through.iter().cloned()).join(", "));
        }
        table.row([route.into(), percent(change.old), percent(change.new)]);
    }
    if changes.paths.len() > paths::MOST_PATHS {
        let rest = counted(changes.paths.len() - paths::MOST_PATHS, "more path");
        table.row([format!("... and {rest} (--json)").into(), Cell::missing(), Cell::missing()]);
    }
    Some(table)
}

/// All that differs in the build that `--vs` names, for a terminal.
pub fn of_other_build(changes: &Changes) -> String {
    let mut blocks = Vec::new();
    blocks.extend(changed_paths(changes, ["this build", "the other"]).map(|table| table.text()));
    blocks.push(paragraphs(&[sentences(changes), changes.notes.clone()].concat()));
    join_blocks(blocks)
}

/// Takes each machine's name and findings. Machines that have the same ones share an account of them, under a heading.
pub fn by_machine<'a>(
    findings: impl Iterator<Item = (&'a str, String)>,
    heading: impl Fn(&str) -> String,
) -> Vec<String> {
    let mut blocks = Vec::new();
    for (finding, names) in names_by_text(findings.filter(|(_, finding)| !finding.is_empty())) {
        blocks.push(heading(&format!("On {}:", some_names(names.into_iter()))));
        blocks.push(finding);
    }
    blocks
}
