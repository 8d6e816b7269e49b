//! Findings: what is worth changing in a chain. `docs/advice.md` explains each code.

use std::collections::BTreeMap;

use serde::Serialize;
use strum::{Display, EnumString, VariantArray};

use super::analysis::Analysis;
use super::sites::{Cause, Site};
use crate::model::{Form, Hops, Metric, Param, Slot, Unit};
use crate::object::{FunctionIndex, Object, Source};
use crate::results::ResultFile;
use crate::stats::{self, Estimate};
use crate::util::text::some_names;

/// A function that tail-calls is refused once its callers' frames add up to this.
const STACK_RULE: u32 = 256;
const WHOLE_STACK: u32 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Code {
    StackRule,
    SlotOutOfRange,
    EmptySlot,
    HopLimit,
    IndirectSite,
    ForcedIndirect,
    UnknownForm,
    UnfilledArray,
    MixedCalls,
    ReplaceableHop,
}

/// What a change would save on each hop, by the user's own measurement. It is negative if it would cost.
#[derive(Clone, Debug, Serialize)]
pub struct Stake {
    #[serde(flatten)]
    pub saving: Estimate,
    pub unit: Unit,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub code: Code,
    pub function: Option<String>,
    pub source: Option<Source>,
    pub message: String,
    pub remedy: String,
    pub at_stake: Option<Stake>,
    /// The function, and the programs that it is part of.
    #[serde(skip)]
    pub concerns: Vec<String>,
}

fn stake(costs: Option<&ResultFile>, from: &str, to: &str) -> Option<Stake> {
    let cost = |kind: &str| {
        costs?.figures(Metric::PerHop).find(|figure| figure.params.get(Param::Kind).as_deref() == Some(kind))
    };
    let (from, to) = cost(from).zip(cost(to))?;
    let sampled = !from.samples.is_empty() && !to.samples.is_empty();
    let saving =
        if sampled { stats::difference(&to.samples, &from.samples) } else { Estimate::bare(from.value - to.value) };
    Some(Stake { saving, unit: from.unit.clone() })
}

fn finding(object: &Object, code: Code, functions: &[FunctionIndex], message: String, remedy: &str) -> Finding {
    let concerns: Vec<String> = functions.iter().map(|function| object.function(*function).name.clone()).collect();
    Finding {
        code,
        function: concerns.first().cloned(),
        source: None,
        message,
        remedy: remedy.to_owned(),
        at_stake: None,
        concerns,
    }
}

pub fn findings(analysis: &Analysis, costs: Option<&ResultFile>) -> Vec<Finding> {
    let object = &analysis.object;
    let mut all: Vec<Finding> = analysis.sites.iter().filter_map(|site| of_site(analysis, site, costs)).collect();
    let used = |map: usize| analysis.sites.iter().any(|site| site.arguments.maps.iter().any(|used| used.0 == map));
    for (_, map) in
        object.maps.iter().enumerate().filter(|(index, map)| map.slots.is_empty() && map.id.is_none() && used(*index))
    {
        let message = format!("the file does not say what goes in {}, so the graph ends at its sites", map.name);
        all.push(finding(
            object,
            Code::UnfilledArray,
            &[],
            message,
            "give the slots with --slot MAP:INDEX=PROGRAM, or inspect the running program",
        ));
    }
    let remedy = "past 33 hops a tail call falls through in silence: bound the chain, and make the code after each site a safe default";
    for cycle in &analysis.graph.cycles {
        let members: Vec<FunctionIndex> = cycle.iter().copied().collect();
        let names = some_names(members.iter().map(|member| &*object.function(*member).name));
        all.push(finding(
            object,
            Code::HopLimit,
            &members,
            format!("a cycle through {names} can pass 33 hops"),
            remedy,
        ));
    }
    if analysis.longest.len() > Hops::MAX.get() as usize + 1 {
        all.push(finding(
            object,
            Code::HopLimit,
            &analysis.longest,
            format!("the longest path takes {} hops", analysis.longest.len() - 1),
            remedy,
        ));
    }
    all.extend(object.programs().flat_map(|program| of_calls(analysis, program)));
    all.sort_by_key(|finding| finding.code);
    all
}

