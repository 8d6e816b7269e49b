//! `chain` under the replay clock: a kernel's code, timed on this machine's CPU.

use anyhow::Result;

use super::figures::figures;
use super::options::Options;
use super::schedule;
use crate::kernel::cpu::Pinned;
use crate::measure::driver::replay::{ChainIndex, Replayed};
use crate::measure::engine::{self, Core, Readings};
use crate::measure::replay::{self, Checks, ReplayBatches};
use crate::model::{BenchmarkName, Clock};
use crate::replay::capture::{Capture, Request};
use crate::replay::chain::Chain;
use crate::results::{MeasurementBuilder, Params, ResultFile};
use crate::util::monitor::Monitor;

/// The batches of each kind in `options` that has code. `capture` was made for `captured`.
pub(super) fn batches(options: &Options, captured: &Request, capture: &Capture) -> Result<ReplayBatches> {
    let mut chains = Vec::new();
    for kind in options.request().kinds {
        chains.extend(capture.code_of(kind).map(|code| Chain::new(kind, captured, code)).transpose()?);
    }
    ReplayBatches::new(chains, &options.hops, options.sampling().seed())
}

pub(super) fn builder(options: &Options, chain: &Chain, result: &ResultFile) -> MeasurementBuilder {
    let params = Params::of_chain(chain.kind, options.prog_type.into(), options.frame());
    let form = result.proof_of_kind(chain.kind.as_str()).and_then(|proof| proof.form);
    MeasurementBuilder::new(BenchmarkName::Chain, params, Clock::Replay).with_form(form)
}

pub(super) fn add_figures<C: Copy + Ord + From<Replayed>>(
    result: &mut ResultFile,
    options: &Options,
    batches: &ReplayBatches,
    readings: &Readings<C, f64>,
) {
    for (index, chain) in batches.replayer.chains.iter().enumerate() {
        let cell_at = |hops| Replayed { chain: ChainIndex(index), hops }.into();
        result.measurements.extend(figures(readings, cell_at, &batches.lengths, &builder(options, chain, result)));
    }
}

/// `capture` was made for `captured`, which holds all that `options` ask for.
pub fn run(options: &Options, captured: &Request, capture: &Capture, monitor: &dyn Monitor) -> Result<ResultFile> {
    let pinned = Pinned::to(options.sampling().cpu)?;
    let mut batches = batches(options, captured, capture)?;
    let mut schedule = schedule::replayed(options, batches.headlines.len(), batches.lengths.len());
    // With no kind to time, one empty wave gives a result that holds the reasons.
    if batches.headlines.is_empty() {
        schedule.goal = engine::Goal::Waves(1);
    }
    let (readings, log) = engine::sample(&mut batches, schedule, Core::of(pinned.cpu)?, monitor)?;
    let mut result = replay::start_result(&log, pinned.cpu, &mut batches, capture, &options.request().kinds)?;
    add_figures(&mut result, options, &batches, &readings);
    replay::add_counts(&mut result, capture);
    Checks::recall().mark(&mut result);
    Ok(result.add_cycles())
}
