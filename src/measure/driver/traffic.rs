//! iperf3 between the two namespaces of a veth pair.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use strum::IntoStaticStr;

use crate::kernel::child::{self, Running};
use crate::kernel::cpu;
use crate::kernel::external::IPERF3;
use crate::kernel::netns::NetNamespace;
use crate::kernel::veth::{RECEIVER_ADDRESS, RECEIVER_NAME, VethPair};
use crate::model::CpuId;
use crate::util::text::last_lines;

/// iperf3 starts in milliseconds, so one that has not started by now never will.
const START_LIMIT: Duration = Duration::from_secs(5);
const START_POLL: Duration = Duration::from_millis(2);
/// More packets than this cannot be iperf3's control connection alone, so the traffic has begun.
const PACKETS_AT_START: u64 = 200;
/// iperf3 refuses a longer `--time`.
const MOST_SECONDS: u64 = 86_400;
/// A larger datagram does not fit in an MTU of 1,500 bytes, with its IPv4 and UDP headers.
const LARGEST_DATAGRAM: u32 = 1472;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Protocol {
    Udp,
    Tcp,
}

/// What iperf3 sends.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    pub protocol: Protocol,
    /// The bytes in each datagram, or in each TCP write.
    pub payload: u32,
}

impl Flow {
    /// By default, datagrams are small, for the most packets a second, and TCP writes about fill a segment.
    pub fn new(protocol: Protocol, payload: Option<u32>) -> Result<Flow> {
        let payload = payload.unwrap_or(match protocol {
            Protocol::Udp => 64,
            Protocol::Tcp => 1400,
        });
        ensure!(
            protocol != Protocol::Udp || payload <= LARGEST_DATAGRAM,
            "a datagram of {payload} bytes would be split into fragments; give --packet-size {LARGEST_DATAGRAM} or less"
        );
        Ok(Flow { protocol, payload })
    }
}

/// The receiving namespace's counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    pub frames: u64,
    pub bytes: u64,
    /// The packets that got as far as UDP or TCP.
    pub delivered: u64,
    /// Those of them that were dropped there, mostly because the receiver's buffer was full.
    pub lost: u64,
}

/// One counter of `/proc/net/snmp`, where each group has a line of names and then a line of values.
fn snmp_counter(snmp: &str, group: &str, name: &str) -> Option<u64> {
    let mut lines = snmp.lines().filter_map(|line| line.strip_prefix(group)?.strip_prefix(':'));
    let column = lines.next()?.split_whitespace().position(|known| known == name)?;
    lines.next()?.split_whitespace().nth(column)?.parse().ok()
}

impl Received {
    /// Reads the texts of `/proc/net/dev` and `/proc/net/snmp`.
    fn parse(devices: &str, snmp: &str, protocol: Protocol) -> Option<Received> {
        let device = devices.lines().find_map(|line| line.trim().strip_prefix(RECEIVER_NAME)?.strip_prefix(':'))?;
        let mut columns = device.split_whitespace();
        let bytes = columns.next()?.parse().ok()?;
        let frames = columns.next()?.parse().ok()?;
        let (delivered, lost) = match protocol {
            Protocol::Udp => {
                let lost = snmp_counter(snmp, "Udp", "InErrors")?;
                (snmp_counter(snmp, "Udp", "InDatagrams")? + lost, lost)
            }
            Protocol::Tcp => (snmp_counter(snmp, "Tcp", "InSegs")?, snmp_counter(snmp, "Tcp", "InErrs")?),
        };
        Some(Received { frames, bytes, delivered, lost })
    }
}

struct Iperf {
    process: Running,
    output: File,
}

impl Iperf {
    fn start(namespace: &NetNamespace, cpus: &[CpuId], arguments: &[&str]) -> Result<Iperf> {
        let mut command = IPERF3.command()?;
        command.args(arguments).args(["--interval", "0"]);
        child::enter(&mut command, namespace)?;
        child::pin(&mut command, cpus)?;
        // In a group of its own, a Ctrl-C meant for us does not end the traffic under the last batch.
        command.process_group(0);
        let output = tempfile::tempfile()?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        Ok(Iperf { process: Running::spawn(&mut command).context("cannot start iperf3")?, output })
    }

