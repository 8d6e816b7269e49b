//! The rules that raise findings.

use super::analysis::Analysis;
use super::costs::Costs;
use super::finding::{Code, Finding};
use super::sites::{Cause, Site};
use super::stack::{self, OLD_ROUNDING, TAIL_CALL_LIMIT, WHOLE_STACK};
use crate::bpf::opcode::Opcode;
use crate::model::{Form, Hops, Kind, Slot};
use crate::object::{FunctionIndex, MapDefinition};
use crate::util::text::{counted, some_names};

/// Every finding, in the order of the codes.
pub fn findings(analysis: &Analysis, costs: &Costs) -> Vec<Finding> {
    let mut findings = Vec::new();
    for site in &analysis.sites {
        if let Some(finding) = of_site(analysis, site, costs) {
            let mut functions = vec![site.at.function];
            functions.extend(&site.programs);
            findings.push(Finding { source: analysis.source(site), ..finding.about(&analysis.object, functions) });
        }
    }
    findings.extend(hidden_sites(analysis));
    findings.extend(unfilled_arrays(analysis));
    findings.extend(hop_limits(analysis));
    for program in analysis.object.programs() {
        let has_sites = !analysis.flow.sites[&program].is_empty();
        let has_calls = analysis.object.function(program).callees().next().is_some();
        if has_sites && has_calls {
            findings.push(mixed_calls(analysis, program));
            findings.extend(stack_rule(analysis, program));
        }
    }
    findings.sort_by_key(|finding| finding.code);
    findings
}

/// A site has at most one finding. A fault in its form comes before any in its slot.
fn of_site(analysis: &Analysis, site: &Site, costs: &Costs) -> Option<Finding> {
    if let Some(finding) = of_form(site, costs) {
        return Some(finding);
    }
    let map = analysis.object.map(site.arguments.only_map()?);
    let index = site.arguments.constant_index()?;
    if site.cause == Cause::OutOfRange {
        return Some(slot_out_of_range(map, index));
    }
    if !site.arguments.reached {
        return None;
    }
    match map.slots.get(&Slot(index as u32)) {
        Some(content) => replaceable_hop(analysis, site, content.program, costs),
        None => empty_slot(map, index),
    }
}

/// The finding for a site that could be direct and is not, or whose form is unknown.
fn of_form(site: &Site, costs: &Costs) -> Option<Finding> {
    let indirect = |code, remedy| Finding {
        at_stake: costs.stake(Kind::Indirect, Kind::Direct),
        ..Finding::new(code, site.reason(), remedy)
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
        Cause::Unfollowed | Cause::DiffersByProgram | Cause::ImageHidden | Cause::WrongMap => Some(Finding::new(
            Code::UnknownForm,
            site.reason(),
            "load it, then read the true form with `tailcost inspect --name NAME`",
        )),
        Cause::ConstantIndex | Cause::OutOfRange | Cause::NoDirectForm(_) | Cause::Unreached => None,
    }
}

fn slot_out_of_range(map: &MapDefinition, index: u64) -> Finding {
    let message = format!(
        "{}[{index}] is past the array's {} entries, so this site never jumps",
        map.name, map.shape.max_entries
    );
    Finding::new(Code::SlotOutOfRange, message, "raise max_entries, or correct the index")
}

/// Whether the map comes from a file that says nothing of its slots, which a loader then fills.
fn is_unfilled(map: &MapDefinition) -> bool {
    map.id.is_none() && map.slots.is_empty()
}

fn empty_slot(map: &MapDefinition, index: u64) -> Option<Finding> {
    if is_unfilled(map) {
        return None;
    }
    let caveat = if map.id.is_some() { "" } else { " as far as the file tells" };
    let message = format!("{}[{index}] is empty{caveat}, so this site falls through", map.name);
    Some(Finding::new(Code::EmptySlot, message, "fill the slot, or remove the call"))
}

