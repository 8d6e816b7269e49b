//! Percentages.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

/// A share or a relative size, where 100 is the whole.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Percent(pub f64);

impl Percent {
    /// How large `part` is beside the size of `whole`.
    pub fn of(part: f64, whole: f64) -> Percent {
        Percent(if part == 0.0 { 0.0 } else { 100.0 * part / whole.abs() })
    }

    pub fn max(self, other: Percent) -> Percent {
        Percent(self.0.max(other.0))
    }

    pub fn fraction(self) -> f64 {
        self.0 / 100.0
    }
}

impl FromStr for Percent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Percent> {
        let number = text.trim().trim_end_matches('%').parse::<f64>().ok();
        let number = number.filter(|number| *number > 0.0 && *number <= 100.0);
        number.map(Percent).context("expected a percentage above 0 and at most 100, such as 2 or 0.5%")
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.*}%", f.precision().unwrap_or(1), self.0)
    }
}
