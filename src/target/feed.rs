//! Giving a user's chain its packets as production would: in order, each one fresh, with a reader at every buffer.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::loader::SharedMaps;
use super::packets::PacketIndex;
use super::snapshot::Snapshot;
use super::user_chain::UserChain;
use super::{context, too_new};
use crate::kernel::buffers::Reader;
use crate::kernel::program::Program;
use crate::kernel::test_run::{Outcome, TestInput, TestOutput};
use crate::model::WarningCode;
use crate::results::ResultFile;
use crate::util::monitor::Monitor;
use crate::util::text::counted;

/// A longer capture is thinned out to about this many packets, so that one pass over it takes well under a second.
const LONGEST_PASS: usize = 200_000;
/// The same, where a map is read through after each run.
const LONGEST_SLOW_PASS: usize = 2000;
/// This many runs try out what was learnt about the keys that packets change.
const TRIAL_RUNS: usize = 4096;

pub struct Feed<'a> {
    chain: &'a UserChain,
    monitor: &'a dyn Monitor,
    /// The packets that the kernel takes, in order of first appearance.
    pub distinct: Vec<PacketIndex>,
    /// The packets of one pass.
    order: Vec<PacketIndex>,
    position: usize,
    /// The packet that ran last, ready to be run again.
    latest: (PacketIndex, TestInput),
    /// The first packet that the kernel refuses, with its reason.
    first_refused: Option<String>,
    pub readers: Vec<Reader>,
    /// If there is one, every run finds the maps as they were set up.
    pub snapshot: Option<Snapshot>,
    /// If there is one, runs start at least this far apart.
    pub gap: Option<Duration>,
    latest_start: Instant,
    idle: Program,
    _maps: Arc<SharedMaps>,
}

/// One run, and the packet that it was of.
pub struct Run {
    pub packet: PacketIndex,
    pub output: TestOutput,
}

pub fn readers_of(maps: &SharedMaps) -> Result<Vec<Reader>> {
    let open = |(name, map)| Some(Reader::of(map)?.with_context(|| format!("cannot read the buffer {name}")));
    maps.iter().filter_map(open).collect()
}

fn refusal(chain: &UserChain, packet: PacketIndex, input: &TestInput, error: &std::io::Error) -> String {
    if let Some(names) = too_new::among(context::features(chain.prog_type(), &input.context)) {
        return format!("this kernel's test runs cannot be given all of this context; it lacks {names}");
    }
    let hint = if input.context.is_empty() {
        "it may be too long for this kernel, or shorter than its headers say"
    } else {
        "it may not take this context: an interface must exist, and a queue needs its ingress_ifindex"
    };
    let number = chain.packets.get(packet).number;
    // The kernel has one answer for every packet and context that it does not like.
    let reason = if error.kind() == std::io::ErrorKind::InvalidInput { String::new() } else { format!(" ({error})") };
    format!("the kernel refused to run packet {number}, of {} bytes{reason}; {hint}", input.packet.len())
}

/// Keeps one packet at random from each stretch, so that no period in the traffic falls in step with the choice.
fn thinned(order: &[PacketIndex], most: usize) -> Vec<PacketIndex> {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let stretches = order.chunks(order.len().div_ceil(most));
    stretches.map(|stretch| stretch[rng.random_range(0..stretch.len())]).collect()
}

impl<'a> Feed<'a> {
    /// `idle` is a program of the chain's type that does nothing.
    pub fn new(chain: &'a UserChain, maps: &Arc<SharedMaps>, idle: Program, monitor: &'a dyn Monitor) -> Result<Self> {
        let mut distinct = Vec::new();
        let mut first_refused = None;
        for packet in chain.packets.indexes() {
            let input = chain.input(packet);
            monitor.check_cancelled()?;
            match idle.test_run(&input, 1) {
                Ok(_) => distinct.push(packet),
                Err(error) => _ = first_refused.get_or_insert_with(|| refusal(chain, packet, &input, &error)),
            }
        }
        let Some(&first) = distinct.first() else { bail!("{}", first_refused.unwrap_or_default()) };
        let order = chain.packets.order.iter().copied().filter(|packet| distinct.binary_search(packet).is_ok());
        Ok(Feed {
            chain,
            monitor,
            order: thinned(&order.collect::<Vec<_>>(), LONGEST_PASS),
            distinct,
            position: 0,
            latest: (first, chain.input(first)),
            first_refused,
            readers: readers_of(maps)?,
            snapshot: None,
            gap: None,
            latest_start: Instant::now(),
            idle,
            _maps: Arc::clone(maps),
        })
    }

