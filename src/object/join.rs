//! Several objects as one, in which maps of one name and shape are one map.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};

use super::{FileIndex, FunctionIndex, Link, MOST_FUNCTIONS, MapDefinition, MapDefinitionIndex, Object, Variable, elf};

/// No chain has more hops than this, and so none needs more files.
const MOST_FILES: usize = 34;

/// One of the files of a chain.
pub struct ObjectFile {
    pub bytes: Vec<u8>,
    /// Its maps in its own order, each under its own name.
    pub maps: Vec<(String, MapDefinitionIndex)>,
}

impl ObjectFile {
    /// The value that the file gives one of its globals. It is empty where that is all zeros.
    pub fn initial_value(&self, variable: &Variable) -> &[u8] {
        variable.initial_at.and_then(|at| self.bytes.get(at..at + variable.size)).unwrap_or_default()
    }
}

/// Takes the name and the path of each file. Gives the joined object, and its files in their order.
pub fn read(paths: Vec<(String, &Path)>) -> Result<(Object, Vec<ObjectFile>)> {
    ensure!(paths.len() <= MOST_FILES, "there are more than the limit of {MOST_FILES} objects");
    let mut joined = Object::default();
    let mut object_files = Vec::new();
    for (name, path) in paths {
        ensure!(!joined.files.contains(&name), "two of the objects are named {name}; give each once, or rename one");
        let (object, bytes) = elf::read(path)?;
        ensure!(
            joined.files.is_empty() || joined.big_endian == object.big_endian,
            "{name} has another byte order than the objects before it"
        );
        let maps = append(&mut joined, object);
        joined.files.push(name);
        object_files.push(ObjectFile { bytes, maps });
        ensure!(
            joined.functions.len() <= MOST_FUNCTIONS,
            "they have more than the limit of {MOST_FUNCTIONS} functions"
        );
    }
    qualify_namesakes(&mut joined);
    Ok((joined, object_files))
}

/// The map of an earlier file that this one is. A size of 0 is left to the loader, and so agrees with any.
fn twin(earlier: &[MapDefinition], map: &MapDefinition) -> Option<MapDefinitionIndex> {
    let is_twin = |other: &MapDefinition| {
        let (a, b) = (other.shape.max_entries, map.shape.max_entries);
        other.name == map.name && other.shape.with_entries(b) == map.shape && (a == b || a == 0 || b == 0)
    };
    earlier.iter().position(is_twin).map(MapDefinitionIndex)
}

/// Adds the next file's object, and gives the places of its maps.
fn append(joined: &mut Object, object: Object) -> Vec<(String, MapDefinitionIndex)> {
    let file = FileIndex(joined.files.len());
    let (first_function, earlier_maps) = (joined.functions.len(), joined.maps.len());
    let first_section = joined.read_only_data.last_key_value().map_or(0, |(section, _)| section + 1);
    let moved = |function: FunctionIndex| FunctionIndex(first_function + function.0);

    let mut places = Vec::new();
    for map in &object.maps {
        let place = twin(&joined.maps[..earlier_maps], map).unwrap_or_else(|| {
            joined.maps.push(MapDefinition { file, slots: BTreeMap::new(), inner: Vec::new(), ..map.clone() });
            MapDefinitionIndex(joined.maps.len() - 1)
        });
        places.push((map.name.clone(), place));
    }
    for (map, (_, place)) in object.maps.into_iter().zip(&places) {
        let shared = &mut joined.maps[place.0];
        shared.shape.max_entries = shared.shape.max_entries.max(map.shape.max_entries);
        // libbpf can use a map that we made, but the code of an old-style one is bound before libbpf makes any.
        shared.old_style |= map.old_style;
        if shared.file != file {
            shared.shared_with.push(file);
            let has_moved = shared.key_layout().has_field_moved_in(&map.key_layout())
                || shared.value_layout().has_field_moved_in(&map.value_layout());
            shared.has_other_fields_in = shared.has_other_fields_in.or(has_moved.then_some(file));
        }
        shared.key = shared.key.take().or(map.key);
        shared.value = shared.value.take().or(map.value);
        shared.inner.extend(map.inner.iter().map(|(slot, inner)| (*slot, places[inner.0].1)));
        for (slot, mut content) in map.slots {
            content.program = moved(content.program);
            shared.slots.entry(slot).or_insert(content);
        }
    }
    for mut function in object.functions {
        function.file = file;
        for link in function.links.values_mut() {
            match link {
                Link::Map(map) => *map = places[map.0].1,
                Link::ReadOnly { section, .. } => *section += first_section,
                Link::Function(callee) => *callee = moved(*callee),
                Link::Variable | Link::Kconfig { .. } | Link::Core | Link::Loader => {}
            }
        }
        joined.functions.push(function);
    }
    for (section, data) in object.read_only_data {
        joined.read_only_data.insert(first_section + section, data);
    }
    for mut variable in object.variables {
        variable.file = file;
        variable.read_only_section = variable.read_only_section.map(|section| first_section + section);
        joined.variables.push(variable);
    }
    joined.big_endian = object.big_endian;
    places
}

/// Where several files have a function or a map of one name, each becomes `FILE:NAME`.
fn qualify_namesakes(object: &mut Object) {
    let qualify = |mut names: Vec<(FileIndex, &mut String)>| {
        let mut owners: BTreeMap<String, Option<FileIndex>> = BTreeMap::new();
        for (file, name) in &names {
            let only_owner = owners.entry((*name).clone()).or_insert(Some(*file));
            *only_owner = only_owner.filter(|owner| owner == file);
        }
        for (file, name) in &mut names {
            if owners[*name].is_none() {
                **name = format!("{}:{name}", object.files[file.0]);
            }
        }
    };
    qualify(object.functions.iter_mut().map(|function| (function.file, &mut function.name)).collect());
    qualify(object.maps.iter_mut().map(|map| (map.file, &mut map.name)).collect());
}
