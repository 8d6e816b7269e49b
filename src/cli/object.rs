//! The flags that turn a user's object into something to run, for `profile`, `spread` and `net`.

use std::path::PathBuf;

use clap::Args;

use crate::bpf::prog_type::{BpfProgType, ProgType};
use crate::target::setup::SlotSetting;
use crate::target::user_chain::ChainOptions;

/// Each command that uses these has an argument named `object`.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Setting up an object")]
pub struct SetupArgs {
    /// The program to enter [default: the only one that no other leads to]
    #[arg(long, value_name = "NAME", requires = "object")]
    entry: Option<String>,
    /// Fill a slot, as the object's loader would
    #[arg(long, value_name = "MAP:INDEX=PROGRAM", requires = "object")]
    slot: Vec<SlotSetting>,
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
    pub fn options(&self, prog_type: Option<ProgType>, input: &InputArgs) -> ChainOptions {
        ChainOptions {
            entry: self.entry.clone(),
            prog_type: prog_type.map(BpfProgType::from),
            slots: self.slot.clone(),
            globals: self.set.clone(),
            map_entries: self.map.clone(),
            packet: input.packet.clone(),
            context: input.ctx.clone(),
            skip_link_header: input.skip_link_header,
            expected_return: input.expect_return.clone(),
        }
    }
}
