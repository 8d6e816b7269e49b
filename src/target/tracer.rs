//! Following runs through the logging copy, and keeping count of their paths.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, ensure};

use super::feed::{Feed, Run};
use super::hop_forms::hop_taken;
use super::index_counts::IndexCounts;
use super::loader::LoadedObject;
use super::logging::{CAPACITY, Event, LoggingCopy, SiteIndex};
use super::packets::PacketIndex;
use super::path::{self, Path};
use super::path_counts::{PathCounts, PathIndex};
use super::setup::Setup;
use super::surroundings::Surroundings;
use crate::model::Slot;
use crate::object::FunctionIndex;
use crate::results::HopTaken;
use crate::util::text::distinct;

/// A chain may return a hash, or ask for slots by one. Beyond this many paths, those that differ only so count as one.
const MOST_PATHS: usize = 1000;
/// The log is read after at most this many runs, and early enough for runs with twice the most events seen so far.
const MOST_RUNS_PER_READ: usize = 64;
/// A chain of 34 programs has this many events.
const USUAL_MOST_EVENTS: usize = 70;

pub struct TracedRun {
    pub run: Run,
    pub path: PathIndex,
    /// How many events it logged.
    pub events: usize,
}

pub struct Tracer<'a> {
    setup: &'a Setup,
    surroundings: &'a Surroundings,
    pub logging: LoggingCopy,
    paths: Vec<Path>,
    /// For each path, the sites that made its hops, with their targets.
    jumps: Vec<BTreeSet<(SiteIndex, FunctionIndex)>>,
    by_events: HashMap<Vec<Event>, PathIndex>,
    by_path: HashMap<Path, PathIndex>,
    most_events: usize,
    /// The counts since they were last forgotten, in order.
    pub stretches: Vec<PathCounts>,
    /// The path that each packet took last, since then.
    pub path_of: BTreeMap<PacketIndex, PathIndex>,
    /// Whether one packet has taken several paths, since then.
    pub path_varies: bool,
    /// Whether a run has ever sent to an interface that was not there yet.
    pub lacked_interface: bool,
    /// If there are any, every run adds to them.
    pub index_counts: Option<IndexCounts>,
}