    /// The runs in one pass over the packets.
    pub fn pass(&self) -> usize {
        if self.distinct.len() == 1 { 1 } else { self.order.len() }
    }

    /// The fewest whole passes that have this many runs, as a number of runs.
    pub fn whole_passes(&self, runs: usize) -> usize {
        runs.max(1).next_multiple_of(self.pass())
    }

    /// Says whether every run has found the maps as they were set up, and sees to it that those of `program` will.
    pub fn keep_fresh(&mut self, program: &Program) -> Result<bool> {
        let mut was_fresh = true;
        while let Some(mut snapshot) = self.snapshot.take() {
            snapshot.undo(self.latest.0)?;
            if snapshot.restore_all()? {
                self.snapshot = Some(snapshot);
                break;
            }
            was_fresh = false;
            let packets = self.distinct.clone();
            snapshot
                .learn_keys(&packets, |packet| self.attempt(packet, |input| program.test_run(input, 1)).map(drop))?;
            if snapshot.is_slow_to_undo() {
                (self.order, self.position) = (thinned(&self.order, LONGEST_SLOW_PASS), 0);
            }
            self.snapshot = Some(snapshot);
            (0..self.whole_passes(TRIAL_RUNS)).try_for_each(|_| self.run(program).map(drop))?;
        }
        Ok(was_fresh)
    }

    /// The packets of one pass.
    pub fn order(&self) -> &[PacketIndex] {
        &self.order
    }

    /// The packets a second that runs are held to, if they are.
    pub fn rate(&self) -> Option<f64> {
        self.gap.map(|gap| 1.0 / gap.as_secs_f64())
    }

    /// The input of the latest run.
    pub fn input(&self) -> &TestInput {
        &self.latest.1
    }

    fn prepare(&mut self, packet: PacketIndex) -> Result<()> {
        self.monitor.check_cancelled()?;
        let previous = self.latest.0;
        if previous != packet {
            self.latest = (packet, self.chain.input(packet));
        }
        self.readers.iter_mut().for_each(Reader::drain);
        if let Some(snapshot) = &self.snapshot {
            snapshot.undo(previous)?;
            // That has pushed the kernel's own way into a run out of the caches, which is no cost of the chain's.
            let _ = self.idle.test_run(&self.latest.1, 1);
        }
        if let Some(gap) = self.gap {
            // A sleep is too coarse, and would let the core go cold.
            while self.latest_start.elapsed() < gap {}
            self.latest_start = Instant::now();
        }
        Ok(())
    }

    /// Makes one run of a packet by `run`. A signal loses the run, so it is made again.
    fn attempt<T>(&mut self, packet: PacketIndex, run: impl Fn(&TestInput) -> std::io::Result<T>) -> Result<T> {
        loop {
            self.prepare(packet)?;
            match run(&self.latest.1) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                other => return other.map_err(|error| anyhow!(refusal(self.chain, packet, &self.latest.1, &error))),
            }
        }
    }

    /// Runs the next packet of the pass.
    pub fn run(&mut self, program: &Program) -> Result<Run> {
        let packet = self.order[self.position];
        self.position = (self.position + 1) % self.order.len();
        Ok(Run { packet, output: self.attempt(packet, |input| program.test_run(input, 1))? })
    }

    /// Runs one packet out of turn, and gives what became of it.
    pub fn outcome(&mut self, program: &Program, packet: PacketIndex) -> Result<Outcome> {
        let has_context = self.chain.hands_context_back();
        self.attempt(packet, |input| program.outcome(input, 1, has_context))
    }

    /// What the kernel itself makes of the latest packet. It rewrites some headers, and fills the context in.
    pub fn untouched(&self) -> Result<Outcome> {
        Ok(self.idle.outcome(self.input(), 1, self.chain.hands_context_back())?)
    }

    pub fn record(&self, result: &mut ResultFile) {
        let packets = &self.chain.packets;
        packets.warn(self.chain.removes_vlan_tags(), result);
        let taken: usize = self.distinct.iter().map(|packet| packets.get(*packet).count).sum();
        if let Some(first) = &self.first_refused {
            let message = format!("left out {}: {first}", counted(packets.order.len() - taken, "packet"));
            result.warn(WarningCode::PacketsRefused, message);
        }
        if self.order.len() < taken && self.distinct.len() > 1 {
            let message = format!("{} of {taken} packets were timed, drawn evenly and kept in order", self.order.len());
            result.warn(WarningCode::PacketsSampled, message);
        }
    }
}
