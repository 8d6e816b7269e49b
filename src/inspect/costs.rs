//! The user's own costs of a hop, which put a price on findings.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use crate::model::{Arch, Kind, Metric, Unit};
use crate::results::{Measurement, ResultFile};
use crate::stats::{self, Estimate};

/// The kinds that some finding advises to change from, or to.
const PRICED_KINDS: [Kind; 3] = [Kind::Direct, Kind::Indirect, Kind::Global];

/// What a change would save on each hop. It is negative if the change would cost.
#[derive(Clone, Debug, Serialize)]
pub struct Stake {
    #[serde(flatten)]
    pub saving: Estimate,
    pub unit: Unit,
}

/// The `per_hop` figures of one result. The default has none, and so prices nothing.
#[derive(Default)]
pub struct Costs {
    per_hop: Vec<Measurement>,
}

impl Costs {
    /// Takes the costs from `results`, which were read from `path`, if they say something of `arch`.
    pub fn new(results: &[ResultFile], path: &Path, arch: Arch) -> Result<Costs> {
        let [result] = results else { bail!("{} holds several results, and --costs takes one", path.display()) };
        let measured_on = &result.environment.arch;
        ensure!(
            measured_on.is_empty() || Arch::named(measured_on) == arch,
            "{} has costs from {measured_on}, which say nothing of {arch}; measure there",
            path.display()
        );
        Ok(Costs { per_hop: result.figures(Metric::PerHop).cloned().collect() })
    }

    fn of(&self, kind: Kind) -> Option<&Measurement> {
        self.per_hop.iter().find(|figure| figure.params.kind() == Some(kind))
    }

    /// The kinds that findings need a cost for, and that have none.
    pub fn missing_kinds(&self) -> Vec<Kind> {
        PRICED_KINDS.into_iter().filter(|kind| self.of(*kind).is_none()).collect()
    }

    /// What it would save to change a hop from one kind to another.
    pub fn stake(&self, from: Kind, to: Kind) -> Option<Stake> {
        let from = self.of(from)?;
        let to = self.of(to)?;
        let saving = if from.samples.is_empty() || to.samples.is_empty() {
            Estimate::bare(from.value - to.value)
        } else {
            stats::difference(&to.samples, &from.samples)
        };
        Some(Stake { saving, unit: from.unit.clone() })
    }
}
