//! Several runs of one thing as one result, with the run as the replicate.

mod behaviour;
mod core;
mod histograms;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

pub use self::core::replicates;
use super::change::Verdict;
use super::{builds, gains};
use crate::model::WarningCode;
use crate::results::{Cycles, Environment, Identity, Measurement, Method, Reference, ResultFile, Stacks};
use crate::stats;
use crate::util::text::distinct;

/// Pools all that `runs` measured and found. The label, the date, the command and the environment are the first run's.
pub fn pool(runs: &[ResultFile]) -> Result<ResultFile> {
    let first = runs.first().context("there is nothing to pool")?;
    if runs.len() == 1 {
        return Ok(first.clone());
    }
    for run in runs {
        check_same_clock(&first.environment, &run.environment)?;
    }

    if runs.iter().any(|run| !run.scenarios.is_empty()) {
        return pool_scenarios(runs);
    }

    let timed = replicates(runs);
    let mut pooled = pool_figures(&timed);
    core::warn_of_runs_left_out(runs.len() - timed.len(), &mut pooled);
    behaviour::pool(runs, &mut pooled);
    pool_kinds(runs, &mut pooled);
    pool_verdicts(runs, &mut pooled);
    gains::store_outcomes(&mut pooled);
    let machines =
        distinct(runs.iter().map(|run| (&run.environment.kernel, &run.environment.cpu, &run.environment.spectre_v2)));
    if machines.len() > 1 {
        pooled.warn(
            WarningCode::PooledUnlike,
            "the pooled runs differ in kernel, CPU or mitigation, so they are no replicates; pair them by file name or \
             label instead",
        );
    }
    Ok(pooled)
}

fn pool_scenarios(runs: &[ResultFile]) -> Result<ResultFile> {
    let parts: Vec<(Option<String>, ResultFile)> = runs.iter().flat_map(ResultFile::parts).collect();
    let mut pooled = Vec::new();
    for name in distinct(parts.iter().map(|(name, _)| name)) {
        let namesakes: Vec<ResultFile> =
            parts.iter().filter(|(other, _)| other == name).map(|(_, part)| part.clone()).collect();
        let name = name
            .clone()
            .context("runs with scenarios and runs without cannot be pooled; keep them in separate folders")?;
        pooled.push((name, pool(&namesakes)?));
    }
    let mut whole = ResultFile::of_scenarios(pooled);
    if !whole.scenarios.is_empty() {
        builds::store_verdict(&mut whole);
    }
    Ok(whole)
}

/// Pools what depends on the core's state. There is at least one run.
fn pool_figures(runs: &[ResultFile]) -> ResultFile {
    let mut pooled = runs[0].clone();
    if runs.len() == 1 {
        return pooled;
    }
    pooled.measurements = pool_measurements(runs);
    pooled.reference = pool_references(runs);
    pooled.method = runs[0].method.as_ref().map(|method| pool_methods(method, runs));
    pooled.partial = runs.iter().any(|run| run.partial);
    for warning in runs.iter().flat_map(|run| &run.warnings) {
        if !pooled.warnings.iter().any(|known| known.code == warning.code) {
            pooled.warnings.push(warning.clone());
        }
    }
    pooled.histograms = histograms::pool(runs);
    pooled.stacks = Stacks::pooled(&runs.iter().filter_map(|run| run.stacks.as_ref()).collect::<Vec<_>>());
    pooled.add_breakdown(runs[0].breakdown.keys().filter_map(|name| name.parse().ok()));
    core::pool_states(runs, &mut pooled);
    pooled
}

/// Adds the kinds that only a later run proved or skipped.
fn pool_kinds(runs: &[ResultFile], pooled: &mut ResultFile) {
    for proof in runs.iter().flat_map(|run| &run.proofs) {
        if !pooled.proofs.iter().any(|known| known.kind == proof.kind) {
            pooled.proofs.push(proof.clone());
        }
    }
    for skipped in runs.iter().flat_map(|run| &run.skipped) {
        if !pooled.skipped.iter().any(|known| known.kind == skipped.kind) {
            pooled.skipped.push(skipped.clone());
        }
    }
}

