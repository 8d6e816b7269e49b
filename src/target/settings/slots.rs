//! Filling the slots that a user names, one by one or by a pattern.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::enumerators::Enumerators;
use super::request::SlotSetting;
use crate::model::Slot;
use crate::object::{FunctionIndex, Object};
use crate::util::text::{integer, some_names};

const WILDCARD: char = '*';

fn slot_of(number: i128) -> Result<Slot> {
    u32::try_from(number).map(Slot).with_context(|| format!("no slot has the index {number}"))
}

pub fn fill(object: &mut Object, setting: &SlotSetting, names: &Enumerators) -> Result<()> {
    let map = object.map_named(&setting.map)?;
    let slots = match (setting.index.contains(WILDCARD), setting.program.split_once(WILDCARD)) {
        (true, Some(pattern)) => by_pattern(object, &setting.index, pattern, names)?,
        (false, None) => {
            let number = integer(&setting.index).map_or_else(|| names.value(&setting.index, "a number"), Ok)?;
            BTreeMap::from([(slot_of(number)?, object.program_named(&setting.program)?)])
        }
        _ => bail!("a pattern has a * in both the index and the program, as in jumps:*=stage_*"),
    };
    for (slot, program) in slots {
        let name = object.function(program).name.clone();
        let outcome = object.fill(map, slot, program);
        if setting.index.contains(WILDCARD) {
            outcome.with_context(|| format!("{name} in slot {slot}"))?
        } else {
            outcome?
        }
    }
    Ok(())
}

/// The programs whose name or section matches the pattern. What the `*` stands for there completes `index` to a number,
/// or to the name of an enumerator in any case.
fn by_pattern(
    object: &Object,
    index: &str,
    (start, end): (&str, &str),
    names: &Enumerators,
) -> Result<BTreeMap<Slot, FunctionIndex>> {
    let mut by_lower_case = None;
    let mut slots = BTreeMap::new();
    let mut unplaced = Vec::new();
    for program in object.programs() {
        let function = object.function(program);
        let own_name = object.own_function_name(program);
        let start = object.own_name(function.file, start);
        let middles = [own_name, &function.section].map(|name| name.strip_prefix(start)?.strip_suffix(end));
        let Some(middle) = middles.into_iter().flatten().next() else { continue };
        let index = index.replacen(WILDCARD, middle, 1);
        let number = integer(&index).or_else(|| {
            let lower = |(name, value): (&String, &Option<i128>)| (name.to_lowercase(), *value);
            let known: &BTreeMap<_, _> = by_lower_case.get_or_insert_with(|| names.all().iter().map(lower).collect());
            *known.get(&index.to_lowercase())?
        });
        let Some(number) = number else {
            unplaced.push(index);
            continue;
        };
        if let Some(other) = slots.insert(slot_of(number)?, program) {
            bail!("it puts both {} and {} in slot {number}", object.function(other).name, function.name);
        }
    }
    let programs = object.programs().map(|program| object.function(program).name.as_str());
    ensure!(!slots.is_empty() || !unplaced.is_empty(), "no program matches; the programs are {}", some_names(programs));
    ensure!(
        !slots.is_empty(),
        "none of the indexes that it makes is a number or an enumerator: {}",
        some_names(unplaced.iter().map(String::as_str))
    );
    Ok(slots)
}
