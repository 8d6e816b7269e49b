//! Figures as text.

use crate::model::Unit;
use crate::results::Measurement;
use crate::stats::Estimate;

fn decimals(size: f64) -> usize {
    match size.abs() {
        ..100.0 => 2,
        ..10_000.0 => 1,
        _ => 0,
    }
}

/// The factor and suffix that keep a rate short.
fn scale(value: f64, unit: &Unit) -> (f64, &'static str) {
    let steps = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    steps.into_iter().find(|(step, _)| unit.is_rate() && value.abs() >= *step).unwrap_or((1.0, ""))
}

/// A value without its unit. Exact counts show no needless zeros.
pub fn value(value: f64, unit: &Unit) -> String {
    let (step, suffix) = scale(value, unit);
    let exact = matches!(unit, Unit::Instructions | Unit::Count) && value.fract() == 0.0;
    let text = format!("{:.*}{suffix}", if exact { 0 } else { decimals(value / step) }, value / step);
    // What rounds to zero has no sign.
    if text.contains(|c: char| ('1'..='9').contains(&c)) { text } else { text.replace('-', "") }
}

/// A value and its interval. The half-width is rounded up, so that it never looks tighter than it is.
pub fn estimate(estimate: Estimate, unit: &Unit) -> String {
    let text = value(estimate.value, unit);
    let Some((low, high)) = estimate.interval else { return text };
    let half = (estimate.value - low).max(high - estimate.value);
    if half == 0.0 && matches!(unit, Unit::Instructions | Unit::Count) {
        return text;
    }
    let (step, suffix) = scale(estimate.value, unit);
    let places = decimals(estimate.value / step);
    let unit_in_last_place = 10f64.powi(-(places as i32));
    format!(
        "{text} ± {:.places$}{suffix}",
        (half / step / unit_in_last_place - 1e-6).ceil().max(0.0) * unit_in_last_place
    )
}

pub fn figure(measurement: &Measurement) -> String {
    estimate(measurement.estimate(), &measurement.unit)
}

pub fn figure_with_unit(measurement: &Measurement) -> String {
    format!("{} {}", figure(measurement), measurement.unit)
}

/// A cell for a figure that may be missing.
pub fn cell(measurement: Option<&Measurement>) -> String {
    measurement.map_or("-".to_owned(), figure)
}

/// A cell for a difference, which the noise may hide.
pub fn effect(measurement: Option<&Measurement>) -> String {
    match measurement.map(|figure| (figure, figure.estimate())) {
        Some((figure, Estimate { interval: Some((low, high)), .. })) if low < 0.0 && high > 0.0 => {
            format!("unresolved, under {}", value(high.max(-low), &figure.unit))
        }
        _ => cell(measurement),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_widths_round_up_and_counts_stay_whole() {
        let within = |value: f64, half: f64| Estimate { value, interval: Some((value - half, value + half)) };
        assert_eq!(estimate(within(2.314, 0.001), &Unit::Nanoseconds), "2.31 ± 0.01");
        assert_eq!(estimate(within(4.2e6, 3e4), &Unit::OpsPerSecond), "4.20M ± 0.03M");
        assert_eq!(estimate(within(17.0, 0.0), &Unit::Instructions), "17");
        assert_eq!(value(-0.001, &Unit::Nanoseconds), "0.00");
    }
}
