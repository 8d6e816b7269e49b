//! What to load of a user's objects, and with what values.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

use super::fill::{Fill, Inner};
use crate::bpf::map::MapShape;
use crate::bpf::prog_type::BpfProgType;
use crate::inspect::analysis::Analysis;
use crate::inspect::graph::slotted;
use crate::inspect::inspection::Inspection;
use crate::model::{Arch, Memory, Param};
use crate::object::join::ObjectFile;
use crate::object::{FileIndex, FunctionIndex, MapDefinition, MapDefinitionIndex, Object, Variable};
use crate::results::{Params, ResultFile, Warning};
use crate::util::digest::short_digest;
use crate::util::text::some_names;

/// A global variable, and the bytes that it is to start with.
pub struct Global {
    pub variable: Variable,
    pub value: Vec<u8>,
    /// Whether the value is that of a running chain.
    pub is_copy: bool,
}

impl Global {
    /// The value that each variable is left with, by its file and its name.
    pub fn last_values(globals: &[Global]) -> BTreeMap<(FileIndex, &str), &[u8]> {
        globals.iter().map(|Global { variable, value, .. }| ((variable.file, &*variable.name), &value[..])).collect()
    }

    /// The value that `globals` leave a variable with, which may be empty for zeros, and whether one of them has set it.
    pub fn value_of<'a>(variable: &Variable, globals: &'a [Global], files: &'a [ObjectFile]) -> (&'a [u8], bool) {
        match globals.iter().rfind(|global| global.is_of(variable)) {
            Some(global) => (&global.value, true),
            None => (files[variable.file.0].initial_value(variable), false),
        }
    }

    fn is_of(&self, variable: &Variable) -> bool {
        let place = |variable: &Variable| (variable.file, variable.section.clone(), variable.offset);
        place(&self.variable) == place(variable)
    }
}

pub struct Setup {
    pub files: Vec<ObjectFile>,
    pub analysis: Analysis,
    pub entry: FunctionIndex,
    pub prog_type: BpfProgType,
    /// The programs that the entry can reach. No others are loaded.
    pub programs: BTreeSet<FunctionIndex>,
    pub globals: Vec<Global>,
    /// A later entry replaces an earlier one of the same key.
    fills: Vec<Fill>,
    /// The room that those need, in the maps whose files give no size.
    entries_needed: BTreeMap<MapDefinitionIndex, u32>,
    /// The attach type and the kernel's function that the programs are loaded for, if their type has one.
    pub kernel_target: Option<(u32, String)>,
    /// The running chain whose state the maps start with.
    pub copy_of: Option<String>,
    pub scenario: Option<String>,
    /// What a user should know of how it was set up.
    pub warnings: Vec<Warning>,
}

/// The one program that no other leads to. Programs that are in no slot come before those that are.
fn only_entry(analysis: &Analysis) -> Result<FunctionIndex> {
    let object = &analysis.object;
    let in_slots = slotted(object);
    let mut candidates = analysis.graph.roots.clone();
    if candidates.is_empty() {
        candidates = object.programs().collect();
    }
    if candidates.iter().any(|program| !in_slots.contains(program)) {
        candidates.retain(|program| !in_slots.contains(program));
    }
    if let [only] = candidates[..] {
        return Ok(only);
    }
    let names = candidates.iter().map(|program| object.function(*program).name.as_str());
    bail!("say which program to enter with --entry: {}", some_names(names))
}

impl Setup {
    /// `prog_type` overrides the type that the entry's section names, and `default_type` stands in if it names none.
    pub fn new(
        object: Object,
        files: Vec<ObjectFile>,
        entry: Option<FunctionIndex>,
        prog_type: Option<BpfProgType>,
        default_type: Option<BpfProgType>,
    ) -> Result<Setup> {
        let analysis = Analysis::of(object, Arch::host(), None);
        let entry = entry.map_or_else(|| only_entry(&analysis), Ok)?;
        let function = analysis.object.function(entry);
        let Some(prog_type) = prog_type.or(function.prog_type).or(default_type) else {
            bail!(
                "the section {:?} of {} names no program type; give one with --prog-type",
                function.section,
                function.name
            );
        };
        Ok(Setup {
            files,
            programs: analysis.graph.reachable(entry),
            analysis,
            entry,
            prog_type,
            globals: Vec::new(),
            fills: Vec::new(),
            entries_needed: BTreeMap::new(),
            kernel_target: None,
            copy_of: None,
            scenario: None,
            warnings: Vec::new(),
        })
    }

    pub fn object(&self) -> &Object {
        &self.analysis.object
    }

    pub fn name(&self, program: FunctionIndex) -> &str {
        &self.object().function(program).name
    }

    pub fn map(&self, map: MapDefinitionIndex) -> &MapDefinition {
        &self.object().maps[map.0]
    }

    /// What a variable starts with, as [`Global::value_of`] gives it.
    pub fn first_value(&self, variable: &Variable) -> (&[u8], bool) {
        Global::value_of(variable, &self.globals, &self.files)
    }

    pub fn fills(&self) -> &[Fill] {
        &self.fills
    }

