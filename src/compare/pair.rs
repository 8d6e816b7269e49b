//! Comparing two results.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::change::{self, Basis, Threshold, Verdict};
use crate::model::{Clock, Percent, Unit, WarningCode};
use crate::results::{Identity, Measurement, Params, Reference, ResultFile};
use crate::stats::Estimate;
use crate::util::text::distinct;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub threshold: Option<Threshold>,
    /// The metrics that decide; the headlines if empty.
    pub metrics: Vec<String>,
    /// Parameters that may differ.
    pub ignore: Vec<String>,
}

impl Options {
    pub fn gates_on(&self, figure: &Measurement) -> bool {
        if self.metrics.is_empty() { figure.is_headline() } else { self.metrics.contains(&figure.metric) }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub name: String,
    pub benchmark: String,
    pub metric: String,
    pub params: Params,
    pub unit: Unit,
    pub old: Estimate,
    pub new: Estimate,
    pub change: Estimate,
    /// None if the old value is zero.
    pub change_percent: Option<Estimate>,
    pub threshold: String,
    pub basis: Basis,
    pub verdict: Verdict,
    pub gates: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub name: String,
    pub old: String,
    pub new: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct CodeChange {
    pub kind: String,
    /// The listing of one hop, each line led by a space, `-` or `+`.
    pub diff: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub old: String,
    pub new: String,
    pub verdict: Verdict,
    /// Why the machine keeps something from being concluded.
    pub reason: Option<String>,
    pub environment: Vec<Difference>,
    pub measurements: Vec<Row>,
    pub only_old: Vec<String>,
    pub only_new: Vec<String>,
    pub code: Vec<CodeChange>,
    pub notes: Vec<String>,
}

/// A side's measurements by identity. Those that `--ignore` made alike cannot be told apart, and are left out.
fn index<'a>(result: &'a ResultFile, options: &Options) -> Result<BTreeMap<Identity, Option<&'a Measurement>>> {
    let mut index = BTreeMap::new();
    for figure in &result.measurements {
        let entry =
            index.entry(figure.identity(&options.ignore)).and_modify(|twin| *twin = None).or_insert(Some(figure));
        ensure!(
            entry.is_some() || !options.gates_on(figure),
            "with --ignore, {} has several figures like `{}`; ignore less",
            result.label,
            figure.name()
        );
    }
    Ok(index)
}

/// Why the machine, and not the kernel, may be what changed.
pub fn drift(old: Option<&Reference>, new: Option<&Reference>) -> Option<String> {
    let (old, new) = old.zip(new).filter(|(old, new)| old.name == new.name)?;
    let moved = Percent::of(new.value - old.value, old.value);
    let direction = if moved.0 > 0.0 { "slower" } else { "faster" };
    (moved.0.abs() > Reference::DRIFT_LIMIT.0).then(|| {
        format!("the machine itself changed speed (a reference loop ran {} {direction}); measure both again on one quiet machine", Percent(moved.0.abs()))
    })
}

/// How far the machine's speed moved within a run that warned of it. The interval of pooled runs spans that already.
fn swing(result: &ResultFile) -> Option<Percent> {
    let warned = result.warnings.iter().any(|warning| warning.is(WarningCode::MachineDrift));
    let pooled = result.method.as_ref().is_some_and(|method| method.boots > 1);
    result.reference.as_ref().filter(|_| warned && !pooled).map(Reference::range)
}

/// Withdraws the verdicts that the machine could have caused, and gives the reason if one of them decides.
fn discount_drift(old: &ResultFile, new: &ResultFile, rows: &mut [Row]) -> Option<String> {
    if let Some(reason) = drift(old.reference.as_ref(), new.reference.as_ref()) {
        rows.iter_mut().for_each(|row| row.verdict = Verdict::Inconclusive);
        return Some(reason);
    }
    let swing = [old, new].into_iter().filter_map(swing).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let mut decides = false;
    for row in rows.iter_mut().filter(|row| matches!(row.verdict, Verdict::Slower | Verdict::Faster)) {
        if row.change_percent.is_some_and(|change| change.value.abs() <= swing.0) {
            row.verdict = Verdict::Inconclusive;
            decides |= row.gates;
        }
    }
    decides.then(|| {
        format!("the machine changed speed within a run by more than the figure did (a reference loop moved by {swing}); measure both again on a quiet machine")
    })
}

fn row(old: &Measurement, new: &Measurement, clock: Clock, options: &Options) -> Result<Row> {
    ensure!(old.unit == new.unit, "`{}` is in {} on one side and in {} on the other", new.name(), old.unit, new.unit);
    let gates = options.gates_on(new);
    let threshold = match &options.threshold {
        Some(given) if given.applies_to(&new.unit) => given.clone(),
        Some(given) if gates => {
            bail!("--threshold {given} does not fit `{}`, which is in {}; give a percentage", new.name(), new.unit)
        }
        _ => Threshold::usual(old, new, clock),
    };
    let (change, basis) = change::difference(old, new, clock);
    Ok(Row {
        name: new.name(),
        benchmark: new.benchmark.clone(),
        metric: new.metric.clone(),
        params: new.params.clone(),
        unit: new.unit.clone(),
        old: old.estimate(),
        new: new.estimate(),
        change,
        change_percent: (old.value != 0.0).then(|| change.scaled(100.0 / old.value.abs())),
        verdict: change::judge(change, basis, old, &threshold),
        threshold: threshold.to_string(),
        basis,
        gates,
    })
}

