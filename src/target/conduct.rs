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

impl Subject {
    /// Its name, or for an entry its map's.
    fn whole(&self) -> String {
        match self {
            Subject::Verdict => "the verdict".to_owned(),
            Subject::Packet => "the packet".to_owned(),
            Subject::Context => "the context".to_owned(),
            Subject::Entry { map, .. } => format!("the map {map}"),
        }
    }
}

/// What was seen, and when. The earliest comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sighting(Moment, Subject);

/// It is worded as a difference.
impl fmt::Display for Sighting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} differs", self.1.whole())?;
        if let Subject::Entry { key, .. } = &self.1 {
            write!(f, " under the key hex:{}", hex::encode(key))?;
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

/// How two things that were seen differ. What one of them lacks counts as zeros, as in an array.
#[derive(Default)]
struct Mismatch {
    /// One is missing, or they are of different lengths.
    in_extent: bool,
    offsets: BTreeSet<usize>,
}

fn mismatches<'a>(one: &'a Conduct, other: &'a Conduct) -> BTreeMap<&'a Sighting, Mismatch> {
    let mismatch = |sighting: &'a Sighting| {
        let both = [one, other].map(|conduct| conduct.0.get(sighting));
        let lengths = both.map(|bytes| bytes.map(Vec::len));
        let differs = |at: &usize| {
            let [one, other] = both.map(|bytes| bytes.and_then(|bytes| bytes.get(*at)).unwrap_or(&0));
            one != other
        };
        (both[0] != both[1]).then(|| {
            let offsets = (0..lengths[0].max(lengths[1]).unwrap_or(0)).filter(differs).collect();
            (sighting, Mismatch { in_extent: lengths[0] != lengths[1], offsets })
        })
    };
    one.0.keys().chain(other.0.keys()).filter_map(mismatch).collect()
}

/// What the original does, less what differs between two runs of it.
pub struct Norm {
    first: Conduct,
    /// What has varied at one moment or under one key may do so at any, since two runs can agree there by chance.
    varying: BTreeMap<String, Mismatch>,
}

impl Norm {
    pub fn new(first: Conduct) -> Norm {
        Norm { first, varying: BTreeMap::new() }
    }

    /// Takes in another run of the original.
    pub fn allow(&mut self, again: &Conduct) {
        for (Sighting(_, subject), mismatch) in mismatches(&self.first, again) {
            let known = self.varying.entry(subject.whole()).or_default();
            known.in_extent |= mismatch.in_extent;
            known.offsets.extend(mismatch.offsets);
        }
    }

    /// The names of all in which runs of the original have differed.
    pub fn varying(&self) -> Vec<String> {
        self.varying.keys().cloned().collect()
    }

    /// The first thing that a copy did otherwise.
    pub fn breach(&self, copy: &Conduct) -> Option<Sighting> {
        let is_allowed = |Sighting(_, subject): &Sighting, found: &Mismatch| {
            let allowed = self.varying.get(&subject.whole());
            allowed.is_some_and(|allowed| {
                (allowed.in_extent || !found.in_extent) && found.offsets.is_subset(&allowed.offsets)
            })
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
        assert_eq!(breach(conduct(1, &[1, 2], None)).unwrap(), "the verdict differs in run 1, of packet 7");
        for packet in [&[1, 2][..], &[1, 1, 0]] {
            let found = breach(conduct(2, packet, Some(&[5, 5])));
            assert_eq!(found.unwrap(), "the packet differs in run 1, of packet 7");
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
        assert_eq!(norm.varying(), ["the map flows"]);
    }
}
