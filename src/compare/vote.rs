//! Letting the hosts of one CPU model vote, so that one noisy host among many cannot fail a gate.

use serde::Serialize;

use super::change::Verdict;
use super::pair::Comparison;
use super::row::Row;
use super::sides::Pair;
use crate::model::Clock;
use crate::results::{Environment, Setting};
use crate::stats::{self, Estimate};
use crate::util::text::distinct;

/// With fewer pairs of results than this, there is no vote and the worst pair decides.
const FEWEST_VOTERS: usize = 5;

/// One measurement on all hosts of one CPU model.
#[derive(Debug, Serialize)]
pub struct Group {
    pub cpu: String,
    /// The measurement's name.
    pub name: String,
    pub hosts: usize,
    /// How many of the hosts were inconclusive.
    pub inconclusive: usize,
    /// The trimmed mean over the other hosts.
    pub change_percent: Option<Estimate>,
    pub verdict: Verdict,
}

/// A host that went over the threshold where its CPU model did not, or the reverse.
#[derive(Debug, Serialize)]
pub struct Outlier {
    pub host: String,
    /// The measurement's name.
    pub name: String,
    pub change_percent: Option<Estimate>,
    pub verdict: Verdict,
}

/// The outcome of a vote.
#[derive(Default)]
pub struct Tally {
    /// The groups, in order of CPU model.
    pub groups: Vec<Group>,
    pub outliers: Vec<Outlier>,
}

/// One host's verdict on one measurement that gates.
struct Ballot<'a> {
    host: &'a str,
    cpu: &'a str,
    row: &'a Row,
}

/// Whether the pairs are hosts that should vote.
pub fn should_vote(pairs: &[Pair]) -> bool {
    let machines: Vec<&Environment> = pairs.iter().map(|pair| &pair.new.result.environment).collect();
    // Exact counts have no noise to outvote, and nothing is known of the noise of an unknown clock.
    let all_timed = machines.iter().all(|machine| machine.clock == Clock::Hardware);
    // The guests of a matrix each have a kernel or a command line of their own, so they are no replicates.
    let configurations = distinct(machines.iter().map(|machine| (&machine.kernel, machine.setting(Setting::Cmdline))));
    pairs.len() >= FEWEST_VOTERS && all_timed && configurations.len() < pairs.len()
}

/// Holds a vote on each measurement for each CPU model. `comparisons` has one for each of `pairs`.
pub fn vote(pairs: &[Pair], comparisons: &[Comparison]) -> Tally {
    let mut ballots = Vec::new();
    for (pair, comparison) in pairs.iter().zip(comparisons) {
        for row in comparison.measurements.iter().filter(|row| row.gates) {
            ballots.push(Ballot { host: &pair.new.name, cpu: &pair.new.result.environment.cpu, row });
        }
    }

    let mut tally = Tally::default();
    for (cpu, name) in distinct(ballots.iter().map(|ballot| (ballot.cpu, &ballot.row.name))) {
        let cast: Vec<&Ballot> =
            ballots.iter().filter(|ballot| ballot.cpu == cpu && ballot.row.name == *name).collect();
        let group = group(cpu, name, &cast);
        for Ballot { host, row, .. } in cast {
            if as_vote(row.verdict) != group.verdict {
                tally.outliers.push(Outlier {
                    host: host.to_string(),
                    name: name.clone(),
                    change_percent: row.change_percent,
                    verdict: row.verdict,
                });
            }
        }
        tally.groups.push(group);
    }
    tally.groups.sort_by(|a, b| a.cpu.cmp(&b.cpu));
    tally
}

fn group(cpu: &str, name: &str, ballots: &[&Ballot]) -> Group {
    let mut inconclusive = 0;
    let mut changes = Vec::new();
    for ballot in ballots {
        if ballot.row.verdict == Verdict::Inconclusive {
            inconclusive += 1;
        } else if let Some(change) = ballot.row.change_percent {
            changes.push(change.value);
        }
    }
    Group {
        cpu: cpu.to_owned(),
        name: name.to_owned(),
        hosts: ballots.len(),
        inconclusive,
        change_percent: if changes.is_empty() { None } else { Some(stats::trimmed_mean(&changes)) },
        verdict: majority(ballots),
    }
}

/// A change under the threshold counts as a vote for no change.
fn as_vote(verdict: Verdict) -> Verdict {
    match verdict {
        Verdict::FasterUnderThreshold | Verdict::SlowerUnderThreshold => Verdict::NoChange,
        other => other,
    }
}

/// The verdict of most conclusive hosts. It is inconclusive if most hosts are, or if exactly half of the rest are
/// slower.
fn majority(ballots: &[&Ballot]) -> Verdict {
    let count = |verdict| ballots.iter().filter(|ballot| ballot.row.verdict == verdict).count();
    let conclusive = ballots.len() - count(Verdict::Inconclusive);
    let slower = count(Verdict::Slower);
    let faster = count(Verdict::Faster);
    if 2 * conclusive < ballots.len() || 2 * slower == conclusive {
        Verdict::Inconclusive
    } else if 2 * slower > conclusive {
        Verdict::Slower
    } else if 2 * faster > conclusive {
        Verdict::Faster
    } else {
        Verdict::NoChange
    }
}
