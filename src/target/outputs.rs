//! Recording what a user's chain makes of its packets, less what differs from run to run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;

use super::budget::Budget;
use super::feed::{self, Feed};
use super::fixed_helpers;
use super::loader::LoadedObject;
use super::user_chain::UserChain;
use crate::bpf::verdict::verdict_name;
use crate::kernel::test_run::Outcome;
use crate::results::{Output, ReturnCount};
use crate::util::digest::short_digest;
use crate::util::ranges::merged;

/// Beyond this many different packets, several share a record, which keeps the result file small. Saved results are
/// compared record by record, so it never changes.
const MOST_RECORDS: usize = 64;
/// A record rests on at least this many runs, which show a verdict that comes one time in ten.
const RUNS_PER_RECORD: usize = 64;
const FEWEST_RUNS_PER_PACKET: usize = 4;
/// A socket filter returns a length, so there may be any number of values. A record lists this many.
const MOST_VERDICTS: usize = 16;

/// What runs were seen to change of their input.
#[derive(Clone, Copy, Debug, Default)]
pub struct Changes {
    pub packet: bool,
    pub context: bool,
}

impl Changes {
    /// `untouched` is what a program that does nothing leaves.
    pub fn add(&mut self, outcome: &Outcome, untouched: &Outcome) {
        self.packet |= outcome.packet != untouched.packet;
        self.context |= outcome.context != untouched.context;
    }
}

/// The runs of the packets that share a record.
#[derive(Default)]
struct Recorder {
    /// The first outcome of each packet.
    firsts: Vec<Outcome>,
    runs_by_value: BTreeMap<u32, u64>,
    verdict_varies: bool,
    varying_offsets: BTreeSet<usize>,
    longest_output: usize,
}

impl Recorder {
    /// Adds one packet's outcomes: at least one of the unchanged programs, and those of their copies.
    fn add(&mut self, mut unchanged: Vec<Outcome>, of_copies: &[Outcome]) {
        for outcome in &unchanged {
            *self.runs_by_value.entry(outcome.returned).or_default() += 1;
        }
        let first = unchanged.swap_remove(0);
        self.longest_output = self.longest_output.max(first.packet.len());
        for other in unchanged.iter().chain(of_copies) {
            self.runs_by_value.entry(other.returned).or_default();
            self.verdict_varies |= other.returned != first.returned;
            if other.packet != first.packet {
                self.longest_output = self.longest_output.max(other.packet.len());
                let offsets = 0..first.packet.len().max(other.packet.len());
                self.varying_offsets.extend(offsets.filter(|at| first.packet.get(*at) != other.packet.get(*at)));
            }
        }
        self.firsts.push(first);
    }

    fn block_digest(&self, block: &Range<usize>) -> String {
        let steady: Vec<usize> = block.clone().filter(|offset| !self.varying_offsets.contains(offset)).collect();
        let steady_bytes = |outcome: &Outcome| -> Vec<u8> {
            steady.iter().map_while(|offset| outcome.packet.get(*offset).copied()).collect()
        };
        short_digest(self.firsts.iter().map(steady_bytes))
    }

    fn finish(self, packets: Range<usize>, name: impl Fn(u32) -> String) -> Output {
        let mut verdicts = Vec::new();
        for (&returned, &runs) in &self.runs_by_value {
            verdicts.push(ReturnCount { returned, verdict: name(returned), runs });
        }
        verdicts.sort_by_key(|count| Reverse(count.runs));
        verdicts.truncate(MOST_VERDICTS);
        let verdict_digest = short_digest(self.firsts.iter().map(|first| first.returned.to_le_bytes()));
        let mut blocks = Output::blocks();
        blocks.retain(|block| block.start < self.longest_output);
        Output {
            packets,
            runs: self.runs_by_value.values().sum(),
            verdicts,
            verdict_digest: if self.verdict_varies { None } else { Some(verdict_digest) },
            varying_bytes: merged(self.varying_offsets.iter().map(|&offset| offset..offset + 1)),
            block_digests: blocks.iter().map(|block| self.block_digest(block)).collect(),
        }
    }
}

