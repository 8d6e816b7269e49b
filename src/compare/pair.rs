//! Comparing two results.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::behaviour::Changes;
use super::change::Verdict;
use super::code::{CodeChange, code_changes};
use super::deciding::Deciding;
use super::doubt;
use super::footing::Footing;
use super::forms;
use super::live::{self, CPU_TIME_CAVEAT};
use super::row::{Options, Row};
use super::shifts::{self, Parts, Shift, Whole};
use crate::model::{Metric, Param};
use crate::results::{Identity, Measurement, ResultFile};
use crate::util::text::{counted, distinct};

/// A fact about the machine or the tool that is not the same on both sides.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Difference {
    pub name: String,
    pub old: String,
    pub new: String,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Comparison {
    /// What the new result was paired by. Among hosts, that is the host.
    #[serde(skip)]
    pub name: String,
    /// The label of the old result.
    pub old: String,
    /// The label of the new result.
    pub new: String,
    pub verdict: Verdict,
    /// Why the verdict is inconclusive, if that is not only the width of an interval.
    pub reason: Option<String>,
    pub environment: Vec<Difference>,
    pub measurements: Vec<Row>,
    /// The names of the old side's measurements that have no counterpart.
    pub only_old: Vec<String>,
    /// The names of the new side's measurements that have no counterpart.
    pub only_new: Vec<String>,
    /// Those of `only_old` that were to decide.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lacking: Vec<String>,
    #[serde(skip_serializing_if = "Changes::is_empty")]
    pub behaviour: Changes,
    pub code: Vec<CodeChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shifts: Vec<Shift>,
    pub notes: Vec<String>,
}

impl Comparison {
    /// The part of the verdict that no noise can have caused, and that other hosts therefore cannot outvote.
    pub fn verdict_beyond_noise(&self) -> Option<Verdict> {
        if self.verdict == Verdict::BehaviourChanged { Some(self.verdict) } else { None }
    }
}

pub fn compare(old: &ResultFile, new: &ResultFile, options: &Options) -> Result<Comparison> {
    check_same_clock(old, new)?;
    let old = &*live::with_total_cpu_time(old);
    let new = &*live::with_total_cpu_time(new);
    let deciding = Deciding::of(old, new, options);
    let matching = Matching::of(old, new, &deciding, options)?;
    let footing = Footing::of(old, new);
    let mut rows = Vec::new();
    for &(old_figure, new_figure) in &matching.pairs {
        let gates = deciding.includes(old_figure);
        rows.push(Row::new(old_figure, new_figure, new.environment.clock, &footing, options, gates)?);
    }
    if !rows.iter().any(|row| row.gates) {
        check_same_workload(old, new, &deciding, options)?;
    }
    let mut reason = doubt::withdraw_verdicts(&footing, old, new, &mut rows);
    let mut verdict = rows.iter().filter(|row| row.gates).map(|row| row.verdict).fold(Verdict::NoChange, Verdict::max);
    if let Some(lack) = matching.lack() {
        verdict = verdict.max(Verdict::Inconclusive);
        reason = Some(match reason {
            Some(other) => format!("{lack}. Also, {other}"),
            None => lack,
        });
    }
    let mut form_notes = forms::turned_indirect(old, new);
    if options.deny_indirect_hops && !form_notes.is_empty() {
        (verdict, reason) = (Verdict::Slower, None);
        form_notes.push("A hop that turns indirect is a regression here, whatever the figures say.".to_owned());
    }
    let behaviour = Changes::of_results(old, new);
    let fails = behaviour.fail_the_gate() && !options.allow_changed_verdict;
    Ok(Comparison {
        name: new.label.clone(),
        old: old.label.clone(),
        new: new.label.clone(),
        verdict: if fails { Verdict::BehaviourChanged } else { verdict },
        reason,
        environment: differences(old, new),
        only_old: matching.only_old,
        only_new: matching.only_new,
        lacking: matching.lacking,
        behaviour,
        code: code_changes(old, new),
        shifts: shifts_behind(&rows, old, new),
        notes: [form_notes, notes(old, new, &rows, &deciding, options)].concat(),
        measurements: rows,
    })
}

