//! What a running chain's arrays and extensions add to its result.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::watch::Watch;
use crate::measure::stacks::{RunningProgram, Tally, of_running};
use crate::model::{Form, ProgramId, WarningCode};
use crate::results::{ArrayContents, HopTaken, ResultFile, Stacks};
use crate::target::live::{Ways, map_names, sites_of};
use crate::target::symbols::Routes;

/// Every hop that the chain's code and its slots allow.
fn possible_hops(watch: &Watch) -> Result<BTreeSet<(ProgramId, ProgramId, Form)>> {
    let Watch { chain, collector, .. } = watch;
    let mut hops = BTreeSet::new();
    for member in &chain.programs {
        let arrays: Vec<_> =
            member.program.map_ids()?.into_iter().filter(|map| chain.arrays.contains_key(map)).collect();
        let sites = sites_of(&member.program, &arrays)?;
        let Ways { programs, arrays } = Ways::of(&arrays, sites.as_deref(), &collector.addresses);
        let in_slots = arrays.into_iter().flat_map(|array| chain.slots_of(array).into_values());
        let through_array = if sites.is_some() { Form::Indirect } else { Form::Unknown };
        hops.extend(programs.into_iter().map(|target| (member.id, target, Form::Direct)));
        hops.extend(in_slots.map(|target| (member.id, target, through_array)));
    }
    Ok(hops)
}

/// Gives the stacks, and the hops between the programs that they have. No run of a running chain is traced, so the outer
/// frames are the ways that its code and its slots allow.
pub fn stacks(
    watch: &Watch,
    names: &BTreeMap<ProgramId, &str>,
    tallies: &[Tally],
) -> Result<(Option<Stacks>, Vec<HopTaken>)> {
    let Watch { chain, collector, .. } = watch;
    let mut ways: Vec<(ProgramId, ProgramId)> =
        chain.extensions.iter().map(|extension| (extension.target, extension.program)).collect();
    let hops = possible_hops(watch)?;
    ways.extend(hops.iter().map(|(from, to, _)| (*from, *to)));
    let entry = chain.programs[0].id;
    let routes =
        Routes::new(names[&entry], ways.iter().filter_map(|(from, to)| Some((*names.get(from)?, *names.get(to)?))));
    let extensions: BTreeSet<ProgramId> = chain.extensions.iter().map(|extension| extension.program).collect();
    let is_entry_hopped_to = ways.iter().any(|(_, to)| *to == entry);
    let programs = chain.programs.iter().map(|member| {
        let is_hop_target = if member.id == entry { is_entry_hopped_to } else { !extensions.contains(&member.id) };
        (member.id, RunningProgram { program: &member.program, name: names[&member.id], is_hop_target })
    });
    let stacks = of_running(&programs.collect(), tallies, collector, &routes)?;
    let frames = stacks.iter().flat_map(Stacks::iter).flat_map(|(frames, _)| frames);
    let seen: BTreeSet<&str> = frames.map(|frame| frame.name.as_str()).collect();
    let name = |id| names.get(&id).filter(|name| seen.contains(*name)).map(|name| (*name).to_owned());
    let hops =
        hops.into_iter().filter_map(|(from, to, form)| Some(HopTaken { from: name(from)?, to: name(to)?, form }));
    let hops = hops.collect();
    Ok((stacks, hops))
}

/// Adds the arrays with their slots, a warning for each that is empty, and the extensions.
pub fn record(watch: &Watch, names: &BTreeMap<ProgramId, &str>, result: &mut ResultFile) -> Result<()> {
    let chain = &watch.chain;
    let mut full_names = BTreeMap::new();
    for member in &chain.programs {
        if member.program.map_ids()?.iter().any(|map| chain.arrays.contains_key(map) && !full_names.contains_key(map)) {
            full_names.extend(map_names(&member.program)?);
        }
    }
    for (id, array) in &chain.arrays {
        let name = full_names.get(id).unwrap_or(&array.name).clone();
        if array.slots.is_empty() {
            let message = format!(
                "the array {name} is empty, so every tail call through it falls through; the kernel empties an array when \
                 its last descriptor or pin goes, so pin it if it was filled"
            );
            result.warn(WarningCode::EmptyArray, message);
        }
        let slots = array.slots.iter().filter_map(|(slot, program)| Some((slot.0, (*names.get(program)?).to_owned())));
        result.arrays.push(ArrayContents { name, id: id.0, slots: slots.collect() });
    }
    for extension in &chain.extensions {
        let (target, program) = (names[&extension.target], names[&extension.program]);
        let function = extension.function().unwrap_or("a function".to_owned());
        result.add_check(&format!("{function} of {target} is replaced by the extension {program}"));
    }
    Ok(())
}
