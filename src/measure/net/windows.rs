//! Taking the readings of `net`: short windows of traffic, each with one chain attached.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use crate::kernel::program::Program;
use crate::measure::driver::packet_timer::{PacketTimer, Totals};
use crate::measure::driver::receive_hook::ReceiveHook;
use crate::measure::driver::traffic::{Received, Traffic};
use crate::measure::engine::{Benchmark, Cost};
use crate::model::LoadIndex;
use crate::target::loadable::Loadable;

/// A window this long holds about a thousand packets, and is still short beside the machine's slow periods.
pub const WINDOW: Duration = Duration::from_millis(4);
/// Counters are read while they move, which blurs a window by about one packet. So a window has at least this many.
const FEWEST_PACKETS: u64 = 200;
/// Traffic that gives no window in this time has stopped.
const STALL: Duration = Duration::from_secs(2);
/// The receiver's socket holds fewer packets than this.
const QUEUED_PACKETS: u64 = 1000;
/// The receiver gets this many looks, this far apart, to show that packets still reach it.
const DELIVERY_LOOKS: usize = 1000;
const DELIVERY_POLL: Duration = Duration::from_millis(1);

pub struct Window {
    /// What the timer read for a packet, on average.
    per_packet: f64,
    pub packets: u64,
    pub packets_per_second: f64,
}

impl Cost for Window {
    fn cost(&self) -> f64 {
        self.per_packet
    }
}

pub struct Windows<'a, T: Loadable> {
    pub target: &'a mut T,
    pub entries: Vec<T::Entry>,
    /// The entry that leads to a user's chain, which may not let its packets through.
    pub may_drop: Option<T::Entry>,
    pub hook: &'a ReceiveHook<'a>,
    pub timer: PacketTimer<'a>,
    pub traffic: Traffic<'a>,
    pub attached: Option<(LoadIndex, T::Entry)>,
}

/// Waits for a window with enough packets, and gives what the timer saw in it. There is none if the traffic stalls.
fn watch(timer: &PacketTimer, traffic: &mut Traffic, attached: &Program) -> Result<Option<Totals>> {
    let started = Instant::now();
    let before = timer.read(attached)?;
    while started.elapsed() < STALL {
        thread::sleep(WINDOW);
        traffic.check_running()?;
        let now = timer.read(attached)?;
        let packets = now.packets - before.packets;
        if packets >= FEWEST_PACKETS {
            return Ok(Some(Totals { packets, time: now.time - before.time }));
        }
    }
    Ok(None)
}

/// Whether the receiver gets at least half of a window's packets. It counts a datagram only once it has read it, so
/// it must get more than was in its queue before the window.
fn is_delivered(traffic: &Traffic, before: Received, packets: u64) -> bool {
    for _ in 0..DELIVERY_LOOKS {
        thread::sleep(DELIVERY_POLL);
        if traffic.received().is_ok_and(|now| now.delivered - before.delivered >= packets / 2 + QUEUED_PACKETS) {
            return true;
        }
    }
    false
}

impl<T: Loadable> Benchmark for Windows<'_, T> {
    type Cell = T::Entry;
    type Reading = Window;

    fn visits(&self) -> Vec<Vec<T::Entry>> {
        self.entries.iter().map(|entry| vec![*entry]).collect()
    }

    fn has_room(&self, _load: LoadIndex) -> bool {
        self.target.has_room()
    }

    fn add_load(&mut self, load: LoadIndex) -> Result<()> {
        self.target.add_load()?;
        for &entry in &self.entries {
            self.timer.watch(self.target.enter(load, entry)?)?;
        }
        Ok(())
    }

    fn batch(&mut self, load: LoadIndex, entry: T::Entry) -> Result<Option<Window>> {
        let program = self.target.enter(load, entry)?;
        // The first window after a swap shows whether a user's chain lets its packets through.
        let mut received_before_trial = None;
        if self.attached != Some((load, entry)) {
            self.hook.set(program)?;
            self.attached = Some((load, entry));
            if self.may_drop == Some(entry) {
                received_before_trial = Some(self.traffic.received()?);
            }
        }
        let started = Instant::now();
        let Some(Totals { packets, time }) = watch(&self.timer, &mut self.traffic, program)? else {
            let cause = match received_before_trial {
                Some(_) => "the chain drops or redirects it; see its verdict with `tailcost profile`",
                None => "the timer saw none of it",
            };
            bail!("the traffic stopped for {} s: {cause}", STALL.as_secs());
        };
        let packets_per_second = packets as f64 / started.elapsed().as_secs_f64();
        if let Some(before) = received_before_trial {
            ensure!(
                is_delivered(&self.traffic, before, packets),
                "the chain drops or redirects the traffic, so it is not what a receiver would see; set it up with --map \
                 or --set, and check its verdict with `tailcost profile`"
            );
        }
        Ok(Some(Window { per_packet: time as f64 / packets as f64, packets, packets_per_second }))
    }

    /// This thread shares its CPU with the sender, which would be timed with the loop.
    fn time_reference(&mut self) -> Option<f64> {
        None
    }
}
