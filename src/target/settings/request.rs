//! All that a user asks of one chain, before it is held against the objects.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

use super::value::{Place, Placed, Value, Written};
use crate::bpf::prog_type::BpfProgType;
use crate::inspect::compatibility::Overrides;
use crate::model::MapState;

/// What a user says goes in a slot: `MAP:INDEX=PROGRAM`. A `*` in both the index and the program makes a pattern.
#[derive(Clone, Debug)]
pub struct SlotSetting {
    pub map: String,
    pub index: String,
    pub program: String,
    pub place: Place,
}

impl SlotSetting {
    /// `slot` is `MAP:INDEX`.
    pub fn new(slot: &str, program: &str, place: Place) -> Option<SlotSetting> {
        let (map, index) = slot.rsplit_once(':').filter(|(_, index)| !index.is_empty())?;
        Some(SlotSetting { map: map.to_owned(), index: index.to_owned(), program: program.to_owned(), place })
    }
}

impl FromStr for SlotSetting {
    type Err = Error;

    fn from_str(setting: &str) -> Result<SlotSetting> {
        let place = Place::Flag(format!("--slot {setting}"));
        let parsed = setting.split_once('=').and_then(|(slot, program)| SlotSetting::new(slot, program, place));
        parsed.context("expected MAP:INDEX=PROGRAM, such as jumps:3=parse_ipv4")
    }
}

#[derive(Clone, Debug)]
pub struct GlobalSetting {
    /// In a flag it may go on with the names of fields, as `config.enabled` does.
    pub name: String,
    pub value: Value,
}

impl GlobalSetting {
    pub fn of_flag(setting: &str) -> Result<GlobalSetting> {
        let place = Place::Flag(format!("--set {setting}"));
        let (name, value) = setting.split_once('=').ok_or_else(|| place.error("expected NAME=VALUE"))?;
        Ok(GlobalSetting { name: name.to_owned(), value: place.holds(Written::Text(value.to_owned())) })
    }
}

/// The entries that one `[[entries]]` table or one `--map` gives.
#[derive(Clone, Debug)]
pub enum Given {
    Written {
        /// A queue, a stack or a Bloom filter has none.
        key: Option<Value>,
        /// Whether the key may have ranges in it.
        has_ranges: bool,
        /// The keys take these in turn.
        values: Vec<Value>,
    },
    /// A dump, or a pinned map.
    From(Placed<PathBuf>),
}

#[derive(Clone, Debug)]
pub struct EntrySetting {
    pub map: Placed<String>,
    pub given: Given,
}

impl EntrySetting {
    pub fn of_flag(setting: &str) -> Result<EntrySetting> {
        let place = Place::Flag(format!("--map {setting}"));
        let usage = || place.error("expected MAP:KEY=VALUE");
        // No map's name has a dot, so a first part with one is the name of a file, as in `a.o:stats:0=1`.
        let file = setting.split_once(':').map(|(first, _)| first).filter(|first| first.contains('.'));
        let name_start = file.map_or(0, |file| file.len() + 1);
        let (name, rest) = setting.split_at(name_start + setting[name_start..].find(':').ok_or_else(usage)?);
        let (key, value) = rest[1..].split_once('=').ok_or_else(usage)?;
        let text = |text: &str| place.holds(Written::Text(text.to_owned()));
        let given = Given::Written { key: Some(text(key)), has_ranges: false, values: vec![text(value)] };
        Ok(EntrySetting { map: place.holds(name.to_owned()), given })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub objects: Option<Placed<Vec<PathBuf>>>,
    pub entry: Option<Placed<String>>,
    /// This overrides the type that the entry's section names.
    pub prog_type: Option<BpfProgType>,
    /// This overrides the place that the entry's section names.
    pub attach_to: Option<Placed<String>>,
    /// The default is the built-in packet.
    pub packet: Option<Placed<PathBuf>>,
    /// Each is `FIELD=VALUE`, or the only one is `hex:BYTES`.
    pub context: Vec<Placed<String>>,
    pub skip_link_header: Option<bool>,
    pub expected_return: Option<Placed<String>>,
    pub state: Option<MapState>,
    /// The sizes of maps, by name.
    pub max_entries: Vec<(String, Placed<u32>)>,
    pub slots: Vec<SlotSetting>,
    pub globals: Vec<GlobalSetting>,
    pub entries: Vec<EntrySetting>,
    pub scenario: Option<String>,
    /// Where another build has taken a file's place: the name that the settings know it by, and its own.
    pub aliases: Vec<(String, String)>,
}

impl Request {
    /// A request for these objects, if there are any.
    pub fn of_objects(objects: &[PathBuf]) -> Request {
        Request {
            objects: (!objects.is_empty()).then(|| Place::Argument.holds(objects.to_vec())),
            ..Request::default()
        }
    }

    /// What it says of all programs, whatever their sections say.
    pub fn overrides(&self) -> Overrides {
        Overrides { types: self.prog_type.is_some(), hooks: self.attach_to.is_some() }
    }

    /// Adds `later` to this request. Where they disagree, `later` holds.
    pub fn with(self, later: &Request) -> Request {
        let later = later.clone();
        let is_whole = |context: &[Placed<String>]| context.iter().any(|setting| setting.item.starts_with("hex:"));
        let replaces_context = !later.context.is_empty() && (is_whole(&self.context) || is_whole(&later.context));
        Request {
            objects: later.objects.or(self.objects),
            entry: later.entry.or(self.entry),
            prog_type: later.prog_type.or(self.prog_type),
            attach_to: later.attach_to.or(self.attach_to),
            packet: later.packet.or(self.packet),
            context: if replaces_context { later.context } else { [self.context, later.context].concat() },
            skip_link_header: later.skip_link_header.or(self.skip_link_header),
            expected_return: later.expected_return.or(self.expected_return),
            state: later.state.or(self.state),
            max_entries: [self.max_entries, later.max_entries].concat(),
            slots: [self.slots, later.slots].concat(),
            globals: [self.globals, later.globals].concat(),
            entries: [self.entries, later.entries].concat(),
            scenario: later.scenario.or(self.scenario),
            aliases: [self.aliases, later.aliases].concat(),
        }
    }

    /// Whether it says anything that only test runs can follow.
    pub fn has_input(&self) -> bool {
        self.packet.is_some() || !self.context.is_empty() || self.expected_return.is_some() || self.state.is_some()
    }

    pub fn without_input(self) -> Request {
        Request { packet: None, context: Vec::new(), expected_return: None, state: None, ..self }
    }

    /// What runs and on which input, without what is put in the object.
    pub fn without_contents(&self) -> Request {
        Request {
            max_entries: Vec::new(),
            slots: Vec::new(),
            globals: Vec::new(),
            entries: Vec::new(),
            expected_return: None,
            ..self.clone()
        }
    }
}
