//! What the verifier will know of the map and the index at each site, found by abstract interpretation.
//!
//! A quick walk that merges paths settles nearly every site. The rest get a second walk, path by path as the
//! verifier goes, within a budget. What neither settles is reported as unsure, never guessed.

mod arithmetic;
mod branch;
mod state;
mod value;
mod walk;
mod worklist;

use std::collections::{BTreeMap, BTreeSet};

use self::value::{Bounds, Value};
use self::walk::{ReadOnlyData, TailCall, Walk};
use self::worklist::Paths;
use super::{FunctionIndex, MapDefinitionIndex, Object};

pub use self::walk::SiteAt;

/// The instructions that all merging walks of one object may take. The three budgets bound the time for any file.
const MERGED_STEPS: usize = 20_000_000;
/// The instructions that all path-by-path walks of one object may take.
const SEPARATE_STEPS: usize = 500_000;
/// The most of those that one walk may take, so that it leaves some for other programs.
const SEPARATE_STEPS_PER_WALK: usize = 200_000;

/// What is known of a site's index into its prog array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Index {
    /// The constants that paths bring. The site can be direct only if there is just one.
    Constants(BTreeSet<u64>),
    /// The index is known only at run time, within these bounds.
    Runtime {
        low: u64,
        high: u64,
    },
    Unsure,
}

/// What a site hands to `bpf_tail_call`, over all paths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arguments {
    /// The maps that paths bring. It is empty if some path's map could not be followed.
    pub maps: BTreeSet<MapDefinitionIndex>,
    pub index: Index,
    /// This is false if the read-only data, as the file has it, keeps every path away from the site.
    pub reached: bool,
}

impl Arguments {
    /// The arguments of a site that no path reaches.
    pub const UNREACHED: Arguments = Arguments { maps: BTreeSet::new(), index: Index::Unsure, reached: false };

    /// The map, if all paths bring the same.
    pub fn only_map(&self) -> Option<MapDefinitionIndex> {
        if self.maps.len() == 1 { self.maps.first().copied() } else { None }
    }

    /// The index, if all paths bring the same constant.
    pub fn constant_index(&self) -> Option<u64> {
        match &self.index {
            Index::Constants(constants) if constants.len() == 1 => constants.first().copied(),
            _ => None,
        }
    }

    /// Sums up the tail calls that `walk` saw at one site.
    fn summarise(tail_calls: &BTreeSet<TailCall>, walk: &Walk) -> Arguments {
        Arguments { maps: summarise_maps(tail_calls), index: summarise_index(tail_calls, walk), reached: true }
    }
}

fn summarise_maps(tail_calls: &BTreeSet<TailCall>) -> BTreeSet<MapDefinitionIndex> {
    let mut maps = BTreeSet::new();
    for tail_call in tail_calls {
        let Value::Map(map) = tail_call.map else { return BTreeSet::new() };
        maps.insert(map);
    }
    maps
}

fn summarise_index(tail_calls: &BTreeSet<TailCall>, walk: &Walk) -> Index {
    let mut constants = BTreeSet::new();
    let mut some_is_runtime = false;
    // This stays true if every path was followed, and each brought a number.
    let mut all_are_bounded = !walk.incomplete;
    let mut low = u64::MAX;
    let mut high = 0;
    for TailCall { index, .. } in tail_calls {
        if let Value::Known(constant) = index {
            constants.insert(*constant);
        }
        some_is_runtime |= index.is_runtime();
        match index.bounds() {
            Some(Bounds { low: its_low, high: its_high }) => {
                low = low.min(its_low);
                high = high.max(its_high);
            }
            None => all_are_bounded = false,
        }
    }
    // Two constants on real paths make the site indirect, whatever the other paths bring.
    let surely_several = constants.len() > 1 && walk.paths == Paths::Separate;
    if some_is_runtime && all_are_bounded {
        Index::Runtime { low, high }
    } else if some_is_runtime {
        Index::Runtime { low: 0, high: u64::MAX }
    } else if all_are_bounded || surely_several {
        Index::Constants(constants)
    } else {
        Index::Unsure
    }
}

