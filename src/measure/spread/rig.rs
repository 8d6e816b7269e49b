//! The programs behind `spread`: each workload with and without the instrument, and a baseline likewise.

use anyhow::{Result, ensure};

use crate::bpf::prog_type::BpfProgType;
use crate::kernel::libbpf::LoadedObject;
use crate::kernel::load::LoadedChain;
use crate::kernel::map::Map;
use crate::kernel::program::{Program, TestInput};
use crate::measure::stopwatch::{default_input, idle_program};
use crate::model::{Form, Frame, Hops, Kind, LoadIndex, Param, WarningCode};
use crate::results::{Params, ResultFile};
use crate::target::built_in::BuiltInChains;
use crate::target::paths::Exploration;
use crate::target::user_chain::UserChain;
use crate::workload::chain::{Chain, HARNESS, Shortcut};
use crate::workload::harness::Timestamps;
use crate::workload::spec::ChainSpec;
use crate::workload::wrapper;

/// The row whose instrumented and plain programs differ by just the instrument.
pub const BASELINE: usize = 0;

pub trait Rig {
    /// The parameters and the form of each row after the baseline.
    fn workloads(&self) -> Vec<(Params, Option<Form>)>;
    /// The inputs, with their shares of the runs.
    fn inputs(&self) -> Vec<(TestInput, f64)>;
    fn add_load(&mut self) -> Result<()>;
    /// The program that writes timestamps, and its ring.
    fn instrumented(&self, load: LoadIndex, row: usize) -> Result<(&Program, &Map)>;
    fn plain(&self, load: LoadIndex, row: usize) -> Result<&Program>;
    fn check_return(&self, row: usize, returned: u32) -> Result<()>;
    fn record(&self, result: &mut ResultFile);
}

pub struct BuiltIn {
    pub kinds: Vec<Kind>,
    pub lengths: Vec<Hops>,
    pub prog_type: BpfProgType,
    pub frame: Frame,
    pub shortcut: Option<Shortcut>,
}

pub struct ChainRig<'a> {
    options: &'a BuiltIn,
    /// The baseline's, then the workloads'; each with the instrument and without.
    variants: [[BuiltInChains; 2]; 2],
}

impl ChainRig<'_> {
    pub fn new(options: &BuiltIn) -> Result<ChainRig<'_>> {
        let BuiltIn { kinds, lengths, prog_type, frame, shortcut } = options;
        if let Some(shortcut) = shortcut {
            ensure!(
                lengths.iter().all(|hops| *hops > shortcut.hops),
                "--short-hops must be below every length of --hops"
            );
            ensure!(
                !kinds.contains(&Kind::Mixed),
                "`mixed` chooses between two paths already, so it takes no --long-share"
            );
        }
        let pair = |kinds: &[Kind], lengths: &[Hops], frame: Frame, shortcut| -> Result<[BuiltInChains; 2]> {
            let chain = |kind| Chain { shortcut, ..Chain::new(kind, *prog_type, frame) };
            let timed = BuiltInChains::probe(kinds, frame, |kind| {
                Chain { harness: Some(&Timestamps), ..chain(kind) }.spec(lengths)
            })?;
            let kinds: Vec<Kind> = timed.runnable.iter().map(|variant| variant.kind).collect();
            Ok([timed, BuiltInChains::probe(&kinds, frame, |kind| chain(kind).spec(lengths))?])
        };
        Ok(ChainRig {
            options,
            variants: [
                pair(&[Kind::Direct], &[Hops::ZERO], Frame::default(), None)?,
                pair(kinds, lengths, *frame, *shortcut)?,
            ],
        })
    }

    /// A row's variants, its place among them, and its length.
    fn locate(&self, row: usize) -> (&[BuiltInChains; 2], usize, Hops) {
        let lengths = &self.options.lengths;
        row.checked_sub(1).map_or((&self.variants[0], 0, Hops::ZERO), |own| {
            (&self.variants[1], own / lengths.len(), lengths[own % lengths.len()])
        })
    }
}

