//! What `net` attaches: built-in chains or a wrapped object, and the hook that they hang on.

use anyhow::{Context, Result};

use crate::bpf::prog_type::BpfProgType;
use crate::kernel::libbpf::LoadedObject;
use crate::kernel::link::Link;
use crate::kernel::load::LoadedChain;
use crate::kernel::program::Program;
use crate::kernel::veth::Pair;
use crate::model::{Hops, LoadIndex};
use crate::target::built_in::BuiltInChains;
use crate::target::user_chain::UserChain;
use crate::workload::spec::ChainSpec;

pub enum Rig<'a> {
    Chains(BuiltInChains),
    /// One row, whose lengths are the wrapper's two entries.
    Object {
        pipeline: &'a UserChain,
        spec: ChainSpec,
        loads: Vec<(LoadedChain, LoadedObject)>,
    },
}

impl Rig<'_> {
    pub fn add_load(&mut self) -> Result<()> {
        match self {
            Rig::Chains(variants) => variants.add_load(),
            Rig::Object { pipeline, spec, loads } => pipeline.wrapped(spec).map(|load| loads.push(load)),
        }
    }

    pub fn entry(&self, load: LoadIndex, row: usize, hops: Hops) -> Result<&Program> {
        match self {
            Rig::Chains(variants) => Ok(variants.runnable[row].enter(load, hops)?.0),
            Rig::Object { spec, loads, .. } => loads[load.0].0.enter(&spec.entries[&hops]),
        }
    }
}

/// The receiving end's hook. Programs are swapped on it with no gap.
pub struct Attachment<'a> {
    pair: &'a Pair,
    /// None on clsact.
    link: Option<Link>,
    pub name: &'static str,
}

impl<'a> Attachment<'a> {
    pub fn new(pair: &'a Pair, prog_type: BpfProgType, first: &Program, tcx: bool) -> Result<Attachment<'a>> {
        let (link, name) = if prog_type == BpfProgType::XDP {
            (
                Some(
                    pair.receiver
                        .within(|| Link::xdp(first, pair.interface))
                        .context("cannot attach XDP by a link, which takes Linux 5.9")?,
                ),
                "xdp-generic",
            )
        } else {
            tcx.then(|| pair.receiver.within(|| Link::tcx(first, pair.interface)).ok())
                .flatten()
                .map_or((None, "clsact"), |link| (Some(link), "tcx"))
        };
        let attachment = Attachment { pair, link, name };
        attachment.set(first).map(|()| attachment)
    }

    pub fn set(&self, program: &Program) -> Result<()> {
        match &self.link {
            Some(link) => link.update(program).context("cannot swap the attached program"),
            None => self
                .pair
                .set_classifier(program)
                .context("cannot attach to clsact, which takes the sch_ingress and cls_bpf modules"),
        }
    }
}
