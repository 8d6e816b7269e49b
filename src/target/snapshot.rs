//! The maps of a user's chain as they were set up, to be put back before each run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use libbpf_sys as bpf;

use super::loader::SharedMaps;
use super::no_figure::NoFigure;
use crate::kernel::map::Map;
use crate::kernel::map_contents::Contents;

/// If putting the maps back takes longer than this for one run, or for one pass, a measurement would take minutes.
const LONGEST_RESTORE: Duration = Duration::from_millis(5);
const LONGEST_PASS: Duration = Duration::from_secs(5);

/// The types of map that programs keep state in. They only read the others, or write what a reader takes away.
const WRITABLE: [u32; 9] = [
    bpf::BPF_MAP_TYPE_ARRAY,
    bpf::BPF_MAP_TYPE_PERCPU_ARRAY,
    bpf::BPF_MAP_TYPE_HASH,
    bpf::BPF_MAP_TYPE_PERCPU_HASH,
    bpf::BPF_MAP_TYPE_LRU_HASH,
    bpf::BPF_MAP_TYPE_LRU_PERCPU_HASH,
    bpf::BPF_MAP_TYPE_LPM_TRIE,
    bpf::BPF_MAP_TYPE_QUEUE,
    bpf::BPF_MAP_TYPE_STACK,
];
/// Programs can change these too, and no call puts them back.
const IRREVERSIBLE: [u32; 2] = [bpf::BPF_MAP_TYPE_BLOOM_FILTER, bpf::BPF_MAP_TYPE_ARENA];

struct Saved {
    name: String,
    contents: Contents,
    /// Whether the chain has been seen to change it. Only such maps are put back after each run.
    changes: bool,
}

pub struct Snapshot {
    maps: Arc<SharedMaps>,
    saved: Vec<Saved>,
}

impl Saved {
    fn restore(&self, maps: &SharedMaps) -> Result<bool> {
        maps[&self.name].restore(&self.contents).with_context(|| format!("cannot put the map {} back", self.name))
    }
}

impl Snapshot {
    /// No program may have run on `maps` yet.
    pub fn of(maps: &Arc<SharedMaps>) -> Result<Snapshot> {
        let mut saved = Vec::new();
        for (name, map @ Map { shape, .. }) in maps.iter() {
            if IRREVERSIBLE.contains(&shape.map_type) {
                bail!(NoFigure(format!("no call can put the map {name} back as it was; use --state steady")));
            }
            if WRITABLE.contains(&shape.map_type) && shape.flags & bpf::BPF_F_RDONLY_PROG == 0 {
                let contents =
                    map.contents().with_context(|| format!("cannot read the map {name} for --state fresh"))?;
                saved.push(Saved { name: name.clone(), contents, changes: false });
            }
        }
        Ok(Snapshot { maps: Arc::clone(maps), saved })
    }

    /// Puts every map back, and gives the name of one that had not been seen to change before.
    pub fn restore_all(&mut self) -> Result<Option<String>> {
        let mut newly_changed = None;
        for saved in &mut self.saved {
            if saved.restore(&self.maps)? && !std::mem::replace(&mut saved.changes, true) {
                newly_changed = Some(saved.name.clone());
            }
        }
        Ok(newly_changed)
    }

    /// Puts back the maps that the chain is known to change.
    pub fn restore(&self) -> Result<()> {
        self.saved.iter().filter(|saved| saved.changes).try_for_each(|saved| saved.restore(&self.maps).map(drop))
    }

    /// Refuses maps that are too large to be put back for every run, in passes of this many.
    pub fn check_speed(&self, pass: usize) -> Result<()> {
        const TRIES: usize = 3;
        let mut quickest = Duration::MAX;
        for _ in 0..TRIES {
            let started = Instant::now();
            self.restore()?;
            quickest = quickest.min(started.elapsed());
            if quickest <= LONGEST_RESTORE.min(LONGEST_PASS / pass as u32) {
                return Ok(());
            }
        }
        let changed = self.saved.iter().filter(|saved| saved.changes);
        let largest = changed.max_by_key(|saved| self.maps[&saved.name].shape.max_entries);
        bail!(NoFigure(format!(
            "--state fresh puts the maps back after every run, which takes {:.1} ms here; build with a smaller {}{}",
            1000.0 * quickest.as_secs_f64(),
            largest.map_or("map", |saved| &saved.name),
            if quickest <= LONGEST_RESTORE { ", or give fewer packets" } else { "" }
        )))
    }
}