impl Rig for ChainRig<'_> {
    fn workloads(&self) -> Vec<(Params, Option<Form>)> {
        let BuiltIn { lengths, prog_type, frame, shortcut, .. } = self.options;
        let mixed = |params: Params| {
            shortcut.iter().fold(params, |params, cut| {
                params.with(Param::ShortHops, cut.hops.get()).with(Param::LongShare, cut.long_share.0.to_string())
            })
        };
        let variants = self.variants[1][0].runnable.iter();
        variants
            .flat_map(|variant| {
                lengths.iter().map(|hops| {
                    (
                        mixed(Params::of_chain(variant.kind, *prog_type, *frame).with(Param::Hops, hops.get())),
                        variant.proof.form,
                    )
                })
            })
            .collect()
    }

    fn inputs(&self) -> Vec<(TestInput, f64)> {
        vec![(default_input(), 1.0)]
    }

    fn add_load(&mut self) -> Result<()> {
        self.variants.iter_mut().flatten().try_for_each(BuiltInChains::add_load)
    }

    fn instrumented(&self, load: LoadIndex, row: usize) -> Result<(&Program, &Map)> {
        let ([timed, _], place, hops) = self.locate(row);
        Ok((timed.runnable[place].enter(load, hops)?.0, timed.runnable[place].load(load).map(HARNESS)))
    }

    fn plain(&self, load: LoadIndex, row: usize) -> Result<&Program> {
        let ([_, plain], place, hops) = self.locate(row);
        Ok(plain.runnable[place].enter(load, hops)?.0)
    }

    fn check_return(&self, row: usize, returned: u32) -> Result<()> {
        let ([timed, _], place, hops) = self.locate(row);
        timed.runnable[place].check_return(hops, returned)
    }

    fn record(&self, result: &mut ResultFile) {
        self.variants[1][0].record(result, "every batch returned the value that only a complete run returns");
    }
}

pub struct ObjectRig<'a> {
    pipeline: &'a UserChain,
    found: Exploration,
    spec: ChainSpec,
    idle: Vec<Program>,
    loads: Vec<(LoadedChain, LoadedObject)>,
}

impl ObjectRig<'_> {
    pub fn new(pipeline: &UserChain) -> Result<ObjectRig<'_>> {
        let found = pipeline.explore()?;
        found.check_room_for_wrapper()?;
        ensure!(
            !found.strays,
            "this chain changes its packet so that later runs take another path, and single runs can be timed only back to back; `tailcost profile` gives its mean"
        );
        let spec = wrapper::spec(pipeline.prog_type(), &Timestamps);
        Ok(ObjectRig { pipeline, found, spec, idle: Vec::new(), loads: Vec::new() })
    }
}

impl Rig for ObjectRig<'_> {
    fn workloads(&self) -> Vec<(Params, Option<Form>)> {
        vec![(self.pipeline.params(), None)]
    }

    fn inputs(&self) -> Vec<(TestInput, f64)> {
        self.found.cases.iter().map(|case| (case.input.clone(), case.weight)).collect()
    }

    fn add_load(&mut self) -> Result<()> {
        self.idle.push(idle_program(self.pipeline.prog_type(), 0, 0)?);
        self.loads.push(self.pipeline.wrapped(&self.spec)?);
        Ok(())
    }

    fn instrumented(&self, load: LoadIndex, row: usize) -> Result<(&Program, &Map)> {
        let wrapper = &self.loads[load.0].0;
        Ok((
            wrapper.enter(&self.spec.entries[if row == BASELINE { &wrapper::BASELINE } else { &wrapper::WRAPPED }])?,
            wrapper.map(HARNESS),
        ))
    }

    fn plain(&self, load: LoadIndex, row: usize) -> Result<&Program> {
        Ok(if row == BASELINE { &self.idle[load.0] } else { self.loads[load.0].1.entry() })
    }

    fn check_return(&self, row: usize, returned: u32) -> Result<()> {
        ensure!(returned != wrapper::MISSED, "no figure: the wrapper's tail call fell through");
        if row == BASELINE { Ok(()) } else { self.pipeline.check_still_on_path(&self.found, returned) }
    }

    fn record(&self, result: &mut ResultFile) {
        self.pipeline.record(&self.found, result);
        // Showing the paths apart is what this benchmark is for.
        result.warnings.retain(|warning| warning.code != "path-varies");
        if self.found.changes_packet {
            result.warn(
                WarningCode::PacketReused,
                "the chain changes its packet, and later runs saw the changed one; their path was the same",
            );
        }
    }
}
