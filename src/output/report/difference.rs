//! Two builds, or two runs: the verdict, and where the difference lies.

use super::chain::Chain;
use super::chart::Chart;
use super::lead::Lead;
use super::names::joined;
use super::words::{self, Workloads, capitalised};
use super::{bars, html, method};
use crate::compare::behaviour::Changes;
use crate::compare::builds::BuildComparison;
use crate::compare::change::{self, Basis, Verdict};
use crate::compare::code::CodeChange;
use crate::compare::gate::Gate;
use crate::compare::pair::Comparison;
use crate::compare::row::Row;
use crate::compare::shifts::Shift;
use crate::model::{Metric, Unit};
use crate::output::breakdown::time_heading;
use crate::output::compare::doubt;
use crate::output::table::{Cell, Table};
use crate::output::{behaviour, number};
use crate::results::Setting;
use crate::stats::Estimate;
use crate::util::text::{counted, distinct};

/// A figure that decides, on both sides.
struct Change {
    subject: String,
    unit: Unit,
    old: Estimate,
    new: Estimate,
    change: Estimate,
    percent: Option<Estimate>,
    threshold: String,
    verdict: Verdict,
}

pub struct Difference {
    /// What to call the old side and the new.
    names: [String; 2],
    verdict: Verdict,
    changes: Vec<Change>,
    behaviour: Changes,
    shifts: Vec<Shift>,
    code: Vec<CodeChange>,
    /// Why the costs cannot be judged.
    doubt: Option<String>,
    notes: Vec<String>,
}

impl Change {
    fn of_row(row: &Row, workloads: &Workloads) -> Change {
        let setting = words::setting(&row.benchmark, row.params.hops());
        let subject = format!("{} {setting}", workloads.subject(&row.metric, &row.params));
        let Row { old, new, change, verdict, .. } = *row;
        let (unit, threshold) = (row.unit.clone(), row.threshold.clone());
        Change {
            subject: subject.trim_end().to_owned(),
            unit,
            old,
            new,
            change,
            percent: row.change_percent,
            threshold,
            verdict,
        }
    }

    fn size(&self) -> String {
        self.percent.map_or_else(
            || format!("{} {}", number::signed(self.change, &self.unit), self.unit),
            number::percent_change,
        )
    }

    fn sentence(&self) -> String {
        let [old, new] = [self.old, self.new].map(|side| number::value(side.value, &self.unit));
        let Change { subject, unit, threshold, .. } = self;
        capitalised(&format!(
            "{subject} goes from {old} to {new} {unit}, a change of {} against a threshold of {threshold}.",
            self.size()
        ))
    }
}

impl Difference {
    pub fn of_builds(chain: &Chain) -> Option<Difference> {
        let BuildComparison { change, change_percent, unit, threshold, behaviour, shifts, names, verdict } =
            BuildComparison::of(&chain.result)?;
        let [old, new] = [Metric::PerRun, Metric::VsPerRun].map(|metric| chain.result.figures(metric).next());
        let (old, new) = (old?, new?);
        let subject = Workloads::among([]).subject(&old.metric, &old.params);
        let cost_verdict = change::judge(change, Basis::Samples, old, &threshold);
        let (old, new, percent, threshold) =
            (old.estimate(), new.estimate(), Some(change_percent), threshold.to_string());
        let too_wide = "the interval is too wide to rule out a slow-down; measure for longer";
        Some(Difference {
            names,
            // Where runs were pooled, one of them may have seen a change of behaviour that the pool does not show.
            verdict: verdict.max(chain.result.verdict.as_ref().and_then(|name| name.parse().ok()).unwrap_or(verdict)),
            changes: vec![Change { subject, unit, old, new, change, percent, threshold, verdict: cost_verdict }],
            notes: vec!["The two builds took turns in one run, and the change is taken load by load.".to_owned()],
            behaviour,
            shifts,
            code: Vec::new(),
            doubt: (cost_verdict == Verdict::Inconclusive).then(|| too_wide.to_owned()),
        })
    }

