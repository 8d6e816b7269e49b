//! A running program, and all that its prog arrays and its extensions lead to.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::extensions::Extension;
use super::functions::full_name;
use super::selector::{Selector, filled_slots, open_error, users_of};
use crate::bpf::map::MapShape;
use crate::kernel::map::Map;
use crate::kernel::program::Program;
use crate::kernel::{attachments, privilege};
use crate::model::{MapId, ProgramId, Slot};
use crate::object::MOST_FUNCTIONS;
use crate::util::text::distinct;

/// One of a chain's programs. Holding it open keeps its addresses from being reused.
pub struct Member {
    pub id: ProgramId,
    pub program: Program,
}

/// A prog array as it was when it was last read.
pub struct ProgArray {
    pub name: String,
    pub shape: MapShape,
    pub slots: BTreeMap<Slot, ProgramId>,
}

impl ProgArray {
    /// Gives none for another type of map. The map is closed again at once, since the kernel empties a prog array
    /// only when its last descriptor goes, and its owner may rely on that.
    pub(super) fn read(id: MapId) -> Result<Option<ProgArray>> {
        let map = Map::to_read(id).map_err(|error| open_error(error, &format!("map {id} has gone")))?;
        if !map.shape.is_prog_array() {
            return Ok(None);
        }
        let slots = filled_slots(&map)?;
        Ok(Some(ProgArray { name: map.name, shape: map.shape, slots }))
    }
}

pub struct Chain {
    /// The entry comes first, and a refresh only adds to the end.
    pub programs: Vec<Member>,
    pub arrays: BTreeMap<MapId, ProgArray>,
    /// Those that have been seen, even if they have gone since.
    pub extensions: BTreeSet<Extension>,
}

impl Chain {
    pub fn of(entry: Program) -> Result<Chain> {
        privilege::raise_limits()?;
        let entry = Member { id: entry.info()?.id, program: entry };
        let mut chain = Chain { programs: vec![entry], arrays: BTreeMap::new(), extensions: BTreeSet::new() };
        chain.refresh()?;
        Ok(chain)
    }

    /// The chain of a program, or else all that use a pinned array or are in it. That may be none, and has no one entry.
    pub fn selected(selector: &Selector) -> Result<Chain> {
        let Some(map) = selector.pinned_array() else { return Chain::of(selector.open()?) };
        privilege::raise_limits()?;
        let arrays = BTreeMap::from_iter(ProgArray::read(map.id)?.map(|array| (map.id, array)));
        let in_slots = arrays.values().flat_map(|array| array.slots.values().copied());
        let ids = distinct(users_of(&map)?.into_iter().chain(in_slots));
        let programs =
            ids.into_iter().filter_map(|id| Some(Member { id, program: Program::by_id(id).ok()? })).collect();
        let mut chain = Chain { programs, arrays, extensions: BTreeSet::new() };
        chain.refresh()?;
        Ok(chain)
    }

    pub fn entry(&self) -> &Program {
        &self.programs[0].program
    }

    /// What a prog array held when it was last read. Any other map has no slots.
    pub fn slots_of(&self, map: MapId) -> BTreeMap<Slot, ProgramId> {
        self.arrays.get(&map).map(|array| array.slots.clone()).unwrap_or_default()
    }

    /// Reads the slots and the extensions again, and adds the programs that are new in them.
    pub fn refresh(&mut self) -> Result<()> {
        let mut seen_maps = BTreeSet::new();
        let mut seen_programs: BTreeSet<ProgramId> = self.programs.iter().map(|member| member.id).collect();
        let extensions = LazyCell::new(|| Extension::among(&attachments::links()));
        // The list grows while it is walked.
        let mut next = 0;
        while next < self.programs.len() {
            let info = self.programs[next].program.info()?;
            let of_functions = if info.has_functions { &extensions[..] } else { &[] };
            for extension in of_functions.iter().filter(|extension| extension.target == info.id) {
                if let Ok(program) = Program::by_id(extension.program) {
                    self.programs.extend(
                        seen_programs.insert(extension.program).then_some(Member { id: extension.program, program }),
                    );
                    self.extensions.insert(extension.clone());
                }
            }
            for map in self.programs[next].program.map_ids()? {
                if !seen_maps.insert(map) {
                    continue;
                }
                let Some(array) = ProgArray::read(map)? else { continue };
                for &id in array.slots.values() {
                    // A program may have gone since its slot was read.
                    if seen_programs.insert(id)
                        && let Ok(program) = Program::by_id(id)
                    {
                        self.programs.push(Member { id, program });
                    }
                }
                self.arrays.insert(map, array);
            }
            ensure!(
                self.programs.len() <= MOST_FUNCTIONS,
                "the chain has more than the limit of {MOST_FUNCTIONS} programs"
            );
            next += 1;
        }
        Ok(())
    }

    /// Gives a name for each program. Namesakes are told apart by id.
    pub fn names(&self) -> Result<Vec<String>> {
        let names = self.programs.iter().map(|member| Ok((member.id, full_name(&member.program)?)));
        Ok(unique_names(names.collect::<Result<_>>()?))
    }
}

pub fn unique_names(programs: Vec<(ProgramId, String)>) -> Vec<String> {
    let has_namesake = |name: &String| programs.iter().filter(|(_, other)| other == name).count() > 1;
    programs
        .iter()
        .map(|(id, name)| if has_namesake(name) { format!("{name} (id {id})") } else { name.clone() })
        .collect()
}
