//! Where a hop's time goes, by experiment: its code is replayed beside edits of it.

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
pub mod tried;

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::driver::replay::{ChainIndex, Failure, Replayed, Replayer};
use super::engine::{self, Core, LOADS_PER_WAVE, Readings, Schedule, Summary};
use super::per_hop::per_hop_in;
use super::replay::{self, Checks, ReplayBatches};
use super::sampling::Sampling;
use crate::kernel::cpu::Pinned;
use crate::model::{BenchmarkName, Change, Clock, Hops, Kind, LoadIndex, Metric, Param};
use crate::replay::capture::{Capture, Request};
use crate::replay::chain::Chain;
use crate::replay::{edit, source};
use crate::results::{Measurement, MeasurementBuilder, Params, ResultFile, Skipped};
use crate::util::monitor::Monitor;

/// With the time to start and to finish, a default run then stays well within 5 s.
const DEFAULT_TIME: Duration = Duration::from_millis(3000);
/// Placements differ more than batches do, so each has few batches, and the time goes to more placements.
const ROUNDS: usize = 6;

/// A kernel's code, under the name that its result gets.
pub struct Subject {
    pub label: String,
    /// What `capture` was made for.
    pub request: Request,
    pub capture: Capture,
}

impl Subject {
    pub fn chain(&self, kind: Kind) -> Result<Chain> {
        match self.capture.code_of(kind) {
            Some(code) => Chain::new(kind, &self.request, code),
            None => {
                let skipped = self.capture.skip_of(kind);
                let not_shipped = "only direct, indirect and subprog ship with tailcost; name a kernel with --kernel";
                bail!(
                    "{} has no {kind} hop to explain: {}",
                    self.label,
                    skipped.map_or(not_shipped, |skip| &skip.reason)
                )
            }
        }
    }
}

/// One hop of one subject, and the chains that are timed for it.
struct Experiment {
    subject: usize,
    kind: Kind,
    original: ChainIndex,
    edits: Vec<(Change, ChainIndex)>,
    /// The edits after which the chain no longer ran to its end.
    broken: Vec<Skipped>,
}

impl Experiment {
    /// The chains that sampling holds to its precision: the original, and a user's version.
    fn headlines(&self) -> impl Iterator<Item = ChainIndex> {
        let tried = self.edits.iter().filter(|(change, _)| *change == Change::Tried).map(|(_, chain)| *chain);
        tried.chain([self.original])
    }
}

/// Runs a chain at every length, so that it fails here and not among the others.
fn try_out(chain: &Chain) -> Result<()> {
    let mut replayer = Replayer::of_one(chain)?;
    Hops::all().try_for_each(|hops| replayer.check_every_path(LoadIndex(0), Replayed { chain: ChainIndex(0), hops }))
}

#[derive(Default)]
struct Plan {
    chains: Vec<Chain>,
    experiments: Vec<Experiment>,
}

impl Plan {
    fn add_chain(&mut self, chain: Chain) -> ChainIndex {
        self.chains.push(chain);
        ChainIndex(self.chains.len() - 1)
    }

    fn add(&mut self, subject: usize, original: Chain, edits: Vec<(Change, Chain)>) -> Result<()> {
        try_out(&original)?;
        let kind = original.kind;
        let mut experiment =
            Experiment { subject, kind, original: self.add_chain(original), edits: Vec::new(), broken: Vec::new() };
        for (change, edited) in edits {
            match try_out(&edited) {
                Ok(()) => experiment.edits.push((change, self.add_chain(edited))),
                // A JIT that is new to us may use an instruction for more than it seems to be for.
                Err(error) if error.is::<Failure>() && change != Change::Tried => {
                    let reason =
                        format!("{} breaks this kernel's chain, so it was not timed ({error})", change.label());
                    experiment.broken.push(Skipped { kind: kind.name(), reason });
                }
                Err(error) => return Err(error),
            }
        }
        self.experiments.push(experiment);
        Ok(())
    }
}

