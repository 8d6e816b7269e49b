//! `compare`, for the library.

use std::fmt;

use anyhow::Result;

use crate::compare::change::Verdict;
use crate::compare::gate::Gate;
use crate::compare::row::Options;
use crate::compare::sides::Side;
use crate::output::compare::{Detail, Format, gate};
use crate::results::ResultFile;
use crate::results::file::NamedResult;
use crate::util::error::InvalidInput;

/// The terms on which [`compare()`] judges.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompareOptions {
    /// The smallest change that counts, in percent. The default is 5, or 10 for indirect forms, and 0 for instructions.
    pub threshold_percent: Option<f64>,
    /// Whether the new chain may return something else, or leave other packets.
    pub allow_changed_verdict: bool,
}

/// What [`compare()`] found. It displays as `tailcost compare` prints it, which suits the message of an assertion.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Comparison {
    /// The worst verdict of the figures that decide, or that behaviour changed.
    pub verdict: Verdict,
    account: String,
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.account)
    }
}

fn judge(old: &ResultFile, new: &ResultFile, options: &CompareOptions) -> Result<Gate> {
    let threshold = options.threshold_percent.map(|percent| format!("{percent}%").parse()).transpose()?;
    let options = Options { threshold, allow_changed_verdict: options.allow_changed_verdict, ..Options::default() };
    let side = |name: &str, result: &ResultFile| {
        Side::of_one(NamedResult { name: name.to_owned(), path: name.into(), result: result.clone() })
    };
    Gate::between(&side("old", old), &side("new", new), &options)
}

/// Holds a new result against an old one, as `tailcost compare` does.
///
/// # Errors
///
/// Every error is an [`InvalidInput`]: the threshold is wrong, or the two differ in their clock or their workload.
pub fn compare(old: &ResultFile, new: &ResultFile, options: &CompareOptions) -> Result<Comparison> {
    let found = judge(old, new, options).map_err(InvalidInput::of)?;
    Ok(Comparison { verdict: found.verdict, account: gate(&found, Format::Text, Detail::Gating) })
}
