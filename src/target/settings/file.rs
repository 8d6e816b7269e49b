//! Reading a set-up file. `docs/guides/setup.md` describes the format.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::decode::quoted;
use super::request::{EntrySetting, Given, GlobalSetting, Request, SlotSetting};
use super::value::{Place, Placed, Value, Written};
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::map::is_pin;
use crate::util::files;
use crate::util::text::no_such;

/// Parsing takes some fifty times as much memory.
const LARGEST_FILE: usize = 16 << 20;
const MOST_SCENARIOS: usize = 64;

const REQUEST_KEYS: [&str; 13] = [
    "objects",
    "entry",
    "prog_type",
    "attach_to",
    "packet",
    "ctx",
    "skip_link_header",
    "expect_return",
    "state",
    "max_entries",
    "slots",
    "globals",
    "entries",
];
const ENTRY_KEYS: [&str; 6] = ["map", "key", "keys", "value", "values", "from"];

type Item<'a> = Spanned<DeValue<'a>>;

pub struct SetupFile {
    text: String,
    /// All but the scenarios.
    pub base: Request,
    /// Each has a name, and adds to the base.
    pub scenarios: Vec<Request>,
    /// Each path that it names, with the bytes of the text that do so.
    paths: Vec<(Range<usize>, PathBuf)>,
}

impl SetupFile {
    pub fn read(path: &Path) -> Result<SetupFile> {
        let text = files::read_text(path)?;
        ensure!(
            text.len() <= LARGEST_FILE,
            "{} is larger than the limit of 16 MB; give many entries as a range of `keys`, or `from` a dump",
            path.display()
        );
        SetupFile::parse(text, path)
    }

    /// `path` names it in errors, and its folder is where its own paths start.
    pub fn parse(text: String, path: &Path) -> Result<SetupFile> {
        let mut reader = Reader {
            name: path.display().to_string().into(),
            folder: path.parent().unwrap_or(Path::new("")),
            line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
            paths: Vec::new(),
        };
        let root = DeTable::parse(&text).map_err(|error| {
            reader.place(&error.span().unwrap_or_default()).error(format!("this is not TOML: {}", error.message()))
        })?;
        let base = reader.request(root.get_ref(), "scenarios")?;
        let scenarios = root.get_ref().get("scenarios").map(|list| reader.scenarios(list)).transpose()?;
        let mut paths = reader.paths;
        paths.sort_by_key(|(span, _)| span.start);
        drop(root);
        Ok(SetupFile { text, base, scenarios: scenarios.unwrap_or_default(), paths })
    }

    /// The files that it names, as paths from the working folder.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(|(_, path)| path.as_path())
    }

    /// Its text, with each path for which `moved` gives another replaced by that.
    pub fn text_with_paths(&self, mut moved: impl FnMut(&Path) -> Result<Option<String>>) -> Result<String> {
        let mut text = String::new();
        let mut copied_to = 0;
        for (span, path) in &self.paths {
            if let Some(new) = moved(path)? {
                text += &self.text[copied_to..span.start];
                text += &quoted(&new);
                copied_to = span.end;
            }
        }
        Ok(text + &self.text[copied_to..])
    }
}

/// The way to `path` from a folder, as a file there would give it. Both are taken from the working folder.
pub fn relative(path: &Path, folder: &Path) -> Result<String> {
    let in_real_folder = |path: &Path| Path::new(".").join(path).canonicalize();
    if is_pin(path) && path.is_absolute() {
        return Ok(path.display().to_string());
    }
    let own_folder = in_real_folder(path.parent().unwrap_or(Path::new("")))?;
    let folder = in_real_folder(folder)?;
    let shared = own_folder.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(own_folder.components().skip(shared)).collect();
    Ok(way.join(path.file_name().unwrap_or_default()).display().to_string())
}

struct Reader<'a> {
    name: Arc<str>,
    folder: &'a Path,
    line_ends: Vec<usize>,
    paths: Vec<(Range<usize>, PathBuf)>,
}

