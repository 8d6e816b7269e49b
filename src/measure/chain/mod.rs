//! Built-in chains under `BPF_PROG_TEST_RUN`.

pub(super) mod batches;
mod figures;
mod options;
pub(crate) mod replayed;
mod schedule;
pub(crate) mod self_check;

use anyhow::{Result, ensure};

use self::batches::ChainBatches;
use self::figures::figures;
pub(crate) use self::options::FixedProtocol;
pub use self::options::Options;
use super::driver::test_run;
use super::engine::{self, Core};
use crate::kernel::cpu::Pinned;
use crate::model::{BenchmarkName, Hops};
use crate::results::{MeasurementBuilder, Params, ResultFile};
use crate::target::built_in::{COMPLETE_RUNS, ChainId};
use crate::target::loadable::Loadable;
use crate::util::error::InvalidInput;
use crate::util::monitor::Monitor;

pub(crate) fn run(options: &Options, monitor: &dyn Monitor) -> Result<ResultFile> {
    ensure!(!options.kinds.is_empty(), InvalidInput("no kind was asked for".to_owned()));
    options.frame().check().map_err(InvalidInput::of)?;
    let pinned = Pinned::to(options.sampling().cpu)?;
    let prog_type = options.prog_type.into();
    let mut batches = ChainBatches::new(&options.kinds, &options.hops, prog_type, options.frame())?;
    let core = match options.protocol {
        Some(FixedProtocol { repeat, .. }) => {
            batches.fix_repeats(repeat);
            Core::unprobed(Some(pinned.cpu))
        }
        None => Core::of(pinned.cpu)?,
    };
    let schedule = schedule::in_kernel(options, &batches);
    let (readings, log) = engine::sample(&mut batches, schedule, core, monitor)?;

    let estimator = match options.protocol {
        Some(FixedProtocol { repeat, .. }) => format!("20% trimmed mean over loads of one batch of {repeat} runs"),
        None => test_run::estimator(&log),
    };
    let mut result = log.start_result(&estimator, Some(pinned.cpu));
    let ChainBatches { chains, lengths, runner, .. } = &batches;
    chains.record(&mut result, COMPLETE_RUNS);
    for chain in &chains.runnable {
        let params = Params::of_chain(chain.kind, prog_type, options.frame());
        let builder = MeasurementBuilder::new(BenchmarkName::Chain, params, runner.clock).with_form(chain.proof.form);
        result.measurements.extend(figures(&readings, |hops| ChainId { kind: chain.kind, hops }, lengths, &builder));
        for load in readings.loads() {
            runner.warn(&mut result, chains.enter(load, ChainId { kind: chain.kind, hops: Hops::ZERO })?)?;
        }
    }
    Ok(result.add_cycles())
}