/// The cost of the other build is judged anew, with the runs as replicates. A change in what it does is no noise, so
/// one run that saw it is enough.
fn pool_verdicts(runs: &[ResultFile], pooled: &mut ResultFile) {
    builds::store_verdict(pooled);
    if runs.iter().any(|run| builds::stored_verdict(run) == Some(Verdict::BehaviourChanged)) {
        pooled.verdict = Some(Verdict::BehaviourChanged.name().to_owned());
    }
}

fn check_same_clock(first: &Environment, other: &Environment) -> Result<()> {
    if first.clock_name() == other.clock_name() {
        return Ok(());
    }
    let figures = match (first.clock, other.clock) {
        (one, another) if one.needs_naming() || another.needs_naming() => {
            format!("figures of the {} clock and the {} clock", first.clock_name(), other.clock_name())
        }
        _ => "times and instruction counts".to_owned(),
    };
    bail!("{figures} cannot be pooled; keep them in separate folders")
}

/// One measurement for each identity, in order of first appearance.
fn pool_measurements(runs: &[ResultFile]) -> Vec<Measurement> {
    let all: Vec<&Measurement> = runs.iter().flat_map(|run| &run.measurements).collect();
    let mut by_identity = BTreeMap::<Identity, Vec<&Measurement>>::new();
    for figure in &all {
        by_identity.entry(figure.identity(&[])).or_default().push(figure);
    }
    let mut pooled = Vec::new();
    for figure in &all {
        if let Some(replicates) = by_identity.remove(&figure.identity(&[]))
            && let Some(measurement) = pool_replicates(&replicates)
        {
            pooled.push(measurement);
        }
    }
    pooled
}

/// A measurement whose samples are the values of `replicates`. It has cycles, a plain mean and a busy
/// figure where all of them have one.
fn pool_replicates(replicates: &[&Measurement]) -> Option<Measurement> {
    let values: Vec<f64> = replicates.iter().map(|replicate| replicate.value).collect();
    let of_all = |value: fn(&Measurement) -> Option<f64>| -> Option<Vec<f64>> {
        replicates.iter().map(|replicate| value(replicate)).collect()
    };
    let mut pooled = replicates[0].clone().with_samples(&values)?;
    if let Some(means) = of_all(|replicate| replicate.mean) {
        pooled = pooled.with_mean(stats::mean(&means));
    }
    pooled.cycles = of_all(|replicate| Some(replicate.cycles.as_ref()?.value)).map(Cycles::of_samples);
    pooled.busy = of_all(|replicate| replicate.busy).map(|figures| stats::median(&figures));
    Some(pooled)
}

/// The median time of the reference loop. It is none unless all runs timed the same loop.
fn pool_references(runs: &[ResultFile]) -> Option<Reference> {
    let name = &runs[0].reference.as_ref()?.name;
    let mut samples = Vec::new();
    for run in runs {
        let reference = run.reference.as_ref()?;
        if reference.name != *name {
            return None;
        }
        samples.push(reference.value);
    }
    Some(Reference { name: name.clone(), value: stats::median(&samples), samples })
}

fn pool_methods(first: &Method, runs: &[ResultFile]) -> Method {
    let methods: Vec<&Method> = runs.iter().filter_map(|run| run.method.as_ref()).collect();
    Method {
        estimator: first.estimator_over(runs.len()),
        core: core::pool_records(runs),
        boots: methods.iter().map(|method| method.boots).sum(),
        loads: methods.iter().map(|method| method.loads).sum(),
        seconds: methods.iter().map(|method| method.seconds).sum(),
        ..first.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{Histogram, PathTaken, Skipped};

    #[test]
    fn nothing_that_a_later_boot_found_is_lost() {
        let boot = |name: &str| ResultFile {
            histograms: vec![Histogram { width: 1.0, counts: vec![5], ..Histogram::default() }],
            paths: vec![PathTaken { programs: vec![name.to_owned()], weight: 1.0, ..PathTaken::default() }],
            skipped: vec![Skipped { kind: name.to_owned(), reason: String::new() }],
            ..ResultFile::default()
        };
        let pooled = pool(&[boot("a"), boot("b")]).unwrap();
        assert_eq!(pooled.histograms[0].counts, [10]);
        assert_eq!(pooled.paths.iter().map(|path| path.weight).collect::<Vec<_>>(), [0.5, 0.5]);
        assert_eq!(pooled.skipped.len(), 2);
    }
}