fn replaceable_hop(analysis: &Analysis, site: &Site, target: FunctionIndex, costs: &Costs) -> Option<Finding> {
    if !could_be_called(analysis, site.at.function, target) {
        return None;
    }
    let message = format!("the hop to {} could be a call", analysis.object.function(target).name);
    let remedy = "if the target is never swapped at run time, make it a global function; measure first, since returns \
                  are dear on some CPUs";
    let kind = if site.form == Form::Indirect { Kind::Indirect } else { Kind::Direct };
    Some(Finding { at_stake: costs.stake(kind, Kind::Global), ..Finding::new(Code::ReplaceableHop, message, remedy) })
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
    let finding = Finding::new(Code::UnknownForm, message, "build it with -O2");
    Some(finding.about(object, functions.iter().copied().chain(callers)))
}

fn unfilled_arrays(analysis: &Analysis) -> Vec<Finding> {
    let remedy = "give the slots with --slot MAP:INDEX=PROGRAM, or inspect the running program";
    let mut findings = Vec::new();
    for index in analysis.object.map_indexes() {
        let map = analysis.object.map(index);
        if is_unfilled(map) && analysis.sites.iter().any(|site| site.arguments.maps.contains(&index)) {
            let message = format!("the file does not say what goes in {}, so the graph ends at its sites", map.name);
            findings.push(Finding::new(Code::UnfilledArray, message, remedy));
        }
    }
    findings
}

fn hop_limits(analysis: &Analysis) -> Vec<Finding> {
    let object = &analysis.object;
    let remedy = "past 33 hops a tail call falls through in silence: bound the chain, and make the code after each \
                  site a safe default";
    let mut findings = Vec::new();
    for cycle in &analysis.graph.cycles {
        let names = some_names(cycle.iter().map(|member| object.function(*member).name.as_str()));
        let message = format!("a cycle through {names} can pass {} hops", Hops::MAX);
        findings.push(Finding::new(Code::HopLimit, message, remedy).about(object, cycle.iter().copied()));
    }
    let hops = analysis.longest_path.len().saturating_sub(1);
    if hops > Hops::MAX.get() as usize {
        let finding = Finding::new(Code::HopLimit, format!("the longest path takes {hops} hops"), remedy);
        findings.push(finding.about(object, analysis.longest_path.iter().copied()));
    }
    findings
}

fn mixed_calls(analysis: &Analysis, program: FunctionIndex) -> Finding {
    let kernel = match analysis.arch.mixes_calls_since() {
        Some(version) => format!("Linux {version} or later"),
        None => "no kernel that is known".to_owned(),
    };
    let message = format!("it has both bpf2bpf calls and tail calls, which on {} takes {kernel}", analysis.arch);
    let remedy = "for older kernels, mark the functions __always_inline";
    Finding::new(Code::MixedCalls, message, remedy).about(&analysis.object, [program])
}

fn stack_rule(analysis: &Analysis, program: FunctionIndex) -> Vec<Finding> {
    let remedy = "shrink the callers' stacks, or make the tail call from the main function";
    let mut findings = Vec::new();
    for (function, held) in stack::held_by_callers(analysis, program) {
        if held.old_kernels < TAIL_CALL_LIMIT || analysis.object.function(function).sites().next().is_none() {
            continue;
        }
        let (bytes, who_refuses) = if held.new_kernels >= TAIL_CALL_LIMIT {
            (held.new_kernels, "the verifier refuses".to_owned())
        } else {
            (held.old_kernels, format!("kernels that round frames to {OLD_ROUNDING} bytes, such as 6.1, refuse"))
        };
        let message =
            format!("its callers hold {bytes} bytes of stack, and from {TAIL_CALL_LIMIT} on {who_refuses} a tail call");
        findings.push(Finding::new(Code::StackRule, message, remedy).about(&analysis.object, [function, program]));
    }
    findings
}
