//! Tuning a chain under test runs.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::workload::{Stage, Workload};
use crate::kernel::cpu::Pinned;
use crate::measure::driver::test_run::TestRunner;
use crate::measure::object::Driver;
use crate::measure::profile;
use crate::measure::sampling::Sampling;
use crate::model::Percent;
use crate::results::ResultFile;
use crate::target::conduct::{Conduct, Moment};
use crate::target::exploration::{Exploration, Venue};
use crate::target::feed::readers_of;
use crate::target::index_counts::IndexCounts;
use crate::target::loader::LoadedObject;
use crate::target::packets::PacketIndex;
use crate::target::rewrite::{Rewrite, Rivals};
use crate::target::setup::Setup;
use crate::target::user_chain::UserChain;

/// The indexes are counted in at least this many runs, which gives a share to about a point.
const COUNTED_RUNS: usize = 8192;
/// Each copy is watched for at least this many runs, so that its state moves on and chance has its say.
const FEWEST_WATCHED_RUNS: usize = 1024;
/// Up to this many packets are given twice, to see each as part of a new flow and of a known one.
const LONGEST_REPEATED_PASS: usize = 20_000;
/// A copy's maps are read after every run, or as often as this time allows, and at the end.
const READING_TIME: Duration = Duration::from_millis(100);
/// The final has the time to make this many loads of each rewrite, within these bounds. The heats have half of it, for any
/// wait too, and half the precision.
const LOADS_IN_THE_FINAL: u32 = 40;
const SHORTEST_FINAL: Duration = Duration::from_secs(5);
const LONGEST_FINAL: Duration = Duration::from_secs(8);

pub struct OnPackets<'a> {
    chain: &'a UserChain,
    venue: Venue<'a>,
    sampling: Sampling,
    load_time: Duration,
    /// It is away while it is being timed.
    exploration: Option<Exploration<'a>>,
    /// The packets that each copy gets, and the runs after which the first had its maps read.
    order: Vec<PacketIndex>,
    readings: Option<BTreeSet<usize>>,
    pinned: Pinned,
}

impl<'a> OnPackets<'a> {
    pub fn new(chain: &'a UserChain, sampling: &Sampling, venue: Venue<'a>) -> Result<OnPackets<'a>> {
        let pinned = Pinned::to(sampling.cpu)?;
        let exploration = Exploration::of(chain, venue)?;
        let feed = &exploration.feed;
        let pass = &feed.order()[..feed.pass()];
        let passes =
            if pass.len() > LONGEST_REPEATED_PASS { 1 } else { FEWEST_WATCHED_RUNS.div_ceil(pass.len()).max(2) };
        // A very long capture is thinned out for timing.
        let timed: BTreeSet<PacketIndex> = pass.iter().copied().collect();
        let mut order = pass.repeat(passes);
        order.extend(feed.distinct.iter().filter(|packet| !timed.contains(packet)));
        let started = Instant::now();
        exploration.load()?;
        let (load_time, sampling) = (started.elapsed(), *sampling);
        Ok(OnPackets {
            chain,
            venue,
            sampling,
            load_time,
            exploration: Some(exploration),
            order,
            readings: None,
            pinned,
        })
    }

    fn take_exploration(&mut self) -> Result<Exploration<'a>> {
        self.exploration.take().context("an earlier timing failed")
    }

    fn watch_copy(&mut self, exploration: &mut Exploration, copy: &LoadedObject) -> Result<Conduct> {
        let feed = &mut exploration.feed;
        let timed_readers = std::mem::replace(&mut feed.readers, readers_of(&copy.shared_maps)?);
        let (mut conduct, mut readings, mut reading_time) = (Conduct::default(), BTreeSet::new(), Duration::ZERO);
        for (place, &packet) in self.order.iter().enumerate() {
            let moment = Moment::Run { place, packet: self.chain.packets.get(packet).number };
            conduct.add_outcome(moment, feed.outcome(copy.entry(), packet)?);
            let is_due = match &self.readings {
                Some(of_first) => of_first.contains(&place),
                None => reading_time <= READING_TIME.mul_f64(place as f64 / self.order.len() as f64),
            };
            if is_due {
                let started = Instant::now();
                conduct.add_maps(moment, &copy.shared_maps)?;
                reading_time += started.elapsed();
                readings.insert(place);
            }
        }
        conduct.add_maps(Moment::End, &copy.shared_maps)?;
        feed.readers = timed_readers;
        self.readings = Some(readings);
        Ok(conduct)
    }
}

impl<'a> Workload<'a> for OnPackets<'a> {
    /// Each needs as many loads as the original, and the best of very many would mostly be a lucky one.
    const MOST_REWRITES: usize = 12;
    const WATCHES_TOGETHER: bool = false;

    fn setup(&self) -> &'a Setup {
        &self.chain.setup
    }

    fn venue(&self) -> Venue<'a> {
        self.venue
    }

    fn count_indexes(&mut self) -> Result<IndexCounts> {
        let mut driver = Driver::new(self.take_exploration()?, None, self.sampling.seed());
        driver.survey(&mut TestRunner::new(self.chain.prog_type())?)?;
        let Exploration { feed, tracer, .. } = self.exploration.insert(driver.exploration);
        tracer.index_counts = Some(IndexCounts::default());
        tracer.follow(feed, feed.whole_passes(COUNTED_RUNS))?;
        Ok(tracer.index_counts.take().unwrap_or_default())
    }

    fn watch(&mut self, copies: &[LoadedObject]) -> Result<Vec<Conduct>> {
        let mut exploration = self.take_exploration()?;
        let conducts = copies.iter().map(|copy| self.watch_copy(&mut exploration, copy)).collect();
        self.exploration = Some(exploration);
        conducts
    }

    fn watched(&self) -> String {
        let readings = self.readings.as_ref().map_or(0, BTreeSet::len);
        let runs = self.order.len();
        format!(
            "the original's verdict, packet and context in {runs} runs, and its maps after {readings} of them and at the end"
        )
    }

    fn time(&mut self, rewrites: &[Rewrite], stage: Stage) -> Result<ResultFile> {
        let (exploration, rivals) = (self.take_exploration()?, Rivals::Rewrites(rewrites));
        let time =
            (self.load_time * LOADS_IN_THE_FINAL * (1 + rewrites.len() as u32)).clamp(SHORTEST_FINAL, LONGEST_FINAL);
        let Sampling { precision, max_time, .. } = self.sampling;
        // A user's limit is for both timings.
        let (precision, max_time, breakdown) = match stage {
            Stage::Heats => (Percent(2.0 * precision.0), Some(max_time.unwrap_or(time) / 2), None),
            Stage::Final => (precision, max_time.map(|time| time / 2), Some(&[][..])),
        };
        let (sampling, due) = (Sampling { precision, max_time, ..self.sampling }, Instant::now() + time);
        let (result, driver) = profile::of_explored(exploration, rivals, breakdown, &sampling, self.pinned.cpu, due)?;
        self.exploration = Some(driver.exploration);
        Ok(result)
    }
}
