//! Figures as text.

use super::table::Cell;
use crate::model::Unit;
use crate::results::{Cycles, Measurement};
use crate::stats::Estimate;

/// A half-width that passes a last place by less than this share of it has a rounding error, and is not rounded up.
const ROUNDING_MARGIN: f64 = 1e-6;

/// The heading of a column that gives the one before it in cycles.
pub const IN_CYCLES: &str = "in cycles";

/// An SI prefix, which keeps a rate short.
#[derive(Clone, Copy)]
struct Prefix {
    factor: f64,
    symbol: &'static str,
}

impl Prefix {
    fn of(value: f64, unit: &Unit) -> Prefix {
        match value.abs() {
            1e9.. if unit.is_rate() => Prefix { factor: 1e9, symbol: "G" },
            1e6.. if unit.is_rate() => Prefix { factor: 1e6, symbol: "M" },
            1e3.. if unit.is_rate() => Prefix { factor: 1e3, symbol: "k" },
            _ => Prefix { factor: 1.0, symbol: "" },
        }
    }
}

/// The decimal places for a number of this size, which leave it about four digits.
fn decimal_places(size: f64, unit: &Unit) -> usize {
    match size.abs() {
        // What happens once in a thousand runs must not read as never.
        rare @ 1e-9..0.1 if *unit == Unit::Count => (1.0 - rare.log10().floor()) as usize,
        ..100.0 => 2,
        ..10_000.0 => 1,
        _ => 0,
    }
}

fn is_count(unit: &Unit) -> bool {
    matches!(unit, Unit::Instructions | Unit::Count)
}

/// A value without its unit. A whole count has no decimals, and what rounds to zero has no sign.
pub fn value(value: f64, unit: &Unit) -> String {
    let Prefix { factor, symbol } = Prefix::of(value, unit);
    let scaled = value / factor;
    let places = if is_count(unit) && value.fract() == 0.0 { 0 } else { decimal_places(scaled, unit) };
    let rounds_to_zero = scaled.abs() < last_place(places) / 2.0;
    format!("{:.places$}{symbol}", if rounds_to_zero { 0.0 } else { scaled })
}

/// What a 1 in the last of `places` decimal places is worth.
fn last_place(places: usize) -> f64 {
    10f64.powi(-(places as i32))
}

/// A value and its interval. The half-width is rounded up, so that it never looks tighter than it is.
pub fn estimate(estimate: Estimate, unit: &Unit) -> String {
    let text = value(estimate.value, unit);
    let Some((low, high)) = estimate.interval else { return text };
    let half_width = (estimate.value - low).max(high - estimate.value);
    if half_width == 0.0 && is_count(unit) {
        return text;
    }
    let Prefix { factor, symbol } = Prefix::of(estimate.value, unit);
    let places = decimal_places(estimate.value / factor, unit);
    let steps = (half_width / factor / last_place(places) - ROUNDING_MARGIN).ceil();
    let rounded_up = if steps > 0.0 { steps * last_place(places) } else { 0.0 };
    format!("{text} ± {rounded_up:.places$}{symbol}")
}

/// A change, with a plus sign if it is an increase.
pub fn signed(change: Estimate, unit: &Unit) -> String {
    let text = estimate(change, unit);
    if change.value > 0.0 { format!("+{text}") } else { text }
}

/// A change in percent, to one decimal place. A doubling or more is given as a factor too.
pub fn percent_change(change: Estimate) -> String {
    // Adding zero turns -0 into 0.
    let mut text = format!("{:+.1}%", change.value + 0.0);
    if let Some(half_width) = change.half_width()
        && half_width > 0.0
    {
        text += &format!(" ± {:.1}%", (half_width * 10.0).ceil() / 10.0);
    }
    if change.value >= 100.0 {
        text += &format!(" ({:.1}x)", 1.0 + change.value / 100.0);
    }
    text
}

pub fn figure(measurement: &Measurement) -> String {
    estimate(measurement.estimate(), &measurement.unit)
}

pub fn figure_with_unit(measurement: &Measurement) -> String {
    format!("{} {}", figure(measurement), measurement.unit)
}

/// A cell for a figure that may be missing.
pub fn cell(measurement: Option<&Measurement>) -> Cell {
    match measurement {
        Some(measurement) => Cell::figure(figure(measurement)),
        None => Cell::missing(),
    }
}

/// A figure in cycles, without its unit.
pub fn cycles(measurement: &Measurement) -> Option<String> {
    Some(estimate(measurement.cycles.as_ref()?.estimate(), &Cycles::unit()))
}

/// A cell for the cycles of a figure that may be missing.
pub fn cycles_cell(measurement: Option<&Measurement>) -> Cell {
    measurement.and_then(cycles).map_or_else(Cell::missing, Cell::figure)
}

/// A cell for a difference. If the noise hides its sign, the cell gives a bound on its size instead.
pub fn difference_cell(measurement: Option<&Measurement>) -> Cell {
    if let Some(difference) = measurement
        && let Some((low, high)) = difference.estimate().interval
        && low < 0.0
        && high > 0.0
    {
        return Cell::figure(format!("unresolved, under {}", value(high.max(-low), &difference.unit)));
    }
    cell(measurement)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_widths_round_up_and_counts_stay_whole() {
        assert_eq!(estimate(Estimate::with_half_width(2.314, 0.001), &Unit::Nanoseconds), "2.31 ± 0.01");
        assert_eq!(estimate(Estimate::with_half_width(4.2e6, 3e4), &Unit::OpsPerSecond), "4.20M ± 0.03M");
        assert_eq!(estimate(Estimate::with_half_width(17.0, 0.0), &Unit::Instructions), "17");
    }

    #[test]
    fn a_rare_event_does_not_read_as_never() {
        assert_eq!(value(1.0 / 1024.0, &Unit::Count), "0.00098");
    }

    #[test]
    fn zero_has_no_sign() {
        assert_eq!(value(-0.001, &Unit::Nanoseconds), "0.00");
        assert_eq!(value(-0.005, &Unit::Nanoseconds), "-0.01");
        assert_eq!(estimate(Estimate::with_half_width(100.0, 0.0), &Unit::Percent), "100.0 ± 0.0");
    }
}