fn of_site(analysis: &Analysis, site: &Site, costs: Option<&ResultFile>) -> Option<Finding> {
    let object = &analysis.object;
    let map = site.arguments.maps.first().filter(|_| site.arguments.maps.len() == 1).map(|map| &object.maps[map.0]);
    let slot = map
        .zip(site.constant_index())
        .map(|(map, index)| (map, format!("{}[{index}]", map.name), map.slots.get(&Slot(index as u32))));
    let direct = || stake(costs, "indirect", "direct");
    let (code, message, remedy, at_stake) = match (&site.cause, slot) {
        (Cause::OutOfRange, Some((map, slot, _))) => {
            let message =
                format!("{slot} is past the array's {} entries, so this site never jumps", map.shape.max_entries);
            (Code::SlotOutOfRange, message, "raise max_entries, or correct the index", None)
        }
        (Cause::MergedIndexes | Cause::MergedMaps, _) => {
            let remedy =
                "give each constant a call of its own with bpf_tail_call_static(), which the compiler cannot merge";
            (Code::IndirectSite, site.reason(), remedy, direct())
        }
        (Cause::RuntimeIndex, _) => {
            let remedy = "test for the hot index first: if (index == HOT) bpf_tail_call_static(ctx, &map, HOT); and keep this call for the rest";
            (Code::IndirectSite, site.reason(), remedy, direct())
        }
        (Cause::Forced(_), _) => {
            let remedy = "make the array with CAP_PERFMON and load the program with net.core.bpf_jit_harden below 2";
            (Code::ForcedIndirect, site.reason(), remedy, direct())
        }
        (Cause::Unfollowed | Cause::DiffersByProgram | Cause::ImageHidden | Cause::WrongMap, _) => (
            Code::UnknownForm,
            site.reason(),
            "load it, then read the true form with `tailcost inspect --name NAME`",
            None,
        ),
        (_, Some((map, slot, None))) if (map.id.is_some() || !map.slots.is_empty()) && site.arguments.reached => {
            let message = format!(
                "{slot} is empty{}, so this site falls through",
                if map.id.is_some() { "" } else { " as far as the file tells" }
            );
            (Code::EmptySlot, message, "fill the slot, or remove the call", None)
        }
        (_, Some((_, _, Some((target, _))))) if could_be_called(analysis, site, *target) => {
            let remedy = "if the target is never swapped at run time, make it a global function; measure first, since returns are dear on some CPUs";
            let from = if site.form == Form::Indirect { "indirect" } else { "direct" };
            (
                Code::ReplaceableHop,
                format!("the hop to {} could be a call", object.function(*target).name),
                remedy,
                stake(costs, from, "global"),
            )
        }
        _ => return None,
    };
    let functions: Vec<FunctionIndex> = std::iter::once(site.at.0).chain(site.programs.iter().copied()).collect();
    Some(Finding { source: analysis.source(site), at_stake, ..finding(object, code, &functions, message, remedy) })
}

/// A function cannot recurse, shares the stack with its caller, and is bound by the stack rule if it tail-calls.
fn could_be_called(analysis: &Analysis, site: &Site, target: FunctionIndex) -> bool {
    let circular = analysis.graph.cycles.iter().any(|cycle| cycle.contains(&target));
    let (caller, callee) = (frame(analysis, site.at.0), frame(analysis, target));
    let goes_on = analysis.flow.sites.get(&target).is_some_and(|sites| !sites.is_empty());
    site.arguments.reached && !circular && caller + callee <= WHOLE_STACK && (!goes_on || caller < STACK_RULE)
}

/// A frame as the verifier counts it. Newer kernels round to 16 bytes, so this errs on the side of warning.
fn frame(analysis: &Analysis, function: FunctionIndex) -> u32 {
    analysis.stack_bytes(function).max(1).next_multiple_of(32)
}

fn of_calls(analysis: &Analysis, program: FunctionIndex) -> Vec<Finding> {
    let object = &analysis.object;
    if analysis.flow.sites[&program].is_empty() || object.function(program).callees().next().is_none() {
        return Vec::new();
    }
    let since = analysis
        .arch
        .mixes_calls_since()
        .map_or("no kernel that is known".to_owned(), |version| format!("Linux {version} or later"));
    let message = format!("it has both bpf2bpf calls and tail calls, which on {} takes {since}", analysis.arch);
    let mut findings = vec![finding(
        object,
        Code::MixedCalls,
        &[program],
        message,
        "for older kernels, mark the functions __always_inline",
    )];
    // The most stack that callers hold above each function, as older and newer kernels round it.
    let mut above = BTreeMap::from([(program, (0, 0))]);
    for _depth in 0..8 {
        for (caller, (old, new)) in above.clone() {
            let held = (old + frame(analysis, caller), new + analysis.stack_bytes(caller).next_multiple_of(16));
            object
                .function(caller)
                .callees()
                .for_each(|callee| _ = above.entry(callee).and_modify(|most| *most = held.max(*most)).or_insert(held));
        }
    }
    for (function, (old, new)) in above
        .into_iter()
        .filter(|(function, (old, _))| *old >= STACK_RULE && object.function(*function).sites().next().is_some())
    {
        let who = if new >= STACK_RULE {
            "the verifier refuses"
        } else {
            "kernels that round frames to 32 bytes, such as 6.1, refuse"
        };
        let message = format!(
            "its callers hold {} bytes of stack, and from {STACK_RULE} on {who} a tail call",
            if new >= STACK_RULE { new } else { old }
        );
        findings.push(finding(
            object,
            Code::StackRule,
            &[function, program],
            message,
            "shrink the callers' stacks, or make the tail call from the main function",
        ));
    }
    findings
}
