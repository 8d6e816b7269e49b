//! Comparing the verdicts and the output packets of two builds, packet by packet.

use std::ops::Range;

use serde::Serialize;

use super::share::Share;
use super::verdict::VerdictChange;
use crate::results::Output;
use crate::util::ranges::merged;
use crate::util::text::distinct;

/// Packets that leave the chain with other contents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PacketChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    /// The blocks of the output in which a byte differs.
    pub bytes: Vec<Range<usize>>,
    /// The stretches of the input that hold such packets.
    pub packets: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct Found {
    pub verdicts: Vec<VerdictChange>,
    pub packets: Vec<PacketChange>,
    /// Whether a block was passed over, because the sides' digests of it leave out different bytes.
    pub has_unlike_masks: bool,
}

/// It is none unless both sides have outputs for the same packets.
pub fn compare(old: &[Output], new: &[Output]) -> Option<Found> {
    if old.is_empty() || !Output::are_for_same_packets(old, new) {
        return None;
    }
    let mut found = Found::default();
    for (old, new) in old.iter().zip(new) {
        if verdict_has_changed(old, new) {
            found.add_verdict_change(old, new);
        }
        found.compare_blocks(old, new);
    }
    Some(found)
}

fn share_of(output: &Output, returned: u32) -> Share {
    let runs = output.count_of(returned).map_or(0, |count| count.runs);
    Share { fraction: runs as f64 / output.runs.max(1) as f64, all_runs: output.runs }
}

/// Whether `one` often returns a value that `other` never does.
fn has_verdict_of_its_own(one: &Output, other: &Output) -> bool {
    let lists_all = other.verdicts.iter().map(|count| u128::from(count.runs)).sum::<u128>() == other.runs.into();
    let mut its_own = one.verdicts.iter().map(|count| count.returned).filter(|value| other.count_of(*value).is_none());
    lists_all && its_own.any(|value| share_of(one, value).differs_beyond_chance(share_of(other, value)))
}

fn verdict_has_changed(old: &Output, new: &Output) -> bool {
    match (&old.verdict_digest, &new.verdict_digest) {
        (Some(old), Some(new)) => old != new,
        _ => has_verdict_of_its_own(old, new) || has_verdict_of_its_own(new, old),
    }
}

/// The verdicts that are commoner in `one` than in `other`. If packets only swapped theirs, it is all that `one` has.
fn commoner_verdicts(one: &Output, other: &Output) -> Vec<String> {
    let mut counts: Vec<_> = one.verdicts.iter().filter(|count| count.runs > 0).collect();
    let is_commoner = |returned| share_of(one, returned).fraction > share_of(other, returned).fraction;
    if counts.iter().any(|count| is_commoner(count.returned)) {
        counts.retain(|count| is_commoner(count.returned));
    }
    distinct(counts.iter().map(|count| count.verdict.clone()))
}

fn add_packets(packets: &mut Vec<Range<usize>>, more: &Range<usize>) {
    *packets = merged(packets.iter().chain([more]).cloned());
}

impl Found {
    fn add_verdict_change(&mut self, old: &Output, new: &Output) {
        let packets = &new.packets;
        let fewer = commoner_verdicts(old, new);
        let more = commoner_verdicts(new, old);
        match self.verdicts.iter_mut().find(|known| known.old == fewer && known.new == more) {
            Some(known) => add_packets(&mut known.packets, packets),
            None => self.verdicts.push(VerdictChange {
                scenario: None,
                old: fewer,
                new: more,
                packets: vec![packets.clone()],
            }),
        }
    }

    fn compare_blocks(&mut self, old: &Output, new: &Output) {
        let mut differing = Vec::new();
        for (place, block) in Output::blocks().into_iter().enumerate() {
            if old.varying_in(&block) != new.varying_in(&block) {
                self.has_unlike_masks = true;
            } else if old.block_digests.get(place) != new.block_digests.get(place)
                && old.varying_in(&block) != [block.clone()]
            {
                differing.push(block);
            }
        }
        let bytes = merged(differing);
        if bytes.is_empty() {
            return;
        }
        match self.packets.iter_mut().find(|known| known.bytes == bytes) {
            Some(known) => add_packets(&mut known.packets, &new.packets),
            None => self.packets.push(PacketChange { scenario: None, bytes, packets: vec![new.packets.clone()] }),
        }
    }
}
