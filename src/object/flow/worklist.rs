//! The places in one function that are still to be walked from.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::state::State;

/// Bounds the memory for the states of single paths.
const MOST_STATES: usize = 8_000;

/// What a walk does where paths meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paths {
    /// It joins their states into one, which is quick.
    Merged,
    /// It follows each path on its own, as the verifier does.
    Separate,
}

/// An instruction, with the state in which a path reaches it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Position {
    pub at: usize,
    pub state: State,
}

pub enum Worklist {
    Merged {
        /// The join of all states that have reached each instruction.
        states: HashMap<usize, State>,
        /// The instructions whose state has changed since they were last walked from.
        changed: BTreeSet<usize>,
    },
    Separate {
        visited: HashSet<Position>,
        pending: Vec<Position>,
    },
}

impl Worklist {
    pub fn new(paths: Paths) -> Worklist {
        match paths {
            Paths::Merged => Worklist::Merged { states: HashMap::new(), changed: BTreeSet::new() },
            Paths::Separate => Worklist::Separate { visited: HashSet::new(), pending: Vec::new() },
        }
    }

    /// Adds a place to walk from, unless an earlier one covers it.
    pub fn push(&mut self, at: usize, state: State) {
        match self {
            Worklist::Merged { states, changed } => match states.entry(at) {
                Entry::Occupied(mut known) => {
                    if known.get_mut().join(&state) {
                        changed.insert(at);
                    }
                }
                Entry::Vacant(vacant) => {
                    vacant.insert(state);
                    changed.insert(at);
                }
            },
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
            Worklist::Merged { states, changed } => {
                let at = changed.pop_first()?;
                Some(Position { at, state: states[&at].clone() })
            }
            Worklist::Separate { pending, .. } => pending.pop(),
        }
    }

    /// Whether it holds so many states that the walk must stop.
    pub fn is_overfull(&self) -> bool {
        matches!(self, Worklist::Separate { visited, .. } if visited.len() > MOST_STATES)
    }
}
