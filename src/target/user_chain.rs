//! A user's chain with its packets. `profile`, `spread` and `net` all start here.

use anyhow::{Result, bail, ensure};

use super::context::Context;
use super::effects::Effects;
use super::packets::{ETHERNET_HEADER, PacketIndex, Packets, remove_vlan_tag};
use super::safety;
use super::settings::apply;
use super::settings::enumerators::Enumerators;
use super::settings::request::Request;
use super::settings::running::RunningState;
use super::setup::Setup;
use crate::bpf::prog_type::BpfProgType;
use crate::bpf::verdict;
use crate::kernel::test_run::TestInput;
use crate::model::{BenchmarkName, InterfaceIndex, MapState, Param};
use crate::results::Params;
use crate::workload::packet;

pub struct UserChain {
    pub setup: Setup,
    /// A raw tracepoint has the built-in one, and is not given it.
    pub packets: Packets,
    context: Context,
    /// The settings of the context, as they were typed.
    context_settings: Vec<String>,
    /// Whether a socket filter starts after the Ethernet header.
    skip_link_header: bool,
    pub expected_return: Option<u32>,
    pub state: MapState,
    pub effects: Effects,
}

/// The error for a chain that only a command's events can run.
#[derive(Debug)]
pub struct NeedsEvents {
    entry: String,
    prog_type: BpfProgType,
    objects: String,
}

impl NeedsEvents {
    /// `benchmark` is the one to suggest, and must take a command.
    pub fn message(&self, benchmark: BenchmarkName) -> String {
        let NeedsEvents { entry, prog_type, objects } = self;
        format!(
            "{entry} is a {prog_type} program, which runs on real events; give a command that makes some: tailcost \
             {benchmark} {objects} -- COMMAND"
        )
    }
}

impl std::fmt::Display for NeedsEvents {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message(BenchmarkName::Profile))
    }
}

/// Refuses a chain that the kernel cannot run on an input of ours.
fn check_has_test_run(setup: &Setup, request: &Request) -> Result<()> {
    let name = setup.name(setup.entry);
    let prog_type = setup.prog_type;
    if prog_type.is_attached()
        && (!prog_type.has_test_run() || request.attach_to.as_ref().is_some_and(|hook| !hook.place.is_in_file()))
    {
        bail!(NeedsEvents { entry: name.to_owned(), prog_type, objects: setup.object().files.join(" ") });
    }
    ensure!(
        prog_type.has_test_run(),
        "{name} is a {prog_type} program, which the kernel cannot run on a test packet; load it with its own loader, \
         then use live mode: tailcost profile --name {name}"
    );
    if prog_type.takes_packets() {
        ensure!(
            request.attach_to.is_none(),
            "{name} is a {prog_type} program, which runs on packets and is not attached"
        );
        return Ok(());
    }
    ensure!(
        request.packet.is_none(),
        "{name} is a {prog_type} program, which takes no packet; give its arguments with --ctx"
    );
    safety::check_is_harmless(setup, None)
}

impl UserChain {
    /// Reads the objects and the packets, and checks the settings against them. Nothing is loaded yet.
    pub fn read(request: &Request, running: Option<&RunningState>) -> Result<UserChain> {
        let setup = apply::setup_of(request, running)?;
        check_has_test_run(&setup, request)?;
        let prog_type = setup.prog_type;
        let skip_link_header = request.skip_link_header.unwrap_or(false);
        ensure!(
            prog_type == BpfProgType::SOCKET || !skip_link_header,
            "skipping the link header is for socket filters, and this is of type {prog_type}"
        );
        let context = Context::new(prog_type, &request.context, &Enumerators::of(&setup.files))?;
        let packets = match &request.packet {
            Some(path) => path.read(|path| Packets::read(path))?,
            None => Packets::of(&packet::udp_frame())?,
        };
        let expected = request.expected_return.as_ref();
        Ok(UserChain {
            packets,
            context,
            context_settings: request.context.iter().map(|setting| setting.item.clone()).collect(),
            skip_link_header,
            expected_return: expected
                .map(|text| text.read(|text| verdict::verdict_value(prog_type, text)))
                .transpose()?,
            state: request.state.unwrap_or_default(),
            effects: Effects::of(&setup),
            setup,
        })
    }

    pub fn prog_type(&self) -> BpfProgType {
        self.setup.prog_type
    }

    /// What identifies this workload.
    pub fn params(&self) -> Params {
        let settings = self.context_settings.iter().cloned().chain(self.skip_link_header.then(|| "bare".to_owned()));
        let mut params = self.setup.params(settings);
        if self.prog_type().takes_packets() {
            params = params.with(Param::Packet, self.packets.digest());
        }
        if self.state == MapState::default() { params } else { params.with(Param::State, self.state.to_string()) }
    }

    pub fn has_input_of(&self, other: &UserChain) -> bool {
        let input = |chain: &UserChain| {
            (chain.packets.digest(), chain.context_settings.clone(), chain.skip_link_header, chain.state)
        };
        input(self) == input(other)
    }

    /// An XDP program can change nothing of its context but where its packet starts and ends.
    pub fn hands_context_back(&self) -> bool {
        self.prog_type() != BpfProgType::XDP
    }

    /// The interface that the context says the packet is on. It must exist.
    pub fn context_interface(&self) -> Option<InterfaceIndex> {
        self.context.interface(self.prog_type())
    }

    /// Only XDP runs before the kernel takes a frame's outer VLAN tag off.
    pub fn removes_vlan_tags(&self) -> bool {
        self.prog_type() != BpfProgType::XDP
    }

    /// What a test run must be given for the chain to see this frame as it would in production.
    pub fn input(&self, packet: PacketIndex) -> TestInput {
        if !self.prog_type().takes_packets() {
            return TestInput { packet: Vec::new(), context: self.context.for_packet(0) };
        }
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
        TestInput { context: self.context.for_packet(packet.len()), packet }
    }
}
