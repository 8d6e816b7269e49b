//! Making the entries of maps from what a user wrote, or named a source for.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::encode::{RangeField, check_size, encode, encode_keys};
use super::enumerators::Enumerators;
use super::request::{EntrySetting, Given};
use super::value::{Place, Value, Written};
use super::{copier, dump};
use crate::bpf::map::MapShape;
use crate::bpf::rows::Rows;
use crate::kernel::map::is_pin;
use crate::object::{MapDefinition, MapDefinitionIndex, Object};
use crate::target::fill::{Entries, Fill, Inner, InnerMap};
use crate::util::text::{counted, no_such};

/// A map of maps takes a descriptor and a wait for each.
const MOST_INNER_MAPS: usize = 4096;

pub struct EntryMaker<'a> {
    pub object: &'a Object,
    pub names: &'a Enumerators<'a>,
}

impl EntryMaker<'_> {
    pub fn fill(&self, EntrySetting { map: name, given }: &EntrySetting) -> Result<Fill> {
        let map = name.read(|name| self.object.map_named(name))?;
        let definition = self.object.map(map);
        name.read(|name| {
            ensure!(!definition.shape.is_prog_array(), "{name} is a program array; fill it with --slot or [slots]");
            check_size(&format!("a key of {name}"), &definition.key_layout())?;
            check_size(&format!("a value of {name}"), &definition.value_layout())
        })?;
        let mut is_copy = false;
        let entries = match given {
            Given::From(path) => {
                is_copy = is_pin(&path.item);
                path.read(|path| self.read_from(path, map, is_copy))?
            }
            Given::Written { key, has_ranges, values } => {
                let keys = self.keys(key.as_ref(), *has_ranges, values.len(), definition, &name.place)?;
                if definition.shape.is_map_of_maps() {
                    self.inner_maps(&keys, values, definition, &name.place)?
                } else {
                    Entries::Rows(Arc::new(self.rows(&keys, values, definition)?))
                }
            }
        };
        Ok(Fill { map, entries, origin: name.place.to_string(), is_copy })
    }

    fn read_from(&self, path: &Path, map: MapDefinitionIndex, is_pinned: bool) -> Result<Entries> {
        let definition = self.object.map(map);
        if is_pinned {
            return copier::copy_pinned(path, definition);
        }
        ensure!(!definition.shape.is_map_of_maps(), "a dump has only the ids of inner maps; name the pinned map");
        Ok(Entries::Rows(Arc::new(dump::read(path, definition.shape)?)))
    }

    /// A map that has no keys takes each of its `value_count` values once.
    fn keys(
        &self,
        key: Option<&Value>,
        has_ranges: bool,
        value_count: usize,
        map: &MapDefinition,
        place: &Place,
    ) -> Result<Keys> {
        let layout = map.key_layout();
        let (first, ranges) = match key {
            None if layout.bytes == 0 => return Ok(Keys { first: Vec::new(), ranges: Vec::new(), count: value_count }),
            None => return Err(place.error(format!("the entries of {} need a `key`", map.name))),
            Some(key) if has_ranges => encode_keys(key, &layout, self.names)?,
            Some(key) => (encode(key, &layout, "key", &[], self.names)?, Vec::new()),
        };
        let length = |range: &RangeField| range.numbers.end().abs_diff(*range.numbers.start()).saturating_add(1);
        let count = ranges.iter().map(length).fold(1, u128::saturating_mul);
        let place = key.map_or(place, |key| &key.place);
        let keys = Keys { first, ranges, count: usize::try_from(count).unwrap_or(usize::MAX) };
        place.blame(keys.check_room(map, value_count))?;
        Ok(keys)
    }

    fn rows(&self, keys: &Keys, values: &[Value], map: &MapDefinition) -> Result<Rows> {
        let layout = map.value_layout();
        let values = values.iter().map(|value| encode(value, &layout, "value", &[], self.names));
        let values: Vec<Vec<u8>> = values.collect::<Result<_>>()?;
        let mut rows = Rows::new(map.shape, 1);
        keys.for_each(|nth, key| rows.push(key, &values[nth % values.len()]));
        Ok(rows)
    }

    fn inner_maps(&self, keys: &Keys, values: &[Value], outer: &MapDefinition, place: &Place) -> Result<Entries> {
        if keys.count > MOST_INNER_MAPS {
            return Err(place.error(format!("that is more than the limit of {MOST_INNER_MAPS} inner maps")));
        }
        let values: Vec<Inner> = values.iter().map(|value| self.inner_map(value, outer)).collect::<Result<_>>()?;
        let mut maps = Vec::new();
        keys.for_each(|nth, key| maps.push((key.to_vec(), values[nth % values.len()].clone())));
        Ok(Entries::Maps(maps))
    }

    /// The value in a map of maps is the name of another of the object's maps, or the entries of a new one.
    fn inner_map(&self, value: &Value, outer: &MapDefinition) -> Result<Inner> {
        const USAGE: &str = "a map of maps takes the name of another map, or a list of { key = ..., value = ... }";
        let items = match &value.item {
            Written::Text(name) => return value.place.blame(self.object.map_named(name)).map(Inner::Named),
            Written::List(items) => items,
            _ => return Err(value.place.error(USAGE)),
        };
        let template = outer
            .template
            .as_deref()
            .context("the object does not say what its inner maps are like; name one of its maps");
        let template = value.place.blame(template)?;
        let mut rows = Vec::new();
        for item in items {
            let Written::Fields(fields) = &item.item else { return Err(item.place.error(USAGE)) };
            const KEYS: [&str; 3] = ["key", "keys", "value"];
            if let Some((unknown, _)) = fields.iter().find(|(name, _)| !KEYS.contains(&name.as_str())) {
                return Err(item.place.error(no_such("key", unknown, KEYS.into_iter())));
            }
            let [key, keys, value] =
                KEYS.map(|wanted| fields.iter().find(|(name, _)| name == wanted).map(|(_, value)| value));
            let value = value.filter(|_| key.and(keys).is_none()).ok_or_else(|| item.place.error(USAGE))?;
            let keys = self.keys(key.or(keys), keys.is_some(), 1, template, &item.place)?;
            rows.push(Arc::new(self.rows(&keys, std::slice::from_ref(value), template)?));
        }
        Ok(Inner::New(InnerMap {
            shape: template.shape.with_default_size(),
            rows,
            copy_of: None,
            earlier_rows: Vec::new(),
        }))
    }
}

/// Every key that some ranges make. The last range turns fastest.
struct Keys {
    first: Vec<u8>,
    ranges: Vec<RangeField>,
    count: usize,
}

impl Keys {
    fn check_room(&self, map: &MapDefinition, value_count: usize) -> Result<()> {
        let MapShape { max_entries, .. } = map.shape;
        ensure!(
            max_entries == 0 || self.count <= max_entries as usize,
            "that is {} keys, and {} holds {max_entries}; a range includes both its ends, and [max_entries] sets a map's size",
            self.count,
            map.name
        );
        Rows::check_size(map.shape, self.count)?;
        ensure!(value_count <= self.count, "there are {value_count} values for {}", counted(self.count, "key"));
        Ok(())
    }

    fn for_each(&self, mut visit: impl FnMut(usize, &[u8])) {
        let mut key = self.first.clone();
        for nth in 0..self.count {
            let mut rest = nth as i128;
            for RangeField { field, numbers } in self.ranges.iter().rev() {
                let length = numbers.end() - numbers.start() + 1;
                field.put(&mut key, numbers.start() + rest % length);
                rest /= length;
            }
            visit(nth, &key);
        }
    }
}
