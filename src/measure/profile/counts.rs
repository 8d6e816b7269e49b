//! Each program's exact instructions, where the clock counts them.
//!
//! The programs stay unchanged. Each slot gets a stopwatch, which reads the clock, hops on to the slot's program, and reads
//! the clock again when that and all after it have ended. What the stopwatches take themselves is counted on empty chains.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::build::Build;
use super::cell::ProfileReadings;
use crate::measure::object::{SINGLES, remove_ticks, time_idle_singles};
use crate::measure::stacks::part;
use crate::model::{Arch, Hops, Metric, Percent};
use crate::object::FunctionIndex;
use crate::results::{Measurement, MeasurementBuilder};
use crate::stats;
use crate::target::stopwatches::{Lap, Stopwatches};
use crate::util::text::distinct;

/// Where runs differ, this many batches give the interval, and their sum may be this much further from the timed runs'.
const BATCHES_IF_UNEVEN: usize = 4;
const SLACK_IF_UNEVEN: Percent = Percent(3.0);
/// Other JITs than x86-64's take more instructions for some addresses than for others.
const SLACK_PER_ADDRESS: f64 = 2.0;

/// The instructions of each program in one run, or their mean in a batch.
type Counts = BTreeMap<FunctionIndex, f64>;

/// What is no program's own.
#[derive(Clone, Copy)]
struct Overhead {
    /// A whole run of an empty program.
    run: f64,
    /// The lap of an empty program.
    lap: f64,
    /// What a stopwatch takes outside its lap.
    round_lap: f64,
}

/// Takes each lap off the program that hopped, and gives it to the one that was hopped to.
fn split(entry: FunctionIndex, duration: f64, laps: &[Lap], overhead: Overhead) -> Counts {
    let mut counts = Counts::from([(entry, duration - overhead.run)]);
    for lap in laps {
        *counts.entry(lap.from.unwrap_or(entry)).or_default() -= lap.length + overhead.round_lap;
        *counts.entry(lap.program).or_default() += lap.length - overhead.lap;
    }
    counts
}

pub struct ProgramCounts {
    programs: Vec<FunctionIndex>,
    batches: Vec<Counts>,
}

fn batch(build: &mut Build, stopwatches: &mut Stopwatches, overhead: Overhead) -> Result<Counts> {
    let entry = build.driver.exploration.chain.setup.entry;
    let runs = build.driver.batch_runs().max(SINGLES);
    let feed = &mut build.driver.exploration.feed;
    let mut counted = Vec::new();
    for _ in 0..feed.whole_passes(runs) {
        let duration = f64::from(feed.run(stopwatches.entry())?.output.duration);
        counted.push((duration, split(entry, duration, &stopwatches.laps()?, overhead)));
    }
    // A run that a tick fell in gives way to one like it that none did.
    let mut durations: Vec<f64> = counted.iter().map(|(duration, _)| *duration).collect();
    remove_ticks(&mut durations.iter_mut().collect::<Vec<_>>());
    let by_duration: BTreeMap<u64, &Counts> =
        counted.iter().map(|(duration, counts)| (*duration as u64, counts)).collect();
    let mut sums = Counts::new();
    for ((duration, counts), without_tick) in counted.iter().zip(durations) {
        for (program, count) in if without_tick == *duration { counts } else { by_duration[&(without_tick as u64)] } {
            *sums.entry(*program).or_default() += count;
        }
    }
    Ok(sums.into_iter().map(|(program, sum)| (program, sum / counted.len() as f64)).collect())
}

impl ProgramCounts {
    /// It fails, with the reason, unless the programs' counts add up to that of the timed runs.
    pub fn of(build: &mut Build, readings: &ProfileReadings) -> Result<ProgramCounts> {
        let exploration = &build.driver.exploration;
        let paths = exploration.paths();
        let most_hops = paths.iter().map(|(_, path, _)| path.hops.len()).max().unwrap_or(0);
        ensure!(
            2 * most_hops <= Hops::MAX.get() as usize,
            "counting doubles the hops, and the chain takes {most_hops} of 33"
        );
        let programs = distinct(paths.iter().flat_map(|(_, path, _)| path.programs()));
        let mut stopwatches = Stopwatches::new(&exploration.chain.setup, exploration.load()?.0)
            .context("counting takes a tail call in a function, which came with Linux 5.10 (6.0 on arm64)")?;
        let input = exploration.feed.input();
        let [lap, round_lap] = stopwatches.overhead(input)?;
        let run = stats::median(&time_idle_singles(&stopwatches.empty, input, SINGLES)?);
        let overhead = Overhead { run, lap, round_lap };

        let is_uneven = build.driver.pace.long_batch.is_some();
        let batches =
            (0..if is_uneven { BATCHES_IF_UNEVEN } else { 1 }).map(|_| batch(build, &mut stopwatches, overhead));
        let batches = batches.collect::<Result<Vec<Counts>>>()?;

        let counted = stats::plain_mean(&batches.iter().map(|counts| counts.values().sum()).collect::<Vec<f64>>());
        let idle_cost = build.typical_idle_cost(readings);
        let timed = stats::trimmed_mean(&build.costs(readings)).map(|cost| cost - idle_cost);
        let mut slack = 0.5 + counted.half_width().unwrap_or(0.0) + timed.half_width().unwrap_or(0.0);
        if is_uneven {
            slack += SLACK_IF_UNEVEN.fraction() * timed.value;
        }
        if Arch::host() != Arch::X86_64 {
            slack += SLACK_PER_ADDRESS * programs.len() as f64;
        }
        ensure!(
            (counted.value - timed.value).abs() <= slack,
            "the programs' counts add up to {:.1}, and the timed runs took {:.1}",
            counted.value,
            timed.value
        );
        Ok(ProgramCounts { programs, batches })
    }

    /// Each program's count as `metric`, after its share if that is the first build's.
    pub fn figures(&self, build: &Build, metric: Metric, builder: &MeasurementBuilder) -> Vec<Measurement> {
        let totals: Vec<f64> = self.batches.iter().map(|counts| counts.values().sum()).collect();
        let mut figures = Vec::new();
        for program in distinct(self.programs.iter().chain(self.batches.iter().flat_map(Counts::keys))) {
            let name = build.driver.exploration.chain.setup.name(*program);
            let counts: Vec<f64> =
                self.batches.iter().map(|counts| counts.get(program).copied().unwrap_or(0.0)).collect();
            if metric == Metric::SelfTime {
                let shares = counts.iter().zip(&totals).map(|(count, total)| Percent::of(*count, total.max(1.0)).0);
                figures.push(part(builder, Metric::Share, name, shares.collect()));
            }
            figures.push(part(builder, metric, name, counts));
        }
        figures
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_is_returned_to_keeps_what_it_does_between_its_hops() {
        let [entry, first, second] = [0, 1, 2].map(FunctionIndex);
        // They do 100, 20 and 3. The entry hops to the first, which hops to the second, and then to the second itself.
        let laps = [
            Lap { from: Some(first), program: second, length: 10.0 + 3.0 },
            Lap { from: None, program: first, length: 10.0 + 20.0 + 7.0 + 13.0 },
            Lap { from: None, program: second, length: 13.0 },
        ];
        let counts = split(entry, 50.0 + 100.0 + 57.0 + 20.0, &laps, Overhead { run: 50.0, lap: 10.0, round_lap: 7.0 });
        assert_eq!(counts, Counts::from([(entry, 100.0), (first, 20.0), (second, 6.0)]));
    }
}
