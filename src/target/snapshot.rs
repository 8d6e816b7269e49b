//! The maps of a user's chain as they were set up, and how to put them back after a run.
//!
//! Reading a large map through takes milliseconds and empties the caches. So the keys that each packet changes are
//! learnt first, and only those are put back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use libbpf_sys as bpf;

use super::loader::SharedMaps;
use super::packets::PacketIndex;
use crate::kernel::host;
use crate::kernel::map::Map;
use crate::kernel::map_contents::{Contents, Key};
use crate::model::Clock;
use crate::util::error::NoFigure;

/// A map with up to this many entries is quick to read, so it is watched whether or not it was seen to change.
const SMALL_MAP: u32 = 4096;
/// The keys of this many packets are learnt with one reading of the maps. It is a prime, so that a counter that goes
/// round is unlikely to be back at its start by then.
const PACKETS_PER_GROUP: usize = 61;
/// If a group still changes new keys after this many tries, its keys do not follow from its packets.
const MOST_TRIES: usize = 4;
const MOST_STRAYS: usize = 32;
const LONGEST_LEARNING: Duration = Duration::from_secs(60);
/// A map that takes longer than this to read through pushes the chain out of the caches.
const LONGEST_READING: Duration = Duration::from_micros(200);

/// Programs can change these, and no call puts them back.
const IRREVERSIBLE: [u32; 2] = [bpf::BPF_MAP_TYPE_BLOOM_FILTER, bpf::BPF_MAP_TYPE_ARENA];

/// What is put back of a map after each run. A map that is found changed all the same moves down this list.
enum Undo {
    Nothing,
    /// It changes, under keys that are still to be learnt.
    Unknown,
    Keys(BTreeMap<PacketIndex, BTreeSet<Key>>),
    /// It is read through, since the keys depend on chance or on the time.
    Whole,
}

struct Saved {
    name: String,
    contents: Contents,
    undo: Undo,
    /// Keys that only some runs of a packet change. They are put back after every run.
    strays: BTreeSet<Key>,
    /// While keys are learnt, those that some packet of the group changes.
    suspects: BTreeSet<Key>,
}

pub struct Snapshot {
    maps: Arc<SharedMaps>,
    saved: Vec<Saved>,
}

impl Saved {
    fn failure(&self) -> String {
        format!("cannot put the map {} back", self.name)
    }

    fn restore(&self, maps: &SharedMaps) -> Result<BTreeSet<Key>> {
        maps[&self.name].restore(&self.contents).with_context(|| self.failure())
    }

    fn undo(&self, maps: &SharedMaps, packet: PacketIndex) -> Result<()> {
        match &self.undo {
            Undo::Nothing | Undo::Unknown => Ok(()),
            Undo::Keys(of_packets) => {
                let mut keys = of_packets.get(&packet).into_iter().flatten().chain(&self.strays);
                keys.try_for_each(|key| maps[&self.name].restore_key(key, &self.contents))
                    .with_context(|| self.failure())
            }
            Undo::Whole => self.restore(maps).map(drop),
        }
    }

    /// Notes which of the suspects the run of `packet` has changed.
    fn learn(&mut self, maps: &SharedMaps, packet: PacketIndex) -> Result<()> {
        let Undo::Keys(of_packets) = &mut self.undo else { return Ok(()) };
        for key in &self.suspects {
            if !maps[&self.name].holds(key, &self.contents)? {
                of_packets.entry(packet).or_default().insert(key.clone());
            }
        }
        Ok(())
    }

    /// The quickest of a few readings.
    fn reading_time(&self, maps: &SharedMaps) -> Result<Duration> {
        let mut quickest = Duration::MAX;
        for _ in 0..3 {
            let started = Instant::now();
            self.restore(maps)?;
            quickest = quickest.min(started.elapsed());
        }
        Ok(quickest)
    }

    /// With too many strays, or one that has come back, there is no telling which keys a run changes.
    fn add_strays(&mut self, keys: BTreeSet<Key>, maps: &SharedMaps) -> Result<()> {
        if self.strays.len() + keys.len() <= MOST_STRAYS && self.strays.is_disjoint(&keys) {
            self.strays.extend(keys);
            return Ok(());
        }
        self.undo = Undo::Whole;
        if host::clock() == Clock::Hardware && self.reading_time(maps)? > LONGEST_READING {
            bail!(NoFigure(format!(
                "one packet changes the map {0} under other keys from run to run, so the fresh state must read it \
                 through after each, which would empty the caches; build with a smaller {0}, or time it in the steady state",
                self.name
            )));
        }
        Ok(())
    }
}

