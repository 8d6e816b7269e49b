//! The versions of Linux.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

/// The first two numbers of a kernel's release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series(pub u32, pub u32);

impl Series {
    pub fn of(release: &str) -> Option<Series> {
        let mut numbers = release.split(|c: char| !c.is_ascii_digit());
        Some(Series(numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    }
}

/// A release such as `5.10.0-32-amd64` gives its series.
impl FromStr for Series {
    type Err = Error;

    fn from_str(text: &str) -> Result<Series> {
        let release = text.strip_prefix('v').unwrap_or(text);
        let is_dotted = |Series(major, _): &Series| release.starts_with(&format!("{major}."));
        Series::of(release).filter(is_dotted).context("expected a version of Linux, such as 5.10")
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}
