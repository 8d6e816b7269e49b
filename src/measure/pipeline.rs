//! A user's chain with its packets. `profile`, `spread` and `net` all start here.

use anyhow::{Context, Result};

use crate::files;
use crate::kernel::load::Load;
use crate::kernel::object::LoadedObject;
use crate::kernel::program::Input;
use crate::object::recipe::Recipe;
use crate::packets::{ETHERNET_HEADER, Packets};
use crate::results::Params;
use crate::workload::blueprint::{Blueprint, JUMPS};
use crate::workload::kind::KernelType;
use crate::workload::{context, wrapper};

pub struct Pipeline {
    pub recipe: Recipe,
    pub packets: Packets,
    pub context: Vec<String>,
    /// Give a socket filter the frame as it is.
    pub bare_frames: bool,
    pub expected_return: Option<u32>,
}

impl Pipeline {
    pub fn prog_type(&self) -> KernelType {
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
            .with("kind", "object")
            .with("entry", recipe.name(recipe.entry))
            .with("prog_type", self.prog_type().to_string());
        params
            .with("packet", self.packets.digest())
            .with("setup", if setup.is_empty() { "none".to_owned() } else { files::digest(setup)[..12].to_owned() })
    }

    pub fn input(&self, frame: &[u8]) -> Result<Input> {
        // A test run strips the Ethernet header from what a socket filter sees, and a packet socket does not.
        let doubled = self.prog_type() == KernelType::SOCKET && !self.bare_frames;
        let packet = [if doubled { &frame[..ETHERNET_HEADER] } else { &[] }, frame].concat();
        Ok(Input { context: context::build(self.prog_type(), &self.context, packet.len())?, packet })
    }

    /// A fresh load behind a fresh `workload::wrapper`.
    pub fn wrapped(&self, plan: &Blueprint) -> Result<(Load, LoadedObject)> {
        let (wrapper, object) = (Load::new(plan)?, LoadedObject::new(&self.recipe)?);
        wrapper
            .map(JUMPS)
            .set_slot(wrapper::TARGET, object.entry())
            .context("the kernel does not let a plain program tail-call this entry; is it an xdp.frags one?")?;
        Ok((wrapper, object))
    }
}
