//! The samples of a chain that we loaded, whose files and paths are known.

use std::collections::BTreeMap;

use anyhow::Result;

use super::collector::Collector;
use super::naming;
use super::tally::{Tally, sampled_part};
use crate::kernel::program::Program;
use crate::measure::engine::FEWEST_LOADS;
use crate::model::{MapId, Metric, Percent, ProgramId};
use crate::object::FunctionIndex;
use crate::object::inlining::Inlining;
use crate::results::{Measurement, MeasurementBuilder, ResultFile, Stacks};
use crate::stats::Estimate;
use crate::target::loader::LoadedObject;
use crate::target::path::Path;
use crate::target::setup::Setup;
use crate::target::symbols::{ProgramCode, Routes, SampledStack, Subject};
use crate::util::text::distinct;

/// One build, with its loads, which must still be in the kernel, and the paths that it was proven to take.
pub struct Ran<'a> {
    pub setup: &'a Setup,
    pub loads: &'a [LoadedObject],
    pub paths: Vec<&'a Path>,
}

/// Several loads of one build, and the samples of them.
#[derive(Clone)]
pub struct LoadedChain {
    programs: BTreeMap<ProgramId, FunctionIndex>,
    pub tallies: Vec<Tally>,
}

impl LoadedChain {
    /// Makes the loads known to the collector. There is none if the kernel does not show where they are.
    pub fn new(loads: &[LoadedObject], replicates: usize, collector: &mut Collector) -> Result<Option<LoadedChain>> {
        let mut programs = BTreeMap::new();
        for (index, program) in loads.iter().flat_map(|load| &load.programs) {
            let (id, code) = (program.info()?.id, program.code_ranges()?);
            if code.is_empty() {
                return Ok(None);
            }
            collector.addresses.add(id, &code);
            programs.insert(id, *index);
        }
        Ok(Some(LoadedChain { programs, tallies: vec![Tally::default(); replicates] }))
    }

    /// Adds those of a tally's samples that are of this build.
    pub fn add(&mut self, replicate: usize, tally: &Tally) {
        let mut own = tally.clone();
        own.stacks.retain(|stack, _| self.programs.contains_key(&stack.program));
        self.tallies[replicate].absorb(own);
    }

    pub fn samples(&self) -> f64 {
        self.tallies.iter().map(Tally::in_chain).sum()
    }

    /// Whether it has this many samples, in enough replicates for an interval.
    pub fn has_samples(&self, fewest: f64) -> bool {
        self.samples() >= fewest && self.tallies.iter().filter(|tally| tally.in_chain() > 0.0).count() >= FEWEST_LOADS
    }

    /// The programs that samples fell in.
    pub fn sampled(&self) -> Vec<FunctionIndex> {
        distinct(self.tallies.iter().flat_map(Tally::programs).map(|id| self.programs[&id]))
    }

    /// The chain's cost is less an empty program's, which the kernel enters in the same way. So the samples on the way into
    /// the entry are left out, unless hops lead there too, or there are no others.
    fn less_way_in(&self, &Ran { setup, loads, ref paths }: &Ran) -> Result<LoadedChain> {
        let mut own = self.clone();
        if paths.iter().flat_map(|path| &path.hops).all(|hop| hop.to != setup.entry) {
            for entry in loads.iter().map(LoadedObject::entry) {
                let (id, code) = (entry.info()?.id, ProgramCode::read(entry)?);
                let is_way_in = |stack: &SampledStack| {
                    stack.program == id && stack.addresses.last().is_some_and(|address| code.is_way_in(*address))
                };
                own.tallies.iter_mut().for_each(|tally| tally.stacks.retain(|stack, _| !is_way_in(stack)));
            }
        }
        Ok(if own.samples() > 0.0 { own } else { self.clone() })
    }

    /// Each program's share, and its part of `total`.
    fn figures(
        &self,
        &Ran { setup, ref paths, .. }: &Ran,
        total: Estimate,
        builder: &MeasurementBuilder,
    ) -> Vec<Measurement> {
        let mut figures = Vec::new();
        for program in distinct(paths.iter().flat_map(|path| path.programs()).chain(self.sampled())) {
            let name = setup.name(program);
            let share = Tally::share(&self.tallies, |id| self.programs[&id] == program);
            let time = sampled_part(builder, Metric::SelfTime, name, &share, total.value.max(0.0) / 100.0);
            let error = Percent(share.estimate.value).fraction() * total.half_width().unwrap_or(0.0);
            figures.extend([sampled_part(builder, Metric::Share, name, &share, 1.0), time.with_shared_error(error)]);
        }
        figures
    }

    /// Adds its stacks to a result and, for the first build, its programs' figures unless those have been counted. `cost`
    /// names the result's figure of a whole run, whose interval must be final. `in_chain` gives the chain's part of that.
    pub fn record(
        &self,
        ran: &Ran,
        cost: Metric,
        in_chain: impl Fn(Estimate) -> Estimate,
        collector: &Collector,
        builder: &MeasurementBuilder,
        result: &mut ResultFile,
    ) -> Result<()> {
        let Some(figure) = result.figures(cost).next() else { return Ok(()) };
        let total = in_chain(figure.estimate());
        let own = self.less_way_in(ran)?;
        let stacks = own.stacks(ran, collector)?.map(|stacks| stacks.with_total(total, figure.unit.clone()));
        match &mut result.vs {
            Some(other) if cost == Metric::VsPerRun => other.stacks = stacks,
            _ => result.stacks = stacks,
        }
        if result.figures(Metric::Share).next().is_none() {
            result.add_finished(own.figures(ran, total, builder));
        }
        Ok(())
    }

    fn stacks(&self, &Ran { setup, loads, ref paths }: &Ran, collector: &Collector) -> Result<Option<Stacks>> {
        let hops = || paths.iter().flat_map(|path| &path.hops);
        let routes = Routes::new(setup.name(setup.entry), hops().map(|hop| (setup.name(hop.from), setup.name(hop.to))));
        let inlining: Vec<Option<Inlining>> = setup.files.iter().map(|file| Inlining::of(&file.bytes)).collect();
        let map_names: BTreeMap<MapId, String> = loads.iter().flat_map(LoadedObject::map_names).collect();
        let mut programs = BTreeMap::<ProgramId, &Program>::new();
        for program in loads.iter().flat_map(|load| load.programs.values()) {
            programs.insert(program.info()?.id, program);
        }
        naming::stacks(&self.tallies, collector, &routes, |id| {
            let index = self.programs[&id];
            Ok(Some(Subject {
                name: setup.name(index),
                code: ProgramCode::read(programs[&id])?,
                is_hop_target: hops().any(|hop| hop.to == index),
                inlining: inlining[setup.object().function(index).file.0].as_ref(),
                map_names: &map_names,
            }))
        })
    }
}
