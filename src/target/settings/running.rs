//! A copy of a running chain's state. Its maps are opened read-only, and none of its programs is ever put in a slot.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use libbpf_sys as bpf;

use super::decode::decode;
use crate::bpf::map::MapShape;
use crate::bpf::rows::Rows;
use crate::kernel::map::{LONGEST_NAME, Map};
use crate::kernel::privilege;
use crate::model::{MapId, ProgramId, Slot};
use crate::object::btf::{Btf, TypeId};
use crate::object::{FunctionIndex, MapDefinition, MapDefinitionIndex, Object, Origin, SlotContent};
use crate::target::fill::{Entries, Fill, Inner, InnerMap};
use crate::target::live::{Chain, Selector, full_name};
use crate::target::setup::Global;
use crate::util::text::some_names;

/// The types of map whose entries are plain data, which reading leaves as they are.
const PLAIN: [u32; 7] = [
    bpf::BPF_MAP_TYPE_ARRAY,
    bpf::BPF_MAP_TYPE_PERCPU_ARRAY,
    bpf::BPF_MAP_TYPE_HASH,
    bpf::BPF_MAP_TYPE_PERCPU_HASH,
    bpf::BPF_MAP_TYPE_LRU_HASH,
    bpf::BPF_MAP_TYPE_LRU_PERCPU_HASH,
    bpf::BPF_MAP_TYPE_LPM_TRIE,
];

/// Why the entries of any other type cannot be copied.
fn obstacle(shape: MapShape) -> Option<&'static str> {
    Some(match shape.map_type {
        plain if PLAIN.contains(&plain) || shape.is_map_of_maps() => return None,
        bpf::BPF_MAP_TYPE_DEVMAP | bpf::BPF_MAP_TYPE_DEVMAP_HASH => "they refer to devices",
        bpf::BPF_MAP_TYPE_CPUMAP => "they refer to CPUs' queues",
        bpf::BPF_MAP_TYPE_SOCKMAP
        | bpf::BPF_MAP_TYPE_SOCKHASH
        | bpf::BPF_MAP_TYPE_XSKMAP
        | bpf::BPF_MAP_TYPE_REUSEPORT_SOCKARRAY
        | bpf::BPF_MAP_TYPE_SK_STORAGE => "they refer to sockets",
        bpf::BPF_MAP_TYPE_PERF_EVENT_ARRAY | bpf::BPF_MAP_TYPE_RINGBUF | bpf::BPF_MAP_TYPE_USER_RINGBUF => {
            "they refer to events"
        }
        bpf::BPF_MAP_TYPE_QUEUE | bpf::BPF_MAP_TYPE_STACK => "reading would remove them",
        _ => "the kernel does not list them",
    })
}

fn has_same_entries(a: MapShape, b: MapShape) -> bool {
    (a.map_type, a.key_size, a.value_size) == (b.map_type, b.key_size, b.value_size)
}

fn sizes(shape: MapShape) -> String {
    format!("type {}, keys of {} bytes and values of {}", shape.map_type, shape.key_size, shape.value_size)
}

/// Reads each map once, so that two builds start from the same entries.
#[derive(Default)]
struct Copier {
    rows: RefCell<BTreeMap<MapId, Arc<Rows>>>,
    /// Whether an array's zeros are kept. They are no change to a fresh one.
    keeps_zeros: bool,
}

impl Copier {
    fn rows(&self, map: &Map) -> Result<Arc<Rows>> {
        if let Some(rows) = self.rows.borrow().get(&map.id) {
            return Ok(Arc::clone(rows));
        }
        let keeps_all = self.keeps_zeros || !map.shape.is_array();
        let rows = map.rows(|value| keeps_all || value.iter().any(|byte| *byte != 0));
        let rows = rows.with_context(|| format!("cannot read the map {}", map.name))?;
        let rows = Arc::new(rows.with_context(|| format!("the entries of {} are over the limit of 1 GB", map.name))?);
        self.rows.borrow_mut().insert(map.id, Arc::clone(&rows));
        Ok(rows)
    }

    /// `named` has the object's own map for each running one that is copied by its name. Inner maps whose entries
    /// cannot be copied are made empty, and `left_out` says so.
    fn entries(
        &self,
        map: &Map,
        definition: &MapDefinition,
        named: &BTreeMap<MapId, MapDefinitionIndex>,
        left_out: &mut Vec<String>,
    ) -> Result<Entries> {
        let rows = self.rows(map)?;
        if !map.shape.is_map_of_maps() {
            return Ok(Entries::Rows(rows));
        }
        let mut maps = Vec::new();
        for row in 0..rows.count() {
            let id = MapId(u32::from_ne_bytes(*rows.value(row, 0).first_chunk().context("an inner map has no id")?));
            let inner = match (named.get(&id), Map::to_read(id)) {
                (Some(own), _) => Inner::Named(*own),
                // It has been replaced since its id was read.
                (None, Err(_)) => continue,
                (None, Ok(inner)) => {
                    let flags = definition.template.as_ref().map_or(inner.shape.flags, |template| template.shape.flags);
                    let rows = match obstacle(inner.shape) {
                        None => vec![self.rows(&inner)?],
                        Some(cause) => {
                            left_out.push(format!("the entries of {}'s inner maps, since {cause}", definition.name));
                            Vec::new()
                        }
                    };
                    Inner::New(InnerMap { shape: MapShape { flags, ..inner.shape }, rows, copy_of: Some(id) })
                }
            };
            maps.push((rows.key(row).to_vec(), inner));
        }
        Ok(Entries::Maps(maps))
    }
}

