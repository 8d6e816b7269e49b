//! A user's chain made ready to be timed: its maps, its packets, what it makes of them, and the copy that proves its paths.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::budget::{self, Budget};
use super::feed::Feed;
use super::idle::idle_program;
use super::loader::{self, LoadedObject};
use super::logging::LoggingCopy;
use super::outputs::{self, Changes};
use super::path::{FallThrough, Path, SET_UP_REMEDY, not_set_up};
use super::path_counts::{PathCounts, PathIndex};
use super::snapshot::Snapshot;
use super::surroundings::Surroundings;
use super::too_new;
use super::tracer::Tracer;
use super::user_chain::UserChain;
use crate::bpf::verdict::verdict_name;
use crate::kernel::{features, privilege, resources};
use crate::model::{MapState, Memory, WarningCode};
use crate::results::{Output, PathTaken, Proof, ResultFile};
use crate::util::error::UnexpectedReturn;
use crate::util::monitor::Monitor;

/// Under `--state fresh`, this many runs on maps that are not put back show where later runs go.
const RUNS_TO_SETTLE: usize = 8192;
/// A chain that sends is started again at most this often, as it finds the interfaces that it asked for.
const MOST_RESTARTS: usize = 3;

/// What the chains of one command share.
#[derive(Clone, Copy)]
pub struct Venue<'a> {
    pub surroundings: &'a Surroundings,
    pub budget: &'a Budget,
    pub monitor: &'a dyn Monitor,
}

pub struct Exploration<'a> {
    pub chain: &'a UserChain,
    pub venue: Venue<'a>,
    /// The first load of the unchanged programs. All later ones share its maps.
    pub unchanged: LoadedObject,
    pub feed: Feed<'a>,
    pub tracer: Tracer<'a>,
    /// The paths in the state that is not timed: of the first pass, or under `--state fresh` of later ones.
    other_state: PathCounts,
    /// The path of the first run of all, which found the maps as they were made.
    pub first_path: PathIndex,
    pub outputs: Vec<Output>,
    pub changes: Changes,
    /// What its growing maps held when that was last charged.
    grown: Memory,
}

