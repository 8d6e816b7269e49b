//! A user's chain with its packets. `profile`, `spread` and `net` all start here.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::context;
use super::effects::Effects;
use super::packets::{ETHERNET_HEADER, PacketIndex, Packets, remove_vlan_tag};
use super::setup::{self, Setup, SlotSetting};
use crate::bpf::prog_type::BpfProgType;
use crate::bpf::verdict;
use crate::kernel::test_run::TestInput;
use crate::model::{InterfaceIndex, MapState, Param};
use crate::object::elf;
use crate::results::Params;
use crate::util::digest::short_digest;
use crate::workload::packet;

/// How a user asks for an object to be run. The settings are as they were typed.
#[derive(Clone, Debug, Default)]
pub struct ChainOptions {
    pub entry: Option<String>,
    /// This overrides the type that the entry's section names.
    pub prog_type: Option<BpfProgType>,
    pub slots: Vec<SlotSetting>,
    /// Each is `NAME=VALUE`.
    pub globals: Vec<String>,
    /// Each is `MAP:KEY=VALUE`.
    pub map_entries: Vec<String>,
    /// The default is the built-in packet.
    pub packet: Option<PathBuf>,
    /// Each is `FIELD=VALUE`, or the only one is `hex:BYTES`.
    pub context: Vec<String>,
    pub skip_link_header: bool,
    pub expected_return: Option<String>,
    pub state: MapState,
}

pub struct UserChain {
    pub setup: Setup,
    pub packets: Packets,
    context: Vec<String>,
    /// Whether a socket filter starts after the Ethernet header.
    skip_link_header: bool,
    pub expected_return: Option<u32>,
    pub state: MapState,
    pub effects: Effects,
}

/// Refuses a chain that no packet can drive.
fn check_takes_packets(setup: &Setup) -> Result<()> {
    let name = setup.name(setup.entry);
    let prog_type = setup.prog_type;
    ensure!(
        prog_type.takes_packets(),
        "{name} is a {prog_type} program, which the kernel cannot run on a test packet; load it with its own loader, \
         then use live mode: tailcost profile --name {name}"
    );
    Ok(())
}

impl UserChain {
    /// Reads the object and the packets, and checks the settings against them. Nothing is loaded yet.
    pub fn read(path: &Path, options: &ChainOptions) -> Result<UserChain> {
        let file_name = || path.display().to_string();
        let (mut object, file) = elf::read(path)?;
        setup::fill_slots(&mut object, &options.slots)?;
        let mut setup =
            Setup::new(object, file, options.entry.as_deref(), options.prog_type).with_context(file_name)?;
        check_takes_packets(&setup).with_context(file_name)?;
        for setting in &options.globals {
            setup.set_global(setting).with_context(|| format!("--set {setting} in {}", file_name()))?;
        }
        for setting in &options.map_entries {
            setup.set_entry(setting).with_context(|| format!("--map {setting} in {}", file_name()))?;
        }
        let prog_type = setup.prog_type;
        ensure!(
            prog_type == BpfProgType::SOCKET || !options.skip_link_header,
            "--skip-link-header is for socket filters, and this is of type {prog_type}"
        );
        // Each packet gets a context of its own later. This one only shows that the settings are good.
        context::build(prog_type, &options.context, 0)?;
        let packets = match &options.packet {
            Some(path) => Packets::read(path)?,
            None => Packets::of(&packet::udp_frame())?,
        };
        let expected_return = match &options.expected_return {
            Some(text) => Some(verdict::verdict_value(prog_type, text)?),
            None => None,
        };
        let ChainOptions { skip_link_header, state, .. } = *options;
        let (context, effects) = (options.context.clone(), Effects::of(&setup));
        Ok(UserChain { setup, packets, context, skip_link_header, expected_return, state, effects })
    }

    pub fn prog_type(&self) -> BpfProgType {
        self.setup.prog_type
    }

    /// What identifies this workload. The object's own digest is left out, so that two builds can be compared.
    pub fn params(&self) -> Params {
        let params = Params::default()
            .with(Param::Kind, Param::OBJECT_KIND)
            .with(Param::Entry, self.setup.name(self.setup.entry))
            .with(Param::ProgType, self.prog_type().to_string())
            .with(Param::Packet, self.packets.digest())
            .with(Param::Setup, self.settings_digest());
        if self.state == MapState::default() { params } else { params.with(Param::State, self.state.to_string()) }
    }

    /// A digest of the settings. Saved results are paired by it, so the text that goes in must never change.
    fn settings_digest(&self) -> String {
        let mut settings = Vec::new();
        for global in &self.setup.globals {
            settings.push(format!("{}={:?}", global.variable.name, global.value));
        }
        for entry in &self.setup.entries {
            settings.push(format!("{}:{:?}={:?}", self.setup.map(entry.map).name, entry.key, entry.value));
        }
        settings.extend(self.context.iter().cloned());
        if self.skip_link_header {
            settings.push("bare".to_owned());
        }
        if settings.is_empty() { "none".to_owned() } else { short_digest(settings) }
    }

    /// An XDP program can change nothing of its context but where its packet starts and ends.
    pub fn hands_context_back(&self) -> bool {
        self.prog_type() != BpfProgType::XDP
    }

    /// The interface that the context says the packet is on. It must exist.
    pub fn context_interface(&self) -> Result<Option<InterfaceIndex>> {
        Ok(context::interface(self.prog_type(), &context::build(self.prog_type(), &self.context, 0)?))
    }

    /// Only XDP runs before the kernel takes a frame's outer VLAN tag off.
    pub fn removes_vlan_tags(&self) -> bool {
        self.prog_type() != BpfProgType::XDP
    }

    /// What a test run must be given for the chain to see this frame as it would in production.
    pub fn input(&self, packet: PacketIndex) -> Result<TestInput> {
        let mut frame = self.packets.get(packet).frame.bytes();
        if self.removes_vlan_tags() {
            remove_vlan_tag(&mut frame);
        }
        let mut packet = Vec::new();
        // Since it came in Linux 4.12, a test run strips the Ethernet header from what a socket filter sees. A packet
        // socket does not.
        if self.prog_type() == BpfProgType::SOCKET && !self.skip_link_header {
            packet.extend(&frame[..ETHERNET_HEADER]);
        }
        packet.extend(frame);
        let context = context::build(self.prog_type(), &self.context, packet.len())?;
        Ok(TestInput { packet, context })
    }
}
