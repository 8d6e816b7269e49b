//! The set-up file that `--write-setup` writes: what is set already, and in comments what a run looked for.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use toml_edit::{DocumentMut, Item, TableLike, Value};

use super::flags::{self, EntryText};
use super::lines::Lines;
use super::steps::{Event, Lookup, Outcome, Step, Traces};
use crate::bpf::map::is_zero;
use crate::inspect::graph::slotted;
use crate::model::Slot;
use crate::object::{MapDefinitionIndex, Variable};
use crate::target::settings::apply;
use crate::target::settings::decode::{decode, key, quoted, template};
use crate::target::settings::file::{SetupFile, relative};
use crate::target::settings::request::Request;
use crate::target::settings::value::Place;
use crate::target::setup::Setup;
use crate::util::text::{printable, some_names};

const HEADING: &str = "\
# A set-up file for tailcost; docs/guides/setup.md has the format. The lines in comments are what a run looked for and did not
# find. Fill in those that its path needs, take their # away, and run again with --setup and --trace.
";
/// A loop can miss any number of keys in one map.
const MOST_KEYS_PER_MAP: usize = 4;

/// What the file that is written is made from.
pub struct Sources<'a> {
    /// The set-up file that the run had. Its text is kept.
    pub file: Option<&'a SetupFile>,
    pub flags: &'a Request,
    pub setup: &'a Setup,
    pub traces: &'a Traces,
}

/// The text for a file at `destination`.
pub fn text(sources: &Sources, destination: &Path) -> Result<String> {
    let text = with_flags(sources, destination.parent().unwrap_or(Path::new("")))?;
    check_repeats_run(&text, sources, destination).context(
        "nothing was written, since the flags cannot be added to the set-up file; write them there yourself",
    )?;
    let mut suggestions =
        Suggestions { document: text.parse()?, lines: Lines::of(&text), setup: sources.setup, keys: BTreeSet::new() };
    if let Some(running) = &sources.setup.copy_of {
        let line = format!("# --maps-from {}", printable(running));
        suggestions.lines.add_once("A file cannot hold this flag, so give it again:", &[line]);
    }
    sources.traces.runs.iter().flat_map(|(_, trace)| &trace.steps).for_each(|step| suggestions.add(step));
    Ok(suggestions.lines.text())
}

/// The table of the scenario that ran, or else the whole file.
fn table_of_run<'a>(document: &'a mut DocumentMut, setup: &Setup) -> Option<&'a mut dyn TableLike> {
    let Some(name) = setup.scenario.as_deref() else { return Some(document.as_table_mut()) };
    let tables: Vec<&mut dyn TableLike> = match document.get_mut("scenarios")? {
        Item::ArrayOfTables(tables) => tables.iter_mut().map(|table| table as _).collect(),
        list => {
            list.as_array_mut()?.iter_mut().filter_map(Value::as_inline_table_mut).map(|table| table as _).collect()
        }
    };
    tables.into_iter().find(|table| table.get("name").and_then(Item::as_str) == Some(name))
}

fn with_flags(Sources { file, flags, setup, .. }: &Sources, folder: &Path) -> Result<String> {
    let mut flags = (*flags).clone();
    let start = match file {
        Some(file) => file.text_with_paths(|path| Ok(relative(path, folder).ok()))?,
        None => {
            flags.entry = Some(Place::Argument.holds(setup.name(setup.entry).to_owned()));
            String::new()
        }
    };
    // Headings are added as lines. The TOML library would put a new table between another and its comments.
    let (old, mut lines): (DocumentMut, _) = (start.parse()?, Lines::of(&start));
    for (table, is_needed) in [("globals", !flags.globals.is_empty()), ("slots", !flags.slots.is_empty())] {
        if is_needed && setup.scenario.is_none() && !old.contains_key(table) {
            lines.heading(table);
        }
    }
    let mut document: DocumentMut = lines.text().trim_start().parse()?;
    let table = table_of_run(&mut document, setup).context("the set-up file has lost its scenario")?;
    flags::add_settings(table, &flags, setup, folder)?;
    let mut entries = flags::new_entries(table, &flags, setup);
    if setup.scenario.is_some() || table.get("entries").is_some_and(Item::is_value) {
        entries.drain(..).try_for_each(|entry| flags::add_entry(table, &entry))?;
    }
    let mut lines = Lines::of(&format!("{}{document}", if file.is_none() { HEADING } else { "" }));
    entries.iter().for_each(|entry| lines.add_entry(entry));
    Ok(lines.text())
}

/// A pattern, or another name for one global, can stand later in the file than a flag's setting and override it.
fn check_repeats_run(text: &str, Sources { file, flags, setup, .. }: &Sources, destination: &Path) -> Result<()> {
    let request = |file: &SetupFile| {
        let scenario = file.scenarios.iter().find(|scenario| scenario.scenario == setup.scenario);
        file.base.clone().with(&scenario.cloned().unwrap_or_default())
    };
    let old = file.map(request).unwrap_or_default().with(flags);
    let new = request(&SetupFile::parse(text.to_owned(), destination)?);
    ensure!(apply::sets_the_same(&old, &new)?, "another of its lines would override one of them");
    Ok(())
}

