//! The users' chains that a set of results has, each of which gets a part of the page.

use super::chart::Chart;
use super::names::{Named, joined};
use super::words::Workloads;
use crate::model::{Metric, Param, Target, Unit};
use crate::output::tune;
use crate::results::{Params, ResultFile, TriedRewrite};

/// One scenario of one result.
pub struct Chain {
    /// What tells it from the other chains of the report.
    pub name: String,
    pub params: Params,
    pub result: ResultFile,
    /// What `tune` made of it, in this result or in another of the same chain.
    pub tuned: Option<ResultFile>,
}

impl Chain {
    pub fn all(results: &[Named]) -> Vec<Chain> {
        let mut found: Vec<(&Named, Chain)> = Vec::new();
        for named in results {
            for (_, result) in named.result.parts() {
                let mut figures = result.measurements.iter().filter(|figure| figure.params.target() != Target::BuiltIn);
                let Some(params) = figures.next().map(|figure| figure.params.without(Param::Program)) else { continue };
                let tuned = result.tuning.is_some().then(|| result.clone());
                found.push((named, Chain { name: String::new(), params, result, tuned }));
            }
        }
        join_tunings(&mut found);
        let of_chains = results.iter().filter(|named| found.iter().any(|(own, _)| std::ptr::eq(*own, *named)));
        let renamed = Named::among(of_chains.map(|named| named.result));
        let workloads = Workloads::among(found.iter().map(|(_, chain)| &chain.params));
        let named = |(own, chain): (&Named, Chain)| {
            let own = renamed.iter().find(|named| std::ptr::eq(named.result, own.result));
            Chain { name: joined([workloads.name(&chain.params), own.map(Named::name).unwrap_or_default()]), ..chain }
        };
        found.into_iter().map(named).collect()
    }

    pub fn entry(&self) -> String {
        self.params.get(Param::Entry).unwrap_or_default()
    }

    /// The word for one pass through it.
    pub fn run(&self) -> &'static str {
        if self.result.is_of_events() { "event" } else { "run" }
    }

    fn is_same_as(&self, other: &Chain) -> bool {
        let subject = |chain: &Chain| {
            let (result, machine) = (&chain.result, &chain.result.environment);
            let facts = [&machine.kernel, &machine.cpu, &machine.spectre_v2, machine.clock_name()].map(str::to_owned);
            (chain.params.clone(), result.object_digest().map(str::to_owned), facts)
        };
        subject(self) == subject(other)
    }

    pub fn shares(&self) -> Chart {
        let shares = self.result.figures(Metric::Share);
        let parts = shares.map(|share| (share.params.get(Param::Program).unwrap_or_default(), share.estimate()));
        Chart::of_parts(&format!("Where the time of {} goes", self.entry()), &Unit::Percent, parts)
    }

    /// What each of `tune`'s rewrites saves.
    pub fn gains(&self) -> Chart {
        let mut bars = Vec::new();
        if let Some(tuned) = &self.tuned {
            let bar = |rewrite: &TriedRewrite| {
                Some((tune::label_with_site(rewrite), tuned.figure_of(rewrite, Metric::Saving)?.estimate()))
            };
            bars.extend(tuned.tuning.iter().flat_map(|tuning| &tuning.rewrites).filter_map(bar));
        }
        Chart::of_parts("What each rewrite saves of a run", &self.result.environment.clock.unit(), bars)
    }
}

/// A profile and a tuning of one chain on one machine make one account of it.
fn join_tunings(chains: &mut Vec<(&Named, Chain)>) {
    for at in (0..chains.len()).rev() {
        let is_its_profile = |(_, other): &(&Named, Chain)| other.tuned.is_none() && other.is_same_as(&chains[at].1);
        if chains[at].1.result.tuning.is_some()
            && let Some(profile) = chains.iter().position(is_its_profile)
        {
            chains[profile].1.tuned = chains[at].1.tuned.take();
            chains.remove(at);
        }
    }
}
