//! What the verifier will know of the map and the index at each site.
//!
//! A quick walk that merges paths settles nearly every site. The rest get a second walk, path by path as the
//! verifier goes, within a budget. What neither settles is reported as unsure, never guessed.

mod state;
mod value;
mod walk;

use std::collections::{BTreeMap, BTreeSet};

use self::value::Value;
use self::walk::{Mode, Walk};
use super::{FunctionIndex, MapDefinitionIndex, Object};

pub use self::walk::SiteAt;

/// Instructions for the merging walks of one object, and for its path-by-path walks.
pub const MERGING_STEPS: usize = 20_000_000;
const PATH_STEPS: usize = 500_000;
const PATH_STEPS_EACH: usize = 200_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Index {
    /// The constants that paths bring; one, if the site can be direct.
    Constants(BTreeSet<u64>),
    Runtime {
        low: u64,
        high: u64,
    },
    Unsure,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arguments {
    /// Empty if the map could not be followed.
    pub maps: BTreeSet<MapDefinitionIndex>,
    pub index: Index,
    /// False if the read-only data, as the file has it, keeps every path away from the site.
    pub reached: bool,
}

#[derive(Default)]
pub struct Flow {
    /// For each program, its sites and those of the functions that it calls.
    pub sites: BTreeMap<FunctionIndex, BTreeMap<SiteAt, Arguments>>,
    pub stack_bytes: BTreeMap<FunctionIndex, u32>,
}

fn summarise(seen: &BTreeSet<(Value, Value)>, walk: &Walk, merged: bool) -> Arguments {
    let maps: Option<BTreeSet<_>> =
        seen.iter().map(|(map, _)| if let Value::Map(map) = map { Some(*map) } else { None }).collect();
    let constants: BTreeSet<u64> = seen
        .iter()
        .filter_map(|(_, index)| if let Value::Known(known) = index { Some(*known) } else { None })
        .collect();
    let all_bounds: Option<Vec<(u64, u64)>> = seen.iter().map(|(_, index)| index.bounds()).collect();
    let index = if seen.iter().any(|(_, index)| matches!(index, Value::Runtime { .. })) {
        let bounds = all_bounds.filter(|_| !walk.incomplete).unwrap_or(vec![(0, u64::MAX)]);
        let (low, high) =
            bounds.into_iter().fold((u64::MAX, 0), |(low, high), bounds| (low.min(bounds.0), high.max(bounds.1)));
        Index::Runtime { low, high }
    // Two constants on real paths settle it, whatever the other paths bring.
    } else if (all_bounds.is_some() && !walk.incomplete) || (constants.len() > 1 && !merged) {
        Index::Constants(constants)
    } else {
        Index::Unsure
    };
    Arguments { maps: maps.unwrap_or_default(), index, reached: true }
}

struct Budget {
    merging: usize,
    paths: usize,
}

impl Flow {
    pub fn of(object: &Object) -> Flow {
        let (mut flow, mut budget) = (Flow::default(), Budget { merging: MERGING_STEPS, paths: PATH_STEPS });
        for program in object.programs() {
            let functions = object.with_callees(program);
            let all: Vec<SiteAt> =
                functions.iter().flat_map(|index| object.function(*index).sites().map(|at| (*index, at))).collect();
            let mut sites = flow.walk(object, program, true, &mut budget);
            if all.iter().any(|site| !sites.contains_key(site)) {
                let otherwise = flow.walk(object, program, false, &mut budget);
                for site in all {
                    let unsure = Arguments { maps: BTreeSet::new(), index: Index::Unsure, reached: false };
                    let reached = budget.merging == 0;
                    sites
                        .entry(site)
                        .or_insert_with(|| Arguments { reached, ..otherwise.get(&site).cloned().unwrap_or(unsure) });
                }
            }
            flow.sites.insert(program, sites);
        }
        flow
    }

    fn walk(
        &mut self,
        object: &Object,
        program: FunctionIndex,
        trust_constants: bool,
        budget: &mut Budget,
    ) -> BTreeMap<SiteAt, Arguments> {
        let merged = Walk::through(object, program, Mode { merge: true, trust_constants }, budget.merging);
        budget.merging = merged.steps_left;
        for (function, bytes) in &merged.stack_bytes {
            self.stack_bytes.entry(*function).and_modify(|most| *most = (*most).max(*bytes)).or_insert(*bytes);
        }
        let mut sites: BTreeMap<_, _> =
            merged.seen.iter().map(|(site, seen)| (*site, summarise(seen, &merged, true))).collect();
        let settled = |site: &Arguments| {
            site.maps.len() == 1 && matches!(&site.index, Index::Constants(constants) if constants.len() == 1)
        };
        if !sites.values().all(settled) {
            let allowance = budget.paths.min(PATH_STEPS_EACH);
            let paths = Walk::through(object, program, Mode { merge: false, trust_constants }, allowance);
            budget.paths -= allowance - paths.steps_left;
            // Following every path shows some sites to be dead that merging kept alive.
            sites.retain(|site, _| paths.incomplete || paths.seen.contains_key(site));
            for (site, seen) in &paths.seen {
                let exact = summarise(seen, &paths, false);
                let better = |known: &Arguments| {
                    !paths.incomplete || (known.index == Index::Unsure && exact.index != Index::Unsure)
                };
                if sites.get(site).is_none_or(better) {
                    sites.insert(*site, exact);
                }
            }
        }
        sites
    }
}
