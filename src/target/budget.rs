//! The memory and the descriptors that the loads of users' chains may take.

use std::cell::Cell;

use anyhow::{Result, bail, ensure};

use super::loader::LoadedObject;
use super::setup::Setup;
use crate::kernel::{privilege, resources};
use crate::model::{Memory, WarningCode};
use crate::results::ResultFile;

/// The default is the lesser of this and 1/4 of what is available.
const USUAL_MOST: Memory = Memory(2 << 30);
const AVAILABLE_DIVISOR: u64 = 4;
/// This process needs about this much for itself, its readings and the verifier.
const OWN_MEMORY: Memory = Memory(24 << 20);
/// The first load needs this much beside its maps, for its programs and their logging copy.
const FIRST_PROGRAMS: Memory = Memory(8 << 20);
/// The kernel reports a program's instructions. Its machine code and its records of lines take about twice as much again.
const PROGRAM_MEMORY_FACTOR: u64 = 3;
/// Programs of our own come with each load, such as an idle one.
const COMPANIONS: Memory = Memory(256 << 10);
/// These descriptors stay free, for what libbpf opens while it loads, and for the passes that follow the timing.
const SPARE_DESCRIPTORS: u64 = 16;
/// Counting descriptors takes time, and no run needs this many.
const AMPLE_DESCRIPTORS: u64 = 1 << 17;

pub struct Budget {
    limit: Memory,
    used: Cell<Memory>,
    /// The part of that which loads have taken.
    in_loads: Cell<Memory>,
    descriptor_limit: u64,
    /// What the latest load took. The next is taken to be as large.
    load_size: Cell<LoadSize>,
    /// What kept a load from being made, if anything did.
    shortage: Cell<Option<Shortage>>,
}

#[derive(Clone, Copy)]
enum Shortage {
    Memory,
    Descriptors,
}

#[derive(Clone, Copy, Default)]
struct LoadSize {
    memory: Memory,
    descriptors: u64,
}

impl Budget {
    /// With this much available, the default budget is at its largest.
    pub const AMPLE_MEMORY: Memory = Memory(USUAL_MOST.0 * AVAILABLE_DIVISOR);

    /// Sets the maps of each chain aside, or refuses them at once. `asked` is `--max-memory`.
    pub fn for_chains(setups: &[&Setup], asked: Option<Memory>) -> Result<Budget> {
        privilege::raise_limits()?;
        let maps: Memory = setups.iter().map(|setup| setup.map_memory()).sum();
        let needed = maps.plus(OWN_MEMORY).plus(FIRST_PROGRAMS);
        let available = resources::available_memory().unwrap_or(Memory(u64::MAX));
        let largest = setups.iter().filter_map(|setup| setup.largest_map()).max();
        let need = match largest {
            Some((size, name)) => format!("one load needs about {needed}, of which the map {name} takes {size}"),
            None => format!("one load needs about {needed}"),
        };
        ensure!(
            needed <= available,
            "{need}, and only {available} is available here; make the maps smaller with [max_entries] in a set-up file"
        );
        let limit = match asked {
            Some(asked) if asked < needed => {
                bail!("{need}; raise --max-memory above {asked}, or make the maps smaller with [max_entries]")
            }
            Some(asked) => asked.min(available),
            // Maps that pass the usual limit leave the programs the room that they would have had.
            None => match USUAL_MOST.min(Memory(available.0 / AVAILABLE_DIVISOR)) {
                usual if usual >= needed => usual,
                usual => needed.plus(usual.min(Memory(available.less(needed).0 / AVAILABLE_DIVISOR))),
            },
        };
        let (used, descriptor_limit) = (Cell::new(needed), resources::descriptor_limit());
        Ok(Budget {
            limit,
            used,
            in_loads: Cell::new(Memory(0)),
            descriptor_limit,
            load_size: Cell::default(),
            shortage: Cell::default(),
        })
    }

    pub fn has_memory(&self, wanted: Memory) -> bool {
        self.used.get().plus(wanted) <= self.limit
    }

    /// Charges what maps have taken as entries were added to them.
    pub fn charge_growth(&self, growth: Memory) -> Result<()> {
        self.used.set(self.used.get().plus(growth));
        ensure!(
            growth == Memory(0) || self.has_memory(Memory(0)),
            "the chain's maps keep growing, and have passed the budget of {}; raise --max-memory, or build with \
             smaller maps",
            self.limit
        );
        Ok(())
    }

    fn open_descriptors(&self) -> u64 {
        if self.descriptor_limit >= AMPLE_DESCRIPTORS { 0 } else { resources::open_descriptors() }
    }

    /// Charges the load that `load` makes. That gives the memory that it took.
    pub fn charge(&self, load: impl FnOnce() -> Result<Memory>) -> Result<()> {
        let open_before = self.open_descriptors();
        let memory = load()?.plus(COMPANIONS);
        self.used.set(self.used.get().plus(memory));
        self.in_loads.set(self.in_loads.get().plus(memory));
        self.load_size.set(LoadSize { memory, descriptors: self.open_descriptors().saturating_sub(open_before) });
        Ok(())
    }

    /// Gives back what was charged for loads. All of those must have been dropped.
    pub fn release_loads(&self) {
        self.used.set(self.used.get().less(self.in_loads.replace(Memory(0))));
        self.shortage.set(None);
    }

    /// Whether another load like the latest fits. `passing` descriptors are open only while it is made.
    pub fn has_room(&self, passing: usize) -> bool {
        let size = self.load_size.get();
        let descriptors = self.open_descriptors() + size.descriptors + passing as u64 + SPARE_DESCRIPTORS;
        let shortage = if !self.has_memory(size.memory) {
            Shortage::Memory
        } else if descriptors > self.descriptor_limit {
            Shortage::Descriptors
        } else {
            return true;
        };
        self.shortage.set(Some(shortage));
        false
    }

    pub fn record(&self, result: &mut ResultFile) {
        let cause = match self.shortage.get() {
            None => return,
            Some(Shortage::Memory) => format!("to stay within {}; raise --max-memory", self.limit),
            Some(Shortage::Descriptors) => {
                format!("to stay within {} descriptors; raise `ulimit -n`", self.descriptor_limit)
            }
        };
        result.warn(WarningCode::FewerLoads, format!("fewer loads were made, {cause} for a tighter interval"));
    }
}

/// The memory of a load that shares its maps with an earlier one. Each has its own BTF, which the file's size bounds.
pub fn memory_of_programs(setup: &Setup, load: &LoadedObject) -> Memory {
    let programs: Memory = load.programs.values().map(resources::memory_of).sum();
    let own_maps: Memory = load.own_maps.values().map(resources::memory_of).sum();
    let file_bytes: usize = setup.files.iter().map(|file| file.bytes.len()).sum();
    Memory(PROGRAM_MEMORY_FACTOR * programs.0 + file_bytes as u64).plus(own_maps)
}
