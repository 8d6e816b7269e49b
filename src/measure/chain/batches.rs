//! Batches of test runs of built-in chains. `profile` takes them too, to estimate what a user's hops cost.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use crate::bpf::prog_type::BpfProgType;
use crate::kernel::test_run::TestInput;
use crate::measure::driver::test_run::{TestRunner, Timing, unless_signalled};
use crate::measure::engine::{Benchmark, Readings};
use crate::measure::per_hop::headline_half_width;
use crate::model::{Clock, Frame, Hops, Kind, LoadIndex, Percent};
use crate::stats;
use crate::target::built_in::{BuiltInChains, ChainId};
use crate::target::idle::default_input;
use crate::target::loadable::Loadable;
use crate::workload;
use crate::workload::chain::Chain;

/// The first batch of a cell has this many runs. It only finds out how many make a batch of the right length.
const TRIAL_REPEATS: u32 = 64;
/// A chain has at most two paths, and each is taken about half the time. One that this many runs miss is never taken.
const MOST_SINGLE_RUNS: usize = 1000;
/// A timer tick lands in at most one of two counts in a row, so the median of three is exact.
const COUNTS_PER_PATH: usize = 3;

pub struct ChainBatches {
    pub chains: BuiltInChains,
    /// The lengths in order, from the baseline.
    pub lengths: Vec<Hops>,
    pub runner: TestRunner,
    input: TestInput,
    /// The runs in a batch of each cell whose cost is known.
    repeats: BTreeMap<ChainId, u32>,
}

impl ChainBatches {
    pub fn new(kinds: &[Kind], lengths: &[Hops], prog_type: BpfProgType, frame: Frame) -> Result<ChainBatches> {
        let runner = TestRunner::new(prog_type)?;
        let lengths = Hops::with_baseline(lengths);
        let chains = BuiltInChains::probe(kinds, frame, |kind| {
            if kind.takes_tail_calls() && runner.is_slow_to_switch() {
                Chain { one_entry: true, ..Chain::new(kind, prog_type, frame) }.spec(&lengths)
            } else {
                workload::spec_of(kind, prog_type, frame, &lengths)
            }
        })?;
        Ok(ChainBatches { chains, lengths, runner, input: default_input(), repeats: BTreeMap::new() })
    }

    /// Gives every batch this many runs, whatever they cost.
    pub fn fix_repeats(&mut self, repeat: u32) {
        for chain in self.chains.at_lengths(&self.lengths) {
            self.repeats.insert(chain, repeat);
        }
    }

    /// Makes single runs until each of a chain's paths has ended `times` times, and gives the costs path by path.
    fn costs_by_path(
        &self,
        chain: ChainId,
        times: usize,
        mut run: impl FnMut() -> std::io::Result<Timing>,
    ) -> Result<Vec<Vec<f64>>> {
        let mut by_return: BTreeMap<u32, Vec<f64>> =
            self.chains.returns(chain).iter().map(|returned| (*returned, Vec::new())).collect();
        for _ in 0..MOST_SINGLE_RUNS {
            let Some(timing) = unless_signalled(run())? else { continue };
            self.chains.check_return(chain, timing.returned)?;
            by_return.entry(timing.returned).or_default().push(timing.cost);
            if by_return.values().all(|costs| costs.len() >= times) {
                return Ok(by_return.into_values().collect());
            }
        }
        bail!("no figure for {}: one of its paths is never taken", chain.kind)
    }

    /// A batch shows only what its last run returned, so single runs prove that every path gets to its end.
    fn check_every_path(&self, load: LoadIndex, chain: ChainId) -> Result<()> {
        let program = self.chains.enter(load, chain)?;
        self.costs_by_path(chain, 1, || {
            let output = program.test_run(&self.input, 1)?;
            Ok(Timing { cost: output.duration.into(), returned: output.returned })
        })?;
        Ok(())
    }

    /// The mean over a chain's paths of each one's exact count.
    fn count(&self, load: LoadIndex, chain: ChainId) -> Result<f64> {
        let program = self.chains.enter(load, chain)?;
        let paths = self.costs_by_path(chain, COUNTS_PER_PATH, || self.runner.count(program, &self.input))?;
        let counts: Vec<f64> = paths.iter().map(|counts| stats::median(counts)).collect();
        Ok(stats::mean(&counts))
    }

