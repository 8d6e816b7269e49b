//! The user's own costs of a hop, which put a price on findings.

use std::collections::BTreeMap;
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Stake {
    #[serde(flatten)]
    pub saving: Estimate,
    pub unit: Unit,
    /// The length of the chain that the hop was priced in.
    pub hops: Option<u64>,
}

/// The figures of one result of `chain`. The default has none, and so prices nothing.
#[derive(Default)]
pub struct Costs {
    per_hop: Vec<Measurement>,
    per_run: Vec<Measurement>,
}

/// What a hop of one kind costs in a chain of one length.
struct Price {
    value: f64,
    /// One for each load, if the result has them.
    samples: Vec<f64>,
    unit: Unit,
    hops: Option<u64>,
}

/// The price of each kind, for one length.
pub struct Prices(Vec<(Kind, Price)>);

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
        let figures = |metric| result.figures(metric).cloned().collect();
        Ok(Costs { per_hop: figures(Metric::PerHop), per_run: figures(Metric::PerRun) })
    }

    fn of(&self, kind: Kind) -> Option<&Measurement> {
        self.per_hop.iter().find(|figure| figure.params.kind() == Some(kind))
    }

    /// The kinds that findings need a cost for, and that have none.
    pub fn missing_kinds(&self) -> Vec<Kind> {
        PRICED_KINDS.into_iter().filter(|kind| self.of(*kind).is_none()).collect()
    }

    /// A run of `hops` hops less one of none, for each hop. Between two lengths that were measured, a run is taken to
    /// grow evenly. Past the longest, a hop is priced at that one.
    fn interpolated(&self, kind: Kind, hops: u64) -> Option<Price> {
        let of_kind = self.per_run.iter().filter(|figure| figure.params.kind() == Some(kind));
        let runs: BTreeMap<u64, &Measurement> =
            of_kind.filter_map(|figure| Some((figure.params.hops()?, figure))).collect();
        let hops = hops.min(*runs.keys().last()?);
        let baseline = runs.get(&0).filter(|_| hops > 0)?;
        let ((shorter_hops, shorter), (longer_hops, longer)) = (runs.range(..hops).last()?, runs.range(hops..).next()?);
        let share = (hops - shorter_hops) as f64 / (longer_hops - shorter_hops) as f64;
        let per_hop =
            |baseline: f64, shorter: f64, longer: f64| (shorter + share * (longer - shorter) - baseline) / hops as f64;
        let loads = baseline.samples.iter().zip(&shorter.samples).zip(&longer.samples);
        Some(Price {
            value: per_hop(baseline.value, shorter.value, longer.value),
            samples: loads.map(|((baseline, shorter), longer)| per_hop(*baseline, *shorter, *longer)).collect(),
            unit: longer.unit.clone(),
            hops: Some(hops),
        })
    }

    /// The prices in a chain of so many hops. A result that has no runs gives its `per_hop`, whatever length that is of.
    pub fn at_length(&self, hops: u64) -> Prices {
        let headline = |figure: &Measurement| Price {
            value: figure.value,
            samples: figure.samples.clone(),
            unit: figure.unit.clone(),
            hops: figure.params.hops(),
        };
        let price = |kind| Some((kind, self.interpolated(kind, hops).or_else(|| self.of(kind).map(headline))?));
        Prices(PRICED_KINDS.into_iter().filter_map(price).collect())
    }
}

impl Prices {
    /// What it would save to change a hop from one kind to another.
    pub fn stake(&self, from: Kind, to: Kind) -> Option<Stake> {
        let of = |wanted| self.0.iter().find(|(kind, _)| *kind == wanted).map(|(_, price)| price);
        let (from, to) = (of(from)?, of(to)?);
        let saving = if from.samples.is_empty() || to.samples.is_empty() {
            Estimate::bare(from.value - to.value)
        } else {
            stats::difference(&to.samples, &from.samples)
        };
        Some(Stake { saving, unit: from.unit.clone(), hops: from.hops.filter(|_| from.hops == to.hops) })
    }
}
