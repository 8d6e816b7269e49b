//! What all paths hand to one site, summed up.

use std::collections::BTreeSet;

use super::held::Holding;
use super::value::{Bounds, Value};
use super::walk::{NotAMap, TailCall};
use crate::object::MapDefinitionIndex;

/// Each pair of a site's tail calls is compared only up to this many. With more, the loader's choices are ignored.
const MOST_COMPARED: usize = 256;

/// What is known of a site's index into its prog array.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    /// The constants that paths bring. The site can be direct only if there is just one, or the loader picks one.
    Constants(BTreeSet<u64>),
    /// The index is known only at run time, within these bounds.
    Runtime {
        low: u64,
        high: u64,
    },
    Unsure,
}

/// What the loader has to do with a site's form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LoadersPart {
    None,
    /// Each load leaves one map and one index, but not every load the same.
    PicksSlot,
    /// Some loads leave one map and one index, and others do not.
    DecidesForm,
}

/// What a site hands to `bpf_tail_call`, over all paths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arguments {
    /// The maps that paths bring. It is empty if some path's map could not be followed.
    pub maps: BTreeSet<MapDefinitionIndex>,
    pub index: Index,
    pub loaders_part: LoadersPart,
    /// What some path surely brings in place of a map.
    pub not_a_map: Option<NotAMap>,
    /// What some path surely holds.
    pub held: BTreeSet<Holding>,
    /// Whether the loader can switch it off, or else the paths that hold something or bring no map.
    pub is_optional: bool,
    /// This is false if the read-only data, as the file has it, keeps every path away from the site.
    pub reached: bool,
}

impl Arguments {
    /// The arguments of a site that no path reaches.
    pub const UNREACHED: Arguments = Arguments {
        maps: BTreeSet::new(),
        index: Index::Unsure,
        loaders_part: LoadersPart::None,
        not_a_map: None,
        held: BTreeSet::new(),
        is_optional: false,
        reached: false,
    };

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

    /// Sums up the tail calls that a walk saw at one site. `are_all` says whether it followed every path.
    pub(super) fn of(tail_calls: &[&TailCall], are_all: bool) -> Arguments {
        Arguments {
            maps: maps(tail_calls),
            index: index(tail_calls, are_all),
            loaders_part: if are_all { loaders_part(tail_calls) } else { LoadersPart::None },
            not_a_map: not_a_map(tail_calls),
            is_optional: is_optional(tail_calls),
            held: held(tail_calls),
            reached: true,
        }
    }
}

fn maps(tail_calls: &[&TailCall]) -> BTreeSet<MapDefinitionIndex> {
    let map_of = |tail_call: &&TailCall| if let Value::Map(map) = tail_call.map { Some(map) } else { None };
    tail_calls.iter().map(map_of).collect::<Option<_>>().unwrap_or_default()
}

fn index(tail_calls: &[&TailCall], are_all: bool) -> Index {
    let mut constants = BTreeSet::new();
    let mut some_is_runtime = false;
    let mut all_are_bounded = are_all;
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
    match (all_are_bounded, some_is_runtime) {
        (true, true) => Index::Runtime { low, high },
        (true, false) => Index::Constants(constants),
        // Two constants make the site indirect, whatever the other paths bring.
        (false, _) if some_is_runtime || constants.len() > 1 => Index::Runtime { low: 0, high: u64::MAX },
        (false, _) => Index::Unsure,
    }
}

fn loaders_part(tail_calls: &[&TailCall]) -> LoadersPart {
    if tail_calls.len() > MOST_COMPARED {
        return LoadersPart::None;
    }
    let slot = |tail_call: &TailCall| (tail_call.map, tail_call.index);
    // Whether it names one slot, and no load that has its path has one that names another.
    let stands_alone = |one: &&TailCall| {
        let is_fixed = matches!(one.map, Value::Map(_)) && one.index.is_constant();
        is_fixed && tail_calls.iter().all(|other| slot(other) == slot(one) || other.choices.excludes(&one.choices))
    };
    let is_always_the_same =
        tail_calls.iter().all(|other| other.index.is_known() && slot(other) == slot(tail_calls[0]));
    if is_always_the_same || !tail_calls.iter().any(stands_alone) {
        LoadersPart::None
    } else if tail_calls.iter().all(stands_alone) {
        LoadersPart::PicksSlot
    } else {
        LoadersPart::DecidesForm
    }
}

/// It counts if it is on a path that is surely real, or else if no path brings a map.
fn not_a_map(tail_calls: &[&TailCall]) -> Option<NotAMap> {
    let is_on_every_path = tail_calls.iter().all(|tail_call| tail_call.not_a_map.is_some());
    tail_calls
        .iter()
        .filter(|tail_call| is_on_every_path || !tail_call.is_in_doubt)
        .find_map(|tail_call| tail_call.not_a_map)
}

fn is_optional(tail_calls: &[&TailCall]) -> bool {
    let is_faulty = |tail_call: &TailCall| tail_call.not_a_map.is_some() || !tail_call.held.all().is_empty();
    let is_any_faulty = tail_calls.iter().any(|tail_call| is_faulty(tail_call));
    let counted = tail_calls.iter().filter(|tail_call| is_faulty(tail_call) == is_any_faulty);
    let shared = counted.map(|tail_call| tail_call.choices.clone()).reduce(|mut shared, choices| {
        shared.join(&choices);
        shared
    });
    shared.is_some_and(|shared| !shared.are_none())
}

/// A holding counts if it is on a path that is surely real, or else if every path has such a one.
fn held(tail_calls: &[&TailCall]) -> BTreeSet<Holding> {
    let on_any_path: BTreeSet<Holding> =
        tail_calls.iter().flat_map(|tail_call| tail_call.held.all()).copied().collect();
    let resources: BTreeSet<_> = on_any_path.iter().map(|holding| holding.resource).collect();
    let is_on_every_path =
        |resource: &_| tail_calls.iter().all(|call| call.held.all().iter().any(|other| other.resource == *resource));
    let on_every_path: BTreeSet<_> = resources.into_iter().filter(is_on_every_path).collect();
    on_any_path
        .into_iter()
        .filter(|holding| !holding.is_in_doubt || on_every_path.contains(&holding.resource))
        .collect()
}
