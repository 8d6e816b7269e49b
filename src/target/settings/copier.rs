//! Reading the entries of running maps, which are opened read-only.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use libbpf_sys as bpf;

use crate::bpf::map::{MapShape, is_zero};
use crate::bpf::rows::Rows;
use crate::kernel::map::Map;
use crate::kernel::privilege;
use crate::model::MapId;
use crate::object::{MapDefinition, MapDefinitionIndex};
use crate::target::fill::{Entries, Inner, InnerMap};

/// Why a map's entries cannot be copied, if they cannot.
pub fn obstacle(shape: MapShape) -> Option<&'static str> {
    Some(match shape.map_type {
        _ if shape.holds_plain_data() || shape.is_map_of_maps() => return None,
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

pub fn has_same_entries(a: MapShape, b: MapShape) -> bool {
    (a.map_type, a.key_size, a.value_size) == (b.map_type, b.key_size, b.value_size)
}

pub fn sizes(shape: MapShape) -> String {
    format!("type {}, keys of {} bytes and values of {}", shape.map_type, shape.key_size, shape.value_size)
}

/// Reads each map once, so that two builds start from the same entries.
#[derive(Default)]
pub struct Copier {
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
        let rows = map.rows(|value| keeps_all || !is_zero(value));
        let rows = rows.with_context(|| format!("cannot read the map {}", map.name))?;
        let rows = Arc::new(rows.with_context(|| format!("the entries of {} are over the limit of 1 GB", map.name))?);
        self.rows.borrow_mut().insert(map.id, Arc::clone(&rows));
        Ok(rows)
    }

    /// `named` has the object's own map for each running one that is copied by its name. Inner maps whose entries
    /// cannot be copied are made empty, and `left_out` says so.
    pub fn entries(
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
                    Inner::New(InnerMap {
                        shape: MapShape { flags, ..inner.shape },
                        rows,
                        copy_of: Some(id),
                        earlier_rows: Vec::new(),
                    })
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
        _ => anyhow!("no map is pinned at {} ({error}); `bpftool -f map` lists the pins", path.display()),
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
