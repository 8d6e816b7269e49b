//! From the gaps between timestamps to figures and a histogram, with the instrument taken out.

use super::plain;
use super::rig::BASELINE;
use crate::measure::engine::Readings;
use crate::model::{Clock, LoadIndex, Percent, Unit, WarningCode};
use crate::results::{Histogram, Measurement, Params, ResultFile};
use crate::stats::spread::{self, Moments, QUANTILES};
use crate::stats::{self, Estimate};

const BINS: f64 = 48.0;

/// What the baseline shows of the instrument and of the machine.
pub struct Instrument {
    interrupt_rate: f64,
    /// What it adds to a run's length, and to its variance.
    mean: f64,
    variance: f64,
}

impl Instrument {
    pub fn of(baseline: &[Vec<Vec<u32>>], readings: &Readings) -> Option<Instrument> {
        let all = Some(baseline.concat()).filter(|all| !all.is_empty())?;
        let interrupt_rate = spread::interrupt_rate(&all);
        let moments = Moments::of(&all, spread::interrupt_cut(&all, interrupt_rate))?;
        let plain = Some(readings.replicates(|load| readings.median(load, plain(BASELINE))))
            .filter(|plain| !plain.is_empty())?;
        Some(Instrument { interrupt_rate, mean: moments.mean - stats::median(&plain), variance: moments.variance })
    }

    pub fn figures(
        &self,
        loads: &[Vec<Vec<u32>>],
        readings: &Readings,
        row: usize,
        params: &Params,
        clock: Clock,
        result: &mut ResultFile,
    ) {
        let all = loads.concat();
        if all.is_empty() {
            return;
        }
        let cut = spread::interrupt_cut(&all, self.interrupt_rate);
        let moments: Vec<Option<Moments>> = loads.iter().map(|rounds| Moments::of(rounds, cut)).collect();
        let figure = |metric: &str, of: &dyn Fn(LoadIndex, Moments) -> Option<f64>| {
            Measurement::of_samples(
                "spread",
                metric,
                params.clone(),
                clock.unit(),
                &readings.replicates(|load| of(load, moments[load.0]?)),
            )
        };
        let mean = figure("mean", &|_, load| Some(load.mean - self.mean));
        let shift = figure("instrument_shift", &|index, load| {
            Some(load.mean - self.mean - readings.median(index, plain(row))?)
        });
        if let Some((mean, shift)) = mean
            .as_ref()
            .zip(shift.as_ref())
            .filter(|(mean, shift)| shift.value.abs() > f64::max(4.0, 0.05 * (mean.value - shift.value)))
        {
            let message =
                format!("the instrument moved the mean of {} by {:+.1} {}", params.summary(), shift.value, mean.unit);
            result.warn(
                WarningCode::InstrumentShift,
                format!("{message}; take the mean from `chain` or `profile`, and only the shape from here"),
            );
        }
        let sd = figure("sd", &|_, load| Some((load.variance - self.variance).max(0.0).sqrt()));
        let quantiles = QUANTILES
            .iter()
            .enumerate()
            .map(|(nth, (name, _))| figure(name, &|_, load| Some(load.quantiles[nth] - self.mean)));
        result.measurements.extend([mean, sd].into_iter().chain(quantiles).chain([shift]).flatten());

        let gaps = stats::sorted(&all.iter().flatten().map(|gap| f64::from(*gap)).collect::<Vec<f64>>());
        let (kept, interrupted) = gaps.split_at(gaps.partition_point(|gap| *gap <= cut));
        let bare =
            |metric, unit, value| Measurement::new("spread", metric, params.clone(), unit, Estimate::bare(value));
        result.measurements.push(bare("noise_floor", clock.unit(), self.variance.sqrt()));
        result.measurements.push(bare(
            "interrupted",
            Unit::Percent,
            Percent::of(interrupted.len() as f64, gaps.len() as f64).0,
        ));
        result.measurements.push(bare("interrupt_cut", clock.unit(), cut - self.mean));
        result.histograms.push(Histogram {
            params: params.clone(),
            interrupted: interrupted.len() as u64,
            ..self.histogram(kept)
        });
    }

    /// Some clocks tick in steps of several ns, and a bin narrower than a step would look like a comb.
    fn histogram(&self, sorted: &[f64]) -> Histogram {
        let (low, high) = (sorted[0], stats::quantile_of_sorted(sorted, 0.995));
        let common: Vec<f64> = sorted
            .chunk_by(|a, b| b - a <= 1.0)
            .filter(|same| same.len() > sorted.len() / 200)
            .map(|same| same[same.len() / 2])
            .collect();
        let step = common
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .filter(|step| *step <= 12.0)
            .reduce(f64::min)
            .unwrap_or(1.0);
        let width = ((high - low) / BINS / step).ceil().max(1.0) * step;
        let (start, mut counts) = (low - step / 2.0, vec![0; ((high - low + step / 2.0) / width) as usize + 1]);
        let mut beyond = 0;
        sorted.iter().for_each(|gap| *counts.get_mut(((gap - start) / width) as usize).unwrap_or(&mut beyond) += 1);
        Histogram { start: start - self.mean, width, counts, beyond, ..Histogram::default() }
    }
}
