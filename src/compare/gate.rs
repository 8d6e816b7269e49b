//! From two sides, each of one or more results, to one verdict.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::Serialize;

use super::change::Verdict;
use super::likeness::Facts;
use super::pair::{Comparison, compare};
use super::row::Options;
use super::sides::{Pair, Pairing, Side};
use super::vote::{self, Group, Outlier, Tally};
use crate::results::ResultFile;
use crate::util::files;

/// All that `compare` found.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
    /// Those of `only_old` that no like result answers for. They make the gate inconclusive.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lacking: Vec<String>,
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
        // Among the many hosts of a vote, some are always down.
        let lacking = if hosts_vote { Vec::new() } else { unanswered(old, &only_old, &pairs) };
        let mut verdict = worst.unwrap_or(Verdict::Inconclusive);
        if !lacking.is_empty() {
            verdict = verdict.max(Verdict::Inconclusive);
        }
        Ok(Gate { verdict, comparisons, groups, outliers, only_old, only_new, lacking })
    }

    /// Adds what was found against another new side.
    pub fn merge(&mut self, other: Gate) {
        self.verdict = self.verdict.max(other.verdict);
        self.comparisons.extend(other.comparisons);
        self.groups.extend(other.groups);
        self.outliers.extend(other.outliers);
        self.only_old.extend(other.only_old);
        self.only_new.extend(other.only_new);
        self.lacking.extend(other.lacking);
    }
}

/// The names in `only_old` of the results that are replicates of none that was compared.
fn unanswered(old: &Side, only_old: &[String], pairs: &[Pair]) -> Vec<String> {
    let subject = |result: &ResultFile| {
        let names: BTreeSet<String> = result.main_figures().iter().map(|figure| figure.name()).collect();
        (Facts::of(result), names)
    };
    let compared: BTreeSet<_> = pairs.iter().map(|pair| subject(&pair.old.result)).collect();
    let missing = old.results.iter().filter(|named| only_old.contains(&named.name));
    missing.filter(|named| !compared.contains(&subject(&named.result))).map(|named| named.name.clone()).collect()
}

fn compare_pair(&Pair { old, new }: &Pair, options: &Options) -> Result<Comparison> {
    let mut comparison =
        compare(&old.result, &new.result, options).with_context(|| format!("cannot compare {}", new.name))?;
    comparison.name = new.name.clone();
    // Two runs on one kernel have the same label, so their files' names stand in for it.
    if comparison.old == comparison.new && old.name != new.name {
        comparison.old = old.name.clone();
        comparison.new = new.name.clone();
    } else if comparison.old == comparison.new
        && let Some(names) = files::names_apart([&old.path, &new.path])
    {
        [comparison.old, comparison.new] = names;
    }
    Ok(comparison)
}