impl<'a> Exploration<'a> {
    /// All of this takes a fixed number of runs, so that the outputs are the same whenever it is done.
    pub fn of(chain: &'a UserChain, venue: Venue<'a>) -> Result<Exploration<'a>> {
        privilege::prepare(chain.prog_type())?;
        let (mut exploration, mut snapshot) = Exploration::of_first_pass(chain, venue)?;
        for _ in 0..MOST_RESTARTS {
            if !exploration.tracer.lacked_interface {
                break;
            }
            drop((exploration, snapshot));
            (exploration, snapshot) = Exploration::of_first_pass(chain, venue)?;
        }
        let Exploration { unchanged, feed, tracer, other_state, outputs, changes, .. } = &mut exploration;
        match chain.state {
            MapState::Fresh => {
                for _ in 0..2 {
                    tracer.start_stretch();
                    tracer.follow(feed, feed.whole_passes(RUNS_TO_SETTLE / 2))?;
                    *other_state = tracer.forget();
                }
                feed.snapshot = Some(snapshot);
                feed.keep_fresh(unchanged.entry())?;
                (*outputs, *changes) = outputs::record(chain, unchanged, feed, venue.budget)?;
                feed.keep_fresh(unchanged.entry())?;
            }
            MapState::Steady => {
                (*outputs, *changes) = outputs::record(chain, unchanged, feed, venue.budget)?;
                // That ran each packet several times in a row. An LRU map would keep those flows for good, where a
                // capture in its order pushes them out.
                if feed.pass() > 1 {
                    snapshot.restore_all()?;
                    (0..feed.pass()).try_for_each(|_| feed.run(unchanged.entry()).map(drop))?;
                }
            }
        }
        Ok(exploration)
    }

    fn of_first_pass(chain: &'a UserChain, venue: Venue<'a>) -> Result<(Exploration<'a>, Snapshot)> {
        ensure!(
            features::has_map_value_addresses(),
            "proving the paths of an object takes direct access to map values (Linux 5.2), which this kernel lacks; \
             `chain` and `spread` run the built-in chains here"
        );
        let unchanged =
            loader::load(&chain.setup, None, &mut []).map_err(|error| too_new::explain(error, &chain.setup))?;
        venue.monitor.check_cancelled()?;
        let maps = Arc::clone(&unchanged.shared_maps);
        let snapshot = match chain.state {
            MapState::Fresh => Snapshot::of(&maps)?,
            MapState::Steady => Snapshot::of_lru_maps(&maps)?,
        };
        let logging =
            LoggingCopy::load(&chain.setup, &maps).context("the path cannot be proven, so there is no figure")?;
        let mut tracer = Tracer::new(&chain.setup, venue.surroundings, logging);
        let mut feed = Feed::new(chain, &maps, idle_program(chain.prog_type())?, venue.monitor)?;
        let mut exploration = {
            let pass = feed.pass();
            tracer.start_stretch();
            let first_path = tracer.follow(&mut feed, pass)?[0].path;
            let other_state = tracer.forget();
            let (outputs, changes, grown) = (Vec::new(), Changes::default(), Memory(0));
            Exploration { chain, venue, unchanged, feed, tracer, other_state, first_path, outputs, changes, grown }
        };
        exploration.charge_growth()?;
        Ok((exploration, snapshot))
    }

    /// Makes another load of the unchanged programs, on the same maps. It gives the memory that this took too.
    pub fn load(&self) -> Result<(LoadedObject, Memory)> {
        let load = loader::load(&self.chain.setup, Some(&self.unchanged.shared_maps), &mut [])?;
        let memory = budget::memory_of_programs(&self.chain.setup, &load);
        Ok((load, memory))
    }

    /// The descriptors that libbpf holds while it makes a load.
    pub fn descriptors_to_load(&self) -> usize {
        self.chain.setup.object().maps.len() + self.unchanged.shared_maps.len() + self.unchanged.programs.len()
    }

    /// Charges the budget for what the maps have taken since they were made.
    pub fn charge_growth(&mut self) -> Result<()> {
        let growing = self.unchanged.shared_maps.values().filter(|map| map.shape.grows());
        let grown: Memory = growing.map(|map| resources::memory_of(map).less(map.shape.memory())).sum();
        self.venue.budget.charge_growth(grown.less(self.grown))?;
        self.grown = self.grown.max(grown);
        Ok(())
    }

    /// The paths of the state that is timed, each with its share of the runs. The commonest comes first.
    pub fn paths(&self) -> Vec<(PathIndex, &Path, f64)> {
        let tracer = &self.tracer;
        let mut counts = tracer.counts();
        // Where each packet has one path, the shares are exact.
        if !tracer.path_varies && !tracer.path_of.is_empty() {
            counts = PathCounts::default();
            self.feed
                .order()
                .iter()
                .filter_map(|packet| tracer.path_of.get(packet))
                .for_each(|path| counts.add(*path, 1));
        }
        counts.shares().into_iter().map(|(at, share)| (at, tracer.path(at), share)).collect()
    }

    /// Enforces `--expect-return`.
    pub fn check_expected_return(&self) -> Result<()> {
        let Some(expected) = self.chain.expected_return else { return Ok(()) };
        let Some((_, other, _)) = self.paths().into_iter().find(|(_, path, _)| path.returned != expected) else {
            return Ok(());
        };
        let taken = other.taken(&self.chain.setup, 0.0);
        bail!(UnexpectedReturn(format!(
            "the chain returned {}, not {}, by the path {}; empty maps often lead there, and {SET_UP_REMEDY}",
            taken.verdict,
            verdict_name(self.chain.prog_type(), expected),
            taken.route()
        )))
    }

    pub fn hops_per_run(&self) -> f64 {
        self.paths().iter().map(|(_, path, share)| share * path.hops.len() as f64).sum()
    }

    /// The first site that fell through, on the commonest path that has one.
    pub fn first_fall_through(&self) -> Option<&FallThrough> {
        self.paths().into_iter().find_map(|(_, path, _)| path.fell_through.first())
    }

    /// The paths as a result file has them.
    pub fn paths_taken(&self) -> Vec<PathTaken> {
        self.paths().iter().map(|(_, path, share)| path.taken(&self.chain.setup, *share)).collect()
    }

    /// Adds the paths, the outputs, the proof, and their warnings.
    pub fn record(&self, result: &mut ResultFile) {
        result.paths = self.paths_taken();
        result.hops = self.tracer.hops_taken(&self.unchanged);
        result.outputs = self.outputs.clone();
        let runs = self.tracer.counts().runs();
        result.proofs.push(Proof::of_object(vec![
            format!("a copy that logs each program and site gave the paths, in {runs} runs among the timed ones"),
            "all loads and that copy shared one set of maps, and so one state".to_owned(),
        ]));
        self.chain.setup.record(result);
        result.warnings.extend(not_set_up(&result.paths, self.chain.prog_type(), self.chain.expected_return));
        if let Some(rate) = self.feed.rate() {
            result.add_check(&format!("timed and traced runs both came at up to {rate:.0} packets a second"));
        }
        if let Some(site) = self.first_fall_through() {
            result.warn(WarningCode::FellThrough, site.warning());
        }
        if self.tracer.path_varies {
            let message = "one packet takes different paths from run to run, so the figures are their mean; \
                           `tailcost spread` shows them apart";
            result.warn(WarningCode::PathVaries, message);
            if let Some(rate) = self.feed.rate() {
                let message = format!(
                    "the chain reads the clock, so its paths may have other shares at another rate than this one, of \
                     about {rate:.0} packets a second; `tailcost net --object` times it under traffic"
                );
                result.warn(WarningCode::FollowsClock, message);
            }
        }
        if let Some(message) = self.other_state_note() {
            result.warn(WarningCode::StateMatters, message);
        }
        self.chain.effects.warn(result);
        self.feed.record(result);
        self.venue.surroundings.record(result);
        self.venue.budget.record(result);
    }

    /// Says so if runs go another way in the state that was not timed.
    pub fn other_state_note(&self) -> Option<String> {
        let path = self.other_state.commoner_than(&self.tracer.counts())?;
        let taken = self.tracer.path(path).taken(&self.chain.setup, 0.0);
        let (which, state) = match self.chain.state {
            MapState::Steady => ("the first runs take another path than later ones", MapState::Fresh),
            MapState::Fresh => ("later runs take another path than the first ones", MapState::Steady),
        };
        Some(format!(
            "{which}: {}, returning {}; `tailcost profile --state {state}` times that",
            taken.route(),
            taken.verdict
        ))
    }
}
