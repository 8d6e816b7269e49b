//! Comparing one measurement with its counterpart in another result.

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use strum::VariantArray;

use super::change::{self, Basis, Threshold, Verdict};
use super::footing::Footing;
use crate::model::{Clock, Metric, Percent, Unit};
use crate::results::{Cycles, Measurement, Params, ResultFile};
use crate::stats::Estimate;
use crate::util::text::{distinct, nearest};

/// What the user asks of a comparison. Names stay text, since a file may hold ones that this release does not know.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub threshold: Option<Threshold>,
    /// The metrics that decide the verdict. If there are none, the headlines do.
    pub metrics: Vec<String>,
    /// The parameters that may differ between the sides.
    pub ignore: Vec<String>,
    /// Whether a user's chain may return something else, or leave other packets.
    pub allow_changed_verdict: bool,
    /// Whether a hop that turns indirect is a regression, whatever the figures say.
    pub deny_indirect_hops: bool,
}

impl Options {
    /// Refuses a metric that neither this release nor any of `results` knows, since it would decide nothing.
    pub fn check_metric_names<'a>(&self, results: impl Iterator<Item = &'a ResultFile>) -> Result<()> {
        let present = results.flat_map(|result| &result.measurements).map(|figure| figure.metric.as_str());
        let names = distinct(present.chain(Metric::VARIANTS.iter().map(|metric| metric.name())));
        // A comma at the end of the list leaves an empty name.
        for typed in self.metrics.iter().filter(|typed| !typed.is_empty()) {
            if !names.contains(&typed.as_str())
                && let Some(nearest) = nearest(typed, names.iter().copied())
            {
                bail!("--metric names {typed:?}, which is no metric; did you mean {nearest}?");
            }
        }
        Ok(())
    }

    fn threshold_for(&self, old: &Measurement, new: &Measurement, clock: Clock, gates: bool) -> Result<Threshold> {
        match &self.threshold {
            Some(given) if given.applies_to(&new.unit) => Ok(given.clone()),
            Some(given) if gates => {
                bail!("--threshold {given} does not fit `{}`, which is in {}; give a percentage", new.name(), new.unit)
            }
            _ => Ok(Threshold::usual(old, new, clock)),
        }
    }
}

/// One measurement on both sides, and the verdict on its change.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Row {
    pub name: String,
    pub benchmark: String,
    pub metric: String,
    pub params: Params,
    pub unit: Unit,
    pub old: Estimate,
    pub new: Estimate,
    /// Where both runs had like cores, it leaves out what their clocks did, and is given at the old run's clock.
    pub change: Estimate,
    /// The change in percent of the old value. It is none if that is zero.
    pub change_percent: Option<Estimate>,
    /// Both sides in cycles, if that is how they were judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycles: Option<InCycles>,
    pub threshold: String,
    pub basis: Basis,
    pub verdict: Verdict,
    /// Whether this row has a part in the verdict of its comparison.
    pub gates: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct InCycles {
    pub old: Estimate,
    pub new: Estimate,
}

/// `new` less `old` in their own unit, had both run at the old run's clock. It is none for a figure that does not follow
/// the clock.
fn difference_at_one_clock(old: &Measurement, new: &Measurement, clock_ratio: f64) -> Option<(Estimate, Basis)> {
    let (change, basis) = if new.unit.is_rate() {
        change::difference(old, &new.scaled(1.0 / clock_ratio), Clock::Hardware)
    } else {
        let old_cycles = old.in_cycles().filter(|cycles| cycles.value != 0.0)?;
        let (change, basis) = change::difference(&old_cycles, &new.in_cycles()?, Clock::Hardware);
        (change.scaled(old.value / old_cycles.value), basis)
    };
    Some((change.widened_by(Cycles::probe_error_at(old.value)), basis))
}

impl Row {
    pub fn new(
        old: &Measurement,
        new: &Measurement,
        clock: Clock,
        footing: &Footing,
        options: &Options,
        gates: bool,
    ) -> Result<Row> {
        ensure!(
            old.unit == new.unit,
            "`{}` is in {} on one side and in {} on the other",
            new.name(),
            old.unit,
            new.unit
        );
        let threshold = options.threshold_for(old, new, clock, gates)?;
        let at_one_clock = match *footing {
            Footing::LikeCores { clock_ratio } => difference_at_one_clock(old, new, clock_ratio),
            Footing::UnlikeCores(_) | Footing::Unproven => None,
        };
        let cycles = at_one_clock.and(old.cycles.as_ref().zip(new.cycles.as_ref()));
        let (change, basis) = at_one_clock.unwrap_or_else(|| change::difference(old, new, clock));
        let change_percent = if old.value == 0.0 { None } else { Some(change.scaled(100.0 / old.value.abs())) };
        Ok(Row {
            name: new.name(),
            benchmark: new.benchmark.clone(),
            metric: new.metric.clone(),
            params: new.params.clone(),
            unit: new.unit.clone(),
            old: old.estimate(),
            new: new.estimate(),
            change,
            change_percent,
            cycles: cycles.map(|(old, new)| InCycles { old: old.estimate(), new: new.estimate() }),
            threshold: threshold.to_string(),
            basis,
            verdict: change::judge(change, basis, old, &threshold),
            gates,
        })
    }
}

/// Makes each of these `verdicts` inconclusive where the change is up to `size`, and says whether one of them gates.
pub(super) fn withdraw_within(size: Percent, verdicts: &[Verdict], rows: &mut [Row]) -> bool {
    let mut withdrew_gating_verdict = false;
    for row in rows.iter_mut().filter(|row| verdicts.contains(&row.verdict)) {
        if row.change_percent.is_some_and(|change| change.value.abs() <= size.0) {
            row.verdict = Verdict::Inconclusive;
            withdrew_gating_verdict |= row.gates;
        }
    }
    withdrew_gating_verdict
}