pub fn copy_pinned(path: &Path, definition: &MapDefinition) -> Result<Entries> {
    let map = Map::pinned_to_read(path).map_err(|error| match error.kind() {
        std::io::ErrorKind::PermissionDenied => privilege::lacking("reading a pinned map", "CAP_SYS_ADMIN"),
        _ => anyhow::anyhow!("no map is pinned at {} ({error}); `bpftool -f map` lists the pins", path.display()),
    })?;
    let (theirs, ours) = (map.shape, definition.shape);
    ensure!(
        has_same_entries(theirs, ours),
        "the pinned map has {}, and {} has {}",
        sizes(theirs),
        definition.name,
        sizes(ours)
    );
    if let Some(cause) = obstacle(theirs) {
        bail!("the entries of {} cannot be copied, since {cause}", definition.name);
    }
    let mut left_out = Vec::new();
    let entries =
        Copier { keeps_zeros: true, ..Copier::default() }.entries(&map, definition, &BTreeMap::new(), &mut left_out)?;
    ensure!(left_out.is_empty(), "cannot copy {}", left_out[0]);
    Ok(entries)
}

/// What the kernel says of one of the running chain's maps. No descriptor is held, since the kernel empties a prog
/// array only when the last one closes.
struct RunningMap {
    id: MapId,
    name: String,
    shape: MapShape,
    slots: BTreeMap<Slot, ProgramId>,
}

impl RunningMap {
    /// Whether it holds a section's globals.
    fn is_data(&self) -> bool {
        self.name.contains('.') && self.shape.is_array() && self.shape.max_entries == 1
    }

    /// The kernel cuts a name short, and some loaders add a number to it.
    fn could_be_named(&self, name: &str) -> bool {
        let is_cut = self.name.len() == LONGEST_NAME && name.starts_with(&self.name);
        let suffix = self.name.strip_prefix(name);
        is_cut || suffix.is_some_and(|suffix| suffix.trim_start_matches('_').chars().all(|c| c.is_ascii_digit()))
    }
}

pub struct RunningState {
    /// The name of its entry.
    pub name: String,
    maps: Vec<RunningMap>,
    program_names: BTreeMap<ProgramId, String>,
    /// Every function of the objects that its programs came from, whether it runs or not.
    known_functions: BTreeSet<String>,
    /// The value of each global, by its name. Namesakes that disagree have none.
    globals: BTreeMap<String, Option<Vec<u8>>>,
    /// The sections whose globals have no BTF to name them.
    unnamed_data: Vec<String>,
    copier: Copier,
}

impl RunningState {
    pub fn of(selector: &Selector) -> Result<RunningState> {
        let chain = Chain::of(selector.open()?)?;
        let mut state = RunningState {
            name: full_name(chain.entry())?,
            maps: Vec::new(),
            program_names: BTreeMap::new(),
            known_functions: BTreeSet::new(),
            globals: BTreeMap::new(),
            unnamed_data: Vec::new(),
            copier: Copier::default(),
        };
        let mut ids = BTreeSet::new();
        for member in &chain.programs {
            state.program_names.insert(member.id, full_name(&member.program)?);
            ids.extend(member.program.map_ids()?);
            if let Some(debug_info) = member.program.debug_info()? {
                state.known_functions.extend(Btf::parse(&debug_info.btf).iter().flat_map(Btf::function_names));
            }
        }
        for id in ids {
            let map = Map::to_read(id).with_context(|| format!("cannot open map {id}"))?;
            let running = RunningMap { id, name: map.name.clone(), shape: map.shape, slots: chain.slots_of(id) };
            if running.is_data() { state.read_globals(&map)? } else { state.maps.push(running) }
        }
        Ok(state)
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
        let has_name =
            |running: &RunningMap, map: &MapDefinition| running.could_be_named(object.own_name(map.file, &map.name));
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
            slots.retain(|_, content| !self.state.known_functions.contains(&own_name(object, content.program)));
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
            let needed = definition.slots.keys().last().map_or(0, |slot| slot.0.saturating_add(1));
            definition.shape.max_entries = running.shape.max_entries.max(needed);
        }
    }

    /// The globals that a loader or a program sets. Plain constants are part of the build, and stay its own.
    pub fn globals(&mut self, object: &Object) -> Vec<Global> {
        let mut globals = Vec::new();
        for variable in object.variables.iter().filter(|variable| variable.is_setting) {
            match self.state.globals.get(&variable.name) {
                Some(Some(value)) if value.len() == variable.size => {
                    globals.push(Global {
                        variable: variable.clone(),
                        value: value.clone(),
                        is_copy: true,
                        is_of_flag: false,
                    });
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

fn own_name(object: &Object, program: FunctionIndex) -> String {
    let function = object.function(program);
    object.own_name(function.file, &function.name).to_owned()
}

/// The one program that a running program's name stands for. Without BTF, the kernel has only the start of it.
fn own_program(object: &Object, running_name: &str) -> Option<FunctionIndex> {
    let only = |is_it: &dyn Fn(String) -> bool| {
        let found: Vec<FunctionIndex> = object.programs().filter(|program| is_it(own_name(object, *program))).collect();
        if let [only] = found[..] { Some(only) } else { None }
    };
    only(&|name| name == running_name)
        .or_else(|| only(&|name| running_name.len() == LONGEST_NAME && name.starts_with(running_name)))
}
