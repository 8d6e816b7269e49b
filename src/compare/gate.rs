//! From sets of results to one verdict: pairing them, and letting hosts of one CPU model vote.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::change::Verdict;
use super::pair::{Comparison, Options, Row, compare};
use crate::model::Clock;
use crate::results::Setting;
use crate::results::file::NamedResult;
use crate::stats::{self, Estimate};
use crate::util::text::distinct;

/// From this many pairs on, hosts vote.
const MANY: usize = 5;

/// One measurement on all hosts of one CPU model.
#[derive(Debug, Serialize)]
pub struct Group {
    pub cpu: String,
    pub name: String,
    pub hosts: usize,
    pub inconclusive: usize,
    pub change_percent: Option<Estimate>,
    pub verdict: Verdict,
}

/// A host that went over the threshold where its CPU model did not, or the reverse.
#[derive(Debug, Serialize)]
pub struct Outlier {
    pub host: String,
    pub name: String,
    pub change_percent: Option<Estimate>,
    pub verdict: Verdict,
}

#[derive(Debug, Serialize)]
pub struct Gate {
    pub verdict: Verdict,
    pub comparisons: Vec<Comparison>,
    /// Empty unless hosts voted.
    pub groups: Vec<Group>,
    pub outliers: Vec<Outlier>,
    /// The names that only one side has.
    pub only_old: Vec<String>,
    pub only_new: Vec<String>,
}

fn pair<'a>(
    old: &'a [NamedResult],
    new: &'a [NamedResult],
    by_name: bool,
) -> Result<Vec<(&'a NamedResult, &'a NamedResult)>> {
    if !by_name {
        return Ok(new.iter().map(|new| (&old[0], new)).collect());
    }
    for side in [old, new] {
        ensure!(
            distinct(side.iter().map(|one| &one.name)).len() == side.len(),
            "two results on one side share a name; give them different labels, or use --pool"
        );
    }
    let pairs: Vec<_> =
        new.iter().filter_map(|new| Some((old.iter().find(|old| old.name == new.name)?, new))).collect();
    ensure!(
        !pairs.is_empty(),
        "the two sides have no file name in common; to treat each side's files as replicates of one thing, add --pool"
    );
    Ok(pairs)
}

/// With `by_name`, each new result meets its namesake; without, the one old result.
pub fn gate(old: &[NamedResult], new: &[NamedResult], by_name: bool, options: &Options) -> Result<Gate> {
    let pairs = pair(old, new, by_name)?;
    let mut comparisons = Vec::new();
    for (old, new) in &pairs {
        let mut comparison =
            compare(&old.result, &new.result, options).with_context(|| format!("cannot compare {}", new.name))?;
        // Two runs on one kernel have one label.
        if comparison.old == comparison.new && old.name != new.name {
            (comparison.old, comparison.new) = (old.name.clone(), new.name.clone());
        }
        comparisons.push(comparison);
    }
    let missing = |side: &[NamedResult], other: &[NamedResult]| -> Vec<String> {
        side.iter()
            .filter(|one| by_name && !other.iter().any(|twin| twin.name == one.name))
            .map(|one| one.name.clone())
            .collect()
    };
    let verdict = comparisons.iter().map(|comparison| comparison.verdict).max().unwrap_or(Verdict::Inconclusive);
    let mut gate = Gate {
        verdict,
        comparisons,
        groups: Vec::new(),
        outliers: Vec::new(),
        only_old: missing(old, new),
        only_new: missing(new, old),
    };

    // Exact counts have no noise to outvote, and the guests of a matrix are different things, not replicates.
    let machines = || pairs.iter().map(|(_, new)| &new.result.environment);
    let setups = distinct(machines().map(|machine| (&machine.kernel, machine.setting(Setting::Cmdline))));
    if by_name
        && pairs.len() >= MANY
        && setups.len() < pairs.len()
        && machines().all(|machine| machine.clock == Clock::Hardware)
    {
        let hosts: Vec<(&str, &str)> =
            pairs.iter().map(|(_, new)| (new.name.as_str(), new.result.environment.cpu.as_str())).collect();
        gate.vote(&hosts);
    }
    Ok(gate)
}

/// Collapses the verdicts that pass a gate without news.
fn class(verdict: Verdict) -> Verdict {
    if verdict < Verdict::Faster { Verdict::NoChange } else { verdict }
}

/// The majority among the conclusive hosts, if they are at least half.
fn majority(verdicts: &[Verdict]) -> Verdict {
    let count = |wanted| verdicts.iter().filter(|verdict| class(**verdict) == wanted).count();
    let conclusive = verdicts.len() - count(Verdict::Inconclusive);
    match (2 * count(Verdict::Slower)).cmp(&conclusive) {
        _ if 2 * conclusive < verdicts.len() => Verdict::Inconclusive,
        std::cmp::Ordering::Greater => Verdict::Slower,
        std::cmp::Ordering::Equal => Verdict::Inconclusive,
        _ if 2 * count(Verdict::Faster) > conclusive => Verdict::Faster,
        _ => Verdict::NoChange,
    }
}

impl Gate {
    /// Adds the comparisons against another new side.
    pub fn absorb(&mut self, other: Gate) {
        self.verdict = self.verdict.max(other.verdict);
        self.comparisons.extend(other.comparisons);
        self.groups.extend(other.groups);
        self.outliers.extend(other.outliers);
        self.only_old.extend(other.only_old);
        self.only_new.extend(other.only_new);
    }

    /// `hosts` has the name and the CPU model behind each comparison.
    fn vote(&mut self, hosts: &[(&str, &str)]) {
        let mut ballots: Vec<(&str, &str, &Row)> = Vec::new();
        for (comparison, (host, cpu)) in self.comparisons.iter().zip(hosts) {
            ballots.extend(comparison.measurements.iter().filter(|row| row.gates).map(|row| (*host, *cpu, row)));
        }
        for (cpu, name) in distinct(ballots.iter().map(|(_, cpu, row)| (*cpu, &row.name))) {
            let rows: Vec<_> = ballots.iter().filter(|ballot| ballot.1 == cpu && ballot.2.name == *name).collect();
            let verdict = majority(&rows.iter().map(|(.., row)| row.verdict).collect::<Vec<_>>());
            let conclusive: Vec<_> = rows.iter().filter(|(.., row)| row.verdict != Verdict::Inconclusive).collect();
            let changes: Vec<f64> = conclusive.iter().filter_map(|(.., row)| Some(row.change_percent?.value)).collect();
            let change_percent = (!changes.is_empty()).then(|| stats::trimmed_mean(&changes));
            self.groups.push(Group {
                cpu: cpu.to_owned(),
                name: name.clone(),
                hosts: rows.len(),
                inconclusive: rows.len() - conclusive.len(),
                change_percent,
                verdict,
            });
            for (host, _, row) in rows.iter().filter(|(.., row)| class(row.verdict) != verdict) {
                self.outliers.push(Outlier {
                    host: (*host).to_owned(),
                    name: name.clone(),
                    change_percent: row.change_percent,
                    verdict: row.verdict,
                });
            }
        }
        self.groups.sort_by(|a, b| a.cpu.cmp(&b.cpu));
        self.verdict = self.groups.iter().map(|group| group.verdict).max().unwrap_or(self.verdict);
    }
}
