//! Putting all rules to a chain.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::analysis::Analysis;
use super::compatibility::{Judge, Overrides, Prototypes};
use super::costs::Costs;
use super::denial::Denial;
use super::description::Description;
use super::finding::{self, Finding, Group};
use super::known::KnownFindings;
use super::routes::{Gap, LongestPath};
use super::{advice, refusals, slots};
use crate::object::FunctionIndex;
use crate::results::StoredFinding;

/// A description lists each program's successors, so this bounds its size.
const MOST_PAIRS: usize = 5_000_000;

/// What a user asks of `inspect`, and what it is to go by.
#[derive(Default)]
pub struct Inspection {
    /// With one, only the chain that it leads to is described.
    pub entry: Option<FunctionIndex>,
    pub overrides: Overrides,
    pub prototypes: Prototypes,
    pub costs: Costs,
    pub known: KnownFindings,
    pub denials: Vec<Denial>,
}

impl Inspection {
    /// The findings of a chain that a kernel has loaded, as its result keeps them. One that is too large has no list.
    pub fn of_loaded(analysis: &Analysis, entry: FunctionIndex) -> Option<Vec<StoredFinding>> {
        // Its programs have one type and one hook, whatever their sections say.
        let overrides = Overrides { types: true, hooks: true };
        let description =
            Inspection { entry: Some(entry), overrides, ..Inspection::default() }.describe(analysis).ok()?;
        let stored = |group: &Group| StoredFinding {
            code: group.first().code.to_string(),
            severity: group.first().severity.to_string(),
            message: group.placed_message(),
            remedy: group.first().remedy.to_owned(),
        };
        Some(Group::all(description.findings.iter().filter(|finding| finding.matters())).iter().map(stored).collect())
    }

    pub fn describe(&self, analysis: &Analysis) -> Result<Description> {
        let (object, graph) = (&analysis.object, &analysis.graph);
        ensure!(
            graph.pairs() <= MOST_PAIRS,
            "more than the limit of {MOST_PAIRS} pairs of its programs can hop to one another; inspect it in parts"
        );
        let starts: Vec<FunctionIndex> = match self.entry {
            Some(entry) => vec![entry],
            None => graph.roots.iter().copied().chain(object.programs()).collect(),
        };
        let (programs, functions): (BTreeSet<_>, BTreeSet<_>) = match self.entry {
            Some(entry) => {
                let functions: BTreeSet<_> =
                    graph.reachable(entry).into_iter().flat_map(|at| object.with_callees(at)).collect();
                (functions.iter().copied().filter(|at| object.function(*at).is_program).collect(), functions)
            }
            None => (object.programs().collect(), object.function_indexes().collect()),
        };
        self.denials.iter().try_for_each(|denial| denial.check(analysis, &functions))?;

        let (path, mut findings) = LongestPath::with_findings(analysis, &starts);
        findings.extend(self.findings(analysis, &path));
        finding::rank(&mut findings);
        if self.entry.is_some() {
            findings.retain(|finding| finding.concerns.iter().any(|function| programs.contains(function)));
        }
        self.known.mark(&mut findings);
        for finding in findings.iter_mut().filter(|finding| !finding.known) {
            finding.denied = self.denials.iter().any(|denial| denial.covers(finding, object));
        }
        Ok(Description::new(analysis, self.entry, &programs, &path, findings))
    }

    fn findings(&self, analysis: &Analysis, path: &LongestPath) -> Vec<Finding> {
        // Where the graph ends at a site, that site is one more hop.
        let length = path.hops() + usize::from(path.gap == Some(Gap::UnknownTargets));
        let prices = self.costs.at_length(length.max(1) as u64);
        let judge = Judge { analysis, overrides: self.overrides, prototypes: &self.prototypes };
        let mut findings = [
            judge.findings(&analysis.object.programs().collect()),
            refusals::findings(analysis),
            slots::findings(analysis),
            advice::findings(analysis, &prices),
        ]
        .concat();
        findings.retain(|finding| {
            finding.refused_by.is_none_or(|kernels| kernels.include_any_from(analysis.oldest_kernel))
        });
        findings
    }
}