/// Where the difference lies in each whole chain that decides. Doubt about the whole is doubt about its parts too.
fn shifts_behind(rows: &[Row], old: &ResultFile, new: &ResultFile) -> Vec<Shift> {
    let is_of_whole_chain = |row: &&Row| {
        [Metric::PerRun, Metric::CpuTime].iter().any(|metric| row.metric == metric.name())
            && row.params.get(Param::Program).is_none()
    };
    let sides = [old, new].map(ResultFile::parts);
    let mut all = Vec::new();
    for row in rows.iter().filter(|row| row.gates && row.verdict != Verdict::Inconclusive).filter(is_of_whole_chain) {
        let scenario = row.params.get(Param::Scenario);
        let parts = sides.each_ref().map(|parts| parts.iter().find(|(name, _)| *name == scenario || parts.len() == 1));
        let [Some((_, old)), Some((_, new))] = parts else { continue };
        let whole = Whole { old: row.old.value, new: row.new.value, change: row.change, unit: &row.unit };
        let found = shifts::between(Parts::of(old), Parts::of(new), &whole);
        all.extend(found.into_iter().map(|shift| Shift { scenario: scenario.clone(), ..shift }));
    }
    all
}

fn check_same_clock(old: &ResultFile, new: &ResultFile) -> Result<()> {
    let old_clock = old.environment.clock_name();
    let new_clock = new.environment.clock_name();
    let figures = match (old.environment.clock, new.environment.clock) {
        (old, new) if old.needs_naming() || new.needs_naming() => "figures of different clocks",
        _ => "times and instruction counts",
    };
    ensure!(
        old_clock == new_clock,
        "{} has the {old_clock} clock and {} the {new_clock} clock; {figures} cannot be compared",
        old.label,
        new.label
    );
    Ok(())
}

/// The measurements of two results, matched by identity.
#[derive(Default)]
struct Matching<'a> {
    /// Each old measurement with its new counterpart, in the new result's order.
    pairs: Vec<(&'a Measurement, &'a Measurement)>,
    only_old: Vec<String>,
    only_new: Vec<String>,
    lacking: Vec<String>,
}

impl<'a> Matching<'a> {
    fn of(old: &'a ResultFile, new: &'a ResultFile, deciding: &Deciding, options: &Options) -> Result<Matching<'a>> {
        let old_figures = by_identity(old, deciding, options)?;
        let new_figures = by_identity(new, deciding, options)?;
        let pair_of = |figure: &Measurement| {
            let identity = figure.identity(&options.ignore);
            match (old_figures.get(&identity)?.as_slice(), new_figures.get(&identity)?.as_slice()) {
                (&[old_figure], &[new_figure]) => Some((old_figure, new_figure)),
                // Figures that `--ignore` made alike cannot be told apart, so they are left unmatched.
                _ => None,
            }
        };

        let mut matching = Matching::default();
        for figure in &new.measurements {
            match pair_of(figure) {
                Some(pair) => matching.pairs.push(pair),
                None => matching.only_new.push(figure.name()),
            }
        }
        for figure in &old.measurements {
            if pair_of(figure).is_none() {
                matching.only_old.push(figure.name());
                if deciding.includes(figure) {
                    matching.lacking.push(figure.name());
                }
            }
        }
        Ok(matching)
    }

    /// Says so if the new side lacks a measurement that was to decide.
    fn lack(&self) -> Option<String> {
        let names = match self.lacking.as_slice() {
            [] => return None,
            [only] => format!("`{only}`"),
            [first, others @ ..] => format!("`{first}` and {}", counted(others.len(), "more figure")),
        };
        Some(format!("the new side lacks {names}, which should decide; measure the same on both sides"))
    }
}

/// A result's measurements by identity. `--ignore` can give several the same one, which is an error if they gate.
fn by_identity<'a>(
    result: &'a ResultFile,
    deciding: &Deciding,
    options: &Options,
) -> Result<BTreeMap<Identity, Vec<&'a Measurement>>> {
    let mut figures = BTreeMap::<Identity, Vec<&Measurement>>::new();
    for figure in &result.measurements {
        let alike = figures.entry(figure.identity(&options.ignore)).or_default();
        ensure!(
            alike.is_empty() || !deciding.includes(figure),
            "with --ignore, {} has several figures like `{}`; ignore less",
            result.label,
            figure.name()
        );
        alike.push(figure);
    }
    Ok(figures)
}

