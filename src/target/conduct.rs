//! All that a copy of a chain was seen to do, for holding a rewrite against the original.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, Result};

use super::loader::{self, LoadedObject, Pass, SharedMaps};
use super::repeatable::RepeatablePass;
use super::rewrite::Rewrite;
use super::setup::Setup;
use crate::kernel::map_contents::Key;
use crate::kernel::test_run::Outcome;

/// A point in the runs that every copy makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Moment {
    /// The end of a run, by its place among them, and with the number that its packet has in the file.
    Run {
        place: usize,
        packet: usize,
    },
    End,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Verdict,
    Packet,
    Context,
    Entry { map: String, key: Key },
}

/// What was seen, and when. The earliest comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sighting(Moment, Subject);

/// It is worded as a difference.
impl fmt::Display for Sighting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.1 {
            Subject::Verdict => f.write_str("it returns another verdict")?,
            Subject::Packet => f.write_str("it leaves another packet")?,
            Subject::Context => f.write_str("it leaves another context")?,
            Subject::Entry { map, key } => write!(f, "the map {map} differs under the key hex:{}", hex::encode(key))?,
        }
        match self.0 {
            Moment::Run { place, packet } => write!(f, " in run {}, of packet {packet}", place + 1),
            Moment::End => f.write_str(" at the end"),
        }
    }
}

/// Loads a copy on fresh maps, with a clock and random numbers that are the same in every such copy.
pub fn load_copy(setup: &Setup, rewrite: Option<&Rewrite>) -> Result<LoadedObject> {
    let (mut guards, mut repeatable) = (rewrite.map(|rewrite| rewrite.pass(setup)), RepeatablePass::new()?);
    let mut passes: Vec<&mut dyn Pass> = Vec::new();
    passes.extend(guards.as_mut().map(|pass| pass as &mut dyn Pass));
    passes.push(&mut repeatable);
    loader::load(setup, None, &mut passes)
}

#[derive(Default)]
pub struct Conduct(BTreeMap<Sighting, Vec<u8>>);

impl Conduct {
    pub fn add_outcome(&mut self, moment: Moment, Outcome { returned, packet, context }: Outcome) {
        let parts = [
            (Subject::Verdict, returned.to_ne_bytes().to_vec()),
            (Subject::Packet, packet),
            (Subject::Context, context),
        ];
        self.0.extend(parts.map(|(subject, bytes)| (Sighting(moment, subject), bytes)));
    }

    /// Reading a queue empties it, so that is left to the end.
    pub fn add_maps(&mut self, moment: Moment, maps: &SharedMaps) -> Result<()> {
        for (name, map) in maps {
            if map.shape.holds_plain_data() || (map.is_queue() && moment == Moment::End) {
                for (key, value) in map.contents().with_context(|| format!("cannot read the map {name}"))? {
                    self.0.insert(Sighting(moment, Subject::Entry { map: name.clone(), key }), value);
                }
            }
        }
        Ok(())
    }
}

/// Where two things that were seen differ.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Mismatch {
    /// One is missing, or they are of different lengths.
    Whole,
    Bytes(BTreeSet<usize>),
}

fn mismatches<'a>(one: &'a Conduct, other: &'a Conduct) -> BTreeMap<&'a Sighting, Mismatch> {
    let mismatch = |sighting: &'a Sighting| match (one.0.get(sighting), other.0.get(sighting)) {
        (one, other) if one == other => None,
        (Some(one), Some(other)) if one.len() == other.len() => {
            Some((sighting, Mismatch::Bytes((0..one.len()).filter(|at| one[*at] != other[*at]).collect())))
        }
        _ => Some((sighting, Mismatch::Whole)),
    };
    one.0.keys().chain(other.0.keys()).filter_map(mismatch).collect()
}

/// What the original does, less what differs between two runs of it.
pub struct Norm {
    first: Conduct,
    varying: BTreeMap<Sighting, Mismatch>,
}

impl Norm {
    pub fn new(first: Conduct) -> Norm {
        Norm { first, varying: BTreeMap::new() }
    }

    /// Takes in another run of the original.
    pub fn allow(&mut self, again: &Conduct) {
        for (sighting, mismatch) in mismatches(&self.first, again) {
            match (self.varying.entry(sighting.clone()).or_insert(Mismatch::Bytes(BTreeSet::new())), mismatch) {
                (Mismatch::Bytes(known), Mismatch::Bytes(more)) => known.extend(more),
                (known, _) => *known = Mismatch::Whole,
            }
        }
    }

    /// Whether runs of the original have differed at all.
    pub fn varies(&self) -> bool {
        !self.varying.is_empty()
    }

    /// The first thing that a copy did otherwise.
    pub fn breach(&self, copy: &Conduct) -> Option<Sighting> {
        let is_allowed = |sighting: &Sighting, mismatch: &Mismatch| match (self.varying.get(sighting), mismatch) {
            (Some(Mismatch::Whole), _) => true,
            (Some(Mismatch::Bytes(allowed)), Mismatch::Bytes(found)) => found.is_subset(allowed),
            _ => false,
        };
        let mut found = mismatches(&self.first, copy).into_iter();
        found.find(|(sighting, mismatch)| !is_allowed(sighting, mismatch)).map(|(sighting, _)| sighting.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conduct(returned: u32, packet: &[u8], entry: Option<&[u8]>) -> Conduct {
        let mut conduct = Conduct::default();
        let outcome = Outcome { returned, packet: packet.to_vec(), context: Vec::new() };
        conduct.add_outcome(Moment::Run { place: 0, packet: 7 }, outcome);
        let sighting = Sighting(Moment::End, Subject::Entry { map: "flows".to_owned(), key: vec![1, 0] });
        conduct.0.extend(entry.map(|value| (sighting, value.to_vec())));
        conduct
    }

    #[test]
    fn only_the_bytes_in_which_the_original_varies_may_differ() {
        let mut norm = Norm::new(conduct(2, &[1, 1], Some(&[5, 5])));
        norm.allow(&conduct(2, &[9, 1], Some(&[5, 6])));
        let breach = |copy| norm.breach(&copy).map(|sighting| sighting.to_string());
        assert_eq!(breach(conduct(2, &[3, 1], Some(&[5, 0]))), None);
        assert_eq!(breach(conduct(1, &[1, 2], None)).unwrap(), "it returns another verdict in run 1, of packet 7");
        for packet in [&[1, 2][..], &[1, 1, 0]] {
            let found = breach(conduct(2, packet, Some(&[5, 5])));
            assert_eq!(found.unwrap(), "it leaves another packet in run 1, of packet 7");
        }
        for entry in [Some(&[4, 5][..]), None] {
            let found = breach(conduct(2, &[1, 1], entry));
            assert_eq!(found.unwrap(), "the map flows differs under the key hex:0100 at the end");
        }
    }

    #[test]
    fn an_entry_that_only_the_copy_has_is_a_breach_unless_the_original_has_it_at_times() {
        let mut norm = Norm::new(conduct(2, &[], None));
        assert!(norm.breach(&conduct(2, &[], Some(&[1]))).is_some());
        norm.allow(&conduct(2, &[], Some(&[2])));
        assert_eq!(norm.breach(&conduct(2, &[], Some(&[1]))), None);
    }
}
