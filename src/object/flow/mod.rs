//! What the verifier will know at each site, found by abstract interpretation.
//!
//! A quick walk merges the paths that agree in all that flows to a site. Where that leaves a site indirect or in doubt,
//! a second walk goes path by path as the verifier does, and corrects it if it ends within its budget. What neither can
//! follow is reported as unsure, never guessed.

mod arguments;
mod arithmetic;
mod branch;
mod calls;
mod choices;
mod held;
mod place;
mod slice;
mod state;
mod trail;
mod value;
mod walk;
mod worklist;

use std::collections::{BTreeMap, BTreeSet};

use self::walk::{Plan, ReadOnlyData, TailCall, Walk};
use self::worklist::Paths;
use super::{FunctionIndex, Object};

pub use self::arguments::{Arguments, Index, LoadersPart};
pub use self::held::{Holding, Resource};
pub use self::place::SiteAt;
pub use self::trail::{Onward, Trail};
pub use self::walk::{Callback, Conduct, MOST_CALL_FRAMES, NotAMap, StackUse};

/// The instructions that all merging walks of one object may take. The four budgets bound the time for any file.
const MERGED_STEPS: usize = 20_000_000;
/// The instructions that all path-by-path walks of one object may take.
const SEPARATE_STEPS: usize = 500_000;
/// The most of those that one walk may take, so that it leaves some for other programs.
const SEPARATE_STEPS_PER_WALK: usize = 200_000;
/// The instructions that all walks that count hops may take.
const COUNTING_STEPS: usize = 5_000_000;

type Sites = BTreeMap<SiteAt, Arguments>;

#[derive(Default)]
pub struct Flow {
    /// For each program, its sites and those of the functions that it calls.
    pub sites: BTreeMap<FunctionIndex, Sites>,
    /// For each program, with the read-only data as the file has it.
    pub conduct: BTreeMap<FunctionIndex, Conduct>,
    pub stack_use: BTreeMap<FunctionIndex, StackUse>,
}

impl Flow {
    pub fn of(object: &Object) -> Flow {
        let mut walker = Walker::new(object);
        let mut flow = Flow::default();
        for program in object.programs() {
            walker.add_program(&mut flow, program);
        }
        flow
    }
}

/// The functions that have a site, or call one that has.
fn leading_to_sites(object: &Object) -> BTreeSet<FunctionIndex> {
    let mut callers = BTreeMap::<FunctionIndex, Vec<FunctionIndex>>::new();
    for caller in object.function_indexes() {
        object.function(caller).callees().for_each(|callee| callers.entry(callee).or_default().push(caller));
    }
    let mut pending: Vec<_> = object.function_indexes().filter(|at| object.function(*at).has_sites()).collect();
    let mut found = BTreeSet::new();
    while let Some(function) = pending.pop() {
        found.insert(function);
        pending.extend(callers.remove(&function).unwrap_or_default());
    }
    found
}

fn sites_of(walk: &Walk) -> Sites {
    let summed = |tail_calls| Arguments::of(&Vec::from_iter(tail_calls), !walk.incomplete);
    walk.tail_calls.iter().map(|(site, tail_calls)| (*site, summed(tail_calls))).collect()
}

/// Runs the walks of one object, and keeps what is left of their budgets.
pub struct Walker<'a> {
    object: &'a Object,
    leading_to_sites: BTreeSet<FunctionIndex>,
    merged_steps: usize,
    separate_steps: usize,
    counting_steps: usize,
}

impl Walker<'_> {
    pub fn new(object: &Object) -> Walker<'_> {
        Walker {
            object,
            leading_to_sites: leading_to_sites(object),
            merged_steps: MERGED_STEPS,
            separate_steps: SEPARATE_STEPS,
            counting_steps: COUNTING_STEPS,
        }
    }

    fn plan(&self, paths: Paths, read_only_data: ReadOnlyData) -> Plan<'_> {
        Plan { object: self.object, leading_to_sites: &self.leading_to_sites, paths, read_only_data, hop_counter: None }
    }

    /// The most hops that one run of a program can take, given the longest way on from any site. There is none if
    /// some path could not be followed.
    pub fn longest_trail(
        &mut self,
        program: FunctionIndex,
        onward: &dyn Fn(&Arguments) -> Option<Onward>,
    ) -> Option<Trail> {
        let count = |tail_call: &TailCall| onward(&Arguments::of(&[tail_call], true));
        let plan = Plan { hop_counter: Some(&count), ..self.plan(Paths::Merged, ReadOnlyData::AsInFile) };
        let Walk { steps_left, incomplete, longest_trail, .. } = Walk::through(plan, program, self.counting_steps);
        self.counting_steps = steps_left;
        (!incomplete || longest_trail.is_endless()).then_some(longest_trail)
    }

    /// Adds the arguments at every site of a program and of the functions that it calls.
    fn add_program(&mut self, flow: &mut Flow, program: FunctionIndex) {
        let (mut sites, conduct) = self.reached_sites(flow, program, ReadOnlyData::AsInFile);
        let mut missed = Vec::new();
        for function in self.object.with_callees(program) {
            let own = self.object.function(function).sites().map(|insn| SiteAt { function, insn });
            missed.extend(own.filter(|site| !sites.contains_key(site)));
        }
        if !missed.is_empty() {
            // A loader that changes the read-only data may open the way to them.
            let (mut with_other_data, _) = self.reached_sites(flow, program, ReadOnlyData::SetByLoader);
            // Once the budget has run out, missing a site does not show that it is dead.
            let reached = self.merged_steps == 0;
            for site in missed {
                let arguments = with_other_data.remove(&site).unwrap_or(Arguments::UNREACHED);
                sites.insert(site, Arguments { reached, ..arguments });
            }
        }
        flow.sites.insert(program, sites);
        flow.conduct.insert(program, conduct);
    }

    /// The arguments at the sites that some path reaches.
    fn reached_sites(&mut self, flow: &mut Flow, program: FunctionIndex, data: ReadOnlyData) -> (Sites, Conduct) {
        let merged = Walk::through(self.plan(Paths::Merged, data), program, self.merged_steps);
        for (function, stack_use) in &merged.stack_use {
            flow.stack_use.entry(*function).or_default().widen(*stack_use);
        }
        let mut found = (sites_of(&merged), merged.conduct);
        self.merged_steps = merged.steps_left;

        let is_settled =
            |site: &Arguments| site.only_map().is_some() && site.constant_index().is_some() && site.held.is_empty();
        if !found.0.values().all(is_settled) || !found.1.results_read.is_empty() {
            let allowance = self.separate_steps.min(SEPARATE_STEPS_PER_WALK);
            let exact = Walk::through(self.plan(Paths::Separate, data), program, allowance);
            let spent = allowance - exact.steps_left;
            if !exact.incomplete {
                // Following every path gives the whole answer. It may show paths to be dead that merging kept alive.
                found = (sites_of(&exact), exact.conduct);
            }
            self.separate_steps -= spent;
        }
        found
    }
}
