//! The findings about what is in an array.

use std::collections::BTreeMap;

use super::analysis::Analysis;
use super::finding::{Code, Finding};
use super::sites::{Cause, Site};
use crate::bpf::opcode::Operation;
use crate::model::Slot;
use crate::object::{MapDefinition, MapDefinitionIndex};

/// Whether the array comes from a file that says nothing of its slots, which a loader then fills.
pub fn is_unfilled(map: &MapDefinition) -> bool {
    map.id.is_none() && map.slots.is_empty()
}

pub fn findings(analysis: &Analysis) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut sites_of_arrays = BTreeMap::<MapDefinitionIndex, Vec<&Site>>::new();
    for (nth, site) in analysis.sites.iter().enumerate() {
        site.arguments.maps.iter().for_each(|map| sites_of_arrays.entry(*map).or_default().push(site));
        let neighbours = &analysis.sites[nth.saturating_sub(1)..analysis.sites.len().min(nth + 2)];
        let is_of_dispatcher = || neighbours.windows(2).any(|pair| are_tried_in_turn(analysis, &pair[0], &pair[1]));
        for variant in analysis.variants(site) {
            let finding = of_site(analysis, &variant, is_of_dispatcher);
            findings.extend(finding.map(|finding| finding.at(analysis, site.at, &variant.programs)));
        }
    }
    for array in analysis.object.prog_arrays().filter(|array| analysis.object.map(*array).slots.is_empty()) {
        findings.extend(of_empty_array(analysis, array, &sites_of_arrays.remove(&array).unwrap_or_default()));
    }
    findings
}

/// Whether the second site does nothing but try another slot when the first falls through, as a dispatcher does.
fn are_tried_in_turn(analysis: &Analysis, first: &Site, second: &Site) -> bool {
    let are_constant = [first, second].iter().all(|site| site.arguments.constant_index().is_some());
    if !are_constant || first.at.function != second.at.function || first.arguments.maps != second.arguments.maps {
        return false;
    }
    let insns = &analysis.object.function(first.at.function).insns;
    let stretch = first.at.insn + 1..=second.at.insn;
    let has_another_way_in =
        || insns.iter().enumerate().any(|(at, insn)| insn.jump_target(at).is_some_and(|to| stretch.contains(&to)));
    let between = &insns[first.at.insn + 1..second.at.insn];
    // The second slot of an `ld_imm64` decodes as a load from the packet.
    let sets_a_register = |operation| {
        matches!(
            operation,
            Operation::Alu { .. } | Operation::Load { .. } | Operation::LoadImm64 | Operation::LoadPacket
        )
    };
    between.iter().all(|insn| sets_a_register(insn.operation())) && !has_another_way_in()
}

fn of_site(analysis: &Analysis, site: &Site, is_of_dispatcher: impl Fn() -> bool) -> Option<Finding> {
    let map = analysis.object.map(site.arguments.only_map()?);
    let index = site.arguments.constant_index()?;
    let slot = format!("{}[{index}]", map.name);
    if site.cause == Cause::OutOfRange {
        let message = format!("{slot} is past the array's {} entries, so this site never jumps", map.shape.max_entries);
        let remedy = "raise max_entries, or correct the index";
        return Some(Finding::new(Code::SlotOutOfRange, message, remedy).with_subject(slot));
    }
    let is_filled = map.slots.contains_key(&Slot(index as u32));
    if is_filled || map.slots.is_empty() || !site.arguments.reached || is_of_dispatcher() {
        return None;
    }
    let caveat = if map.id.is_some() { "" } else { " as far as the file tells" };
    let message = format!("{slot} is empty{caveat}, so this site falls through");
    Some(Finding::new(Code::EmptySlot, message, "fill the slot, or remove the call").with_subject(slot))
}

fn of_empty_array(analysis: &Analysis, array: MapDefinitionIndex, sites: &[&Site]) -> Option<Finding> {
    let map = analysis.object.map(array);
    let finding = if !is_unfilled(map) {
        let message = format!(
            "{} is wholly empty, so every call through it falls through; if it was ever filled, its last descriptor \
             or pin most likely went, and then the kernel empties a program array",
            map.name
        );
        Finding::new(
            Code::EmptySlot,
            message,
            "once it is filled, pin the array or keep it open for as long as the programs run",
        )
    } else if !sites.is_empty() {
        let message = format!("the file does not say what goes in {}, so the graph ends at its sites", map.name);
        let remedy = "give the slots with --slot MAP:INDEX=PROGRAM, or inspect the running program";
        Finding::new(Code::UnfilledArray, message, remedy)
    } else {
        return None;
    };
    let mut finding = finding.with_subject(&map.name);
    if let Some(first) = sites.first() {
        let users = sites.iter().flat_map(|site| site.programs.iter().copied().chain([site.at.function]));
        finding = finding.at(analysis, first.at, &Vec::from_iter(users));
    }
    // It is about the array, whichever function has its first site.
    Some(Finding { function: finding.function.filter(|_| !is_unfilled(map)), ..finding })
}