    pub fn of_runs(comparison: &Comparison) -> Difference {
        let rows: Vec<&Row> = comparison.measurements.iter().filter(|row| row.gates).collect();
        let workloads = Workloads::among(rows.iter().map(|row| &row.params));
        let mut notes = Vec::new();
        if rows.iter().any(|row| row.cycles.is_some()) {
            notes.push(
                "Each change is judged in cycles, so it leaves out what the CPU's clock did between the runs."
                    .to_owned(),
            );
        }
        if rows.iter().any(|row| row.basis == Basis::ThresholdOnly) {
            notes.push("Figures with no samples are judged by the threshold alone.".to_owned());
        }
        let moved = comparison.environment.iter().filter(|fact| fact.name != Setting::Cmdline.name());
        notes.extend(moved.map(|fact| format!("{}: {} → {}", method::fact_name(&fact.name), fact.old, fact.new)));
        notes.extend_from_slice(&comparison.notes);
        Difference {
            names: [comparison.old.clone(), comparison.new.clone()],
            verdict: comparison.verdict,
            changes: rows.iter().map(|row| Change::of_row(row, &workloads)).collect(),
            behaviour: comparison.behaviour.clone(),
            shifts: comparison.shifts.clone(),
            code: comparison.code.clone(),
            doubt: doubt(comparison).map(str::to_owned),
            notes,
        }
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    pub fn is_counted(&self) -> bool {
        !self.changes.is_empty() && self.changes.iter().all(|change| change.unit == Unit::Instructions)
    }

    fn statement(&self) -> String {
        let [old, new] = &self.names;
        let [faster, slower] = match self.is_counted() {
            true => ["runs fewer instructions", "runs more instructions"],
            false => ["is faster", "is slower"],
        };
        match self.verdict {
            Verdict::NoChange => format!("No change in cost was found from {old} to {new}."),
            Verdict::Faster => format!("{new} {faster} than {old}."),
            Verdict::Slower => format!("{new} {slower} than {old}."),
            Verdict::FasterUnderThreshold => format!("{new} {faster} than {old}, by less than the threshold."),
            Verdict::SlowerUnderThreshold => format!("{new} {slower} than {old}, by less than the threshold."),
            Verdict::Inconclusive => format!("These figures cannot tell whether {new} {slower} than {old}."),
            Verdict::BehaviourChanged => format!("{new} does not do what {old} does."),
        }
    }

    /// A figure that surely moved the other way than `main` did.
    fn exception(&self, main: &Change) -> Option<String> {
        let is_opposite = |other: &&Change| !other.change.spans_zero() && other.change.value * main.change.value < 0.0;
        let other = self.changes.iter().filter(is_opposite).max_by_key(|other| other.verdict)?;
        Some(format!("But {} changes by {}.", other.subject, other.size()))
    }

    /// The verdict, its size, and its cause.
    pub fn answer(&self) -> Vec<String> {
        let size = |change: &Change| change.percent.map_or(0.0, |percent| percent.value.abs());
        let main = self.changes.iter().max_by(|a, b| a.verdict.cmp(&b.verdict).then(size(a).total_cmp(&size(b))));
        let exception = main.and_then(|main| self.exception(main));
        let largest = self.shifts.iter().rev().max_by(|a, b| a.change.value.abs().total_cmp(&b.change.value.abs()));
        let shift = largest.map(|shift| {
            let (size, unit) = (number::signed(shift.change, &shift.unit), time_heading(&shift.unit));
            format!("The largest part of it is in the {}, with {size} {unit}.", shift_name(shift))
        });
        let doubt = self.doubt.as_ref().map(|doubt| format!("It is in doubt: {doubt}."));
        let (cost, changed) = (main.map(Change::sentence), behaviour::sentences(&self.behaviour).into_iter().next());
        let reasons = match changed {
            Some(_) if self.verdict == Verdict::BehaviourChanged => [changed, cost],
            _ => [cost, changed.or(doubt).or(exception).or(shift)],
        };
        [self.statement()].into_iter().chain(reasons.into_iter().flatten()).collect()
    }

    fn table(&self) -> Table {
        let mut table = Table::new(["", &self.names[0], &self.names[1], "change", "threshold", "verdict"]);
        let has_one_threshold = distinct(self.changes.iter().map(|change| &change.threshold)).len() == 1;
        for change in &self.changes {
            let side = |side| Cell::figure(format!("{} {}", number::estimate(side, &change.unit), change.unit));
            let verdict = change.verdict.to_string().into();
            table.row([
                Cell::from(&change.subject),
                side(change.old),
                side(change.new),
                Cell::figure(change.size()),
                if has_one_threshold { Cell::missing() } else { Cell::figure(change.threshold.clone()) },
                verdict,
            ]);
        }
        table.without_empty("threshold")
    }

    fn where_it_lies(&self) -> String {
        let names = self.names.each_ref().map(String::as_str);
        let mut body = html::list(&[behaviour::sentences(&self.behaviour), self.behaviour.notes.clone()].concat());
        body.extend(behaviour::changed_paths(&self.behaviour, names).as_ref().map(html::table));
        match &self.shifts[..] {
            [] => {}
            [only] => {
                let (size, unit) = (number::signed(only.change, &only.unit), time_heading(&only.unit));
                body += &html::paragraph(&format!(
                    "The only difference beyond doubt is in the {}: {size} {unit}.",
                    shift_name(only)
                ));
            }
            [first, ..] => {
                let parts = self.shifts.iter().map(|shift| (shift_name(shift), shift.change));
                body += &bars::html(&Chart::of_parts("", &first.unit, parts));
                body += &html::note(&format!(
                    "Each bar is what {} takes more, or less. Hops, functions and maps are parts of programs, so the bars \
                     overlap.",
                    names[1]
                ));
            }
        }
        for change in &self.code {
            body += &(html::subheading(&format!("The machine code of one {}", words::kind(&change.kind)))
                + &html::code(&change.diff));
        }
        body
    }

    pub fn sections(&self) -> String {
        let notes: Vec<String> =
            self.doubt.iter().map(|doubt| format!("In doubt: {doubt}.")).chain(self.notes.clone()).collect();
        html::section("What was compared", &(html::table_with_long_names(&self.table()) + &html::list(&notes)))
            + &html::section("Where the difference lies", &self.where_it_lies())
    }
}

fn shift_name(shift: &Shift) -> String {
    // A name in brackets is of no part of the source, as that of the hops is.
    let nameless = shift.name.strip_prefix('(').and_then(|name| name.strip_suffix(')'));
    joined([
        &nameless.map_or_else(|| format!("{} {}", shift.by, shift.name), str::to_owned),
        shift.scenario.as_deref().unwrap_or_default(),
    ])
}

/// Takes each difference with what tells it from the others. `subject` is the chain, if all are of one.
pub fn lead(differences: &[(String, Difference)], gate: Option<&Gate>, subject: Option<String>) -> Option<Lead> {
    let (name, worst) = differences.iter().rev().max_by_key(|(_, difference)| difference.verdict)?;
    let verdict = gate.map_or(worst.verdict, |gate| gate.verdict);
    let sides = match &distinct(differences.iter().map(|(_, difference)| &difference.names))[..] {
        [[old, new]] => format!("{new} against {old}"),
        _ => format!("new against old, in {}", counted(differences.len(), "pair")),
    };
    let title = match subject {
        Some(subject) => format!("{subject}: {sides}"),
        None => format!("The cost of tail calls: {sides}"),
    };
    let mut answer = worst.answer();
    if differences.len() > 1 {
        let verdicts = distinct(differences.iter().map(|(_, difference)| difference.verdict));
        let count = |verdict| differences.iter().filter(|(_, difference)| difference.verdict == verdict).count();
        let tally = Vec::from_iter(verdicts.into_iter().map(|verdict| format!("{verdict} in {}", count(verdict))));
        let vote = if gate.is_some_and(|gate| !gate.groups.is_empty()) { ", and like hosts vote" } else { "" };
        answer[0] = format!(
            "Of {} comparisons, the verdict is {}{vote}; the worst is {name}.",
            differences.len(),
            tally.join("; ")
        );
    }
    Some(Lead { title, verdict: Some(verdict), answer })
}