    fn share_entry_program(&self, a: ChainId, b: ChainId) -> bool {
        let entries = &self.chains.of_kind(a.kind).spec.entries;
        a.kind == b.kind && entries[&a.hops].program == entries[&b.hops].program
    }
}

impl Benchmark for ChainBatches {
    type Cell = ChainId;
    type Reading = f64;

    fn visits(&self) -> Vec<Vec<ChainId>> {
        let cells = self.chains.at_lengths(&self.lengths);
        let run_together =
            |a: &ChainId, b: &ChainId| self.runner.is_slow_to_switch() && self.share_entry_program(*a, *b);
        cells.chunk_by(run_together).map(<[ChainId]>::to_vec).collect()
    }

    fn is_refined(&self, chain: ChainId) -> bool {
        chain.hops.is_behind_a_hop_figure(&self.lengths)
    }

    fn add_load(&mut self, _load: LoadIndex) -> Result<()> {
        self.chains.add_load()
    }

    fn batch(&mut self, load: LoadIndex, chain: ChainId) -> Result<Option<f64>> {
        if self.runner.clock == Clock::Instructions {
            return self.count(load, chain).map(Some);
        }
        let program = self.chains.enter(load, chain)?;
        self.runner.hold(program)?;
        let known_repeats = self.repeats.get(&chain).copied();
        let timing = self.runner.batch(program, &self.input, known_repeats.unwrap_or(TRIAL_REPEATS));
        let Some(timing) = unless_signalled(timing)? else { return Ok(None) };
        self.chains.check_return(chain, timing.returned)?;
        if known_repeats.is_some() {
            return Ok(Some(timing.cost));
        }
        self.check_every_path(load, chain)?;
        self.repeats.insert(chain, self.runner.repeats_for(timing.cost));
        Ok(None)
    }

    fn widest_half_width(&self, readings: &Readings<ChainId, f64>) -> Percent {
        let half_width = |kind| headline_half_width(readings, &self.lengths, |hops| ChainId { kind, hops });
        self.chains.kinds().into_iter().map(half_width).fold(Percent(0.0), Percent::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Arch, Slot};
    use crate::workload::spec::{ChainSpec, JUMPS};

    const LOAD: LoadIndex = LoadIndex(0);

    /// Times a direct chain that claims to be of `kind`, with damage done to it before and after it is loaded.
    fn time_damaged(kind: Kind, before: impl Fn(&mut ChainSpec), after: impl Fn(&BuiltInChains)) -> Result<()> {
        let runner = TestRunner::new(BpfProgType::TC)?;
        let lengths = vec![Hops::ZERO, Hops::LONG];
        let mut chains = BuiltInChains::probe(&[kind], Frame::default(), |_| {
            let mut spec = Chain::new(Kind::Direct, BpfProgType::TC, Frame::default()).spec(&lengths);
            before(&mut spec);
            spec
        })?;
        chains.add_load()?;
        after(&chains);
        let chain = chains.of_kind(kind);
        chain.load(LOAD).check_slots(&chain.spec)?;
        let mut batches = ChainBatches { chains, lengths, runner, input: default_input(), repeats: BTreeMap::new() };
        batches.fix_repeats(8);
        assert!(batches.batch(LOAD, ChainId { kind, hops: Hops::LONG })?.is_some());
        Ok(())
    }

    fn assert_refused(outcome: Result<()>, words: &str) {
        let message = format!("{:#}", outcome.unwrap_err());
        assert!(message.contains(words), "{message}");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_chain_is_refused_unless_it_is_whole_and_of_the_claimed_form() {
        time_damaged(Kind::Direct, |_| {}, |_| {}).unwrap();

        let empty_a_slot = |spec: &mut ChainSpec| assert!(spec.slots.remove(&Slot(17)).is_some());
        assert_refused(time_damaged(Kind::Direct, empty_a_slot, |_| {}), "stopped short. It returned 1016");

        let skip_to_the_end = |chains: &BuiltInChains| {
            let last = chains.enter(LOAD, ChainId { kind: Kind::Direct, hops: Hops::ZERO }).unwrap();
            chains.of_kind(Kind::Direct).load(LOAD).map(JUMPS).set_slot(Slot(5), last).unwrap();
        };
        assert_refused(time_damaged(Kind::Direct, |_| {}, skip_to_the_end), "slot 5 does not hold");

        if Arch::host().has_direct_form() {
            assert_refused(time_damaged(Kind::Indirect, |_| {}, |_| {}), "compiled to a direct jump");
        }
    }
}
