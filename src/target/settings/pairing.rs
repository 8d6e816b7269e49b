//! Giving an object the state of a running chain. None of that chain's programs is ever put in a slot.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

use super::copier::{has_same_entries, obstacle, sizes};
use super::decode::decode;
use super::running::{RunningMap, RunningState};
use crate::kernel::map::{LONGEST_NAME, Map};
use crate::object::{FunctionIndex, MapDefinition, MapDefinitionIndex, Object, Origin, SlotContent};
use crate::target::fill::Fill;
use crate::target::setup::Global;
use crate::util::text::some_names;

/// A running chain's maps, paired with those of one object.
pub struct Pairing<'a> {
    state: &'a RunningState,
    pairs: BTreeMap<MapDefinitionIndex, &'a RunningMap>,
    /// Why a map of the object has no running twin.
    unpaired: BTreeMap<MapDefinitionIndex, String>,
    /// What could not be copied, with the cause.
    pub left_out: Vec<String>,
}

impl<'a> Pairing<'a> {
    /// Maps pair by name and by the sizes of their entries. Where that leaves a choice, none is made.
    pub fn of(state: &'a RunningState, object: &Object) -> Result<Pairing<'a>> {
        let mut pairing = Pairing { state, pairs: BTreeMap::new(), unpaired: BTreeMap::new(), left_out: Vec::new() };
        let has_name = |running: &RunningMap, map: &MapDefinition| {
            state.could_be_named(running, object.own_name(map.file, &map.name))
        };
        // A name that another map has exactly is not this one's with a number added.
        let closeness = |running: &RunningMap, map: &MapDefinition| {
            let is_exact = object.own_name(map.file, &map.name).starts_with(&running.name);
            (has_name(running, map) && has_same_entries(running.shape, map.shape))
                .then_some((is_exact, running.shape.max_entries == map.shape.max_entries))
        };
        for (index, map) in object.map_indexes().zip(&object.maps) {
            let best = state.maps.iter().filter_map(|running| closeness(running, map)).max();
            let twins: Vec<&RunningMap> =
                state.maps.iter().filter(|running| best.is_some() && closeness(running, map) == best).collect();
            let rivals = |running| object.maps.iter().filter(|other| closeness(running, other) >= best).count();
            let namesake =
                state.maps.iter().find(|running| has_name(running, map) && running.name.len() < LONGEST_NAME);
            let cause = match (&twins[..], namesake) {
                ([only], _) if rivals(only) == 1 => {
                    pairing.pairs.insert(index, only);
                    continue;
                }
                ([], Some(namesake)) => format!("the running one has {}", sizes(namesake.shape)),
                ([], None) => "no running map has its name and shape".to_owned(),
                _ => format!(
                    "the kernel keeps {LONGEST_NAME} letters of a name, which do not tell it from another; give it `from` its pin"
                ),
            };
            pairing.unpaired.insert(index, cause);
        }
        let has_globals = object.variables.iter().any(|variable| state.globals.contains_key(&variable.name));
        ensure!(
            !pairing.pairs.is_empty() || has_globals,
            "--maps-from: none of the maps of the running {} is in the object; they are {}",
            state.name,
            some_names(state.maps.iter().map(|map| map.name.as_str()))
        );
        Ok(pairing)
    }

    /// Gives the object's maps the running ones' sizes, and its slots its own programs of the running ones' names.
    pub fn shape(&mut self, object: &mut Object) {
        for (&index, running) in &self.pairs {
            let mut slots = object.map(index).slots.clone();
            // A program that the running build has too, and keeps out of its slot, is switched off. Any other is new.
            slots.retain(|_, content| !self.state.known_functions.contains(object.own_function_name(content.program)));
            for (&slot, id) in &running.slots {
                let name = self.state.program_names.get(id).map_or("", String::as_str);
                match own_program(object, name) {
                    Some(program) => _ = slots.insert(slot, SlotContent { program, origin: Origin::Kernel }),
                    // A new build may have given the slot's program another name.
                    None if slots.contains_key(&slot) => {}
                    None => self.left_out.push(format!(
                        "{}[{slot}], since the object has no program named {name}",
                        object.map(index).name
                    )),
                }
            }
            let definition = &mut object.maps[index.0];
            definition.slots = slots;
            definition.shape.max_entries = running.shape.max_entries.max(definition.slots_needed());
        }
    }

    /// The globals that a loader or a program sets. Plain constants are part of the build, and stay its own.
    pub fn globals(&mut self, object: &Object) -> Vec<Global> {
        let mut globals = Vec::new();
        for variable in object.variables.iter().filter(|variable| variable.is_setting) {
            match self.state.globals.get(&variable.name) {
                Some(Some(value)) if value.len() == variable.size => {
                    globals.push(Global { variable: variable.clone(), value: value.clone(), is_copy: true });
                }
                Some(Some(_)) => self.left_out.push(format!("the global {}, since it has another size", variable.name)),
                Some(None) => {
                    self.left_out.push(format!("the global {}, since the running programs differ on it", variable.name))
                }
                None => {}
            }
        }
        self.left_out.extend(
            self.state.unnamed_data.iter().map(|name| format!("the globals in {name}, since they have no BTF")),
        );
        globals
    }

    /// Copies the entries of the `used` maps, and of those that they hold.
    pub fn fills(&mut self, object: &Object, used: BTreeSet<MapDefinitionIndex>) -> Result<Vec<Fill>> {
        let named = self.pairs.iter().map(|(index, running)| (running.id, *index)).collect();
        let mut fills = Vec::new();
        for index in used {
            let definition = object.map(index);
            let Some(running) = self.pairs.get(&index).filter(|_| !definition.shape.is_prog_array()) else {
                self.left_out
                    .extend(self.unpaired.get(&index).map(|cause| format!("{}, since {cause}", definition.name)));
                continue;
            };
            let map = Map::to_read(running.id).with_context(|| format!("the running map {} has gone", running.name))?;
            if let Some(cause) = obstacle(map.shape) {
                self.left_out.extend(listing(&map, definition).map(|entries| format!("{entries}, since {cause}")));
                continue;
            }
            let entries = self.state.copier.entries(&map, definition, &named, &mut self.left_out)?;
            fills.push(Fill { map: index, entries, origin: "--maps-from".to_owned(), is_copy: true });
        }
        Ok(fills)
    }
}

/// Names the entries that a map has, where the kernel shows them. There is no text if it shows that there are none.
fn listing(map: &Map, definition: &MapDefinition) -> Option<String> {
    let rows = if map.shape.key_size == 0 { None } else { map.rows(|_| true).ok().flatten() };
    let Some(rows) = rows else { return Some(format!("the entries of {}", definition.name)) };
    let layout = definition.key_layout();
    let keys: Vec<String> = (0..rows.count()).map(|row| decode(rows.key(row), &layout, "")).collect();
    (!keys.is_empty())
        .then(|| format!("the entries of {} under {}", definition.name, some_names(keys.iter().map(String::as_str))))
}

/// The one program that a running program's name stands for. Without BTF, the kernel has only the start of it.
fn own_program(object: &Object, running_name: &str) -> Option<FunctionIndex> {
    let only = |is_it: &dyn Fn(&str) -> bool| {
        let found: Vec<FunctionIndex> =
            object.programs().filter(|program| is_it(object.own_function_name(*program))).collect();
        if let [only] = found[..] { Some(only) } else { None }
    };
    only(&|name| name == running_name)
        .or_else(|| only(&|name| running_name.len() == LONGEST_NAME && name.starts_with(running_name)))
}
