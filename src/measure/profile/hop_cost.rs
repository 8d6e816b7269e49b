//! What a user's hops themselves cost, estimated from chains that have the shape of their paths and do nothing else.

use anyhow::{Context, Result, ensure};

use super::cell::{Cell, ProfileReadings};
use crate::bpf::prog_type::BpfProgType;
use crate::inspect::sites::{Site, targets};
use crate::kernel::loaded_chain::LoadedChain;
use crate::kernel::program::Program;
use crate::measure::driver::test_run::{TestRunner, unless_signalled};
use crate::measure::engine::Summary;
use crate::model::{Clock, Form, Frame, LoadIndex};
use crate::stats;
use crate::target::exploration::Exploration;
use crate::target::hop_forms::Jumps;
use crate::target::idle::{default_input, idle_program};
use crate::target::path::{Hop, Path};
use crate::util::text::distinct;
use crate::workload::path_model::{self, COMPLETE, ModelHop, ModelProgram};
use crate::workload::spec::{ChainSpec, ProgramIndex};

/// A hop costs the same with any stack but none, so this size stands for all.
const SOME_STACK_BYTES: u32 = 64;
/// The paths that make the most hops get a model each. The hops of the others are taken to cost the same on average.
const MOST_MODELS: usize = 4;
/// A batch of a model has this many runs.
const REPEATS: u32 = 256;
/// A timer tick lands in at most one of two counts in a row, so the median of three is exact.
const COUNTS: usize = 3;

struct Model {
    hops: Vec<Hop>,
    spec: ChainSpec,
    loads: Vec<LoadedChain>,
}

pub struct HopModels {
    runner: TestRunner,
    models: Vec<Model>,
    /// The baseline, for each load.
    idle: Vec<Program>,
}

fn is_direct(exploration: &Exploration, hop: &Hop) -> Result<bool> {
    let analysis = &exploration.chain.setup.analysis;
    let is_direct_site = |site: &Site| {
        site.form == Form::Direct
            && site.programs.contains(&hop.from)
            && targets(&analysis.object, &site.arguments).contains(&hop.to)
    };
    let jumps = Jumps::between(&exploration.unchanged, hop.from, hop.to)?;
    Ok(jumps.map_or_else(|| analysis.sites.iter().any(is_direct_site), |jumps| jumps.has_direct))
}

fn model_of(exploration: &Exploration, path: &Path) -> Result<ChainSpec> {
    let analysis = &exploration.chain.setup.analysis;
    let programs = distinct(path.programs());
    let place_of = |program| programs.iter().position(|known| *known == program).expect("it is on the path");
    let frame_of = |program| Frame {
        stack_bytes: if analysis.stack_bytes(program) > 0 { SOME_STACK_BYTES } else { 0 },
        saved_regs: analysis.object.function(program).saved_regs(),
        work: 0,
    };
    let mut model: Vec<_> =
        programs.iter().map(|program| ModelProgram { frame: frame_of(*program), visits: Vec::new() }).collect();
    for (visit, program) in path.programs().enumerate() {
        let mut hops = Vec::new();
        for hop in path.hops.iter().filter(|hop| hop.from_visit == visit) {
            let to = ProgramIndex(place_of(hop.to));
            hops.push(ModelHop { to, is_direct: is_direct(exploration, hop)?, returns: hop.returns });
        }
        model[place_of(program)].visits.push(hops);
    }
    Ok(path_model::spec(&model))
}

impl HopModels {
    pub fn none() -> Result<HopModels> {
        Ok(HopModels { runner: TestRunner::new(BpfProgType::TC)?, models: Vec::new(), idle: Vec::new() })
    }

    /// Models the chain's present paths, in place of any earlier ones.
    pub fn model(&mut self, exploration: &Exploration) -> Result<()> {
        let mut paths = exploration.paths();
        paths.sort_by(|a, b| (b.2 * b.1.hops.len() as f64).total_cmp(&(a.2 * a.1.hops.len() as f64)));
        let mut models: Vec<Model> = Vec::new();
        for (_, path, _) in paths {
            if !path.hops.is_empty() && models.len() < MOST_MODELS && models.iter().all(|model| model.hops != path.hops)
            {
                models.push(Model { hops: path.hops.clone(), spec: model_of(exploration, path)?, loads: Vec::new() });
            }
        }
        self.models = models;
        self.idle.clear();
        Ok(())
    }

    pub fn visits(&self) -> Vec<Vec<Cell>> {
        let baseline = (!self.models.is_empty()).then_some(Cell::HopModel(None));
        (0..self.models.len()).map(|model| Cell::HopModel(Some(model))).chain(baseline).map(|cell| vec![cell]).collect()
    }

    /// The descriptors that are open only while a model is loaded.
    pub fn descriptors_to_load(&self) -> usize {
        self.models.iter().map(|model| model.spec.programs.len()).max().unwrap_or(0)
    }

    pub fn add_load(&mut self) -> Result<()> {
        for model in &mut self.models {
            let load = LoadedChain::new(&model.spec).context("cannot load a model of the chain's hops")?;
            load.check_slots(&model.spec)?;
            model.loads.push(load);
        }
        if !self.models.is_empty() {
            self.idle.push(idle_program(BpfProgType::TC)?);
        }
        Ok(())
    }

    pub fn batch(&mut self, load: LoadIndex, model: Option<usize>) -> Result<Option<f64>> {
        let (program, expected) = match model.map(|model| &self.models[model]) {
            Some(Model { spec, loads, .. }) => (loads[load.0].enter(&spec.entries[&path_model::ENTRY])?, COMPLETE),
            None => (&self.idle[load.0], 0),
        };
        let (input, is_counted) = (default_input(), self.runner.clock == Clock::Instructions);
        let mut costs = Vec::new();
        for _ in 0..if is_counted { COUNTS } else { 1 } {
            let timing = if is_counted {
                self.runner.count(program, &input)
            } else {
                self.runner.batch(program, &input, REPEATS)
            };
            let Some(timing) = unless_signalled(timing)? else { return Ok(None) };
            ensure!(timing.returned == expected, "a model of the chain's hops stopped short");
            costs.push(timing.cost);
        }
        Ok(Some(stats::median(&costs)))
    }

    /// An estimate of the hops' part of a run in one load. There is none if the chain takes no hop.
    pub fn per_run<'a>(
        &'a self,
        readings: &'a ProfileReadings,
        exploration: &Exploration,
    ) -> impl Fn(LoadIndex) -> Option<f64> + use<'a> {
        let paths = exploration.paths();
        let share_of = |model: &Model| paths.iter().filter(|path| path.1.hops == model.hops).map(|path| path.2).sum();
        let shares: Vec<f64> = self.models.iter().map(share_of).collect();
        let modelled: f64 = self.models.iter().zip(&shares).map(|(model, share)| share * model.hops.len() as f64).sum();
        let to_all_hops = exploration.hops_per_run() / modelled;
        move |load| {
            let cost = |model| readings.cost(load, Cell::HopModel(model), Summary::Typical);
            let mut total = 0.0;
            for (model, share) in shares.iter().enumerate() {
                total += share * (cost(Some(model))? - cost(None)?);
            }
            (modelled > 0.0).then_some(total * to_all_hops)
        }
    }
}
