//! The form that each site will have, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::model::{Arch, Form, Series, Slot};
use crate::object::flow::{Arguments, Flow, Index, LoadersPart, SiteAt};
use crate::object::{FunctionIndex, Object};

/// A reason lists at most this many constants, so that it fits in a table.
const CONSTANTS_SHOWN: usize = 6;

/// The x86-64 JIT has made direct jumps since this kernel (428d5df1fa4f).
const FIRST_WITH_DIRECT_FORM: Series = Series(5, 5);

/// Why a site has its form. [`Site::reason`] puts each into words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    ConstantIndex,
    PickedByLoader,
    OutOfRange,
    MergedIndexes,
    MergedMaps,
    RuntimeIndex,
    NoDirectForm(Arch),
    OldKernel(Series),
    /// A running program's constant index gave no direct jump, and JIT hardening is on.
    Hardened,
    /// A constant index got the indirect form, for a reason that can no longer be seen.
    ForcedOtherwise,
    WrongMap,
    ImageHidden,
    DiffersByProgram,
    LeftToLoader,
    Unfollowed,
    Unreached,
}

impl Cause {
    /// Whether a site with this cause ever takes its hop.
    pub fn can_jump(self) -> bool {
        !matches!(self, Cause::WrongMap | Cause::Unreached | Cause::OutOfRange)
    }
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
            (Cause::OldKernel(series), _) => {
                return format!("Linux {series} has no direct form, which came in {FIRST_WITH_DIRECT_FORM}");
            }
            (Cause::PickedByLoader, _) => "the loader picks the slot, so the verifier sees a constant",
            (Cause::LeftToLoader, _) => "it is direct or not, as the loader decides",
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
            (Cause::Unfollowed, _) => "the map or the index could not be followed, or depends on the kernel's version",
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

/// The ranges of slots that an index may select.
fn slot_ranges(index: &Index) -> Vec<RangeInclusive<Slot>> {
    let slot = |number: u64| u32::try_from(number).ok().map(Slot);
    let every_slot = Slot(0)..=Slot(u32::MAX);
    match index {
        Index::Constants(constants) => constants.iter().filter_map(|at| Some(slot(*at)?..=slot(*at)?)).collect(),
        // The kernel cuts the index to 32 bits, so a larger one may select any slot.
        Index::Runtime { low, high } => vec![slot(*low).zip(slot(*high)).map_or(every_slot, |(low, high)| low..=high)],
        Index::Unsure => vec![every_slot],
    }
}

/// The programs that a site can lead to. With an unknown map they could be any array's.
pub fn targets(object: &Object, arguments: &Arguments) -> BTreeSet<FunctionIndex> {
    let is_unknown = arguments.maps.is_empty() && arguments.not_a_map.is_none();
    let maps = if is_unknown { object.prog_arrays().collect() } else { arguments.maps.clone() };
    let ranges = slot_ranges(&arguments.index);
    let selected = |map| ranges.iter().flat_map(move |range| object.map(map).slots.range(range.clone()));
    maps.into_iter().flat_map(selected).map(|(_, content)| content.program).collect()
}

/// Why no site can be direct, if none can.
pub fn lack_of_direct_form(arch: Arch, oldest_kernel: Option<Series>) -> Option<Cause> {
    if !arch.has_direct_form() {
        return Some(Cause::NoDirectForm(arch));
    }
    oldest_kernel.filter(|oldest| *oldest < FIRST_WITH_DIRECT_FORM).map(Cause::OldKernel)
}

/// The form that a JIT with a direct form gives these arguments. The kernel's test is in `record_func_key` and
/// `record_func_map` (Linux 5.5, d2e4c1e6c294).
pub fn form_and_cause(object: &Object, arguments: &Arguments) -> (Form, Cause) {
    let shapes = || arguments.maps.iter().map(|map| object.map(*map).shape);
    if arguments.not_a_map.is_some() || shapes().any(|shape| !shape.is_prog_array()) {
        return (Form::Unknown, Cause::WrongMap);
    }
    let may_be_out_of_range = match &arguments.index {
        Index::Constants(constants) => shapes().any(|shape| constants.iter().any(|at| shape.is_out_of_range(*at))),
        _ => false,
    };
    match arguments.loaders_part {
        LoadersPart::None => {}
        LoadersPart::PicksSlot if !may_be_out_of_range => return (Form::Direct, Cause::PickedByLoader),
        _ => return (Form::Unknown, Cause::LeftToLoader),
    }
    match (&arguments.index, arguments.only_map()) {
        (Index::Runtime { .. }, _) => (Form::Indirect, Cause::RuntimeIndex),
        (Index::Constants(constants), _) if constants.len() > 1 => (Form::Indirect, Cause::MergedIndexes),
        _ if arguments.maps.len() > 1 => (Form::Indirect, Cause::MergedMaps),
        (Index::Constants(_), Some(_)) if may_be_out_of_range => (Form::Indirect, Cause::OutOfRange),
        (Index::Constants(_), Some(_)) => (Form::Direct, Cause::ConstantIndex),
        (Index::Unsure, None) if !arguments.reached => (Form::Unknown, Cause::Unreached),
        _ => (Form::Unknown, Cause::Unfollowed),
    }
}

/// One program's copy of a site. Each program gets its own copy of a function, so the copies of one site can be
/// direct to different slots.
pub struct SiteCopy<'a> {
    pub program: FunctionIndex,
    pub arguments: &'a Arguments,
}

/// Gives one entry for each tail-call instruction, in the order of the code. `lack` is why none can be direct.
pub fn predict(object: &Object, flow: &Flow, lack: Option<Cause>) -> Vec<Site> {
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
            sites.push(combine(object, at, &copies.remove(&at).unwrap_or_default(), lack));
        }
    }
    sites
}

/// Describes all copies of a site as one. Those that no path reaches count only if there is no other.
pub fn combine(object: &Object, at: SiteAt, copies: &[SiteCopy], lack: Option<Cause>) -> Site {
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
    if let Some(lack) = lack.filter(|_| cause.can_jump()) {
        (form, cause) = (Form::Indirect, lack);
    }
    Site { at, arguments, form, cause, programs: copies.iter().map(|copy| copy.program).collect() }
}
