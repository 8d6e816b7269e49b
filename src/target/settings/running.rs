//! What a running chain has, for `--maps-from`: its maps, the names in its slots, and its globals.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::copier::Copier;
use crate::bpf::map::MapShape;
use crate::kernel::map::{LONGEST_NAME, Map};
use crate::model::{MapId, ProgramId, Slot};
use crate::object::btf::{Btf, TypeId};
use crate::target::live::{Chain, Selector, full_name};

/// What the kernel says of one of the running chain's maps. No descriptor is held, since the kernel empties a prog
/// array only when the last one closes.
pub(super) struct RunningMap {
    pub(super) id: MapId,
    pub(super) name: String,
    pub(super) shape: MapShape,
    pub(super) slots: BTreeMap<Slot, ProgramId>,
}

impl RunningMap {
    /// Whether it holds a section's globals.
    fn is_data(&self) -> bool {
        self.name.contains('.') && self.shape.is_array() && self.shape.max_entries == 1
    }
}

pub struct RunningState {
    /// The name of its entry.
    pub name: String,
    pub(super) maps: Vec<RunningMap>,
    pub(super) program_names: BTreeMap<ProgramId, String>,
    /// Every function of the objects that its programs came from, whether it runs or not.
    pub(super) known_functions: BTreeSet<String>,
    /// The whole name of each map that those objects define in BTF.
    known_maps: BTreeSet<String>,
    /// The value of each global, by its name. Namesakes that disagree have none.
    pub(super) globals: BTreeMap<String, Option<Vec<u8>>>,
    /// The sections whose globals have no BTF to name them.
    pub(super) unnamed_data: Vec<String>,
    pub(super) copier: Copier,
}

impl RunningState {
    pub fn of(selector: &Selector) -> Result<RunningState> {
        let chain = Chain::of(selector.open()?)?;
        let mut state = RunningState {
            name: full_name(chain.entry())?,
            maps: Vec::new(),
            program_names: BTreeMap::new(),
            known_functions: BTreeSet::new(),
            known_maps: BTreeSet::new(),
            globals: BTreeMap::new(),
            unnamed_data: Vec::new(),
            copier: Copier::default(),
        };
        let mut ids = BTreeSet::new();
        for member in &chain.programs {
            state.program_names.insert(member.id, full_name(&member.program)?);
            ids.extend(member.program.map_ids()?);
            let debug_info = member.program.debug_info()?;
            if let Some(btf) = debug_info.as_ref().and_then(|info| Btf::parse(&info.btf)) {
                state.known_functions.extend(btf.function_names());
                state.known_maps.extend(btf.map_definitions().into_keys());
            }
        }
        for id in ids {
            let map = Map::to_read(id).with_context(|| format!("cannot open map {id}"))?;
            let running = RunningMap { id, name: map.name.clone(), shape: map.shape, slots: chain.slots_of(id) };
            if running.is_data() { state.read_globals(&map)? } else { state.maps.push(running) }
        }
        Ok(state)
    }

    /// The kernel cuts a name short, though BTF may have all of it, and some loaders add a number to it.
    pub(super) fn could_be_named(&self, map: &RunningMap, name: &str) -> bool {
        let is_another =
            !self.known_maps.contains(name) && self.known_maps.iter().any(|whole| whole.starts_with(&map.name));
        let is_cut = map.name.len() == LONGEST_NAME && name.starts_with(&map.name) && !is_another;
        let suffix = map.name.strip_prefix(name);
        is_cut || suffix.is_some_and(|suffix| suffix.trim_start_matches('_').chars().all(|c| c.is_ascii_digit()))
    }

    fn read_globals(&mut self, map: &Map) -> Result<()> {
        let described = map.value_type()?;
        let variables =
            described.as_ref().and_then(|(btf, section)| Some(Btf::parse(btf)?.variables_of(TypeId(*section))));
        let Some(variables) = variables else {
            // String literals have no names anywhere, and are the object's own.
            self.unnamed_data.extend((!map.name.contains(".rodata.str")).then(|| map.name.clone()));
            return Ok(());
        };
        let data = map.lookup(0).with_context(|| format!("cannot read the map {}", map.name))?;
        for variable in variables {
            let value = data.get(variable.offset..variable.offset + variable.size).map(<[u8]>::to_vec);
            let known = self.globals.entry(variable.name).or_insert(value.clone());
            known.take_if(|known| Some(&*known) != value.as_ref());
        }
        Ok(())
    }
}
