//! The paths that runs take through a user's chain, read from the events of its logging copy.

use std::fmt;

use super::logging::{Event, LoggedSite};
use super::setup::Setup;
use crate::bpf::prog_type::BpfProgType;
use crate::bpf::verdict::{self, verdict_name};
use crate::model::{Hops, Slot, WarningCode};
use crate::object::FunctionIndex;
use crate::results::{PathTaken, Warning};

/// A site that was reached and did not jump.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FallThrough {
    /// The name of the prog array, if it is certain.
    pub array: Option<String>,
    pub slot: Slot,
    /// The name of the program that holds the site.
    pub program: String,
    /// Whether the run had taken all the hops that the kernel allows. If not, the slot was empty.
    pub at_hop_limit: bool,
}

impl FallThrough {
    pub fn warning(&self) -> String {
        let remedy = if self.at_hop_limit { "bound the chain" } else { "if that slot should be filled, use --slot" };
        format!("a tail call fell through: {self}; {remedy}")
    }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hop {
    pub from: FunctionIndex,
    pub to: FunctionIndex,
    /// The visit that made it, by its place in [`Path::programs`].
    pub from_visit: usize,
    /// Whether it was made in a function, so that its target returns into `from`.
    pub returns: bool,
}

/// One way through the chain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    pub entry: FunctionIndex,
    pub hops: Vec<Hop>,
    pub fell_through: Vec<FallThrough>,
    pub returned: u32,
}

/// Splits events into those of each run. A program that no site leads to starts one.
pub fn runs(events: &[Event]) -> impl Iterator<Item = &[Event]> {
    events.chunk_by(|before, event| matches!(before, Event::Reached(..)) || !matches!(event, Event::Entered(_)))
}

impl Path {
    /// `events` are those of one whole run.
    pub fn of(events: &[Event], sites: &[LoggedSite], setup: &Setup) -> Path {
        let mut path = Path { entry: setup.entry, hops: Vec::new(), fell_through: Vec::new(), returned: 0 };
        // The visits that have not returned, with the one that is running last.
        let mut stack = vec![0];
        for (at, event) in events.iter().enumerate() {
            match (*event, events.get(at + 1)) {
                (Event::Reached(site, _), Some(&Event::Entered(to))) => {
                    let LoggedSite { program: from, is_in_function: returns, .. } = sites[site.0];
                    let from_visit = if returns { stack.last().copied() } else { stack.pop() };
                    path.hops.push(Hop { from, to, from_visit: from_visit.unwrap_or(0), returns });
                    stack.push(path.hops.len());
                }
                (Event::Reached(site, slot), _) => path.fell_through.push(FallThrough {
                    array: sites[site.0].array.map(|array| setup.map(array).name.clone()),
                    slot,
                    program: setup.name(sites[site.0].program).to_owned(),
                    at_hop_limit: path.is_at_hop_limit(),
                }),
                (Event::Returned(value), _) => {
                    path.returned = value;
                    stack.pop();
                }
                (Event::Entered(_) | Event::Sent(_), _) => {}
            }
        }
        path
    }

    /// The entry, then each program that a hop led to.
    pub fn programs(&self) -> impl Iterator<Item = FunctionIndex> {
        std::iter::once(self.entry).chain(self.hops.iter().map(|hop| hop.to))
    }

    pub fn is_at_hop_limit(&self) -> bool {
        self.hops.len() >= Hops::MAX.get() as usize
    }

    /// The path as a result file has it.
    pub fn taken(&self, setup: &Setup, weight: f64) -> PathTaken {
        let is_straight = self.hops.iter().enumerate().all(|(before, hop)| hop.from_visit == before);
        PathTaken {
            programs: setup.object().names(self.programs()),
            hops_from: if is_straight { Vec::new() } else { self.hops.iter().map(|hop| hop.from_visit).collect() },
            fell_through: self.fell_through.iter().map(FallThrough::to_string).collect(),
            returned: self.returned,
            verdict: verdict_name(setup.prog_type, self.returned),
            weight,
            per_run: None,
        }
    }
}

pub const SET_UP_REMEDY: &str = "`tailcost profile --trace` shows what the chain looked for, \
    and `tailcost profile --write-setup FILE` starts a set-up file with it";

/// The warning for a chain that takes no hop or drops all its packets, unless that is what it is `expected` to return.
pub fn not_set_up(paths: &[PathTaken], prog_type: BpfProgType, expected: Option<u32>) -> Option<Warning> {
    let takes_no_hop = paths.iter().all(|path| path.programs.len() == 1);
    let drops = expected.is_none() && paths.iter().all(|path| verdict::is_drop(prog_type, path.returned));
    let finding = match (takes_no_hop, drops) {
        _ if paths.is_empty() => return None,
        (true, true) => "every run took no hop and ended in a drop",
        (true, false) => "no run took a hop",
        (false, true) => "every run ended in a drop",
        (false, false) => return None,
    };
    Some(Warning::new(WarningCode::NotSetUp, format!("{finding}; if that is not the path to time, {SET_UP_REMEDY}")))
}
