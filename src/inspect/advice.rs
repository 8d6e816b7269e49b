//! The findings about what a site costs.

use super::analysis::Analysis;
use super::costs::Prices;
use super::finding::{Code, Finding};
use super::sites::{Cause, Site};
use super::stack::{self, TAIL_CALL_LIMIT, WHOLE_STACK};
use crate::bpf::opcode::Opcode;
use crate::model::{Form, Kind, Slot};
use crate::object::FunctionIndex;
use crate::util::text::{counted, listed};

pub fn findings(analysis: &Analysis, prices: &Prices) -> Vec<Finding> {
    let mut findings = Vec::new();
    for site in analysis.sites.iter().flat_map(|site| analysis.variants(site)) {
        let finding = of_form(&site, &arrays_of(analysis, &site), prices);
        let finding = finding.or_else(|| replaceable_hop(analysis, &site, prices));
        findings.extend(finding.map(|finding| finding.at(analysis, site.at, &site.programs)));
    }
    findings.extend(hidden_sites(analysis));
    findings
}

fn arrays_of(analysis: &Analysis, site: &Site) -> String {
    let mut names: Vec<&str> = site.arguments.maps.iter().map(|map| analysis.object.map(*map).name.as_str()).collect();
    names.sort();
    listed(names.into_iter().map(str::to_owned))
}

/// The finding for a site that could be direct and is not, or whose form is unknown.
fn of_form(site: &Site, arrays: &str, prices: &Prices) -> Option<Finding> {
    let through = if arrays.is_empty() { String::new() } else { format!(" through {arrays}") };
    let finding = |code, state, remedy| {
        Finding::new(code, format!("the tail call{through} {state}: {}", site.reason()), remedy).with_subject(arrays)
    };
    let indirect = |code, remedy| Finding {
        at_stake: prices.stake(Kind::Indirect, Kind::Direct),
        ..finding(code, "is indirect", remedy)
    };
    match site.cause {
        Cause::MergedIndexes | Cause::MergedMaps => Some(indirect(
            Code::IndirectSite,
            "give each constant a call of its own with bpf_tail_call_static(), which the compiler cannot merge",
        )),
        Cause::RuntimeIndex => Some(indirect(
            Code::IndirectSite,
            "test for the hot index first: if (index == HOT) bpf_tail_call_static(ctx, &map, HOT); and keep this \
             call for the rest",
        )),
        Cause::Hardened | Cause::ForcedOtherwise => Some(indirect(
            Code::ForcedIndirect,
            "make the array with CAP_PERFMON and load the program with net.core.bpf_jit_harden below 2",
        )),
        Cause::Unfollowed | Cause::DiffersByProgram | Cause::ImageHidden | Cause::LeftToLoader => Some(finding(
            Code::UnknownForm,
            "has no known form",
            "load it, then read the true form with `tailcost inspect --name NAME`",
        )),
        Cause::ConstantIndex
        | Cause::PickedByLoader
        | Cause::OutOfRange
        | Cause::WrongMap
        | Cause::NoDirectForm(_)
        | Cause::OldKernel(_)
        | Cause::Unreached => None,
    }
}

fn replaceable_hop(analysis: &Analysis, site: &Site, prices: &Prices) -> Option<Finding> {
    let slot = Slot(site.arguments.constant_index()?.try_into().ok()?);
    let target = analysis.object.map(site.arguments.only_map()?).slots.get(&slot)?.program;
    if !site.arguments.reached
        || site.cause == Cause::OutOfRange
        || !could_be_called(analysis, site.at.function, target)
    {
        return None;
    }
    let name = &analysis.object.function(target).name;
    let message = format!("the hop to {name} could be a call");
    let remedy = "if the target is never swapped at run time, make it a global function; measure first, since returns \
                  are dear on some CPUs";
    let kind = if site.form == Form::Indirect { Kind::Indirect } else { Kind::Direct };
    let finding = Finding::new(Code::ReplaceableHop, message, remedy).with_subject(name);
    Some(Finding { at_stake: prices.stake(kind, Kind::Global), ..finding })
}

/// A function cannot recurse, shares the stack with its caller, and is bound by the stack rule if it tail-calls.
/// Frames are counted as old kernels count them, so that the advice holds on all.
fn could_be_called(analysis: &Analysis, caller: FunctionIndex, target: FunctionIndex) -> bool {
    let is_in_cycle = analysis.graph.cycles.iter().any(|cycle| cycle.contains(&target));
    let caller_frame = stack::frame(analysis, caller).old_kernels;
    let target_frame = stack::frame(analysis, target).old_kernels;
    let has_sites = analysis.flow.sites.get(&target).is_some_and(|sites| !sites.is_empty());
    !is_in_cycle && caller_frame + target_frame <= WHOLE_STACK && (!has_sites || caller_frame < TAIL_CALL_LIMIT)
}

/// Without optimisation, clang calls each helper through a register, and nothing shows which one it is.
fn hidden_sites(analysis: &Analysis) -> Option<Finding> {
    let object = &analysis.object;
    let calls_in = |function: &FunctionIndex| {
        object.function(*function).insns.iter().filter(|insn| insn.opcode == Opcode::INDIRECT_CALL).count()
    };
    let functions: Vec<FunctionIndex> = object.function_indexes().filter(|function| calls_in(function) > 0).collect();
    if functions.is_empty() {
        return None;
    }
    let calls = counted(functions.iter().map(calls_in).sum::<usize>(), "call");
    let message =
        format!("the object makes {calls} through a register, as at -O0, and any may be a site that is not shown");
    let callers = object
        .programs()
        .filter(|program| object.with_callees(*program).iter().any(|callee| functions.binary_search(callee).is_ok()));
    let finding =
        Finding::new(Code::UnknownForm, message, "build it with -O2").with_subject("calls through a register");
    Some(finding.about(object, functions.iter().copied().chain(callers)))
}
