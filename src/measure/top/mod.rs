//! Every chain on the machine, and the CPU time of each. It only reads and samples.

mod overview;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub use self::overview::{ChainUse, Overhead, Overview, ProgramUse};
use super::stacks::{Collector, REPLICATES, Reach, RunningProgram, Tally, of_running, own_cpu_time, sampling_error};
use crate::kernel::privilege;
use crate::kernel::program::Program;
use crate::model::{Percent, ProgramId, Unit};
use crate::results::{Interval, Stacks};
use crate::stats;
use crate::target::form_proof::HIDDEN_IMAGE;
use crate::target::live::{Census, unique_names};
use crate::target::symbols::Routes;
use crate::util::text::distinct;

/// What a sample costs differs tenfold between machines. So unless the rate is given, it is the highest of these that slows
/// a busy CPU by no more than this.
const RATES: [u64; 5] = [499, 307, 199, 149, 97];
const MOST_SLOWDOWN: Percent = Percent(0.5);
/// Reading the slots again, and the hooks, may each take one part in this many of the time.
const REREADING_DIVISOR: u32 = 200;
/// Once programs have come, they may take this many times as much.
const URGENCY: u32 = 10;

/// The samples of one interval, in the programs that were there throughout. An address that one left may be another's.
struct Stretch {
    tally: Tally,
    seconds: f64,
    present: BTreeSet<ProgramId>,
}

/// When something that takes time was last read, and how long that took.
struct Reading {
    at: Instant,
    took: Duration,
    is_urgent: bool,
}

impl Reading {
    fn of(read: impl FnOnce()) -> Reading {
        let at = Instant::now();
        read();
        Reading { at, took: at.elapsed(), is_urgent: false }
    }

    fn repeat_if_due(&mut self, programs_came: bool, read: impl FnOnce()) {
        self.is_urgent |= programs_came;
        if self.at.elapsed() * if self.is_urgent { URGENCY } else { 1 } >= self.took * REREADING_DIVISOR {
            *self = Reading::of(read);
        }
    }
}

pub struct Top {
    census: Census,
    collector: Collector,
    chains: Vec<Vec<ProgramId>>,
    /// The programs whose code is still to be read, with the most pressing last.
    unread: Vec<ProgramId>,
    arrays: Reading,
    hooks: Reading,
    slowdown: Percent,
    own_share: Percent,
    /// The interval under way, with the time and our CPU time at its start.
    current: (Tally, Instant, Duration),
    /// The latest comes last.
    stretches: VecDeque<Stretch>,
}

/// It gives how much the samples then slow a busy CPU.
fn settle_rate(collector: &mut Collector, is_given: bool) -> Result<Percent> {
    let per_hertz = collector.slowdown().0 / collector.hertz as f64;
    if !is_given {
        let affordable = RATES.into_iter().find(|hertz| *hertz as f64 * per_hertz <= MOST_SLOWDOWN.0);
        collector.slow_to(affordable.unwrap_or(RATES[RATES.len() - 1]).min(collector.hertz))?;
    }
    Ok(collector.slowdown())
}

impl Top {
    pub fn start(hertz: Option<u64>) -> Result<Top> {
        privilege::raise_limits()?;
        let mut collector =
            Collector::on_every_cpu(hertz.unwrap_or(RATES[0]), Reach::AnyCode).map_err(sampling_error)?;
        let mut census = Census::default();
        census.list_programs(&mut collector.addresses)?;
        ensure!(
            census.programs.is_empty() || census.programs.values().any(|program| !program.code.is_empty()),
            "samples cannot be matched to programs: the JIT is off, or {HIDDEN_IMAGE}"
        );
        let mut top = Top {
            arrays: Reading::of(|| census.read_arrays()),
            hooks: Reading::of(|| census.read_hooks()),
            slowdown: settle_rate(&mut collector, hertz.is_some())?,
            own_share: Percent(0.0),
            current: (Tally::default(), Instant::now(), own_cpu_time()?),
            census,
            collector,
            chains: Vec::new(),
            unread: Vec::new(),
            stretches: VecDeque::new(),
        };
        top.find_chains();
        Ok(top)
    }

    fn find_chains(&mut self) {
        self.chains = self.census.chains(&self.collector.addresses);
        let sampled = self.stretches.back().map(|latest| latest.tally.programs()).unwrap_or_default();
        self.chains.sort_by_cached_key(|chain| !chain.iter().any(|id| sampled.contains(id)));
        self.unread = distinct(self.chains.iter().flatten().copied().filter(|id| self.census.is_unread(*id)));
        self.unread.reverse();
    }

    /// How long the interval under way has lasted.
    pub fn elapsed(&self) -> Duration {
        self.current.1.elapsed()
    }

    /// Takes the samples so far, and reads the code of programs for about this long. It says whether any is left.
    pub fn work(&mut self, time: Duration) -> bool {
        self.collector.drain(&mut self.current.0);
        let started = Instant::now();
        while started.elapsed() < time
            && let Some(id) = self.unread.pop()
        {
            self.census.read_code(id);
            if self.unread.is_empty() {
                self.find_chains();
            }
        }
        !self.unread.is_empty()
    }

