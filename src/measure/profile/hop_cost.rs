//! What a user's hops themselves cost, estimated from built-in chains of the same form and frame.

use anyhow::Result;

use super::build::Build;
use crate::bpf::prog_type::BpfProgType;
use crate::inspect::sites::targets;
use crate::jit;
use crate::measure::chain::Chains;
use crate::measure::engine::{Cell, Readings};
use crate::measure::stopwatch::TestRunner;
use crate::model::{Arch, Form, Frame, Hops, Kind, LoadIndex};
use crate::object::FunctionIndex;

/// Each model has two cells: no hops, and as many as the user's chain takes, since later hops cost more.
pub struct HopCosts {
    /// A chain, and how many hops like its own a run takes.
    models: Vec<(Chains, f64)>,
    stopwatch: Option<TestRunner>,
    first_cell: usize,
}

/// The built-in chain that is most like the hop from one program to another.
fn model(build: &Build, from: FunctionIndex, to: FunctionIndex) -> Result<(Kind, Frame)> {
    let (analysis, programs) = (&build.pipeline.recipe.analysis, &build.found.witness.programs);
    let leads_there = |site: &&crate::inspect::sites::Site| {
        site.programs.contains(&from) && targets(&analysis.object, &site.arguments).contains(&to)
    };
    let sites: Vec<_> = analysis.sites.iter().filter(leads_there).collect();
    let compiled = programs[&from].code()?.and_then(|code| jit::sites(Arch::host(), &code)).zip(programs[&to].code()?);
    let direct = match compiled {
        Some((compiled, target)) => compiled
            .iter()
            .filter_map(|site| site.target)
            .any(|address| target.iter().any(|code| code.range().contains(&address))),
        None => sites.iter().any(|site| site.form == Form::Direct),
    };
    let nested = !sites.is_empty() && sites.iter().all(|site| site.at.function != from);
    let kind = [Kind::Indirect, if nested { Kind::Subprog } else { Kind::Direct }][usize::from(direct)];
    // A hop costs the same with any stack but none.
    let stack_bytes = if analysis.stack_bytes(from) > 0 { 64 } else { 0 };
    Ok((kind, Frame { stack_bytes, saved_regs: analysis.object.function(from).saved_regs(), work: 0 }))
}

impl HopCosts {
    pub fn new(build: Option<&Build>, first_cell: usize) -> Result<HopCosts> {
        let mut costs = HopCosts { models: Vec::new(), stopwatch: None, first_cell };
        let Some(build) = build.filter(|build| build.hops_per_run() > 0.0) else { return Ok(costs) };
        let mut counts: Vec<((Kind, Frame), f64)> = Vec::new();
        for (hop, weight) in
            build.found.paths.iter().flat_map(|(path, weight)| path.programs.windows(2).map(move |hop| (hop, weight)))
        {
            let model = model(build, hop[0], hop[1])?;
            match counts.iter_mut().find(|(known, _)| *known == model) {
                Some((_, count)) => *count += weight,
                None => counts.push((model, *weight)),
            }
        }
        let length = Hops::new((build.hops_per_run().round() as u32).clamp(1, Hops::LONG.get()))?;
        // A hop is the same code in every program type, and tc is the quickest to switch between.
        let stopwatch = TestRunner::new(BpfProgType::TC)?;
        for ((kind, frame), count) in counts {
            costs.models.push((Chains::probe(&[kind], &[length], BpfProgType::TC, frame, &stopwatch)?, count));
        }
        Ok(HopCosts { stopwatch: Some(stopwatch), ..costs })
    }

    pub fn visits(&self) -> impl Iterator<Item = Vec<Cell>> {
        (0..2 * self.models.len()).map(|own| vec![Cell(self.first_cell + own)])
    }

    pub fn add_load(&mut self) -> Result<()> {
        self.models.iter_mut().try_for_each(|(chains, _)| chains.variants.add_load())
    }

    pub fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<f64>> {
        let (own, stopwatch) =
            (cell.0 - self.first_cell, self.stopwatch.as_mut().expect("with models there is a stopwatch"));
        self.models[own / 2].0.batch(stopwatch, load, Cell(own % 2))
    }

    /// One estimate for each load; none if the chain takes no hop.
    pub fn per_run(&self, readings: &Readings) -> Vec<f64> {
        let of_model = |load, (nth, (chains, count)): (usize, &(Chains, f64))| {
            let at = |own| readings.quiet(load, Cell(self.first_cell + 2 * nth + own));
            Some(count * (at(1)? - at(0)?) / f64::from(chains.grid.lengths[1].get()))
        };
        readings.replicates(|load| {
            self.models
                .iter()
                .enumerate()
                .map(|model| of_model(load, model))
                .sum::<Option<f64>>()
                .filter(|_| !self.models.is_empty())
        })
    }
}
