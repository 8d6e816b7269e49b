//! iperf3 between the two namespaces.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use strum::IntoStaticStr;

use crate::kernel::child::{self, Running};
use crate::kernel::external::IPERF3;
use crate::kernel::host;
use crate::kernel::netns::NetNamespace;
use crate::kernel::veth::{Pair, RECEIVER_ADDRESS, RECEIVER_NAME};
use crate::util::text::last_lines;

const START_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Protocol {
    Udp,
    Tcp,
}

/// The receiving namespace's counters.
#[derive(Clone, Copy, Default)]
pub struct Received {
    pub frames: u64,
    pub bytes: u64,
    /// Packets that got as far as UDP or TCP.
    pub delivered: u64,
    /// Those of them that were dropped there, mostly because the receiver's buffer was full.
    pub lost: u64,
}

struct Iperf {
    process: Running,
    output: File,
}

impl Iperf {
    fn start(namespace: &NetNamespace, arguments: &[&str]) -> Result<Iperf> {
        let (mut command, output) = (IPERF3.command()?, tempfile::tempfile()?);
        child::enter(command.args(arguments).args(["--interval", "0"]), namespace)?;
        // In a group of its own, a Ctrl-C meant for us does not end the traffic under the last batch.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        Ok(Iperf { process: Running::spawn(&mut command).context("cannot start iperf3")?, output })
    }

    fn check(&mut self) -> Result<()> {
        let Some(status) = self.process.try_wait()? else { return Ok(()) };
        let mut said = String::new();
        self.output.rewind().and_then(|()| self.output.read_to_string(&mut said))?;
        bail!("iperf3 ended early ({status}): {}", last_lines(&said, 1))
    }
}

pub struct Traffic<'a> {
    pair: &'a Pair,
    server: Iperf,
    client: Option<Iperf>,
    protocol: Protocol,
}

impl<'a> Traffic<'a> {
    /// Returns once packets flow. iperf3 stops by itself after `limit`, whatever becomes of us.
    pub fn start(pair: &'a Pair, protocol: Protocol, payload: u32, limit: Duration) -> Result<Traffic<'a>> {
        let (address, payload, seconds) =
            (RECEIVER_ADDRESS.to_string(), payload.to_string(), limit.as_secs().min(86_400).to_string());
        let server = Iperf::start(&pair.receiver, &["--server", "--one-off", "--bind", &address])?;
        let mut traffic = Traffic { pair, server, client: None, protocol };
        traffic.wait_for("listen", |traffic| Ok(traffic.table("tcp")?.lines().count() > 1))?;
        let mode: &[&str] = if protocol == Protocol::Udp { &["--udp", "--bitrate", "0"] } else { &["--no-delay"] };
        traffic.client = Some(Iperf::start(
            &pair.sender,
            &[&["--client", &address, "--length", &payload, "--time", &seconds], mode].concat(),
        )?);
        traffic.wait_for("send", |traffic| Ok(traffic.received()?.delivered > 200))?;
        Ok(traffic)
    }

    fn wait_for(&mut self, deed: &str, done: impl Fn(&Traffic) -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !done(self)? {
            self.check()?;
            ensure!(
                started.elapsed() < START_LIMIT,
                "iperf3 did not start to {deed} within {} s",
                START_LIMIT.as_secs()
            );
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    pub fn check(&mut self) -> Result<()> {
        self.client.iter_mut().chain([&mut self.server]).try_for_each(Iperf::check)
    }

    fn table(&self, name: &str) -> Result<String> {
        let read = || host::read(format!("/proc/thread-self/net/{name}")).ok_or(std::io::ErrorKind::NotFound.into());
        self.pair.receiver.within(read).with_context(|| format!("cannot read the receiver's {name} counters"))
    }

    pub fn received(&self) -> Result<Received> {
        let (devices, snmp) = (self.table("dev")?, self.table("snmp")?);
        let device: Vec<u64> = devices
            .lines()
            .filter_map(|line| line.trim().strip_prefix(RECEIVER_NAME))
            .flat_map(|rest| rest[1..].split_whitespace().flat_map(str::parse))
            .collect();
        let counter = |group: &str, name: &str| {
            let mut lines = snmp.lines().filter(|line| line.starts_with(group)).map(str::split_whitespace);
            lines.next()?.zip(lines.next()?).find(|(known, _)| *known == name)?.1.parse::<u64>().ok()
        };
        let read = || {
            let (delivered, lost) = match self.protocol {
                Protocol::Udp => {
                    (counter("Udp:", "InDatagrams")? + counter("Udp:", "InErrors")?, counter("Udp:", "InErrors")?)
                }
                Protocol::Tcp => (counter("Tcp:", "InSegs")?, counter("Tcp:", "InErrs")?),
            };
            Some(Received { bytes: *device.first()?, frames: *device.get(1)?, delivered, lost })
        };
        read().context("the receiver's counters are not as expected")
    }
}