pub fn code_changes(old: &ResultFile, new: &ResultFile) -> Vec<CodeChange> {
    let change = |after: &crate::results::Proof| {
        let before = old.proofs.iter().find(|before| before.kind == after.kind)?;
        let changed = before.code != after.code && !before.code.is_empty() && !after.code.is_empty();
        let operations = similar::capture_diff_slices(similar::Algorithm::Patience, &before.code, &after.code);
        let lines = operations.iter().flat_map(|operation| operation.iter_changes(&before.code, &after.code));
        changed.then(|| CodeChange {
            kind: after.kind.clone(),
            diff: lines.map(|line| format!("{}{}", line.tag(), line.value())).collect(),
        })
    };
    new.proofs.iter().filter_map(change).collect()
}

fn differences(old: &ResultFile, new: &ResultFile) -> Vec<Difference> {
    let facts =
        |result: &ResultFile| [result.environment.facts(), vec![("tool".to_owned(), result.tool.clone())]].concat();
    let (old, new) = (facts(old), facts(new));
    let value = |facts: &[(String, String)], name| {
        facts.iter().find(|(known, _)| known == name).map_or("-".to_owned(), |(_, value)| value.clone())
    };
    let names = distinct(old.iter().chain(&new).map(|(name, _)| name));
    let all =
        names.into_iter().map(|name| Difference { name: name.clone(), old: value(&old, name), new: value(&new, name) });
    all.filter(|difference| difference.old != difference.new).collect()
}

fn nothing_in_common(old: &ResultFile, new: &ResultFile, options: &Options) -> anyhow::Error {
    let mut pairs = old.measurements.iter().flat_map(|a| new.measurements.iter().map(move |b| (a, b)));
    let alike = |(a, b): &(&Measurement, &Measurement)| {
        options.gates_on(a) && (&a.benchmark, &a.metric) == (&b.benchmark, &b.metric)
    };
    let hint = match pairs.find(alike) {
        Some((a, b)) => {
            let names = distinct(a.params.iter().chain(b.params.iter()).map(|(name, _)| name));
            let differing = names.into_iter().filter(|name| {
                a.params.text(name) != b.params.text(name) && !options.ignore.iter().any(|ignored| ignored == name)
            });
            format!(
                "their workloads differ; to compare them anyway, add --ignore {}",
                differing.collect::<Vec<_>>().join(",")
            )
        }
        None => {
            let metrics = |result: &ResultFile| {
                distinct(result.measurements.iter().map(|figure| format!("{} {}", figure.benchmark, figure.metric)))
                    .join(", ")
            };
            format!(
                "choose a metric that both have with --metric. The first has: {}. The second has: {}",
                metrics(old),
                metrics(new)
            )
        }
    };
    anyhow::anyhow!("{} and {} have nothing in common to decide on; {hint}", old.label, new.label)
}

pub fn compare(old: &ResultFile, new: &ResultFile, options: &Options) -> Result<Comparison> {
    let clock = new.environment.clock;
    let clocks = format!("{} has the {} clock and {} the {clock} clock", old.label, old.environment.clock, new.label);
    ensure!(old.environment.clock == clock, "{clocks}; times and instruction counts cannot be compared");
    let (before, after) = (index(old, options)?, index(new, options)?);
    let twin_in = |side: &BTreeMap<Identity, Option<&Measurement>>, figure: &Measurement| {
        let identity = figure.identity(&options.ignore);
        side.get(&identity).is_some_and(|_| before[&identity].is_some() && after[&identity].is_some())
    };
    let mut rows = Vec::new();
    for figure in new.measurements.iter().filter(|figure| twin_in(&before, figure)) {
        rows.extend(
            before[&figure.identity(&options.ignore)]
                .map(|earlier| row(earlier, figure, clock, options))
                .transpose()?,
        );
    }
    let reason = discount_drift(old, new, &mut rows);
    let verdict = rows
        .iter()
        .filter(|row| row.gates)
        .map(|row| row.verdict)
        .max()
        .ok_or_else(|| nothing_in_common(old, new, options))?;
    let alone = |result: &ResultFile, other| {
        result.measurements.iter().filter(|figure| !twin_in(other, figure)).map(Measurement::name).collect()
    };
    let notes = [old, new]
        .into_iter()
        .flat_map(|side| side.warnings.iter().map(move |warning| format!("{}: {}", side.label, warning.message)));
    let unused = options.metrics.iter().filter(|metric| !rows.iter().any(|row| row.metric == **metric));
    let unused = unused.map(|metric| format!("--metric {metric} matches nothing that both sides have"));
    let known = |name: &&String| {
        old.measurements.iter().chain(&new.measurements).any(|figure| figure.params.text(name).is_some())
    };
    let unused = unused.chain(
        options.ignore.iter().filter(|name| !known(name)).map(|name| format!("--ignore {name} matches no parameter")),
    );
    Ok(Comparison {
        old: old.label.clone(),
        new: new.label.clone(),
        verdict,
        reason,
        environment: differences(old, new),
        only_old: alone(old, &after),
        only_new: alone(new, &before),
        code: code_changes(old, new),
        notes: distinct(notes.chain(unused)),
        measurements: rows,
    })
}
