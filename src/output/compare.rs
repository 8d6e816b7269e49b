//! Comparisons, for a terminal, a pull request or a commit message.

use strum::IntoStaticStr;

use super::number;
use super::table::{self, Table, paragraph};
use super::terminal::{COUNTS_CAVEAT, WIDTH};
use crate::compare::change::{Basis, Verdict};
use crate::compare::gate::Gate;
use crate::compare::pair::{CodeChange, Comparison, Row};
use crate::model::{Param, Unit};
use crate::stats::Estimate;
use crate::util::text::{distinct, printable};

const COMMIT_WIDTH: usize = 72;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    /// A table for the terminal
    Text,
    /// For a pull request
    Markdown,
    /// 72 columns of plain text
    Commit,
}

impl Format {
    fn paragraph(self, text: &str) -> String {
        match self {
            Format::Text => paragraph(text, WIDTH),
            Format::Markdown => table::markdown(text) + "\n",
            Format::Commit => paragraph(text, COMMIT_WIDTH),
        }
    }

    fn list(self, items: impl IntoIterator<Item = String>) -> String {
        items.into_iter().map(|item| self.paragraph(&format!("- {item}"))).collect()
    }

    fn table(self, table: &Table) -> String {
        let text = table.text();
        match self {
            Format::Markdown => table.markdown(),
            // A table too wide for a commit becomes a paragraph for each row.
            Format::Commit if text.lines().any(|line| line.chars().count() > COMMIT_WIDTH) => {
                let (headings, rows) = table.rows().split_first().expect("a table has headings");
                let facts = |row: &[String]| {
                    headings.iter().zip(row).skip(1).map(|(name, cell)| format!("{name} {cell}")).collect::<Vec<_>>()
                };
                rows.iter().map(|row| self.paragraph(&format!("{}: {}", row[0], facts(row).join("; ")))).collect()
            }
            _ => text,
        }
    }

    pub fn code(self, change: &CodeChange) -> String {
        let width = if self == Format::Commit { COMMIT_WIDTH } else { usize::MAX };
        // Git would take a line that starts with dashes for the start of the patch.
        let indent = if self == Format::Markdown { "" } else { "  " };
        let line = |line: &String| {
            format!("{indent}{}", printable(line).replace('`', "'"))
                .chars()
                .take(width)
                .chain(['\n'])
                .collect::<String>()
        };
        let (title, lines): (_, String) = (
            self.paragraph(&format!("Machine code of one {} hop:", change.kind)),
            change.diff.iter().map(line).collect(),
        );
        if self == Format::Markdown { format!("{title}\n```diff\n{lines}```\n") } else { title + &lines }
    }
}

pub fn signed(estimate: Estimate, unit: &Unit) -> String {
    let text = number::estimate(estimate, unit);
    if estimate.value > 0.0 { format!("+{text}") } else { text }
}

pub fn percent(change: Option<Estimate>) -> String {
    let Some(change) = change else { return "-".to_owned() };
    let half =
        change.half_width().filter(|half| *half > 0.0).map(|half| format!(" ± {:.1}%", (half * 10.0).ceil() / 10.0));
    let times = (change.value >= 100.0).then(|| format!(" ({:.1}x)", 1.0 + change.value / 100.0));
    format!("{:+.1}%{}{}", change.value + 0.0, half.unwrap_or_default(), times.unwrap_or_default())
}

fn rows_table(rows: &[&Row]) -> Table {
    let mut table = Table::new(["measurement", "unit", "old", "new", "change", "verdict"]);
    for row in rows {
        let [old, new] = [row.old, row.new].map(|estimate| number::estimate(estimate, &row.unit));
        let change =
            if row.change_percent.is_some() { percent(row.change_percent) } else { signed(row.change, &row.unit) };
        let mark = if row.basis == Basis::ThresholdOnly { " (no samples)" } else { "" };
        table.row([row.name.clone(), row.unit.to_string(), old, new, change, format!("{}{mark}", row.verdict)]);
    }
    table
}

/// Long lists of lengths are cut short; `--json` has them whole.
fn some_of(names: &[String], most: usize) -> String {
    let more = names.len().checked_sub(most).filter(|more| *more > 0).map(|more| format!("; and {more} more"));
    names[..names.len().min(most)].join("; ") + &more.unwrap_or_default()
}

fn one_sided<'a>(old: &'a [String], new: &'a [String], most: usize) -> impl Iterator<Item = String> {
    let sides = [("old", old), ("new", new)].into_iter().filter(|(_, names)| !names.is_empty());
    sides.map(move |(side, names)| format!("Only on the {side} side, and not judged: {}", some_of(names, most)))
}