fn figures(
    experiment: &Experiment,
    readings: &Readings<Replayed, f64>,
    builder: &MeasurementBuilder,
) -> Vec<Measurement> {
    let cell = |chain, hops| Replayed { chain, hops };
    let per_hop = |summary| per_hop_in(readings, |hops| cell(experiment.original, hops), Hops::LONG, summary);
    let Some(headline) = builder.of_samples(Metric::PerHop, &per_hop(Summary::Typical)) else { return Vec::new() };
    let cost = headline.value;
    let mut figures = vec![headline.with_busy(&per_hop(Summary::WhileBusy))];
    for &(change, edited) in &experiment.edits {
        let savings = readings.replicates(|load| {
            let cost = |chain, hops| readings.cost(load, cell(chain, hops), Summary::Typical);
            let in_hops = |chain| Some(cost(chain, Hops::LONG)? - cost(chain, Hops::ZERO)?);
            Some((in_hops(experiment.original)? - in_hops(edited)?) / f64::from(Hops::LONG.get()))
        });
        let saving = builder.with_param(Param::Change, change.to_string()).of_samples(Metric::Saving, &savings);
        figures.extend(saving.map(|saving| saving.widened_for_difference(cost)));
    }
    figures
}

/// Times all the subjects and their edits in one run, and gives a result for each subject.
fn carry_out(plan: Plan, subjects: &[Subject], sampling: &Sampling, monitor: &dyn Monitor) -> Result<Vec<ResultFile>> {
    let pinned = Pinned::to(sampling.cpu)?;
    let seed = sampling.seed();
    let mut batches = ReplayBatches::new(plan.chains, &[Hops::LONG], seed)?;
    batches.headlines = plan.experiments.iter().flat_map(Experiment::headlines).collect();
    let goal = sampling.goal(DEFAULT_TIME);
    let schedule = Schedule {
        loads_per_wave: LOADS_PER_WAVE,
        rounds: ROUNDS,
        batches_per_visit: 1,
        goal,
        wait: sampling.wait(),
        seed,
    };
    let (readings, log) = engine::sample(&mut batches, schedule, Core::of(pinned.cpu)?, monitor)?;

    let checks = Checks::recall();
    let mut results = Vec::new();
    for (nth, Subject { label, request, capture }) in subjects.iter().enumerate() {
        let experiments: Vec<&Experiment> =
            plan.experiments.iter().filter(|experiment| experiment.subject == nth).collect();
        let kinds: Vec<Kind> = experiments.iter().map(|experiment| experiment.kind).collect();
        let mut result = replay::start_result(&log, pinned.cpu, &mut batches, capture, &kinds)?;
        result.label.clone_from(label);
        for (experiment, proof) in experiments.iter().zip(&mut result.proofs) {
            proof.hop = source::hop(&batches.replayer.chains[experiment.original.0])?;
            proof.checks.push("every edit ran to the chain's end, at every length".to_owned());
            let params = Params::of_chain(experiment.kind, request.prog_type.into(), request.frame);
            let builder = MeasurementBuilder::new(BenchmarkName::Explain, params, Clock::Replay);
            result.measurements.extend(figures(
                experiment,
                &readings,
                &builder.at_length(Hops::LONG).with_form(proof.form),
            ));
            result.skipped.extend(experiment.broken.iter().cloned());
        }
        replay::add_counts(&mut result, capture);
        checks.mark(&mut result);
        results.push(result.add_cycles());
    }
    Ok(results)
}

/// Times each kind of each subject beside every edit that its code allows.
pub fn run(
    subjects: &[Subject],
    kinds: &[Kind],
    sampling: &Sampling,
    monitor: &dyn Monitor,
) -> Result<Vec<ResultFile>> {
    let mut plan = Plan::default();
    for (nth, subject) in subjects.iter().enumerate() {
        for &kind in kinds {
            let original = subject.chain(kind)?;
            let edits = edit::edits_of(&original)?;
            plan.add(nth, original, edits).with_context(|| subject.label.clone())?;
        }
    }
    carry_out(plan, subjects, sampling, monitor)
}

/// Times a user's version of a hop beside the original.
pub fn run_tried(
    subject: Subject,
    kind: Kind,
    file: &tried::SourceFile,
    sampling: &Sampling,
    monitor: &dyn Monitor,
) -> Result<Vec<ResultFile>> {
    let original = subject.chain(kind)?;
    let version = file.assemble(&original, monitor)?;
    let mut plan = Plan::default();
    plan.add(0, original.clone(), vec![(Change::Tried, version.clone())])?;
    tried::check_none_is_skipped(&version, &original)?;
    let mut results = carry_out(plan, &[subject], sampling, monitor)?;
    results[0].proofs[0].tried = file.changes_from(&source::assembly(&original)?);
    results[0]
        .add_check(&format!("the version that was tried entered every program, and its digest is {}", file.digest()));
    Ok(results)
}
