//! Writing what the flags have set into a set-up file, so that the file alone repeats the run.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use toml_edit::{Array, InlineTable, Item, Table, TableLike, Value};

use crate::object::layout::{Contents, Integer};
use crate::object::{Object, Variable};
use crate::target::fill::{Entries, Inner};
use crate::target::settings::decode::{decode, quoted};
use crate::target::settings::file::relative;
use crate::target::settings::globals;
use crate::target::settings::request::{GlobalSetting, Request};
use crate::target::settings::value::Written;
use crate::target::setup::Setup;

/// One entry, with each part as TOML.
#[derive(PartialEq, Eq)]
pub struct EntryText {
    pub map: String,
    pub key: String,
    pub value: String,
}

impl EntryText {
    pub fn fields(&self) -> [String; 3] {
        [format!("map = {}", self.map), format!("key = {}", self.key), format!("value = {}", self.value)]
    }

    fn of_table(table: &dyn TableLike) -> Option<EntryText> {
        let text = |name| Some(table.get(name)?.as_value()?.clone().decorated("", "").to_string());
        Some(EntryText { map: text("map")?, key: text("key")?, value: text("value")? })
    }

    fn table(&self) -> Result<InlineTable> {
        let value: Value = format!("{{ {} }}", self.fields().join(", ")).parse()?;
        value.as_inline_table().cloned().context("an entry is no table")
    }
}

/// The comments round a value that is there already stay.
fn set(table: &mut dyn TableLike, name: &str, mut value: Value) {
    match table.get_mut(name).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => {
            // In braces, the space after the last value would now stand before a comma.
            let last = table.iter_mut().last().and_then(|(_, item)| item.as_value_mut());
            if let Some(last) = last.filter(|last| last.decor().suffix().and_then(|text| text.as_str()) == Some(" ")) {
                last.decor_mut().set_suffix("");
            }
            table.insert(name, Item::Value(value));
        }
    }
}

/// The table of this name, which is made if there is nothing of that name.
fn inner<'a>(table: &'a mut dyn TableLike, name: &str) -> Option<&'a mut dyn TableLike> {
    if !table.contains_key(name) {
        set(table, name, InlineTable::new().into());
    }
    table.get_mut(name)?.as_table_like_mut()
}

/// Sets `name`, or one of its fields. There is nothing if it is written in a way that has no fields, such as hex.
fn set_field(table: &mut dyn TableLike, name: &str, fields: &[&str], value: Value) -> Option<()> {
    match fields {
        [] => set(table, name, value),
        [field, rest @ ..] => set_field(inner(table, name)?, field, rest, value)?,
    }
    Some(())
}

/// A flag's text, without quotes if TOML takes it for a number or a boolean.
fn scalar(text: &str) -> Value {
    text.parse().ok().filter(|value: &Value| value.is_integer() || value.is_bool()).unwrap_or_else(|| text.into())
}

/// Adds all but the entries to `table`, which is the whole file or one scenario. Its paths start at `folder`.
pub fn add_settings(table: &mut dyn TableLike, flags: &Request, setup: &Setup, folder: &Path) -> Result<()> {
    if let Some(objects) = &flags.objects {
        let paths = objects.item.iter().map(|path| relative(path, folder)).collect::<Result<Array>>()?;
        set(table, "objects", paths.into());
    }
    let texts = [
        ("entry", flags.entry.as_ref().map(|entry| entry.item.clone())),
        ("prog_type", flags.prog_type.map(|prog_type| prog_type.to_string())),
        ("attach_to", flags.attach_to.as_ref().map(|hook| hook.item.clone())),
        ("packet", flags.packet.as_ref().map(|path| relative(&path.item, folder)).transpose()?),
        ("expect_return", flags.expected_return.as_ref().map(|verdict| verdict.item.clone())),
        ("state", flags.state.map(|state| state.to_string())),
    ];
    for (name, text) in texts {
        text.into_iter().for_each(|text| set(table, name, text.into()));
    }
    if let Some(skips) = flags.skip_link_header {
        set(table, "skip_link_header", skips.into());
    }
    for setting in &flags.context {
        let Some((field, text)) = setting.item.split_once('=') else {
            set(table, "ctx", setting.item.as_str().into());
            continue;
        };
        if set_field(table, "ctx", &[field], scalar(text)).is_none() {
            set(table, "ctx", InlineTable::from_iter([(field, scalar(text))]).into());
        }
    }
    for slot in &flags.slots {
        set_field(table, "slots", &[&format!("{}:{}", slot.map, slot.index)], slot.program.as_str().into());
    }
    for setting in &flags.globals {
        add_global(inner(table, "globals").context("`globals` is no table")?, setting, setup)?;
    }
    Ok(())
}

