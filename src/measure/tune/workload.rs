//! What `tune` asks of whatever runs a chain: packets, or a command's events.

use anyhow::Result;

use crate::results::ResultFile;
use crate::target::conduct::Conduct;
use crate::target::exploration::Venue;
use crate::target::index_counts::IndexCounts;
use crate::target::loader::LoadedObject;
use crate::target::rewrite::Rewrite;
use crate::target::setup::Setup;

/// The two timings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Every rewrite is timed, to find each site's best.
    Heats,
    /// Those are timed again on fresh loads, and the original's time is split by program and line.
    Final,
}

pub trait Workload<'a> {
    /// The most rewrites that can be timed at once.
    const MOST_REWRITES: usize;
    /// Whether the copies that are held against one another must all be loaded at once.
    const WATCHES_TOGETHER: bool;

    fn setup(&self) -> &'a Setup;

    fn venue(&self) -> Venue<'a>;

    /// Follows the logging copy, in the state that will be timed.
    fn count_indexes(&mut self) -> Result<IndexCounts>;

    /// Gives the same work to each copy, and to each of any later call if they need not be watched together.
    fn watch(&mut self, copies: &[LoadedObject]) -> Result<Vec<Conduct>>;

    /// What was compared, for the proof.
    fn watched(&self) -> String;

    /// Profiles the original, with a `saving` for each rewrite. It keeps none of its loads.
    fn time(&mut self, rewrites: &[Rewrite], stage: Stage) -> Result<ResultFile>;
}
