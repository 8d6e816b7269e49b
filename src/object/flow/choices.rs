//! The branches on a path that the loader decides, through CO-RE, the kernel's configuration or read-only data.

use std::collections::BTreeMap;

use super::value::LoaderId;

/// Further choices on a path are not noted, so that a state stays small.
const MOST_CHOICES: usize = 32;

/// For each test of the loader's constants that a path has passed, whether it held.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Choices(BTreeMap<LoaderId, bool>);

impl Choices {
    /// Gives false if the path has already taken the other way.
    pub fn make(&mut self, test: LoaderId, holds: bool) -> bool {
        if self.0.len() < MOST_CHOICES {
            self.0.entry(test).or_insert(holds);
        }
        self.0.get(&test).is_none_or(|earlier| *earlier == holds)
    }

    /// The same for all that a callee has chosen.
    pub fn make_all(&mut self, other: &Choices) -> bool {
        other.0.iter().all(|(test, holds)| self.make(*test, *holds))
    }

    pub fn are_none(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether no one load has both paths.
    pub fn excludes(&self, other: &Choices) -> bool {
        self.0.iter().any(|(test, holds)| other.0.get(test).is_some_and(|theirs| theirs != holds))
    }

    /// Keeps what both paths have chosen.
    pub fn join(&mut self, other: &Choices) {
        self.0.retain(|test, holds| other.0.get(test) == Some(holds));
    }
}