/// Runs every packet through `unchanged`, which has seen each before, so that its maps hold the state of a known flow.
pub fn record(
    chain: &UserChain,
    unchanged: &LoadedObject,
    feed: &mut Feed,
    budget: &Budget,
) -> Result<(Vec<Output>, Changes)> {
    let map_memory = chain.setup.map_memory();
    let has_own_maps = feed.snapshot.is_none() && budget.has_memory(map_memory.plus(map_memory));
    let copies = fixed_helpers::copies(&chain.setup, (!has_own_maps).then_some(&unchanged.shared_maps));
    let reader_count = feed.readers.len();
    if has_own_maps {
        for copy in &copies {
            feed.readers.extend(feed::readers_of(&copy.shared_maps)?);
        }
    }
    let all = feed.distinct.clone();
    let packets_per_record = all.len().div_ceil(MOST_RECORDS);
    let (mut outputs, mut changes) = (Vec::new(), Changes::default());
    for start in (0..all.len()).step_by(packets_per_record) {
        let places = start..all.len().min(start + packets_per_record);
        let runs = RUNS_PER_RECORD.div_ceil(places.len()).max(FEWEST_RUNS_PER_PACKET);
        let mut recorder = Recorder::default();
        for &packet in &all[places.clone()] {
            // Each first run only makes the state, which other flows may have pushed out of a map.
            let mut run = |load: &LoadedObject, runs| -> Result<Vec<Outcome>> {
                feed.outcome(load.entry(), packet)?;
                (0..runs).map(|_| feed.outcome(load.entry(), packet)).collect()
            };
            let outcomes = run(unchanged, runs)?;
            let of_copies = copies.iter().map(|copy| run(copy, 1)).collect::<Result<Vec<_>>>()?.concat();
            let untouched = feed.untouched()?;
            outcomes.iter().chain(&of_copies).for_each(|outcome| changes.add(outcome, &untouched));
            recorder.add(outcomes, &of_copies);
        }
        outputs.push(recorder.finish(places, |returned| verdict_name(chain.prog_type(), returned)));
    }
    feed.readers.truncate(reader_count);
    Ok((outputs, changes))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A packet of 40 zeros, but for one byte.
    fn outcome(returned: u32, offset: usize, byte: u8) -> Outcome {
        let mut packet = vec![0; 40];
        packet[offset] = byte;
        Outcome { returned, packet, context: Vec::new() }
    }

    fn output(unchanged: Vec<Outcome>, of_copies: &[Outcome]) -> Output {
        let mut recorder = Recorder::default();
        recorder.add(unchanged, of_copies);
        recorder.finish(0..1, |returned| returned.to_string())
    }

    #[test]
    fn a_byte_that_varies_is_left_out_of_its_digest() {
        let first = output(vec![outcome(3, 20, 1), outcome(3, 20, 2)], &[]);
        let second = output(vec![outcome(3, 20, 7), outcome(3, 20, 7)], &[outcome(3, 20, 8)]);
        assert_eq!(first.varying_bytes, vec![20..21]);
        assert_eq!(first, second);
    }

    #[test]
    fn a_steady_byte_changes_the_digest_of_its_block_alone() {
        let first = output(vec![outcome(3, 20, 1)], &[]).block_digests;
        let second = output(vec![outcome(3, 20, 2)], &[]).block_digests;
        let are_equal: Vec<bool> = first.iter().zip(&second).map(|(first, second)| first == second).collect();
        assert_eq!(are_equal, [true, false, true]);
    }

    #[test]
    fn a_verdict_of_a_copy_is_possible_and_has_no_runs() {
        let output = output(vec![outcome(3, 0, 0), outcome(3, 0, 0)], &[outcome(1, 0, 0)]);
        let counts: Vec<(u32, u64)> = output.verdicts.iter().map(|count| (count.returned, count.runs)).collect();
        assert_eq!(counts, [(3, 2), (1, 0)]);
        assert_eq!(output.verdict_digest, None);
    }

    /// Results of earlier releases hold these digests, so the way that they are made must not change.
    #[test]
    fn the_digests_are_pinned() {
        let output = output(vec![outcome(3, 20, 1)], &[]);
        assert_eq!(output.verdict_digest.unwrap(), "0865ca4013e5");
        assert_eq!(output.block_digests[1], "0f4045511073");
    }
}