impl Snapshot {
    /// No program may have run on `maps` yet.
    pub fn of(maps: &Arc<SharedMaps>) -> Result<Snapshot> {
        if let Some((name, _)) = maps.iter().find(|(_, map)| IRREVERSIBLE.contains(&map.shape.map_type)) {
            bail!(NoFigure(format!("no call can put the map {name} back as it was; time it in the steady state")));
        }
        // Programs keep state in these. They only read the others, or write what a reader takes away.
        Snapshot::of_chosen(maps, |map| map.shape.holds_plain_data() || map.is_queue())
    }

    pub fn of_lru_maps(maps: &Arc<SharedMaps>) -> Result<Snapshot> {
        Snapshot::of_chosen(maps, |map| map.shape.is_lru())
    }

    fn of_chosen(maps: &Arc<SharedMaps>, is_chosen: impl Fn(&Map) -> bool) -> Result<Snapshot> {
        let mut saved = Vec::new();
        for (name, map @ Map { shape, .. }) in maps.iter() {
            if is_chosen(map) && shape.flags & bpf::BPF_F_RDONLY_PROG == 0 {
                let contents = map.contents().with_context(|| format!("cannot read the map {name}"))?;
                let undo = if map.is_queue() {
                    Undo::Whole
                } else if shape.max_entries <= SMALL_MAP {
                    Undo::Unknown
                } else {
                    Undo::Nothing
                };
                saved.push(Saved {
                    name: name.clone(),
                    contents,
                    undo,
                    strays: BTreeSet::new(),
                    suspects: BTreeSet::new(),
                });
            }
        }
        Ok(Snapshot { maps: Arc::clone(maps), saved })
    }

    /// Puts back what a run of `packet` is known to change.
    pub fn undo(&self, packet: PacketIndex) -> Result<()> {
        self.saved.iter().try_for_each(|saved| saved.undo(&self.maps, packet))
    }

    /// Puts every map back whole. It says whether [`Snapshot::undo`] is known to do as much.
    pub fn restore_all(&mut self) -> Result<bool> {
        let mut is_known = true;
        for saved in &mut self.saved {
            let changed = saved.restore(&self.maps)?;
            match saved.undo {
                Undo::Unknown => {}
                Undo::Nothing if !changed.is_empty() => saved.undo = Undo::Unknown,
                Undo::Keys(_) if !changed.is_empty() => saved.add_strays(changed, &self.maps)?,
                _ => continue,
            }
            is_known = false;
        }
        Ok(is_known)
    }

    /// Finds the keys that each of `packets` changes when `run` runs it.
    pub fn learn_keys(
        &mut self,
        packets: &[PacketIndex],
        mut run: impl FnMut(PacketIndex) -> Result<()>,
    ) -> Result<()> {
        for saved in self.saved.iter_mut().filter(|saved| matches!(saved.undo, Undo::Unknown)) {
            saved.undo = Undo::Keys(BTreeMap::new());
        }
        let started = Instant::now();
        for (nth, group) in packets.chunks(PACKETS_PER_GROUP).enumerate() {
            self.learn_group(group, &mut run)?;
            let in_all = started.elapsed().mul_f64(packets.len() as f64 / ((nth + 1) * PACKETS_PER_GROUP) as f64);
            if in_all > LONGEST_LEARNING
                && started.elapsed() > LONGEST_LEARNING / 20
                && host::clock() == Clock::Hardware
            {
                bail!(NoFigure(format!(
                    "the fresh state would take {} s to learn what each packet changes in the maps; give fewer packets, \
                     or build with smaller maps",
                    in_all.as_secs()
                )));
            }
        }
        Ok(())
    }

    /// Each try finds the keys that the last one missed, and the next tells which packets change them.
    fn learn_group(&mut self, group: &[PacketIndex], run: &mut impl FnMut(PacketIndex) -> Result<()>) -> Result<()> {
        self.saved.iter_mut().for_each(|saved| saved.suspects.clear());
        for nth_try in 1..=MOST_TRIES {
            for &packet in group {
                run(packet)?;
                self.saved.iter_mut().try_for_each(|saved| saved.learn(&self.maps, packet))?;
                self.undo(packet)?;
            }
            let mut is_complete = true;
            for saved in self.saved.iter_mut().filter(|saved| matches!(saved.undo, Undo::Keys(_))) {
                let missed = saved.restore(&self.maps)?;
                is_complete &= missed.is_empty();
                if nth_try == MOST_TRIES {
                    saved.add_strays(missed, &self.maps)?;
                } else {
                    saved.suspects.extend(missed);
                }
            }
            if is_complete {
                break;
            }
        }
        Ok(())
    }

    /// Whether some map is read through after each run.
    pub fn is_slow_to_undo(&self) -> bool {
        self.saved.iter().any(|saved| matches!(saved.undo, Undo::Whole) && !self.maps[&saved.name].is_queue())
    }
}