#[derive(Default)]
pub struct Flow {
    /// For each program, its sites and those of the functions that it calls.
    pub sites: BTreeMap<FunctionIndex, BTreeMap<SiteAt, Arguments>>,
    /// The deepest use of each function's stack.
    pub stack_bytes: BTreeMap<FunctionIndex, u32>,
}

impl Flow {
    pub fn of(object: &Object) -> Flow {
        let mut analyser =
            Analyser { object, merged_steps: MERGED_STEPS, separate_steps: SEPARATE_STEPS, flow: Flow::default() };
        for program in object.programs() {
            let sites = analyser.all_sites(program);
            analyser.flow.sites.insert(program, sites);
        }
        analyser.flow
    }
}

/// Runs the walks of one object, and keeps what is left of their budgets.
struct Analyser<'a> {
    object: &'a Object,
    merged_steps: usize,
    separate_steps: usize,
    flow: Flow,
}

impl Analyser<'_> {
    /// The arguments at every site of a program and of the functions that it calls.
    fn all_sites(&mut self, program: FunctionIndex) -> BTreeMap<SiteAt, Arguments> {
        let mut sites = self.reached_sites(program, ReadOnlyData::AsInFile);
        let mut missed = Vec::new();
        for function in self.object.with_callees(program) {
            for insn in self.object.function(function).sites() {
                let site = SiteAt { function, insn };
                if !sites.contains_key(&site) {
                    missed.push(site);
                }
            }
        }
        if missed.is_empty() {
            return sites;
        }
        // A loader that changes the read-only data may open the way to them.
        let mut with_other_data = self.reached_sites(program, ReadOnlyData::SetByLoader);
        // Once the budget has run out, missing a site does not show that it is dead.
        let reached = self.merged_steps == 0;
        for site in missed {
            let arguments = with_other_data.remove(&site).unwrap_or(Arguments::UNREACHED);
            sites.insert(site, Arguments { reached, ..arguments });
        }
        sites
    }

    /// The arguments at the sites that some path reaches.
    fn reached_sites(&mut self, program: FunctionIndex, data: ReadOnlyData) -> BTreeMap<SiteAt, Arguments> {
        let walk = Walk::through(self.object, program, Paths::Merged, data, self.merged_steps);
        self.merged_steps = walk.steps_left;
        for (function, bytes) in &walk.stack_bytes {
            let deepest = self.flow.stack_bytes.entry(*function).or_default();
            *deepest = (*deepest).max(*bytes);
        }
        let mut sites = BTreeMap::new();
        for (site, tail_calls) in &walk.tail_calls {
            sites.insert(*site, Arguments::summarise(tail_calls, &walk));
        }
        let all_settled = sites.values().all(|site| site.only_map().is_some() && site.constant_index().is_some());
        if !all_settled {
            self.refine(&mut sites, program, data);
        }
        sites
    }

    /// Improves on what the merging walk found, by following the paths one by one.
    fn refine(&mut self, sites: &mut BTreeMap<SiteAt, Arguments>, program: FunctionIndex, data: ReadOnlyData) {
        let allowance = self.separate_steps.min(SEPARATE_STEPS_PER_WALK);
        let walk = Walk::through(self.object, program, Paths::Separate, data, allowance);
        self.separate_steps -= allowance - walk.steps_left;
        if !walk.incomplete {
            // Following every path gives the whole answer. It may show sites to be dead that merging kept alive.
            sites.clear();
        }
        for (site, tail_calls) in &walk.tail_calls {
            let exact = Arguments::summarise(tail_calls, &walk);
            let is_better = match sites.get(site) {
                Some(merged) => merged.index == Index::Unsure && exact.index != Index::Unsure,
                None => true,
            };
            if is_better {
                sites.insert(*site, exact);
            }
        }
    }
}