impl Reader<'_> {
    fn place(&self, span: &Range<usize>) -> Place {
        Place::Line { file: self.name.clone(), line: 1 + self.line_ends.partition_point(|end| *end < span.start) }
    }

    fn expected<T>(&self, item: &Item, what: &str, found: Option<T>) -> Result<Placed<T>> {
        let place = self.place(&item.span());
        match found {
            Some(found) => Ok(place.holds(found)),
            None => Err(place.error(format!("expected {what}"))),
        }
    }

    fn text(&self, item: &Item, what: &str) -> Result<Placed<String>> {
        self.expected(item, &format!("{what}, in quotes"), item.get_ref().as_str().map(str::to_owned))
    }

    fn table<'i, 'a>(&self, item: &'i Item<'a>, what: &str) -> Result<&'i DeTable<'a>> {
        Ok(self.expected(item, what, item.get_ref().as_table())?.item)
    }

    fn list<'i, 'a>(&self, item: &'i Item<'a>, what: &str) -> Result<&'i [Item<'a>]> {
        Ok(self.expected(item, what, item.get_ref().as_array())?.item)
    }

    fn path(&mut self, item: &Item) -> Result<Placed<PathBuf>> {
        let Placed { item: written, place } = self.text(item, "a file's name")?;
        let path = self.folder.join(written);
        self.paths.push((item.span(), path.clone()));
        Ok(place.holds(path))
    }

    fn value(&self, item: &Item) -> Result<Value> {
        let written = match item.get_ref() {
            DeValue::String(text) => Some(Written::Text(text.to_string())),
            DeValue::Integer(integer) => {
                i128::from_str_radix(integer.as_str(), integer.radix()).ok().map(Written::Number)
            }
            DeValue::Boolean(is_true) => Some(Written::Number((*is_true).into())),
            DeValue::Array(items) => {
                Some(Written::List(items.iter().map(|item| self.value(item)).collect::<Result<_>>()?))
            }
            DeValue::Table(table) => Some(Written::Fields(self.by_name(table, Reader::value)?)),
            DeValue::Float(_) | DeValue::Datetime(_) => None,
        };
        self.expected(item, "a whole number, true or false, or text in quotes", written)
    }

    /// A number or some text, as a flag would have it.
    fn word(&self, item: &Item) -> Result<Placed<String>> {
        let word = match self.value(item)?.item {
            Written::Number(number) => Some(number.to_string()),
            Written::Text(text) => Some(text),
            Written::List(_) | Written::Fields(_) => None,
        };
        self.expected(item, "a number, or text in quotes", word)
    }

    fn by_name<T>(&self, table: &DeTable, read: impl Fn(&Self, &Item) -> Result<T>) -> Result<Vec<(String, T)>> {
        table.iter().map(|(name, item)| Ok((name.get_ref().to_string(), read(self, item)?))).collect()
    }

    fn check_keys(&self, table: &DeTable, known: &[&str]) -> Result<()> {
        let Some(unknown) = table.keys().find(|key| !known.contains(&key.get_ref().as_ref())) else { return Ok(()) };
        let name: &str = unknown.get_ref();
        let place = self.place(&unknown.span());
        if REQUEST_KEYS.contains(&name) {
            return Err(
                place.error(format!("{name} belongs to the table above it here; move it before the first table"))
            );
        }
        Err(place.error(no_such("key", name, known.iter().copied())))
    }

    /// `own_key` is the one more that this table may have.
    fn request(&mut self, table: &DeTable, own_key: &str) -> Result<Request> {
        self.check_keys(table, &[&REQUEST_KEYS[..], &[own_key]].concat())?;
        let mut request = Request::default();
        for (key, item) in table {
            match key.get_ref().as_ref() {
                "objects" => request.objects = Some(self.objects(item)?),
                "entry" => request.entry = Some(self.text(item, "a program's name")?),
                "prog_type" => {
                    request.prog_type = Some(self.text(item, "a program type")?.read(|name| BpfProgType::parse(name))?)
                }
                "attach_to" => request.attach_to = Some(self.text(item, "a hook")?),
                "packet" => request.packet = Some(self.path(item)?),
                "ctx" => request.context = self.context(item)?,
                "skip_link_header" => {
                    request.skip_link_header =
                        Some(self.expected(item, "true or false", item.get_ref().as_bool())?.item);
                }
                "expect_return" => request.expected_return = Some(self.word(item)?),
                "state" => {
                    let state = item.get_ref().as_str().and_then(|state| state.parse().ok());
                    request.state = Some(self.expected(item, r#""steady" or "fresh""#, state)?.item);
                }
                "max_entries" => {
                    request.max_entries = self.by_name(self.table(item, "[max_entries]")?, Reader::size)?
                }
                "slots" => request.slots = self.slots(item)?,
                "globals" => {
                    let globals = self.by_name(self.table(item, "[globals]")?, Reader::value)?;
                    request.globals = globals.into_iter().map(|(name, value)| GlobalSetting { name, value }).collect();
                }
                "entries" => {
                    let tables = self.list(item, "[[entries]], with two brackets")?;
                    request.entries = tables.iter().map(|table| self.entries(table)).collect::<Result<_>>()?;
                }
                _ => {}
            }
        }
        Ok(request)
    }

    fn objects(&mut self, item: &Item) -> Result<Placed<Vec<PathBuf>>> {
        let items = item.get_ref().as_array().map_or(std::slice::from_ref(item), |items| items);
        let paths: Vec<PathBuf> = items.iter().map(|item| Ok(self.path(item)?.item)).collect::<Result<_>>()?;
        self.expected(item, "at least one object", Some(paths).filter(|paths| !paths.is_empty()))
    }

    fn size(&self, item: &Item) -> Result<Placed<u32>> {
        let size = self.word(item)?.item.parse().ok().filter(|size| *size > 0);
        self.expected(item, "a number of entries above 0", size)
    }

    fn context(&self, item: &Item) -> Result<Vec<Placed<String>>> {
        let Some(table) = item.get_ref().as_table() else { return Ok(vec![self.text(item, "fields, or hex:BYTES")?]) };
        let fields = self.by_name(table, Reader::word)?.into_iter();
        Ok(fields.map(|(name, value)| value.place.holds(format!("{name}={}", value.item))).collect())
    }

    fn slots(&self, item: &Item) -> Result<Vec<SlotSetting>> {
        let programs =
            self.by_name(self.table(item, "[slots]")?, |reader, item| reader.text(item, "a program's name"))?;
        let setting = |(slot, program): (String, Placed<String>)| {
            let usage = r#"expected "MAP:INDEX" = "PROGRAM"; any other key goes before the first table"#;
            SlotSetting::new(&slot, &program.item, program.place.clone()).ok_or_else(|| program.place.error(usage))
        };
        programs.into_iter().map(setting).collect()
    }

    fn entries(&mut self, item: &Item) -> Result<EntrySetting> {
        let table = self.table(item, "a table of map, key and value")?;
        self.check_keys(table, &ENTRY_KEYS)?;
        let place = self.place(&item.span());
        let map =
            self.text(table.get("map").ok_or_else(|| place.error("these entries name no `map`"))?, "a map's name")?;
        let [key, keys, value, values, from] = ["key", "keys", "value", "values", "from"].map(|name| table.get(name));
        let values = match (value, values, from) {
            (None, None, Some(from)) if key.or(keys).is_none() => {
                return Ok(EntrySetting { map, given: Given::From(self.path(from)?) });
            }
            (Some(value), None, None) => std::slice::from_ref(value),
            (None, Some(values), None) => self.list(values, "a list of values")?,
            _ => &[],
        };
        if values.is_empty() || key.and(keys).is_some() {
            return Err(place.error("entries have `key` or `keys`, with `value` or `values`; or else only `from`"));
        }
        let given = Given::Written {
            key: key.or(keys).map(|key| self.value(key)).transpose()?,
            has_ranges: keys.is_some(),
            values: values.iter().map(|value| self.value(value)).collect::<Result<_>>()?,
        };
        Ok(EntrySetting { map, given })
    }

    fn scenarios(&mut self, item: &Item) -> Result<Vec<Request>> {
        let tables = self.list(item, "[[scenarios]], with two brackets")?;
        let mut scenarios: Vec<Request> = Vec::new();
        for item in tables {
            let table = self.table(item, "a table with a name")?;
            let request = self.request(table, "name")?;
            let place = self.place(&item.span());
            let name = self.text(place.blame(table.get("name").context("this scenario has no `name`"))?, "a name")?;
            name.read(|name| {
                ensure!(
                    scenarios.len() < MOST_SCENARIOS,
                    "there are more than the limit of {MOST_SCENARIOS} scenarios"
                );
                ensure!(!name.trim().is_empty(), "a scenario's name must not be empty");
                ensure!(
                    scenarios.iter().all(|other| other.scenario.as_ref() != Some(name)),
                    "two scenarios are named {name:?}"
                );
                Ok(())
            })?;
            scenarios.push(Request { scenario: Some(name.item), ..request });
        }
        Ok(scenarios)
    }
}