    fn check_running(&mut self) -> Result<()> {
        let Some(status) = self.process.try_wait()? else { return Ok(()) };
        let mut said = String::new();
        self.output.rewind()?;
        self.output.read_to_string(&mut said)?;
        bail!("iperf3 ended early ({status}): {}", last_lines(&said, 1))
    }
}

pub struct Traffic<'a> {
    pair: &'a VethPair,
    server: Iperf,
    client: Option<Iperf>,
    protocol: Protocol,
}

impl<'a> Traffic<'a> {
    /// Returns once packets flow. iperf3 stops by itself after `limit`, whatever becomes of us.
    ///
    /// A veth's receive hook runs on the CPU that sent the packet. So the sender is pinned to `cpu`, and the receiver
    /// keeps off it if it can.
    pub fn start(pair: &'a VethPair, flow: Flow, cpu: CpuId, limit: Duration) -> Result<Traffic<'a>> {
        let address = RECEIVER_ADDRESS.to_string();
        let mut others = cpu::allowed()?;
        if others.len() > 1 {
            others.retain(|other| *other != cpu);
        }
        let server = Iperf::start(&pair.receiver, &others, &["--server", "--one-off", "--bind", &address])?;
        let mut traffic = Traffic { pair, server, client: None, protocol: flow.protocol };
        // The table has a heading, and then a line for each socket.
        traffic.wait_for("listen", |traffic| Ok(traffic.proc_net("tcp")?.lines().count() > 1))?;

        let payload = flow.payload.to_string();
        let seconds = limit.as_secs().min(MOST_SECONDS).to_string();
        let mut arguments = vec!["--client", &address, "--length", &payload, "--time", &seconds];
        match flow.protocol {
            Protocol::Udp => arguments.extend(["--udp", "--bitrate", "0"]),
            Protocol::Tcp => arguments.push("--no-delay"),
        }
        traffic.client = Some(Iperf::start(&pair.sender, &[cpu], &arguments)?);
        traffic.wait_for("send", |traffic| Ok(traffic.received()?.delivered > PACKETS_AT_START))?;
        Ok(traffic)
    }

    fn wait_for(&mut self, action: &str, has_begun: impl Fn(&Traffic) -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !has_begun(self)? {
            self.check_running()?;
            ensure!(
                started.elapsed() < START_LIMIT,
                "iperf3 did not start to {action} within {} s",
                START_LIMIT.as_secs()
            );
            std::thread::sleep(START_POLL);
        }
        Ok(())
    }

    pub fn check_running(&mut self) -> Result<()> {
        if let Some(client) = &mut self.client {
            client.check_running()?;
        }
        self.server.check_running()
    }

    /// A file of the receiver's `/proc/net`.
    fn proc_net(&self, name: &str) -> Result<String> {
        let text = self.pair.receiver.within(|| fs::read_to_string(format!("/proc/thread-self/net/{name}")));
        text.with_context(|| format!("cannot read the receiver's {name} counters"))
    }

    pub fn received(&self) -> Result<Received> {
        Received::parse(&self.proc_net("dev")?, &self.proc_net("snmp")?, self.protocol)
            .context("the receiver's counters are not as expected")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_receivers_counters_are_found_by_name() {
        let devices = "Inter-| Receive\n face |bytes packets\n    lo: 7 1 0\ntcost-rx: 10600 100 0\n";
        let snmp = "Tcp: MaxConn InSegs InErrs\nTcp: -1 12 1\nUdp: InDatagrams NoPorts InErrors\nUdp: 80 3 8\n\
                    UdpLite: InDatagrams NoPorts InErrors\nUdpLite: 0 0 0\n";
        let udp = Received { frames: 100, bytes: 10600, delivered: 88, lost: 8 };
        assert_eq!(Received::parse(devices, snmp, Protocol::Udp), Some(udp));
        assert_eq!(Received::parse(devices, snmp, Protocol::Tcp), Some(Received { delivered: 12, lost: 1, ..udp }));
        assert_eq!(Received::parse("lo: 7 1 0", snmp, Protocol::Udp), None);
    }
}
