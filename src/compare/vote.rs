//! Letting like hosts vote, so that one noisy host among many cannot fail a gate.

use std::collections::BTreeMap;

use serde::Serialize;

use super::change::Verdict;
use super::likeness::{Likeness, distinctions};
use super::pair::Comparison;
use super::sides::Pair;
use crate::model::Clock;
use crate::stats::{self, Estimate};
use crate::util::text::distinct;

/// With fewer pairs of results than this, there is no vote and the worst pair decides.
const FEWEST_VOTERS: usize = 5;

/// One measurement on all hosts that are alike.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Group {
    pub cpu: String,
    /// The facts that tell these hosts from others of their CPU model.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub differs_in: BTreeMap<&'static str, String>,
    /// The measurement's name.
    pub name: String,
    pub hosts: usize,
    /// How many of the hosts were inconclusive.
    pub inconclusive: usize,
    /// The trimmed mean over the other hosts.
    pub change_percent: Option<Estimate>,
    pub verdict: Verdict,
}

/// A host that went over the threshold where its group did not, or the reverse.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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

/// One host's verdict on one measurement that decides.
struct Ballot<'a> {
    host: &'a str,
    /// The measurement's name.
    name: &'a str,
    change_percent: Option<Estimate>,
    verdict: Verdict,
}

/// Hosts that are alike, and so vote together.
struct Electorate<'a> {
    cpu: &'a str,
    likeness: Likeness,
    ballots: Vec<Ballot<'a>>,
}

/// Whether the pairs are hosts that should vote.
pub fn should_vote(pairs: &[Pair]) -> bool {
    // Exact counts have no noise to outvote, and nothing is known of the noise of an unknown clock.
    let all_timed =
        pairs.iter().all(|pair| matches!(pair.new.result.environment.clock, Clock::Hardware | Clock::Replay));
    // The guests of a matrix each have a kernel or a command line of their own, so they are no replicates.
    let some_are_alike = distinct(pairs.iter().map(Likeness::of)).len() < pairs.len();
    pairs.len() >= FEWEST_VOTERS && all_timed && some_are_alike
}

/// A host that lacks a measurement is inconclusive on it.
fn ballots<'a>(host: &'a str, comparison: &'a Comparison) -> Vec<Ballot<'a>> {
    let mut ballots = Vec::new();
    for row in comparison.measurements.iter().filter(|row| row.gates) {
        ballots.push(Ballot { host, name: &row.name, change_percent: row.change_percent, verdict: row.verdict });
    }
    for name in &comparison.lacking {
        ballots.push(Ballot { host, name, change_percent: None, verdict: Verdict::Inconclusive });
    }
    ballots
}

fn electorates<'a>(pairs: &[Pair<'a>], comparisons: &'a [Comparison]) -> Vec<Electorate<'a>> {
    let mut electorates: Vec<Electorate> = Vec::new();
    for (pair, comparison) in pairs.iter().zip(comparisons) {
        let likeness = Likeness::of(pair);
        let ballots = ballots(&pair.new.name, comparison);
        match electorates.iter_mut().find(|known| known.likeness == likeness) {
            Some(known) => known.ballots.extend(ballots),
            None => electorates.push(Electorate { cpu: &pair.new.result.environment.cpu, likeness, ballots }),
        }
    }
    electorates
}

/// Holds a vote on each measurement among each set of like hosts. `comparisons` has one for each of `pairs`.
pub fn vote(pairs: &[Pair], comparisons: &[Comparison]) -> Tally {
    let mut electorates = electorates(pairs, comparisons);
    electorates.sort_by_key(|electorate| electorate.cpu);
    let mut tally = Tally::default();
    for of_one_cpu in electorates.chunk_by(|a, b| a.cpu == b.cpu) {
        let likenesses: Vec<&Likeness> = of_one_cpu.iter().map(|electorate| &electorate.likeness).collect();
        for (electorate, differs_in) in of_one_cpu.iter().zip(distinctions(&likenesses)) {
            tally.count(electorate, &differs_in);
        }
    }
    tally
}

impl Tally {
    fn count(&mut self, electorate: &Electorate, differs_in: &BTreeMap<&'static str, String>) {
        for name in distinct(electorate.ballots.iter().map(|ballot| ballot.name)) {
            let cast: Vec<&Ballot> = electorate.ballots.iter().filter(|ballot| ballot.name == name).collect();
            let conclusive: Vec<&&Ballot> =
                cast.iter().filter(|ballot| ballot.verdict != Verdict::Inconclusive).collect();
            let changes: Vec<f64> =
                conclusive.iter().filter_map(|ballot| ballot.change_percent).map(|change| change.value).collect();
            let verdict = majority(&cast);
            self.groups.push(Group {
                cpu: electorate.cpu.to_owned(),
                differs_in: differs_in.clone(),
                name: name.to_owned(),
                hosts: cast.len(),
                inconclusive: cast.len() - conclusive.len(),
                change_percent: if changes.is_empty() { None } else { Some(stats::trimmed_mean(&changes)) },
                verdict,
            });
            for ballot in cast.iter().filter(|ballot| as_vote(ballot.verdict) != verdict) {
                self.outliers.push(Outlier {
                    host: ballot.host.to_owned(),
                    name: name.to_owned(),
                    change_percent: ballot.change_percent,
                    verdict: ballot.verdict,
                });
            }
        }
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
    let count = |verdict| ballots.iter().filter(|ballot| ballot.verdict == verdict).count();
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