    pub fn add_fill(&mut self, mut fill: Fill) -> Result<()> {
        fill.keep_inner_entries_of(&self.fills);
        let MapDefinition { name, shape, .. } = self.map(fill.map);
        let earlier = self.entries_needed.get(&fill.map).copied().unwrap_or(0);
        let needed = if shape.is_indexed() {
            let last = fill.keys().filter_map(|key| Some(u32::from_ne_bytes(key.try_into().ok()?))).max();
            if let Some(last) = last {
                let (origin, size) = (&fill.origin, shape.max_entries);
                ensure!(
                    !shape.is_out_of_range(last.into()),
                    "{origin}: {name} has no index {last}, since its size is {size}"
                );
            }
            earlier.max(last.map_or(0, |last| last.saturating_add(1)))
        } else {
            earlier.saturating_add(fill.keys().count() as u32)
        };
        self.entries_needed.insert(fill.map, needed);
        self.fills.push(fill);
        Ok(())
    }

    /// The programs, and all that they call.
    pub fn functions(&self) -> BTreeSet<FunctionIndex> {
        self.programs.iter().flat_map(|program| self.object().with_callees(*program)).collect()
    }

    /// An estimate of what one set of the chain's maps and globals takes.
    pub fn map_memory(&self) -> Memory {
        let maps = self.used_maps().into_iter().map(|map| self.shape(map).memory());
        let entries = self.fills.iter().map(|fill| fill.memory(self.map(fill.map).shape));
        maps.chain(entries).chain(self.object().variables.iter().map(|variable| Memory(variable.size as u64))).sum()
    }

    /// Its size, and its name.
    pub fn largest_map(&self) -> Option<(Memory, &str)> {
        self.used_maps().into_iter().map(|map| (self.shape(map).memory(), self.map(map).name.as_str())).max()
    }

    /// The maps that the programs use or that an entry is set in, with their inner maps. No others are made.
    pub fn used_maps(&self) -> BTreeSet<MapDefinitionIndex> {
        let object = self.object();
        let mut named: BTreeSet<MapDefinitionIndex> = self.entries_needed.keys().copied().collect();
        for inner in self.fills.iter().flat_map(Fill::inner_maps) {
            if let Inner::Named(map) = inner {
                named.insert(*map);
            }
        }
        for function in self.functions() {
            named.extend(object.function(function).maps());
        }
        let mut used = named.clone();
        for map in named {
            used.extend(self.map(map).inner.iter().map(|(_, inner)| *inner));
        }
        used
    }

    /// A map's shape, with a size where the file leaves that to its loader.
    pub fn shape(&self, map: MapDefinitionIndex) -> MapShape {
        let definition = self.map(map);
        let shape = definition.shape.with_default_size();
        if definition.shape.max_entries > 0 || shape.max_entries == 0 {
            return shape;
        }
        shape.with_entries(
            shape.max_entries.max(definition.slots_needed()).max(self.entries_needed.get(&map).copied().unwrap_or(0)),
        )
    }

    /// The shape of a map of maps' inner ones: as its file says, or else that of the first that is put in it.
    pub fn template(&self, map: MapDefinitionIndex) -> Option<MapShape> {
        let mut inner_maps = self.fills.iter().filter(|fill| fill.map == map).flat_map(Fill::inner_maps);
        match (&self.map(map).template, inner_maps.next()) {
            (Some(template), _) => Some(template.shape.with_default_size()),
            (None, Some(Inner::Named(inner))) => Some(self.shape(*inner)),
            (None, Some(Inner::New(inner))) => Some(inner.shape),
            (None, None) => None,
        }
    }

    /// What identifies this workload, with the `other_settings` of its driver. The objects' own digest is left out, so
    /// that two builds can be compared. Saved results are paired by the digest of the settings, so the text that goes
    /// into it must never change.
    pub fn params(&self, other_settings: impl IntoIterator<Item = String>) -> Params {
        let mut settings = Vec::from_iter(self.copy_of.iter().map(|_| "copied".to_owned()));
        for global in self.globals.iter().filter(|global| !global.is_copy) {
            settings.push(format!("{}={:?}", global.variable.name, global.value));
        }
        let own_fills = self.fills.iter().filter(|fill| !fill.is_copy || self.copy_of.is_none());
        settings.extend(own_fills.map(|fill| fill.identity(self.object())));
        settings.extend(other_settings);
        let params = Params::default()
            .with(Param::Kind, Param::OBJECT_KIND)
            .with(Param::Entry, self.name(self.entry))
            .with(Param::ProgType, self.prog_type.to_string())
            .with(Param::Setup, if settings.is_empty() { "none".to_owned() } else { short_digest(settings) });
        self.scenario.iter().fold(params, |params, name| params.with(Param::Scenario, name.as_str()))
    }

    /// Whether both load the same files, and start with the same in their maps.
    pub fn is_alike(&self, other: &Setup) -> bool {
        let fills = |setup: &Setup| Vec::from_iter(setup.fills.iter().map(|fill| fill.identity(setup.object())));
        (self.digest(), self.entry, Global::last_values(&self.globals), self.object().shapes_and_slots(), fills(self))
            == (
                other.digest(),
                other.entry,
                Global::last_values(&other.globals),
                other.object().shapes_and_slots(),
                fills(other),
            )
    }

    fn digest(&self) -> String {
        short_digest(self.files.iter().map(|file| &file.bytes))
    }

    /// Adds to a result that has its proof.
    pub fn record(&self, result: &mut ResultFile) {
        result.add_check(&ResultFile::object_digest_check(&self.digest()));
        if let Some(name) = &self.copy_of {
            let entries: usize = self.fills.iter().filter(|fill| fill.is_copy).map(|fill| fill.keys().count()).sum();
            result.add_check(&format!(
                "the maps began with {entries} entries from the running {name}, which was only read"
            ));
        }
        result.findings = Inspection::of_loaded(&self.analysis, self.entry);
        self.warnings.iter().for_each(|warning| result.add_warning(warning.clone()));
    }
}
