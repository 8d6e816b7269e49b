//! What a search narrows: kernels or commits in order.

use anyhow::Result;

/// One kernel or commit of a history.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    /// The history numbers its points, since a list may have one kernel twice.
    pub number: usize,
    /// The kernel as `--kernel` names it, or the commit's hash.
    pub label: String,
}

/// An older point and a newer one.
#[derive(Clone, Debug)]
pub struct Pair {
    pub old: Point,
    pub new: Point,
}

/// Whether a point comes before the change or has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Old,
    New,
}

/// A point to test.
pub struct Candidate {
    pub point: Point,
    /// About this many steps follow it.
    pub steps_left: u32,
}

/// What is left when a search is over.
pub struct Suspects {
    /// The points that can be the first on the new side, oldest first. There is at least one.
    pub points: Vec<Point>,
    /// The point before the first of them.
    pub parent: Point,
}

pub trait History {
    fn ends(&self) -> Pair;

    /// The point to test next. It is none when the search is over.
    fn next(&mut self) -> Result<Option<Candidate>>;

    /// Records the side of the point that `next` gave, or with none that it cannot be tested.
    fn mark(&mut self, point: &Point, side: Option<Side>) -> Result<()>;

    fn suspects(&mut self) -> Result<Suspects>;
}
