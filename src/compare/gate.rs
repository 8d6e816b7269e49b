//! From two sides, each of one or more results, to one verdict.

use anyhow::{Context, Result};
use serde::Serialize;

use super::change::Verdict;
use super::pair::{Comparison, compare};
use super::row::Options;
use super::sides::{Pair, Pairing, Side};
use super::vote::{self, Group, Outlier, Tally};

/// All that `compare` found.
#[derive(Debug, Serialize)]
pub struct Gate {
    pub verdict: Verdict,
    pub comparisons: Vec<Comparison>,
    /// This and `outliers` are empty unless hosts voted.
    pub groups: Vec<Group>,
    pub outliers: Vec<Outlier>,
    /// The names of the results that only the old side has.
    pub only_old: Vec<String>,
    /// The names of the results that only the new side has.
    pub only_new: Vec<String>,
}

impl Gate {
    /// Compares each pair of results. The worst pair decides or, where hosts vote, the worst group does.
    pub fn between(old: &Side, new: &Side, options: &Options) -> Result<Gate> {
        let pairing = Pairing::of(old, new);
        let pairs = pairing.pairs(old, new)?;
        let mut comparisons = Vec::new();
        for pair in &pairs {
            comparisons.push(compare_pair(pair, options)?);
        }

        let hosts_vote = pairing == Pairing::ByName && vote::should_vote(&pairs);
        let Tally { groups, outliers } = if hosts_vote { vote::vote(&pairs, &comparisons) } else { Tally::default() };
        let worst = if hosts_vote {
            let beyond_noise = comparisons.iter().filter_map(Comparison::verdict_beyond_noise);
            groups.iter().map(|group| group.verdict).chain(beyond_noise).max()
        } else {
            comparisons.iter().map(|comparison| comparison.verdict).max()
        };
        let (only_old, only_new) = match pairing {
            Pairing::ByName => (old.names_missing_from(new), new.names_missing_from(old)),
            Pairing::OneBaseline => (Vec::new(), Vec::new()),
        };
        Ok(Gate { verdict: worst.unwrap_or(Verdict::Inconclusive), comparisons, groups, outliers, only_old, only_new })
    }

    /// Adds what was found against another new side.
    pub fn merge(&mut self, other: Gate) {
        self.verdict = self.verdict.max(other.verdict);
        self.comparisons.extend(other.comparisons);
        self.groups.extend(other.groups);
        self.outliers.extend(other.outliers);
        self.only_old.extend(other.only_old);
        self.only_new.extend(other.only_new);
    }
}

fn compare_pair(&Pair { old, new }: &Pair, options: &Options) -> Result<Comparison> {
    let mut comparison =
        compare(&old.result, &new.result, options).with_context(|| format!("cannot compare {}", new.name))?;
    comparison.name = new.name.clone();
    // Two runs on one kernel have the same label, so their files' names stand in for it.
    if comparison.old == comparison.new && old.name != new.name {
        comparison.old = old.name.clone();
        comparison.new = new.name.clone();
    }
    Ok(comparison)
}
