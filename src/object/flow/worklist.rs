//! The places in one function that are still to be walked from.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::slice::Slice;
use super::state::{Signature, State};

/// Bounds the memory for the states of single paths.
const MOST_STATES: usize = 8_000;
/// Bounds the states that are kept apart at one instruction. It covers a loop that goes on past the limit of hops.
const MOST_PARTITIONS: usize = 128;
/// Bounds their memory in one function. Past it, each instruction gets only one more.
const MOST_PARTITIONS_IN_ALL: usize = 50_000;

/// What a walk does where paths meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paths {
    /// It joins the states that agree in all that flows to a site, which is quick.
    Merged,
    /// It follows each path on its own, as the verifier does.
    Separate,
}

/// The states at one place, with one for each signature.
#[derive(Default)]
pub struct Partitions {
    pub states: Vec<State>,
    /// The place of each signature's state. Those that found no room share the one that has none.
    places: HashMap<Option<Signature>, usize>,
}

impl Partitions {
    /// Gives the place of the state that has changed, if one has.
    pub fn add(&mut self, state: State, slice: Slice, has_room: bool) -> Option<usize> {
        let has_room = has_room && self.states.len() < MOST_PARTITIONS;
        let mut signature = Some(state.signature(slice));
        if !has_room && !self.places.contains_key(&signature) {
            signature = None;
        }
        let place = *self.places.entry(signature).or_insert(self.states.len());
        match self.states.get_mut(place) {
            Some(known) => known.join(&state).then_some(place),
            None => {
                self.states.push(state);
                Some(place)
            }
        }
    }
}

/// An instruction, with the state in which a path reaches it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Position {
    pub at: usize,
    pub state: State,
}

pub enum Worklist {
    Merged {
        partitions: HashMap<usize, Partitions>,
        count: usize,
        /// The states that have changed since they were last walked from, by instruction and place.
        changed: BTreeSet<(usize, usize)>,
    },
    Separate {
        visited: HashSet<Position>,
        pending: Vec<Position>,
    },
}

impl Worklist {
    pub fn new(paths: Paths) -> Worklist {
        match paths {
            Paths::Merged => Worklist::Merged { partitions: HashMap::new(), count: 0, changed: BTreeSet::new() },
            Paths::Separate => Worklist::Separate { visited: HashSet::new(), pending: Vec::new() },
        }
    }

    /// Adds a place to walk from, unless an earlier one covers it.
    pub fn push(&mut self, at: usize, state: State, slice: Slice) {
        match self {
            Worklist::Merged { partitions, count, changed } => {
                let here = partitions.entry(at).or_default();
                let before = here.states.len();
                changed.extend(here.add(state, slice, *count < MOST_PARTITIONS_IN_ALL).map(|place| (at, place)));
                *count += here.states.len() - before;
            }
            Worklist::Separate { visited, pending } => {
                let position = Position { at, state };
                if visited.insert(position.clone()) {
                    pending.push(position);
                }
            }
        }
    }

    pub fn pop(&mut self) -> Option<Position> {
        match self {
            // The order of addresses visits most blocks after all that lead to them.
            Worklist::Merged { partitions, changed, .. } => {
                let (at, place) = changed.pop_first()?;
                Some(Position { at, state: partitions[&at].states[place].clone() })
            }
            Worklist::Separate { pending, .. } => pending.pop(),
        }
    }

    /// Whether it holds so many states that the walk must stop.
    pub fn is_overfull(&self) -> bool {
        matches!(self, Worklist::Separate { visited, .. } if visited.len() > MOST_STATES)
    }
}