impl<'a> Tracer<'a> {
    pub fn new(setup: &'a Setup, surroundings: &'a Surroundings, logging: LoggingCopy) -> Tracer<'a> {
        Tracer {
            setup,
            surroundings,
            logging,
            paths: Vec::new(),
            jumps: Vec::new(),
            by_events: HashMap::new(),
            by_path: HashMap::new(),
            most_events: 0,
            stretches: Vec::new(),
            path_of: BTreeMap::new(),
            path_varies: false,
            lacked_interface: false,
            index_counts: None,
        }
    }

    pub fn path(&self, index: PathIndex) -> &Path {
        &self.paths[index.0]
    }

    pub fn counts(&self) -> PathCounts {
        PathCounts::sum(&self.stretches)
    }

    /// The hops of the paths that are counted, in the forms that `load` has them in.
    pub fn hops_taken(&self, load: &LoadedObject) -> Vec<HopTaken> {
        let jumps = distinct(self.counts().shares().into_iter().flat_map(|(path, _)| &self.jumps[path.0]));
        distinct(jumps.into_iter().map(|(site, to)| hop_taken(self.setup, load, self.logging.sites[site.0], *to)))
    }

    /// Starts counting anew, and gives the counts so far.
    pub fn forget(&mut self) -> PathCounts {
        self.path_of.clear();
        self.path_varies = false;
        PathCounts::sum(&std::mem::take(&mut self.stretches))
    }

    fn index_of(&mut self, events: &[Event]) -> PathIndex {
        if let Some(known) = self.by_events.get(events) {
            return *known;
        }
        let sent = events.iter().filter_map(|event| if let Event::Sent(index) = event { Some(*index) } else { None });
        self.lacked_interface |= self.surroundings.provide(sent);
        self.most_events = self.most_events.max(events.len());
        let path = Path::of(events, &self.logging.sites, self.setup);
        let mut key = path.clone();
        if self.by_events.len() >= MOST_PATHS && !self.by_path.contains_key(&key) {
            key.returned = 0;
            key.fell_through.iter_mut().for_each(|site| site.slot = Slot(0));
        }
        let index = *self.by_path.entry(key).or_insert(PathIndex(self.paths.len()));
        if index.0 == self.paths.len() {
            self.paths.push(path);
            self.jumps.push(BTreeSet::new());
        }
        for pair in events.windows(2) {
            if let [Event::Reached(site, _), Event::Entered(to)] = *pair {
                self.jumps[index.0].insert((site, to));
            }
        }
        if self.by_events.len() < MOST_PATHS {
            self.by_events.insert(events.to_vec(), index);
        }
        index
    }

    /// Starts a stretch, which [`Tracer::follow`] adds to.
    pub fn start_stretch(&mut self) {
        self.stretches.push(PathCounts::default());
    }

    fn count(&mut self, path: PathIndex) {
        self.stretches.last_mut().expect("a stretch was started").add(path, 1);
    }

    fn count_indexes(&mut self, events: &[Event], weight: f64) {
        if let Some(counts) = &mut self.index_counts {
            counts.add(events, &self.logging.sites, weight);
        }
    }

    /// Runs the next `count` packets through the logging copy.
    pub fn follow(&mut self, feed: &mut Feed, count: usize) -> Result<Vec<TracedRun>> {
        let mut traced = Vec::new();
        while traced.len() < count {
            let room = CAPACITY / 2 / USUAL_MOST_EVENTS.max(2 * self.most_events);
            let at_once = if self.paths.is_empty() { 1 } else { room.clamp(1, MOST_RUNS_PER_READ) };
            let runs = (0..at_once.min(count - traced.len())).map(|_| feed.run(self.logging.chain.entry()));
            let runs: Vec<Run> = runs.collect::<Result<_>>()?;
            let new = self.logging.read()?;
            ensure!(new.lost == 0, "the path cannot be proven: a run reaches more sites than its log holds");
            // A run that a signal cut short was made again, so the log may have more.
            let of_runs: Vec<&[Event]> = path::runs(&new.events).collect();
            ensure!(of_runs.len() >= runs.len(), "the path cannot be proven: a run left nothing in the log");
            let surplus = of_runs.len() - runs.len();
            for (run, events) in runs.into_iter().zip(&of_runs[surplus..]) {
                let path = self.index_of(events);
                self.path_varies |= self.path_of.insert(run.packet, path).is_some_and(|earlier| earlier != path);
                self.count(path);
                self.count_indexes(events, 1.0);
                traced.push(TracedRun { run, path, events: events.len() });
            }
        }
        Ok(traced)
    }

    /// Counts the runs that traffic has made since the log was last read. The last may be half written, and
    /// runs on two CPUs at once mix their events, so only whole ones count.
    pub fn follow_traffic(&mut self) -> Result<()> {
        let new = self.logging.read()?;
        let runs: Vec<&[Event]> = path::runs(&new.events).collect();
        self.count_whole(runs.get(1..runs.len().saturating_sub(1)).unwrap_or_default(), 1.0);
        Ok(())
    }

    /// The same for events that come one at a time. Until the `last` reading, a run that may be half written waits for
    /// the next. Where the log has overflowed, those that are left stand for those that were lost.
    pub fn follow_events(&mut self, is_last: bool) -> Result<()> {
        let new = self.logging.read()?;
        let mut runs: Vec<&[Event]> = path::runs(&new.events).skip(usize::from(new.lost > 0)).collect();
        if !is_last {
            self.logging.unread(runs.pop().map_or(0, <[Event]>::len));
        }
        let kept: usize = runs.iter().map(|run| run.len()).sum();
        self.count_whole(&runs, 1.0 + f64::from(new.lost) / kept.max(1) as f64);
        Ok(())
    }

    fn count_whole(&mut self, runs: &[&[Event]], weight: f64) {
        let entered = Event::Entered(self.setup.entry);
        let is_whole = |events: &&&[Event]| matches!(events, [first, .., Event::Returned(_)] if *first == entered);
        let mut counts: BTreeMap<PathIndex, f64> = BTreeMap::new();
        for events in runs.iter().filter(is_whole) {
            *counts.entry(self.index_of(events)).or_default() += weight;
            self.count_indexes(events, weight);
        }
        let stretch = self.stretches.last_mut().expect("a stretch was started");
        counts.into_iter().for_each(|(path, runs)| stretch.add(path, runs.round() as u64));
    }
}