/// Doubts about what decides, the warnings of both sides, and the options that had no effect.
fn notes(old: &ResultFile, new: &ResultFile, rows: &[Row], deciding: &Deciding, options: &Options) -> Vec<String> {
    let mut notes = Vec::new();
    if rows.iter().any(|row| row.gates && row.metric == Metric::CpuTime.name()) {
        notes.push(CPU_TIME_CAVEAT.to_owned());
    }
    for skipped in &new.skipped {
        if deciding.figures.iter().any(|figure| figure.params.get(Param::Kind).as_ref() == Some(&skipped.kind)) {
            notes.push(format!("{}: skipped {}: {}", new.label, skipped.kind, skipped.reason));
        }
    }
    for side in [old, new] {
        for warning in &side.warnings {
            notes.push(format!("{}: {}", side.label, warning.message));
        }
    }
    for metric in &options.metrics {
        if !rows.iter().any(|row| row.metric == *metric) {
            notes.push(format!("--metric {metric} matches nothing that both sides have"));
        }
    }
    for name in &options.ignore {
        let mut figures = old.measurements.iter().chain(&new.measurements);
        if !figures.any(|figure| figure.params.text(name).is_some()) {
            notes.push(format!("--ignore {name} matches no parameter"));
        }
    }
    distinct(notes)
}

/// The name and value of each fact about a result's machine, and then the tool that wrote it.
fn facts(result: &ResultFile) -> Vec<(String, String)> {
    let mut facts = result.environment.facts();
    facts.push(("tool".to_owned(), result.tool.clone()));
    facts
}

fn value_or_dash<'a>(facts: &'a [(String, String)], wanted: &str) -> &'a str {
    match facts.iter().find(|(name, _)| name == wanted) {
        Some((_, value)) => value,
        None => "-",
    }
}

fn differences(old: &ResultFile, new: &ResultFile) -> Vec<Difference> {
    let old_facts = facts(old);
    let new_facts = facts(new);
    let mut differences = Vec::new();
    for name in distinct(old_facts.iter().chain(&new_facts).map(|(name, _)| name)) {
        let old = value_or_dash(&old_facts, name);
        let new = value_or_dash(&new_facts, name);
        if old != new {
            differences.push(Difference { name: name.clone(), old: old.to_owned(), new: new.to_owned() });
        }
    }
    differences
}

/// For two results that share no deciding measurement. It passes if the new one is a run of the same workload that
/// only fell short. Otherwise it says which option would give them a measurement to decide on.
fn check_same_workload(old: &ResultFile, new: &ResultFile, deciding: &Deciding, options: &Options) -> Result<()> {
    let sides =
        if old.label == new.label { "the two results".to_owned() } else { format!("{} and {}", old.label, new.label) };
    let refusal = format!("{sides} have nothing in common to decide on");
    ensure!(!old.measurements.is_empty(), "{refusal}: the first has no figures; measure it again, and not as a trace");
    if deciding.figures.is_empty() && !options.metrics.is_empty() {
        bail!("{refusal}: {} has no {}; `--all` shows what it has", old.label, options.metrics.join(" or "));
    }
    let mut fell_short = false;
    for old_figure in &deciding.figures {
        let kind = old_figure.params.get(Param::Kind);
        if new.measurements.is_empty() || new.skipped.iter().any(|skipped| Some(&skipped.kind) == kind.as_ref()) {
            return Ok(());
        }
        for new_figure in new.measurements.iter().filter(|figure| figure.benchmark == old_figure.benchmark) {
            if old_figure.metric == new_figure.metric {
                let names = differing_params(old_figure, new_figure, options).join(",");
                bail!("{refusal}; their workloads differ; to compare them anyway, add --ignore {names}");
            }
            fell_short |= old_figure.params.target() == new_figure.params.target();
        }
    }
    ensure!(
        fell_short,
        "{refusal}; choose a metric that both have with --metric. The first has: {}. The second has: {}",
        metric_list(old),
        metric_list(new)
    );
    Ok(())
}

/// The names of the parameters that differ, and that are not ignored yet.
fn differing_params<'a>(old: &'a Measurement, new: &'a Measurement, options: &Options) -> Vec<&'a str> {
    let mut names = distinct(old.params.iter().chain(new.params.iter()).map(|(name, _)| name));
    names.retain(|name| old.params.text(name) != new.params.text(name));
    names.retain(|name| !options.ignore.iter().any(|ignored| ignored == name));
    names
}

fn metric_list(result: &ResultFile) -> String {
    let names = distinct(result.measurements.iter().map(|figure| format!("{} {}", figure.benchmark, figure.metric)));
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