    /// Ends the interval under way, starts the next, and looks for what has changed.
    pub fn end_interval(&mut self) -> Result<()> {
        self.collector.drain(&mut self.current.0);
        let next = (Tally::default(), Instant::now(), own_cpu_time()?);
        let (mut tally, started, cpu_time) = std::mem::replace(&mut self.current, next);
        let seconds = started.elapsed().as_secs_f64();
        self.own_share = Percent::of((self.current.2 - cpu_time).as_secs_f64(), seconds);
        let mut present: BTreeSet<ProgramId> = self.census.programs.keys().copied().collect();
        let programs_came = self.census.list_programs(&mut self.collector.addresses)?;
        present.retain(|id| self.census.programs.get(id).is_some_and(|program| !program.code.is_empty()));
        tally.stacks.retain(|stack, _| present.contains(&stack.program));
        if self.stretches.len() == REPLICATES {
            self.stretches.pop_front();
        }
        self.stretches.push_back(Stretch { tally, seconds, present });
        self.arrays.repeat_if_due(programs_came, || self.census.read_arrays());
        self.hooks.repeat_if_due(programs_came, || self.census.read_hooks());
        self.find_chains();
        Ok(())
    }

    /// The chains as they are, with the figures of the latest interval.
    pub fn overview(&self) -> Overview {
        let latest = self.stretches.back();
        let mut samples = BTreeMap::<ProgramId, u64>::new();
        for (stack, count) in latest.iter().flat_map(|latest| &latest.tally.stacks) {
            *samples.entry(stack.program).or_default() += u64::from(*count);
        }
        let cpu = |id: ProgramId, samples: u64| -> Option<Interval> {
            let seconds = latest.filter(|latest| latest.present.contains(&id))?.seconds;
            Some(stats::count(samples).map(|samples| self.collector.of_a_cpu(samples, seconds).0).into())
        };
        let is_shared = overview::shared(&self.chains);
        let of_program = |&id: &ProgramId| {
            let samples = samples.get(&id).copied().unwrap_or(0);
            let name = self.census.programs[&id].name.clone();
            ProgramUse {
                id,
                name,
                sites: self.census.site_counts(id),
                cpu: cpu(id, samples),
                samples,
                shared: is_shared(id),
            }
        };
        let of_chain = |members: &Vec<ProgramId>| {
            let (id, entry) = (members[0], &self.census.programs[&members[0]]);
            let mut programs: Vec<ProgramUse> = members.iter().map(of_program).collect();
            programs.sort_by_key(|program| Reverse(program.samples));
            ChainUse {
                id,
                entry: entry.name.clone(),
                prog_type: entry.prog_type.to_string(),
                attached: self.census.hooks.get(&id).cloned().unwrap_or_default(),
                sites: programs.iter().map(|program| program.sites).sum(),
                cpu: cpu(id, programs.iter().map(|program| program.samples).sum()),
                programs,
            }
        };
        let mut chains: Vec<ChainUse> = self.chains.iter().map(of_chain).collect();
        let busy = |chain: &ChainUse| chain.programs.iter().map(|program| program.samples).sum::<u64>();
        chains.sort_by_cached_key(|chain| (Reverse(busy(chain)), chain.attached.is_empty(), chain.id));
        Overview {
            seconds: latest.map_or(0.0, |latest| latest.seconds),
            event: self.collector.counter.name(),
            hertz: self.collector.hertz,
            lost_samples: self.collector.lost(),
            overhead: Overhead { sampling: self.slowdown.0, reading: self.own_share.0 },
            loaded_programs: self.census.programs.len(),
            chains,
        }
    }

    /// A chain's stacks, over the last intervals that it was there for. There are none if no sample fell in it.
    pub fn stacks(&self, chain: &ChainUse) -> Result<Option<Stacks>> {
        let stretches: Vec<&Stretch> =
            self.stretches.iter().filter(|stretch| stretch.present.contains(&chain.id)).collect();
        let tallies: Vec<Tally> = stretches.iter().map(|stretch| stretch.tally.clone()).collect();
        let sampled: BTreeSet<ProgramId> = tallies.iter().flat_map(Tally::programs).collect();
        let members = chain.programs.iter().filter(|member| sampled.contains(&member.id));
        let opened: Vec<(&ProgramUse, Program)> =
            members.filter_map(|member| Some((member, Program::by_id(member.id).ok()?))).collect();
        let names = unique_names(opened.iter().map(|(member, _)| (member.id, member.name.clone())).collect());
        let mut programs = BTreeMap::new();
        for ((member, program), name) in opened.iter().zip(&names) {
            let is_hop_target = member.id != chain.id && !self.census.is_extension(member.id);
            programs.insert(member.id, RunningProgram { program, name, is_hop_target });
        }
        let stacks = of_running(&programs, &tallies, &self.collector, &Routes::new(&chain.entry, []))?;
        let cpu = |stretch: &&Stretch| {
            self.collector.of_a_cpu(stretch.tally.in_programs(|id| programs.contains_key(&id)), stretch.seconds).0
        };
        Ok(stacks.map(|stacks| {
            stacks.with_total(stats::plain_mean(&stretches.iter().map(cpu).collect::<Vec<_>>()), Unit::Percent)
        }))
    }
}
