//! The entries that a chain's maps start with, and putting them there.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;

use anyhow::{Result, anyhow};

use crate::bpf::map::MapShape;
use crate::bpf::rows::Rows;
use crate::kernel::map::Map;
use crate::model::{MapId, Memory};
use crate::object::{MapDefinitionIndex, Object};
use crate::util::digest::digest;

/// Entries for one map, from one source.
#[derive(Clone)]
pub struct Fill {
    pub map: MapDefinitionIndex,
    pub entries: Entries,
    /// The flag or the line that gave them.
    pub origin: String,
    /// Whether they are of a running map, and so are others each time.
    pub is_copy: bool,
}

#[derive(Clone)]
pub enum Entries {
    Rows(Arc<Rows>),
    /// What a map of maps holds under each key.
    Maps(Vec<(Vec<u8>, Inner)>),
}

#[derive(Clone)]
pub enum Inner {
    Named(MapDefinitionIndex),
    New(InnerMap),
}

#[derive(Clone)]
pub struct InnerMap {
    pub shape: MapShape,
    pub rows: Vec<Arc<Rows>>,
    /// A running map that stands under several keys is copied once.
    pub copy_of: Option<MapId>,
    /// The entries that earlier fills gave it, which go in first.
    pub earlier_rows: Vec<Arc<Rows>>,
}

/// The name that a new inner map has among a chain's maps.
pub fn inner_name(outer: &str, key: &[u8]) -> String {
    format!("{outer}[{}]", hex::encode(key))
}

impl Fill {
    pub fn inner_maps(&self) -> impl Iterator<Item = &Inner> {
        let maps = if let Entries::Maps(maps) = &self.entries { &maps[..] } else { &[] };
        maps.iter().map(|(_, inner)| inner)
    }

    pub fn keys(&self) -> Box<dyn Iterator<Item = &[u8]> + '_> {
        match &self.entries {
            Entries::Rows(rows) => Box::new((0..rows.count()).map(|row| rows.key(row))),
            Entries::Maps(maps) => Box::new(maps.iter().map(|(key, _)| key.as_slice())),
        }
    }

    /// A list of entries adds to the inner map that an `earlier` fill has made under the same key.
    pub fn keep_inner_entries_of(&mut self, earlier: &[Fill]) {
        let Entries::Maps(maps) = &mut self.entries else { return };
        let mut before = BTreeMap::new();
        for fill in earlier.iter().filter(|fill| fill.map == self.map && !self.is_copy) {
            before.extend(fill.keys().zip(fill.inner_maps()));
        }
        for (key, inner) in maps {
            if let (Inner::New(new), Some(Inner::New(old))) = (inner, before.get(key.as_slice())) {
                (new.shape, new.earlier_rows) = (old.shape, [&old.earlier_rows[..], &old.rows].concat());
            }
        }
    }

    /// What it takes beyond the empty map, whose `shape` this is.
    pub fn memory(&self, shape: MapShape) -> Memory {
        let of_rows = |shape: MapShape, rows: &Rows| {
            Memory(rows.bytes().iter().map(|bytes| bytes.len() as u64).sum()).plus(shape.growth(rows.count()))
        };
        let of_inner = |inner: &Inner| match inner {
            Inner::Named(_) => Memory(0),
            Inner::New(InnerMap { shape, rows, .. }) => {
                shape.memory().plus(rows.iter().map(|rows| of_rows(*shape, rows)).sum())
            }
        };
        match &self.entries {
            Entries::Rows(rows) => of_rows(shape, rows),
            Entries::Maps(_) => self.inner_maps().map(of_inner).sum(),
        }
    }

    /// Its part of the digest that saved results are paired by, so this text must never change.
    pub fn identity(&self, object: &Object) -> String {
        let name = &object.map(self.map).name;
        let of_inner = |(key, inner): &(Vec<u8>, Inner)| match inner {
            Inner::Named(map) => format!("{key:?}={}", object.map(*map).name),
            Inner::New(map) => format!("{key:?}={}", digest(map.rows.iter().flat_map(|rows| rows.bytes()))),
        };
        match &self.entries {
            _ if self.is_copy => format!("{name}:copied"),
            Entries::Rows(rows) if rows.count() == 1 => format!("{name}:{:?}={:?}", rows.key(0), rows.bytes()[1]),
            Entries::Rows(rows) => format!("{name}:{}", digest(rows.bytes())),
            Entries::Maps(maps) => format!("{name}:{}", digest(maps.iter().map(of_inner))),
        }
    }

    /// Puts the entries in their map. New inner maps are added to `maps`.
    pub fn put(&self, object: &Object, maps: &mut BTreeMap<String, Map>) -> Result<()> {
        let name = &object.map(self.map).name;
        self.try_put(name, object, maps).map_err(|error| {
            let cause = match error.raw_os_error() {
                Some(libc::E2BIG | libc::ENOSPC) => {
                    "the map is too small for them; [max_entries] in a set-up file sets its size".to_owned()
                }
                Some(libc::EINVAL) if matches!(self.entries, Entries::Maps(_)) => {
                    "an inner map must have the type, sizes and flags that the object declares".to_owned()
                }
                _ => error.to_string(),
            };
            anyhow!("{}: the kernel refused the entries for {name}: {cause}", self.origin)
        })
    }

    fn try_put(&self, name: &str, object: &Object, maps: &mut BTreeMap<String, Map>) -> io::Result<()> {
        let inner_maps = match &self.entries {
            Entries::Rows(rows) => return maps[name].update_rows(rows),
            Entries::Maps(inner_maps) => inner_maps,
        };
        let mut descriptors = Rows::new(maps[name].shape, 1);
        let mut copies: BTreeMap<MapId, String> = BTreeMap::new();
        for (key, inner) in inner_maps {
            let inner_name = match inner {
                Inner::Named(map) => object.map(*map).name.clone(),
                Inner::New(InnerMap { copy_of: Some(id), .. }) if copies.contains_key(id) => copies[id].clone(),
                Inner::New(InnerMap { shape, rows, copy_of, earlier_rows }) => {
                    let (map, inner_name) = (Map::create(name, *shape)?, inner_name(name, key));
                    earlier_rows.iter().chain(rows).try_for_each(|rows| map.update_rows(rows))?;
                    copies.extend(copy_of.map(|id| (id, inner_name.clone())));
                    maps.insert(inner_name.clone(), map);
                    inner_name
                }
            };
            descriptors.push(key, &maps[&inner_name].as_fd().as_raw_fd().to_ne_bytes());
        }
        maps[name].update_rows(&descriptors)
    }
}
