//! All that `compare` found: each pair of results or the vote of the hosts, and then the verdict.

use super::format::Format;
use super::pair::{self, Detail};
use crate::compare::change::Verdict;
use crate::compare::gate::Gate;
use crate::compare::pair::Comparison;
use crate::compare::vote::{Group, Outlier};
use crate::output::prose::join_blocks;
use crate::output::table::{Cell, Table};
use crate::output::{behaviour, next_step, number};
use crate::stats::Estimate;
use crate::util::text::{distinct, some_names};

/// The hosts of a fleet can differ in many ways, and only this many are listed above their vote.
const MOST_DIFFERENCES: usize = 10;

pub fn gate(gate: &Gate, format: Format, detail: Detail) -> String {
    let hosts_voted = !gate.groups.is_empty();
    let mut blocks = Vec::new();
    if !hosts_voted || detail == Detail::All {
        for comparison in &gate.comparisons {
            blocks.extend(pair::blocks(comparison, format, detail));
        }
    }
    if hosts_voted {
        blocks.extend(vote(gate, format));
        if detail == Detail::Gating {
            let findings = gate.comparisons.iter().map(|host| (host.name.as_str(), findings_of(host, format)));
            blocks.extend(behaviour::by_machine(findings, |text| format.paragraph(text)));
        }
    }
    // A result that was not judged at all is always named.
    blocks.push(format.list(&pair::unmatched(&gate.only_old, &gate.only_new, Detail::All)));
    if gate.verdict == Verdict::Inconclusive && !gate.lacking.is_empty() {
        let names = some_names(gate.lacking.iter().map(String::as_str));
        blocks.push(format.paragraph(&format!(
            "Inconclusive: the new side has no result like {names}; measure the same on both sides."
        )));
    }
    if gate.verdict == Verdict::BehaviourChanged {
        blocks.push(format.paragraph(behaviour::REMEDY));
    }
    // The verdict stays the last line, where scripts read it.
    blocks.extend(
        next_step::after_comparison(gate).filter(|_| format == Format::Text).map(|step| format.paragraph(&step)),
    );
    let verdict = if gate.verdict == Verdict::Slower { "regression".to_owned() } else { gate.verdict.to_string() };
    blocks.push(format.paragraph(&format!("Verdict: {verdict}.")));
    join_blocks(blocks)
}

fn vote(gate: &Gate, format: Format) -> Vec<String> {
    let differences = gate.comparisons.iter().flat_map(|comparison| &comparison.environment);
    let mut differences = distinct(differences.map(pair::difference));
    differences.truncate(MOST_DIFFERENCES);
    let mut blocks = vec![format.list(&differences), format.table(&groups(&gate.groups))];
    if !gate.outliers.is_empty() {
        blocks.push(format.table(&outliers(&gate.outliers)));
    }
    blocks.push(
        format.paragraph("Like hosts vote, and each row has the verdict of most of them. Outliers do not decide."),
    );
    if gate.verdict == Verdict::Inconclusive {
        for doubt in distinct(gate.comparisons.iter().filter_map(pair::doubt)) {
            let hosts = gate.comparisons.iter().filter(|host| pair::doubt(host) == Some(doubt));
            let hosts = some_names(hosts.map(|host| host.name.as_str()));
            blocks.push(format.paragraph(&format!("Inconclusive on {hosts}: {doubt}.")));
        }
    }
    blocks
}

/// What the table of a vote does not show of one host.
fn findings_of(comparison: &Comparison, format: Format) -> String {
    let mut blocks = pair::beyond_noise(comparison, format);
    let mut notes = pair::unmatched(&comparison.lacking, &[], Detail::Gating);
    notes.extend_from_slice(&comparison.behaviour.notes);
    blocks.push(format.list(&notes));
    join_blocks(blocks)
}

fn change_cell(percent: Option<Estimate>) -> Cell {
    match percent {
        Some(percent) => Cell::figure(number::percent_change(percent)),
        None => Cell::missing(),
    }
}

fn groups(groups: &[Group]) -> Table {
    let mut table = Table::new(["CPU", "measurement", "hosts", "inconclusive", "change", "verdict"]);
    for group in groups {
        let mut hosts = vec![group.cpu.clone()];
        hosts.extend(group.differs_in.iter().map(|(name, value)| format!("{name} {value}")));
        table.row([
            hosts.join(", ").into(),
            Cell::from(&group.name),
            Cell::figure(group.hosts),
            Cell::figure(group.inconclusive),
            change_cell(group.change_percent),
            group.verdict.to_string().into(),
        ]);
    }
    table
}

fn outliers(outliers: &[Outlier]) -> Table {
    let mut table = Table::new(["outlier", "measurement", "change", "verdict"]);
    for outlier in outliers {
        table.row([
            Cell::from(&outlier.host),
            Cell::from(&outlier.name),
            change_cell(outlier.change_percent),
            outlier.verdict.to_string().into(),
        ]);
    }
    table
}
