//! The flags that turn a user's object into something to run, for `profile`, `spread` and `net`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;

use super::target::{self, SlotArg};
use crate::bpf::prog_type::{BpfProgType, ProgType};
use crate::bpf::verdict;
use crate::object::elf;
use crate::target::context;
use crate::target::packets::Packets;
use crate::target::setup::Setup;
use crate::target::user_chain::UserChain;
use crate::workload::packet;

/// Each command that uses these has an argument named `object`.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Setting up an object")]
pub struct SetupArgs {
    /// The program to enter [default: the only one that no other leads to]
    #[arg(long, value_name = "NAME", requires = "object")]
    pub entry: Option<String>,
    /// Fill a slot, as the object's loader would
    #[arg(long, value_name = "MAP:INDEX=PROGRAM", requires = "object")]
    pub slot: Vec<SlotArg>,
    /// Set a global. A value is a number, an IP address or hex:BYTES
    #[arg(long, value_name = "NAME=VALUE", requires = "object")]
    set: Vec<String>,
    /// Set a map's entry
    #[arg(long, value_name = "MAP:KEY=VALUE", requires = "object")]
    map: Vec<String>,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "The object's input")]
pub struct InputArgs {
    /// Raw bytes, hex text, pcap or pcapng [default: a 64-byte UDP packet]
    #[arg(long, value_name = "FILE", requires = "object")]
    pub packet: Option<PathBuf>,
    /// Set fields of the context, such as mark=7,cb0=1; or all of it, as hex:BYTES
    #[arg(long, value_name = "FIELD=VALUE", value_delimiter = ',', requires = "object")]
    ctx: Vec<String>,
    /// Let a socket filter start after the Ethernet header, not at it as on a packet socket
    #[arg(long, requires = "object")]
    skip_link_header: bool,
    /// Fail unless the chain returns this, such as XDP_TX or 2
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true, requires = "object")]
    expect_return: Option<String>,
}

impl SetupArgs {
    pub fn pipeline(&self, path: &Path, prog_type: Option<ProgType>, input: &InputArgs) -> Result<UserChain> {
        let (mut object, file) = elf::read(path)?;
        target::fill_slots(&mut object, &self.slot)?;
        let mut recipe = Setup::new(object, file, self.entry.as_deref(), prog_type.map(BpfProgType::from))
            .with_context(|| path.display().to_string())?;
        self.set.iter().try_for_each(|setting| {
            recipe.set_global(setting).with_context(|| format!("--set {setting} in {}", path.display()))
        })?;
        self.map.iter().try_for_each(|setting| {
            recipe.set_entry(setting).with_context(|| format!("--map {setting} in {}", path.display()))
        })?;
        let socket = recipe.prog_type == BpfProgType::SOCKET;
        anyhow::ensure!(
            socket || !input.skip_link_header,
            "--skip-link-header is for socket filters, and this is of type {}",
            recipe.prog_type
        );
        context::build(recipe.prog_type, &input.ctx, 0)?;
        Ok(UserChain {
            packets: input.packet.as_deref().map_or_else(|| Packets::of(packet::udp_frame()), Packets::read)?,
            context: input.ctx.clone(),
            bare_frames: input.skip_link_header,
            expected_return: input
                .expect_return
                .as_ref()
                .map(|text| verdict::verdict_value(recipe.prog_type, text))
                .transpose()?,
            recipe,
        })
    }
}
