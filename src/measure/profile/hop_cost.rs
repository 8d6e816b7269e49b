//! What a user's hops themselves cost, estimated from built-in chains of the same form and frame.

use anyhow::Result;

use super::cell::{Cell, ProfileReadings};
use crate::bpf::prog_type::BpfProgType;
use crate::inspect::sites::{Site, targets};
use crate::jit;
use crate::measure::chain::batches::ChainBatches;
use crate::measure::engine::{Benchmark, Summary};
use crate::model::{Arch, Form, Frame, Hops, Kind, LoadIndex};
use crate::object::FunctionIndex;
use crate::target::built_in::ChainId;
use crate::target::exploration::Exploration;

/// A hop costs the same with any stack but none, so this size stands for all.
const SOME_STACK_BYTES: u32 = 64;

/// All that the cost of a hop depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct HopShape {
    kind: Kind,
    frame: Frame,
}

/// A built-in chain whose hops all have one shape.
struct Model {
    batches: ChainBatches,
    /// It is as long as the user's chain, since later hops cost more.
    chain: ChainId,
    /// How many of the user's hops in a run have this shape, on average.
    hops_per_run: f64,
}

#[derive(Default)]
pub struct HopModels(Vec<Model>);

/// Whether the JIT made a direct jump from one program to another. It cannot be told if the kernel hides its images.
fn is_compiled_direct(exploration: &Exploration, from: FunctionIndex, to: FunctionIndex) -> Result<Option<bool>> {
    let programs = &exploration.unchanged.programs;
    let (Some(caller), Some(target)) = (programs[&from].code()?, programs[&to].code()?) else { return Ok(None) };
    let Some(sites) = jit::sites(Arch::host(), &caller) else { return Ok(None) };
    let is_in_target = |address| target.iter().any(|function| function.range().contains(&address));
    Ok(Some(sites.iter().any(|site| site.target.is_some_and(is_in_target))))
}

fn shape_of_hop(exploration: &Exploration, from: FunctionIndex, to: FunctionIndex) -> Result<HopShape> {
    let analysis = &exploration.chain.setup.analysis;
    let makes_the_hop =
        |site: &&Site| site.programs.contains(&from) && targets(&analysis.object, &site.arguments).contains(&to);
    let sites: Vec<&Site> = analysis.sites.iter().filter(makes_the_hop).collect();
    let is_direct = match is_compiled_direct(exploration, from, to)? {
        Some(is_direct) => is_direct,
        None => sites.iter().any(|site| site.form == Form::Direct),
    };
    let is_in_subprog = !sites.is_empty() && sites.iter().all(|site| site.at.function != from);
    let kind = match (is_direct, is_in_subprog) {
        (false, _) => Kind::Indirect,
        (true, true) => Kind::Subprog,
        (true, false) => Kind::Direct,
    };
    let stack_bytes = if analysis.stack_bytes(from) > 0 { SOME_STACK_BYTES } else { 0 };
    let saved_regs = analysis.object.function(from).saved_regs();
    Ok(HopShape { kind, frame: Frame { stack_bytes, saved_regs, work: 0 } })
}

impl HopModels {
    /// Makes a model for each shape of hop on the chain's paths.
    pub fn of(exploration: &Exploration) -> Result<HopModels> {
        let mut shapes: Vec<(HopShape, f64)> = Vec::new();
        for taken in &exploration.paths {
            for hop in taken.path.programs.windows(2) {
                let shape = shape_of_hop(exploration, hop[0], hop[1])?;
                match shapes.iter_mut().find(|(known, _)| *known == shape) {
                    Some((_, hops_per_run)) => *hops_per_run += taken.weight,
                    None => shapes.push((shape, taken.weight)),
                }
            }
        }
        let hops = Hops::new(exploration.hops_per_run().round().clamp(1.0, Hops::LONG.get().into()) as u32)?;
        let mut models = Vec::new();
        for (HopShape { kind, frame }, hops_per_run) in shapes {
            // A hop is the same code in every program type, and tc is the quickest to switch between.
            let batches = ChainBatches::new(&[kind], &[hops], BpfProgType::TC, frame)?;
            models.push(Model { batches, chain: ChainId { kind, hops }, hops_per_run });
        }
        Ok(HopModels(models))
    }

    pub fn visits(&self) -> Vec<Vec<Cell>> {
        let mut visits = Vec::new();
        for (model, Model { batches, .. }) in self.0.iter().enumerate() {
            for chains in batches.visits() {
                visits.push(chains.into_iter().map(|chain| Cell::HopModel { model, chain }).collect());
            }
        }
        visits
    }

    pub fn add_load(&mut self) -> Result<()> {
        for model in &mut self.0 {
            model.batches.add_load()?;
        }
        Ok(())
    }

    pub fn batch(&mut self, load: LoadIndex, model: usize, chain: ChainId) -> Result<Option<f64>> {
        self.0[model].batches.batch(load, chain)
    }

    /// Gives an estimate of the hops' part of a run for each load. There are none if the chain takes no hop.
    pub fn per_run(&self, readings: &ProfileReadings) -> Vec<f64> {
        if self.0.is_empty() {
            return Vec::new();
        }
        readings.replicates(|load| {
            let mut total = 0.0;
            for (model, Model { chain, hops_per_run, .. }) in self.0.iter().enumerate() {
                let cost = |chain| readings.cost(load, Cell::HopModel { model, chain }, Summary::Typical);
                let per_hop = (cost(*chain)? - cost(chain.baseline())?) / f64::from(chain.hops.get());
                total += hops_per_run * per_hop;
            }
            Some(total)
        })
    }
}