fn add_global(table: &mut dyn TableLike, setting: &GlobalSetting, setup: &Setup) -> Result<()> {
    let object: &Object = setup.object();
    let (Some((name, fields)), Written::Text(text)) = (globals::split(object, &setting.name), &setting.value.item)
    else {
        return Ok(());
    };
    let mut values: Vec<(String, Value)> = Vec::new();
    for variable in globals::named(object, name) {
        let value = in_network_order(variable, &fields, setup).map_or_else(|| Ok(scalar(text)), |text| text.parse())?;
        values.push((object.full_name(variable), value));
    }
    if values.iter().all(|(_, value)| value.to_string() == values[0].1.to_string()) {
        values = vec![(name.to_owned(), values.remove(0).1)];
    }
    for (name, value) in values {
        if set_field(table, &name, &fields, value.clone()).is_none() {
            set(table, &format!("{name}.{}", fields.join(".")), value);
        }
    }
    Ok(())
}

/// What a field of a global holds, if its type is one such as `__be16`. A bare number means another thing there in a file
/// than in a flag.
fn in_network_order(variable: &Variable, fields: &[&str], setup: &Setup) -> Option<String> {
    let (mut layout, mut start) = (&*variable.layout, 0);
    for field in fields {
        let Contents::Members(members) = &layout.contents else { return None };
        let member = members.iter().find(|member| member.name == *field)?;
        (layout, start) = (&member.layout, start + member.bits.start / 8);
    }
    let bytes = setup.first_value(variable).0.get(start..start + layout.bytes)?;
    (layout.contents == Contents::Integer(Integer::NetworkOrder)).then(|| decode(bytes, layout, ""))
}

/// The entries of the flags that `table` does not have already. They are written from their bytes.
pub fn new_entries(table: &dyn TableLike, flags: &Request, setup: &Setup) -> Vec<EntryText> {
    let mut known: Vec<EntryText> = match table.get("entries") {
        Some(Item::ArrayOfTables(tables)) => tables.iter().filter_map(|table| EntryText::of_table(table)).collect(),
        Some(Item::Value(Value::Array(values))) => {
            values.iter().filter_map(|value| EntryText::of_table(value.as_inline_table()?)).collect()
        }
        _ => Vec::new(),
    };
    let known_before = known.len();
    let origins: BTreeSet<String> = flags.entries.iter().map(|setting| setting.map.place.to_string()).collect();
    for fill in setup.fills().iter().filter(|fill| origins.contains(&fill.origin)) {
        let map = setup.map(fill.map);
        let value = match (&fill.entries, fill.inner_maps().next()) {
            (Entries::Rows(rows), _) => decode(rows.value(0, 0), &map.value_layout(), ""),
            (_, Some(Inner::Named(inner))) => quoted(&setup.map(*inner).name),
            _ => continue,
        };
        for key in fill.keys() {
            let entry =
                EntryText { map: quoted(&map.name), key: decode(key, &map.key_layout(), ""), value: value.clone() };
            if known.iter().rfind(|known| (&known.map, &known.key) == (&entry.map, &entry.key)) != Some(&entry) {
                known.push(entry);
            }
        }
    }
    known.split_off(known_before)
}

/// Adds an entry in the way that `table` has its others, or else in braces.
pub fn add_entry(table: &mut dyn TableLike, entry: &EntryText) -> Result<()> {
    if !table.contains_key("entries") {
        set(table, "entries", Array::new().into());
    }
    match table.get_mut("entries") {
        Some(Item::ArrayOfTables(tables)) => tables.push(Table::from_iter(entry.table()?)),
        Some(Item::Value(Value::Array(values))) => values.push(entry.table()?),
        _ => anyhow::bail!("`entries` is no list"),
    }
    Ok(())
}
