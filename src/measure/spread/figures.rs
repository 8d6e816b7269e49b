//! From the gaps between timestamps to figures, with the instrument taken out.

use super::histogram;
use super::reading::{Cell, Reading, Row};
use crate::measure::engine::{Readings, Summary};
use crate::measure::object::SYSTEM_CALL_ERROR;
use crate::model::{LoadIndex, Metric, Percent, Target, WarningCode};
use crate::results::{Histogram, Measurement, MeasurementBuilder, ResultFile};
use crate::stats;
use crate::stats::spread::{self, Moments, QUANTILES};

/// The instrument may move a mean by this many ns, or by this share of it, without a warning.
const HARMLESS_SHIFT: f64 = 4.0;
const HARMLESS_SHIFT_SHARE: f64 = 0.05;

type SpreadReadings<W> = Readings<Cell<W>, Reading>;

fn rounds_of_load<W: Copy + Ord>(readings: &SpreadReadings<W>, load: LoadIndex, row: Row<W>) -> Vec<&[u32]> {
    readings.batches(load, Cell::Instrumented(row)).map(|round| round.gaps.as_slice()).collect()
}

fn all_rounds<W: Copy + Ord>(readings: &SpreadReadings<W>, row: Row<W>) -> Vec<&[u32]> {
    readings.loads().flat_map(|load| rounds_of_load(readings, load, row)).collect()
}

/// What the baseline shows of the instrument and of the machine.
pub struct Instrument {
    interrupt_rate: f64,
    /// What the instrument adds to a run's length.
    mean: f64,
    /// What it adds to the variance of that length.
    variance: f64,
    /// How far `mean` may be off, in all loads alike.
    shared_error: f64,
}

impl Instrument {
    /// There is none if the run was interrupted before the baseline had its readings.
    pub fn of<W: Copy + Ord>(readings: &SpreadReadings<W>) -> Option<Instrument> {
        let rounds = all_rounds(readings, Row::Baseline);
        let plain_costs = readings.costs(Cell::Plain(Row::Baseline), Summary::Median);
        if rounds.is_empty() || plain_costs.is_empty() {
            return None;
        }
        let interrupt_rate = spread::interrupt_rate(&rounds);
        let moments = Moments::of(&rounds, spread::interrupt_cut(&rounds, interrupt_rate))?;
        let factors = readings.replicates(|load| readings.to_run_clock(load, Cell::Instrumented(Row::Baseline)));
        let moments = moments.scaled(stats::median(&factors));
        let mean = moments.mean - stats::median(&plain_costs);
        Some(Instrument { interrupt_rate, mean, variance: moments.variance, shared_error: 0.0 })
    }

    /// For an instrument that times a whole system call.
    pub fn with_error_of_system_call(self) -> Instrument {
        Instrument { shared_error: SYSTEM_CALL_ERROR.fraction() * self.mean, ..self }
    }

    /// Adds one workload's figures and its histogram.
    pub fn record<W: Copy + Ord>(
        &self,
        readings: &SpreadReadings<W>,
        row: Row<W>,
        builder: &MeasurementBuilder,
        result: &mut ResultFile,
    ) {
        let rounds = all_rounds(readings, row);
        if rounds.is_empty() {
            return;
        }
        // A built-in chain has no rare slow runs, and its gaps hold the turns of other threads.
        let is_object = builder.params().target() == Target::Object;
        let cut_of = if is_object { spread::interrupt_cut_in_own_time } else { spread::interrupt_cut };
        let cut = cut_of(&rounds, self.interrupt_rate);
        let is_pooled = is_object && spread::has_unlike_stretches(&rounds, cut);
        let moments_of = if is_pooled { Moments::pooled } else { Moments::of };
        let plain_summary = if is_pooled { Summary::Mean } else { Summary::Median };
        let mut means = Vec::new();
        let mut deviations = Vec::new();
        let mut quantiles = Vec::new();
        let mut shifts = Vec::new();
        for load in readings.loads() {
            let Some(moments) = moments_of(&rounds_of_load(readings, load, row), cut) else { continue };
            let Some(factor) = readings.to_run_clock(load, Cell::Instrumented(row)) else { continue };
            let moments = moments.scaled(factor);
            let mean = moments.mean - self.mean;
            means.push(mean);
            deviations.push((moments.variance - self.variance).max(0.0).sqrt());
            quantiles.push(moments.quantiles.map(|quantile| quantile - self.mean));
            if let Some(plain_cost) = readings.cost(load, Cell::Plain(row), plain_summary) {
                shifts.push(mean - plain_cost);
            }
        }

        // A busy core slows the instrument too, so its figure is that of the runs without one.
        let busy_means = readings.costs(Cell::Plain(row), Summary::WhileBusy);
        let mean = builder.of_samples(Metric::Mean, &means).map(|mean| mean.with_busy(&busy_means));
        let shift = builder.of_samples(Metric::InstrumentShift, &shifts);
        if let (Some(mean), Some(shift)) = (&mean, &shift) {
            warn_of_shift(mean, shift, result);
        }
        let with_error = |length: Measurement| length.with_shared_error(self.shared_error);
        result.measurements.extend(mean.map(with_error));
        result.measurements.extend(builder.of_samples(Metric::Sd, &deviations));
        for (nth, (metric, _)) in QUANTILES.into_iter().enumerate() {
            let replicates: Vec<f64> = quantiles.iter().map(|of_load| of_load[nth]).collect();
            result.measurements.extend(builder.of_samples(metric, &replicates).map(with_error));
        }
        result.measurements.extend(shift);

        let gaps = stats::sorted(&spread::all_gaps(&rounds));
        let (kept, interrupted) = gaps.split_at(gaps.partition_point(|gap| *gap <= cut));
        result.measurements.extend([
            builder.of_value(Metric::NoiseFloor, self.variance.sqrt()),
            builder.of_value(Metric::Interrupted, Percent::of(interrupted.len() as f64, gaps.len() as f64).0),
            builder.of_value(Metric::InterruptCut, cut - self.mean),
        ]);
        let histogram = histogram::of_sorted(kept);
        result.histograms.push(Histogram {
            params: builder.params().clone(),
            start: histogram.start - self.mean,
            interrupted: interrupted.len() as u64,
            ..histogram
        });
    }
}

fn warn_of_shift(mean: &Measurement, shift: &Measurement, result: &mut ResultFile) {
    let plain_mean = mean.value - shift.value;
    if shift.value.abs() > HARMLESS_SHIFT.max(HARMLESS_SHIFT_SHARE * plain_mean) {
        let message = format!(
            "the instrument moved the mean of {} by {:+.1} {}; take the mean from `chain` or `profile`, and only the \
             shape from here",
            mean.params.summary(),
            shift.value,
            mean.unit
        );
        result.warn(WarningCode::InstrumentShift, message);
    }
}
