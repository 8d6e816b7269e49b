//! Batches of replayed chains. To the engine, a placement is a load.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::measure::driver::replay::{ChainIndex, Replayed, Replayer};
use crate::measure::driver::test_run::{BATCH_NS, warm_up_runs};
use crate::measure::engine::{Benchmark, Readings};
use crate::measure::per_hop::headline_half_width;
use crate::model::{Hops, LoadIndex, Percent};
use crate::replay::chain::Chain;

/// The first batch of a cell has this many runs. It only finds out how many make a batch of the right length.
const TRIAL_RUNS: u32 = 16;

pub struct ReplayBatches {
    pub replayer: Replayer,
    /// The lengths in order, from the baseline.
    pub lengths: Vec<Hops>,
    /// The chains whose cost is a headline. The others are edits of them.
    pub headlines: Vec<ChainIndex>,
    /// The runs in a batch of each cell whose cost is known.
    runs: BTreeMap<Replayed, u32>,
}

impl ReplayBatches {
    pub fn new(chains: Vec<Chain>, lengths: &[Hops], seed: u64) -> Result<ReplayBatches> {
        Ok(ReplayBatches {
            headlines: (0..chains.len()).map(ChainIndex).collect(),
            replayer: Replayer::new(chains, seed)?,
            lengths: Hops::with_baseline(lengths),
            runs: BTreeMap::new(),
        })
    }
}

impl Benchmark for ReplayBatches {
    type Cell = Replayed;
    type Reading = f64;

    fn visits(&self) -> Vec<Vec<Replayed>> {
        let chains = (0..self.replayer.chains.len()).map(ChainIndex);
        chains.flat_map(|chain| self.lengths.iter().map(move |&hops| vec![Replayed { chain, hops }])).collect()
    }

    fn is_refined(&self, cell: Replayed) -> bool {
        cell.hops.is_behind_a_hop_figure(&self.lengths)
    }

    fn add_load(&mut self, _load: LoadIndex) -> Result<()> {
        self.replayer.add_placement()
    }

    fn has_room(&self, _load: LoadIndex) -> bool {
        self.replayer.has_room()
    }

    fn batch(&mut self, load: LoadIndex, cell: Replayed) -> Result<Option<f64>> {
        if let Some(&runs) = self.runs.get(&cell) {
            return Ok(Some(self.replayer.run(load, cell, warm_up_runs(runs).max(2), runs)?.0));
        }
        self.replayer.check_every_path(load, cell)?;
        // An interrupt may land in one trial.
        let mut trial = || Ok::<f64, anyhow::Error>(self.replayer.run(load, cell, TRIAL_RUNS, TRIAL_RUNS)?.0);
        let cost = trial()?.min(trial()?);
        // The number is even, so that alternating paths get equal shares.
        self.runs.insert(cell, ((BATCH_NS / cost.max(1.0)) as u32).max(2).next_multiple_of(2));
        Ok(None)
    }

    fn widest_half_width(&self, readings: &Readings<Replayed, f64>) -> Percent {
        let half_width = |&chain| headline_half_width(readings, &self.lengths, |hops| Replayed { chain, hops });
        self.headlines.iter().map(half_width).fold(Percent(0.0), Percent::max)
    }
}
