//! The form that each site will have, and why.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Arch, Form, Slot};
use crate::object::flow::{Arguments, Flow, Index, SiteAt};
use crate::object::{FunctionIndex, Object};

/// Why a site has its form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    ConstantIndex,
    OutOfRange,
    MergedIndexes,
    MergedMaps,
    RuntimeIndex,
    NoDirectForm(Arch),
    /// A running program whose constant index did not give a direct jump.
    Forced(String),
    WrongMap,
    ImageHidden,
    DiffersByProgram,
    Unfollowed,
    Unreached,
}

#[derive(Clone, Debug)]
pub struct Site {
    pub at: SiteAt,
    pub arguments: Arguments,
    pub form: Form,
    pub cause: Cause,
    /// The programs that it is part of.
    pub programs: Vec<FunctionIndex>,
}

impl Site {
    pub fn constant_index(&self) -> Option<u64> {
        match &self.arguments.index {
            Index::Constants(constants) if constants.len() == 1 => constants.first().copied(),
            _ => None,
        }
    }

    pub fn reason(&self) -> String {
        let reason = match (&self.cause, &self.arguments.index) {
            (Cause::ConstantIndex, _) => "the index is constant".to_owned(),
            (Cause::OutOfRange, _) => "the index is constant but past the end of the array".to_owned(),
            (Cause::MergedIndexes, Index::Constants(all)) => {
                let some: Vec<String> = all.iter().take(6).map(u64::to_string).collect();
                format!("paths bring different constants ({}{})", some.join(", "), if all.len() > 6 { ", ..." } else { "" })
            }
            (Cause::MergedMaps, _) => "paths bring different maps".to_owned(),
            (Cause::RuntimeIndex | Cause::MergedIndexes, _) => "the index is known only at run time".to_owned(),
            (Cause::NoDirectForm(arch), _) => format!("the {arch} JIT has no direct form"),
            (Cause::Forced(cause), _) => format!("the index is constant, but {cause}"),
            (Cause::WrongMap, _) => "its map is not a program array, so the verifier will refuse it".to_owned(),
(Cause::ImageHidden, _) => "the index is constant, but the JIT image could not be read".to_owned(),
            (Cause::DiffersByProgram, _) => "it differs between the programs that call this function".to_owned(),
            (Cause::Unfollowed, _) => "the map or the index depends on the loader, on the kernel's version, or on more paths than were followed".to_owned(),
            (Cause::Unreached, _) => "no program reaches it, so the verifier removes it".to_owned(),
        };
        let dormant = !self.arguments.reached && self.cause != Cause::Unreached;
        if dormant {
            format!("{reason}; with the read-only data as it is in the file, it is not reached")
        } else {
            reason
        }
    }
}

/// The programs that a site can lead to. With an unknown map it could be any array's.
pub fn targets(object: &Object, arguments: &Arguments) -> BTreeSet<FunctionIndex> {
    let possible = |slot: &Slot| match &arguments.index {
        Index::Constants(constants) => constants.contains(&slot.0.into()),
        // The kernel cuts the index to 32 bits.
        Index::Runtime { low, high } => (*low..=*high).contains(&slot.0.into()) || *high > u32::MAX.into(),
        Index::Unsure => true,
    };
    let maps = object
        .maps
        .iter()
        .enumerate()
        .filter(|(index, _)| arguments.maps.is_empty() || arguments.maps.iter().any(|map| map.0 == *index));
    maps.flat_map(|(_, map)| &map.slots).filter(|(slot, _)| possible(slot)).map(|(_, (program, _))| *program).collect()
}

fn judge(object: &Object, arguments: &Arguments) -> (Form, Cause) {
    match (&arguments.index, arguments.maps.len()) {
        _ if arguments.maps.iter().any(|map| !object.maps[map.0].shape.is_prog_array()) => {
            (Form::Unknown, Cause::WrongMap)
        }
        (Index::Runtime { .. }, _) => (Form::Indirect, Cause::RuntimeIndex),
        (Index::Constants(constants), _) if constants.len() > 1 => (Form::Indirect, Cause::MergedIndexes),
        (_, 2..) => (Form::Indirect, Cause::MergedMaps),
        (Index::Constants(constants), 1) => {
            // A size of 0 is left for the loader to fill in.
            let size = arguments.maps.first().map_or(0, |map| u64::from(object.maps[map.0].shape.max_entries));
            if size > 0 && constants.iter().any(|index| *index >= size) {
                (Form::Indirect, Cause::OutOfRange)
            } else {
                (Form::Direct, Cause::ConstantIndex)
            }
        }
        (Index::Unsure, 0) if !arguments.reached => (Form::Unknown, Cause::Unreached),
        _ => (Form::Unknown, Cause::Unfollowed),
    }
}

/// One entry for each tail-call instruction, in the order of the code.
pub fn predict(object: &Object, flow: &Flow, arch: Arch) -> Vec<Site> {
    let mut uses = BTreeMap::<SiteAt, Vec<(FunctionIndex, &Arguments)>>::new();
    for (program, sites) in &flow.sites {
        sites.iter().for_each(|(at, arguments)| uses.entry(*at).or_default().push((*program, arguments)));
    }
    let unused = Arguments { maps: BTreeSet::new(), index: Index::Unsure, reached: false };
    let site = |at: SiteAt| {
        let mut uses = uses.get(&at).cloned().unwrap_or_default();
        let programs = uses.iter().map(|(program, _)| *program).collect();
        if uses.iter().any(|(_, arguments)| arguments.reached) {
            uses.retain(|(_, arguments)| arguments.reached);
        }
        let mut arguments = uses.first().map_or(&unused, |(_, arguments)| arguments).clone();
        let (mut form, mut cause) = judge(object, &arguments);
        // Each program gets its own copy of a function, so the copies can be direct to different slots.
        for (_, other) in uses.iter().skip(1) {
            if judge(object, other).0 != form {
                (form, cause) = (Form::Unknown, Cause::DiffersByProgram);
            }
            arguments.maps.extend(&other.maps);
            match (&mut arguments.index, &other.index) {
                (Index::Constants(all), Index::Constants(more)) => all.extend(more),
                (index, other) if index != other => *index = Index::Unsure,
                _ => {}
            }
        }
        if !arch.has_direct_form() && !matches!(cause, Cause::Unreached | Cause::OutOfRange) {
            (form, cause) = (Form::Indirect, Cause::NoDirectForm(arch));
        }
        Site { at, arguments, form, cause, programs }
    };
    object
        .functions
        .iter()
        .enumerate()
        .flat_map(|(index, function)| function.sites().map(move |at| (FunctionIndex(index), at)))
        .map(site)
        .collect()
}
