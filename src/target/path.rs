//! The paths that runs take through a user's chain, read from the events of its logging copy.

use std::fmt;

use anyhow::Result;

use super::logging::{Event, LoggingCopy};
use super::setup::Setup;
use crate::kernel::test_run::TestInput;
use crate::model::{Hops, Slot};
use crate::object::{FunctionIndex, MapDefinitionIndex};

/// A site that was reached and did not jump.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FallThrough {
    /// The name of the prog array, if it is certain.
    pub array: Option<String>,
    pub slot: Slot,
    /// The name of the program that holds the site.
    pub program: String,
    /// Whether the run had taken all the hops that the kernel allows. If not, the slot was empty.
    pub at_hop_limit: bool,
}

/// This text goes into the result file.
impl fmt::Display for FallThrough {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}] in {}", self.array.as_deref().unwrap_or("?"), self.slot, self.program)?;
        if self.at_hop_limit {
            write!(f, ", at the limit of {} hops", Hops::MAX)?;
        }
        Ok(())
    }
}

/// One way through the chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    /// The entry, then each program that a hop led to.
    pub programs: Vec<FunctionIndex>,
    pub fell_through: Vec<FallThrough>,
    pub returned: u32,
}

impl Path {
    pub fn hops(&self) -> usize {
        self.programs.len() - 1
    }

    pub fn is_at_hop_limit(&self) -> bool {
        self.hops() >= Hops::MAX.get() as usize
    }

    /// Whether the two pass the same programs and sites, whatever they return.
    pub fn has_same_route(&self, other: &Path) -> bool {
        self.programs == other.programs && self.fell_through == other.fell_through
    }

    pub fn names(&self, setup: &Setup) -> Vec<String> {
        self.programs.iter().map(|program| setup.name(*program).to_owned()).collect()
    }
}

/// Whether a slot holds the entry program. Where the array is not certain, it may.
fn may_hold_entry(setup: &Setup, array: Option<MapDefinitionIndex>, slot: Slot) -> bool {
    let Some(array) = array else { return true };
    setup.map(array).slots.get(&slot).is_some_and(|content| content.program == setup.entry)
}

/// The paths of `repeat` runs over one copy of the input. The kernel tells only what the last run returned, so every
/// path gets that value.
pub fn follow(setup: &Setup, logging: &LoggingCopy, input: &TestInput, repeat: u32) -> Result<Vec<Path>> {
    let trace = logging.trace(input, repeat)?;
    let mut paths: Vec<Path> = Vec::new();
    let mut events = trace.events.into_iter().peekable();
    while let Some(event) = events.next() {
        let (insn, slot) = match event {
            // A hop's target is consumed with its site below, so this is the start of a run.
            Event::Entered(program) => {
                paths.push(Path { programs: vec![program], fell_through: Vec::new(), returned: trace.returned });
                continue;
            }
            Event::Reached { insn, slot } => (insn, slot),
        };
        let Some(path) = paths.last_mut() else { continue };
        let current = path.programs[path.hops()];
        let array = logging.array_at(current, insn);
        // Under repeats, the entry follows a site either because the site jumped to it or because the run ended.
        let could_jump_to_entry = repeat == 1 || (may_hold_entry(setup, array, slot) && !path.is_at_hop_limit());
        match events.peek() {
            Some(&Event::Entered(next)) if next != setup.entry || could_jump_to_entry => {
                path.programs.push(next);
                events.next();
            }
            _ => {
                let at_hop_limit = path.is_at_hop_limit();
                let array = array.map(|array| setup.map(array).name.clone());
                path.fell_through.push(FallThrough {
                    array,
                    slot,
                    program: setup.name(current).to_owned(),
                    at_hop_limit,
                });
            }
        }
    }
    Ok(paths)
}
