//! Following one packet through a chain, on fresh maps.

use anyhow::{Context, Result, bail, ensure};

use super::copy::TracingCopy;
use super::steps::{Event, Trace, Traces};
use crate::kernel::privilege;
use crate::model::MapState;
use crate::target::exploration::Venue;
use crate::target::feed::Feed;
use crate::target::idle::idle_program;
use crate::target::packets::PacketIndex;
use crate::target::user_chain::UserChain;

/// After this many more runs, the packet is followed again, in case the chain's state has changed its way.
const RUNS_TO_SETTLE: usize = 8192;
/// The chain is started again at most this often, as it gets the interfaces that it sends to.
const MOST_RESTARTS: usize = 4;

/// `number` counts the packets of the file from 1. Those before it run first.
pub fn follow(chain: &UserChain, number: usize, venue: Venue) -> Result<Traces> {
    privilege::prepare(chain.prog_type())?;
    let (before, packet) = chain.packets.up_to(number)?;
    let mut copy = TracingCopy::load(&chain.setup)?;
    for restarts_left in (0..MOST_RESTARTS).rev() {
        let mut feed = Feed::new(chain, &copy.chain.shared_maps, idle_program(chain.prog_type())?, venue.monitor)?;
        for &earlier in before {
            if feed.distinct.binary_search(&earlier).is_ok() {
                feed.outcome(copy.chain.entry(), earlier)?;
            }
        }
        let Some(first) = follow_once(&copy, &mut feed, packet)? else {
            ensure!(restarts_left == MOST_RESTARTS - 1, "the run takes more steps than the log holds");
            copy = TracingCopy::without_lines(&chain.setup)?;
            continue;
        };
        let sent =
            first.steps.iter().filter_map(|step| if let Event::Sent(index) = step.event { Some(index) } else { None });
        if venue.surroundings.provide(sent) && restarts_left > 0 {
            copy = copy.afresh()?;
            continue;
        }

        let subject =
            if chain.prog_type().takes_packets() { format!("Packet {number}") } else { "The first run".to_owned() };
        let state = if before.is_empty() { "on the maps as they were set up" } else { "after those before it" };
        let mut runs = vec![(format!("{subject}, {state}"), first)];
        if chain.state == MapState::Steady {
            (0..feed.whole_passes(RUNS_TO_SETTLE)).try_for_each(|_| feed.run(copy.chain.entry()).map(drop))?;
            let way = |trace: &Trace| (trace.hops(), trace.returned());
            let later = follow_once(&copy, &mut feed, packet)?.filter(|later| way(later) != way(&runs[0].1));
            runs.extend(later.map(|later| ("Later, it goes another way".to_owned(), later)));
        }
        return Ok(Traces { runs, caveat: copy.caveat() });
    }
    bail!("the chain keeps sending to new interfaces")
}

fn follow_once(copy: &TracingCopy, feed: &mut Feed, packet: PacketIndex) -> Result<Option<Trace>> {
    copy.clear()?;
    feed.outcome(copy.chain.entry(), packet)?;
    copy.runs()?.map(|mut runs| runs.pop().context("the run left nothing in the log")).transpose()
}
