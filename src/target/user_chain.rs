//! A user's chain with its packets. `profile`, `spread` and `net` all start here.

use anyhow::{Context, Result};

use super::context;
use super::packets::{ETHERNET_HEADER, Packets};
use super::setup::Setup;
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::libbpf::LoadedObject;
use crate::kernel::load::LoadedChain;
use crate::kernel::program::TestInput;
use crate::model::Param;
use crate::results::Params;
use crate::util::digest::digest;
use crate::workload::spec::{ChainSpec, JUMPS};
use crate::workload::wrapper;

pub struct UserChain {
    pub recipe: Setup,
    pub packets: Packets,
    pub context: Vec<String>,
    /// Give a socket filter the frame as it is.
    pub bare_frames: bool,
    pub expected_return: Option<u32>,
}

impl UserChain {
    pub fn prog_type(&self) -> BpfProgType {
        self.recipe.prog_type
    }

    /// What identifies this workload. The object's own hash is left out, so that two builds can be compared.
    pub fn params(&self) -> Params {
        let recipe = &self.recipe;
        let globals = recipe.globals.iter().map(|(variable, value)| format!("{}={value:?}", variable.name));
        let entries = recipe
            .entries
            .iter()
            .map(|(map, key, value)| format!("{}:{key:?}={value:?}", recipe.object().maps[map.0].name));
        let setup: Vec<String> = globals
            .chain(entries)
            .chain(self.context.iter().cloned())
            .chain(self.bare_frames.then(|| "bare".to_owned()))
            .collect();
        let params = Params::default()
            .with(Param::Kind, "object")
            .with(Param::Entry, recipe.name(recipe.entry))
            .with(Param::ProgType, self.prog_type().to_string());
        params
            .with(Param::Packet, self.packets.digest())
            .with(Param::Setup, if setup.is_empty() { "none".to_owned() } else { digest(setup)[..12].to_owned() })
    }

    pub fn input(&self, frame: &[u8]) -> Result<TestInput> {
        // A test run strips the Ethernet header from what a socket filter sees, and a packet socket does not.
        let doubled = self.prog_type() == BpfProgType::SOCKET && !self.bare_frames;
        let packet = [if doubled { &frame[..ETHERNET_HEADER] } else { &[] }, frame].concat();
        Ok(TestInput { context: context::build(self.prog_type(), &self.context, packet.len())?, packet })
    }

    /// A fresh load behind a fresh `workload::wrapper`.
    pub fn wrapped(&self, spec: &ChainSpec) -> Result<(LoadedChain, LoadedObject)> {
        let (wrapper, object) = (LoadedChain::new(spec)?, LoadedObject::new(&self.recipe)?);
        wrapper
            .map(JUMPS)
            .set_slot(wrapper::TARGET, object.entry())
            .context("the kernel does not let a plain program tail-call this entry; is it an xdp.frags one?")?;
        Ok((wrapper, object))
    }
}
