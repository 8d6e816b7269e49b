//! The form that each site will have, and why.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Arch, Form, Slot};
use crate::object::flow::{Arguments, Flow, Index, SiteAt};
use crate::object::{FunctionIndex, Object};

/// A reason lists at most this many constants, so that it fits in a table.
const CONSTANTS_SHOWN: usize = 6;

/// Why a site has its form. [`Site::reason`] puts each into words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    ConstantIndex,
    OutOfRange,
    MergedIndexes,
    MergedMaps,
    RuntimeIndex,
    NoDirectForm(Arch),
    /// A running program's constant index gave no direct jump, and JIT hardening is on.
    Hardened,
    /// A constant index got the indirect form, for a reason that can no longer be seen.
    ForcedOtherwise,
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
    pub fn reason(&self) -> String {
        let mut reason = self.cause_in_words();
        if !self.arguments.reached && self.cause != Cause::Unreached {
            reason += "; with the read-only data as it is in the file, it is not reached";
        }
        reason
    }

    fn cause_in_words(&self) -> String {
        let words = match (self.cause, &self.arguments.index) {
            (Cause::MergedIndexes, Index::Constants(constants)) => {
                return format!("paths bring different constants ({})", short_list(constants));
            }
            (Cause::NoDirectForm(arch), _) => return format!("the {arch} JIT has no direct form"),
            (Cause::ConstantIndex, _) => "the index is constant",
            (Cause::OutOfRange, _) => "the index is constant but past the end of the array",
            (Cause::MergedMaps, _) => "paths bring different maps",
            (Cause::RuntimeIndex | Cause::MergedIndexes, _) => "the index is known only at run time",
            (Cause::Hardened, _) => "the index is constant, but JIT hardening is on (net.core.bpf_jit_harden=2)",
            (Cause::ForcedOtherwise, _) => {
                "the index is constant, but the array's creator lacked CAP_PERFMON, hardening was on when it was \
                 loaded, or the kernel is older than 5.5"
            }
            (Cause::WrongMap, _) => "its map is not a program array, so the verifier will refuse it",
            (Cause::ImageHidden, _) => "the index is constant, but the JIT image could not be read",
            (Cause::DiffersByProgram, _) => "it differs between the programs that call this function",
            (Cause::Unfollowed, _) => {
                "the map or the index depends on the loader, on the kernel's version, or on more paths than were \
                 followed"
            }
            (Cause::Unreached, _) => "no program reaches it, so the verifier removes it",
        };
        words.to_owned()
    }
}

fn short_list(constants: &BTreeSet<u64>) -> String {
    let mut shown: Vec<String> = constants.iter().take(CONSTANTS_SHOWN).map(u64::to_string).collect();
    if constants.len() > CONSTANTS_SHOWN {
        shown.push("...".to_owned());
    }
    shown.join(", ")
}

fn may_select(index: &Index, slot: Slot) -> bool {
    let slot = u64::from(slot.0);
    match index {
        Index::Constants(constants) => constants.contains(&slot),
        // The kernel cuts the index to 32 bits, so a larger one may select any slot.
        Index::Runtime { low, high } => (*low..=*high).contains(&slot) || *high > u32::MAX.into(),
        Index::Unsure => true,
    }
}

/// The programs that a site can lead to. With an unknown map they could be any array's.
pub fn targets(object: &Object, arguments: &Arguments) -> BTreeSet<FunctionIndex> {
    let mut targets = BTreeSet::new();
    for map in object.map_indexes() {
        if !arguments.maps.is_empty() && !arguments.maps.contains(&map) {
            continue;
        }
        for (slot, content) in &object.map(map).slots {
            if may_select(&arguments.index, *slot) {
                targets.insert(content.program);
            }
        }
    }
    targets
}

/// The form that a JIT with a direct form gives these arguments. The kernel's test is in `record_func_key` and
/// `record_func_map` (Linux 5.5, d2e4c1e6c294).
fn form_and_cause(object: &Object, arguments: &Arguments) -> (Form, Cause) {
    if arguments.maps.iter().any(|map| !object.map(*map).shape.is_prog_array()) {
        return (Form::Unknown, Cause::WrongMap);
    }
    match (&arguments.index, arguments.only_map()) {
        (Index::Runtime { .. }, _) => (Form::Indirect, Cause::RuntimeIndex),
        (Index::Constants(constants), _) if constants.len() > 1 => (Form::Indirect, Cause::MergedIndexes),
        _ if arguments.maps.len() > 1 => (Form::Indirect, Cause::MergedMaps),
        (Index::Constants(constants), Some(map)) => {
            if constants.iter().any(|index| object.map(map).shape.is_out_of_range(*index)) {
                (Form::Indirect, Cause::OutOfRange)
            } else {
                (Form::Direct, Cause::ConstantIndex)
            }
        }
        (Index::Unsure, None) if !arguments.reached => (Form::Unknown, Cause::Unreached),
        _ => (Form::Unknown, Cause::Unfollowed),
    }
}

/// One program's copy of a site. Each program gets its own copy of a function, so the copies of one site can be
/// direct to different slots.
struct SiteCopy<'a> {
    program: FunctionIndex,
    arguments: &'a Arguments,
}

/// Gives one entry for each tail-call instruction, in the order of the code.
pub fn predict(object: &Object, flow: &Flow, arch: Arch) -> Vec<Site> {
    let mut copies = BTreeMap::<SiteAt, Vec<SiteCopy>>::new();
    for (&program, sites) in &flow.sites {
        for (at, arguments) in sites {
            copies.entry(*at).or_default().push(SiteCopy { program, arguments });
        }
    }
    let mut sites = Vec::new();
    for function in object.function_indexes() {
        for insn in object.function(function).sites() {
            let at = SiteAt { function, insn };
            let mut site = combine(object, at, &copies.remove(&at).unwrap_or_default());
            if !arch.has_direct_form() && !matches!(site.cause, Cause::Unreached | Cause::OutOfRange) {
                site.form = Form::Indirect;
                site.cause = Cause::NoDirectForm(arch);
            }
            sites.push(site);
        }
    }
    sites
}

/// Describes all copies of a site as one. Those that no path reaches count only if there is no other.
fn combine(object: &Object, at: SiteAt, copies: &[SiteCopy]) -> Site {
    let some_is_reached = copies.iter().any(|copy| copy.arguments.reached);
    let mut counted = copies.iter().map(|copy| copy.arguments).filter(|copy| copy.reached || !some_is_reached);
    let mut arguments = counted.next().cloned().unwrap_or(Arguments::UNREACHED);
    let (mut form, mut cause) = form_and_cause(object, &arguments);
    for other in counted {
        let (other_form, _) = form_and_cause(object, other);
        if other_form != form {
            form = Form::Unknown;
            cause = Cause::DiffersByProgram;
        }
        arguments.maps.extend(&other.maps);
        if let (Index::Constants(all), Index::Constants(more)) = (&mut arguments.index, &other.index) {
            all.extend(more);
        } else if arguments.index != other.index {
            arguments.index = Index::Unsure;
        }
    }
    Site { at, arguments, form, cause, programs: copies.iter().map(|copy| copy.program).collect() }
}