fn pair(comparison: &Comparison, format: Format, all: bool) -> Vec<String> {
    let mut parts = vec![format.paragraph(&format!("Old: {}. New: {}.", comparison.old, comparison.new))];
    let differences = comparison.environment.iter().map(|fact| format!("{}: {} → {}", fact.name, fact.old, fact.new));
    parts.push(if comparison.environment.is_empty() {
        format.paragraph("The environments are the same.")
    } else {
        format.list(differences)
    });
    let (gating, others): (Vec<&Row>, Vec<&Row>) = comparison.measurements.iter().partition(|row| row.gates);
    parts.push(format.table(&rows_table(&gating)));
    if all && !others.is_empty() {
        parts.extend([format.paragraph("These do not decide:"), format.table(&rows_table(&others))]);
    }
    let exact = gating.iter().any(|row| row.unit == Unit::Instructions);
    let changed = |code: &&CodeChange| {
        gating.iter().any(|row| row.params.get(Param::Kind).as_ref() == Some(&code.kind) && row.change.value != 0.0)
    };
    parts.extend(comparison.code.iter().filter(|code| all || (exact && changed(code))).map(|code| format.code(code)));

    let mut notes =
        vec![format!("Threshold: {}.", distinct(gating.iter().map(|row| row.threshold.as_str())).join(", "))];
    if gating.iter().any(|row| row.basis == Basis::ThresholdOnly) {
        notes.push("Figures with no samples are judged by the threshold alone.".to_owned());
    }
    if !all && !others.is_empty() {
        notes.push(format!(
            "--all shows {} that do not decide.",
            crate::util::text::counted(others.len(), "more figure")
        ));
    }
    notes.extend(exact.then(|| COUNTS_CAVEAT.to_owned()));
    let most = if all { usize::MAX } else { 4 };
    parts.push(
        format.list(
            notes
                .into_iter()
                .chain(one_sided(&comparison.only_old, &comparison.only_new, most))
                .chain(comparison.notes.clone()),
        ),
    );
    let too_wide =
        "an interval is too wide to rule out a regression; measure for longer (--max-time), or raise --threshold";
    if comparison.verdict == Verdict::Inconclusive {
        parts.push(format.paragraph(&format!("Inconclusive: {}.", comparison.reason.as_deref().unwrap_or(too_wide))));
    }
    parts
}

fn votes(gate: &Gate, format: Format) -> Vec<String> {
    let differences = distinct(
        gate.comparisons
            .iter()
            .flat_map(|comparison| &comparison.environment)
            .map(|fact| (&fact.name, &fact.old, &fact.new)),
    );
    let mut parts =
        vec![format.list(differences.iter().take(10).map(|(name, old, new)| format!("{name}: {old} → {new}")))];
    let mut groups = Table::new(["CPU", "measurement", "hosts", "inconclusive", "change", "verdict"]);
    for group in &gate.groups {
        let counts = [group.hosts, group.inconclusive].map(|count| count.to_string());
        groups.row(
            [group.cpu.clone(), group.name.clone()]
                .into_iter()
                .chain(counts)
                .chain([percent(group.change_percent), group.verdict.to_string()]),
        );
    }
    parts.push(format.table(&groups));
    let mut outliers = Table::new(["outlier", "measurement", "change", "verdict"]);
    gate.outliers.iter().for_each(|host| {
        outliers.row([host.host.clone(), host.name.clone(), percent(host.change_percent), host.verdict.to_string()])
    });
    parts.extend((!outliers.is_empty()).then(|| format.table(&outliers)));
    parts.push(format.paragraph("Each CPU model's verdict is that of most of its hosts. Outliers do not decide."));
    parts
}

pub fn gate(gate: &Gate, format: Format, all: bool) -> String {
    let mut parts = Vec::new();
    if gate.groups.is_empty() || all {
        parts.extend(gate.comparisons.iter().flat_map(|comparison| pair(comparison, format, all)));
    }
    if !gate.groups.is_empty() {
        parts.extend(votes(gate, format));
    }
    parts.push(format.list(one_sided(&gate.only_old, &gate.only_new, usize::MAX)));
    parts.push(format.paragraph(&format!(
        "Verdict: {}.",
        if gate.verdict == Verdict::Slower { "regression".to_owned() } else { gate.verdict.to_string() }
    )));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}