struct Suggestions<'a> {
    /// The file before any of them.
    document: DocumentMut,
    lines: Lines,
    setup: &'a Setup,
    keys: BTreeSet<Lookup>,
}

impl Suggestions<'_> {
    fn add(&mut self, Step { program, line, event }: &Step) {
        let setup = self.setup;
        let place = line.as_ref().map_or(String::new(), |line| format!(" at {}", line.source));
        let by = printable(&format!("{}{place}", setup.name(*program)));
        match event {
            Event::TailCall { array: Some(array), slot, to: None } if !setup.map(*array).slots.contains_key(slot) => {
                self.add_slot(*array, *slot, &by);
            }
            Event::Constant(variable) => self.add_global(&setup.object().variables[*variable], &by),
            Event::Lookup(lookup @ Lookup { outcome: Outcome::Missed | Outcome::Zeros, .. }) => {
                self.add_entry(lookup, &by);
            }
            _ => {}
        }
    }

    /// A line that starts in the same way is not added again.
    fn add_to_table(&mut self, table: &str, start: &str, rest: &str) {
        if self.lines.has_start(start) {
            return;
        }
        let line = format!("{start}{rest}");
        // A table in braces, or one of dotted keys, can have no heading.
        if self.document.get(table).is_none_or(|item| item.as_table().is_some_and(|table| !table.is_dotted())) {
            self.lines.add_under_heading(table, line);
        } else {
            self.lines.add_once(&format!("For `{table}` above:"), &[line]);
        }
    }

    /// Whether an index lies beyond an array. If so, a larger size is suggested.
    fn add_size(&mut self, map: MapDefinitionIndex, index: u32, by: &str) -> bool {
        let map = self.setup.map(map);
        let is_beyond =
            (map.shape.is_indexed() || map.shape.is_prog_array()) && map.shape.is_out_of_range(index.into());
        if is_beyond {
            let rest = format!("{}  # {by} asked for index {index}, beyond its end", u64::from(index) + 1);
            self.add_to_table("max_entries", &format!("# {} = ", key(&map.name)), &rest);
        }
        is_beyond
    }

    fn add_slot(&mut self, array: MapDefinitionIndex, slot: Slot, by: &str) {
        if self.add_size(array, slot.0, by) {
            return;
        }
        let setup = self.setup;
        let (object, in_slots) = (setup.object(), slotted(setup.object()));
        let could_fill = |index: &_| {
            *index != setup.entry
                && !in_slots.contains(index)
                && object.function(*index).prog_type.is_none_or(|own| own == setup.prog_type)
        };
        let unused: Vec<&str> = object.programs().filter(could_fill).map(|index| setup.name(index)).collect();
        if !unused.is_empty() {
            self.add_to_table("slots", "## In no slot: ", &printable(&some_names(unused.into_iter())));
        }
        let start = format!("# {} = ", quoted(&format!("{}:{slot}", setup.map(array).name)));
        self.add_to_table("slots", &start, &format!("\"\"  # asked for by {by}"));
    }

    fn add_global(&mut self, variable: &Variable, by: &str) {
        let (value, false) = self.setup.first_value(variable) else { return };
        let value = if is_zero(value) {
            template(&variable.layout, &variable.name)
        } else {
            decode(value, &variable.layout, &variable.name)
        };
        // A bare name would override what another object's global of that name has been given.
        let has_set_namesake = self.setup.globals.iter().any(|global| global.variable.name == variable.name);
        let name = if has_set_namesake { self.setup.object().full_name(variable) } else { variable.name.clone() };
        self.add_to_table("globals", &format!("# {} = ", key(&name)), &format!("{value}  # read by {by}"));
    }

    fn add_entry(&mut self, lookup: &Lookup, by: &str) {
        let Lookup { map, key: key_bytes, outcome } = lookup;
        let (Some(definition), Some(key)) = (map.definition(self.setup), lookup.key_text(self.setup)) else { return };
        let index = key_bytes.as_deref().and_then(|key| key.try_into().ok()).map(u32::from_ne_bytes);
        if self.keys.iter().filter(|earlier| earlier.map == *map).count() >= MOST_KEYS_PER_MAP
            || !self.keys.insert(lookup.clone())
            || (map.outer_key.is_none() && index.is_some_and(|index| self.add_size(map.map, index, by)))
        {
            return;
        }
        let value =
            if definition.shape.is_map_of_maps() { "[]".to_owned() } else { template(&definition.value_layout(), "") };
        let outer = self.setup.map(map.map);
        let (key, value) = match &map.outer_key {
            None => (key, value),
            Some(outer_key) => {
                (decode(outer_key, &outer.key_layout(), ""), format!("[{{ key = {key}, value = {value} }}]"))
            }
        };
        let fields = EntryText { map: quoted(&outer.name), key, value }.fields();
        let finding = if *outcome == Outcome::Zeros { "found only zeros here" } else { "missed this key" };
        if self.document.get("entries").is_some_and(Item::is_value) {
            let line = format!("# {{ {} }},", fields.join(", "));
            self.lines.add_once(&format!("For `entries` above: {by} {finding}"), &[line]);
        } else {
            let lines = [&["[[entries]]".to_owned()], &fields[..]].concat();
            self.lines
                .add_once(&format!("{by} {finding}"), &Vec::from_iter(lines.iter().map(|line| format!("# {line}"))));
        }
    }
}
