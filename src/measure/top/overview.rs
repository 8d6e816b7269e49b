//! What `top` shows, and what `top --json` prints.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::ProgramId;
use crate::results::Interval;
use crate::target::live::SiteCounts;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProgramUse {
    pub id: ProgramId,
    pub name: String,
    /// They are not known until its code has been read, or if that cannot be.
    pub sites: Option<SiteCounts>,
    /// In percent of one CPU. There is none for a program that was not there for the whole time.
    pub cpu: Option<Interval>,
    pub samples: u64,
    /// Whether another chain has it too. No sample shows which of them led to it, so each has all of its time.
    pub shared: bool,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ChainUse {
    pub id: ProgramId,
    pub entry: String,
    pub prog_type: String,
    /// The entry's hooks, as far as the kernel tells.
    pub attached: Vec<String>,
    pub sites: Option<SiteCounts>,
    pub cpu: Option<Interval>,
    /// The busiest comes first.
    pub programs: Vec<ProgramUse>,
}

impl ChainUse {
    /// Whether some of its time may be another chain's.
    pub fn has_shared_time(&self) -> bool {
        self.programs.iter().any(|program| program.shared && program.samples > 0)
    }
}

/// What `top` itself costs, in percent.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Overhead {
    /// How much the samples slow a busy CPU.
    pub sampling: f64,
    /// The share of one CPU that this process took meanwhile.
    pub reading: f64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Overview {
    /// The time that the figures are of.
    pub seconds: f64,
    pub event: &'static str,
    pub hertz: u64,
    pub lost_samples: u64,
    pub overhead: Overhead,
    /// All programs on the machine, in a chain or not.
    pub loaded_programs: usize,
    /// The busiest comes first.
    pub chains: Vec<ChainUse>,
}

/// The programs that several of these chains have.
pub(super) fn shared(chains: &[Vec<ProgramId>]) -> impl Fn(ProgramId) -> bool {
    let mut counts = BTreeMap::<ProgramId, usize>::new();
    chains.iter().flatten().for_each(|id| *counts.entry(*id).or_default() += 1);
    move |id| counts[&id] > 1
}
