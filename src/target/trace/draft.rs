//! The set-up file that `--write-setup` writes: what is set already, and in comments what a run looked for.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use super::steps::{Event, Lookup, Outcome, Step, Traces, value_of};
use crate::inspect::graph::slotted;
use crate::kernel::map::is_pin;
use crate::object::Variable;
use crate::target::fill::{Entries, Inner};
use crate::target::settings::decode::{decode, key, quoted, template};
use crate::target::settings::file::SetupFile;
use crate::target::settings::request::Request;
use crate::target::setup::Setup;
use crate::util::text::{printable, some_names};

const HEADING: &str = "\
# A set-up file for tailcost; docs/setup.md has the format. The lines in comments are what a run looked for and did not
# find. Fill in those that its path needs, take their # away, and run again with --setup and --trace.
";
/// A loop can miss any number of keys in one map.
const MOST_KEYS_PER_MAP: usize = 4;

/// The way to `path` from a folder. Both are taken from the working folder.
fn relative(path: &Path, folder: &Path) -> Result<String> {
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

/// The file's text, with lines added where TOML wants them.
struct Draft {
    lines: Vec<String>,
}

impl Draft {
    fn has(&self, line: &str) -> bool {
        self.lines.iter().any(|known| known.trim_start_matches(['#', ' ']) == line.trim_start_matches(['#', ' ']))
    }

    /// Where the first table from `start` on begins. One that is in comments counts too, and so does its remark.
    fn next_table(&self, start: usize) -> usize {
        let is_heading =
            |at: usize| self.lines.get(at).is_some_and(|line| line.trim_start_matches(['#', ' ']).starts_with('['));
        let is_remark = |at: usize| self.lines[at].starts_with("##") && is_heading(at + 1);
        (start..self.lines.len()).find(|at| is_heading(*at) || is_remark(*at)).unwrap_or(self.lines.len())
    }

    /// Puts a line among those in `range`, in place of any that sets the same key.
    fn put(&mut self, range: std::ops::Range<usize>, line: String) {
        let key_of = |line: &str| line.split_once('=').map(|(key, _)| key.trim().trim_matches('"').to_owned());
        let same_key = range.clone().find(|at| !line.starts_with('#') && key_of(&self.lines[*at]) == key_of(&line));
        let last_line = range.clone().rfind(|at| !self.lines[*at].trim().is_empty());
        match same_key {
            Some(at) => self.lines[at] = line,
            None => self.lines.insert(last_line.map_or(range.start, |at| at + 1), line),
        }
    }

    fn set(&mut self, name: &str, value: String) {
        self.put(0..self.next_table(0), format!("{name} = {value}"));
    }

    fn add_to_table(&mut self, table: &str, line: String) {
        if line.starts_with('#') && self.has(&line) {
            return;
        }
        let heading = format!("[{table}]");
        let start = self
            .lines
            .iter()
            .position(|line| line.split('#').next().is_some_and(|code| code.trim() == heading))
            .unwrap_or_else(|| {
                // Before all other tables, it can take none of their lines for its own.
                let at = self.next_table(0);
                let gap = self.lines[..at].last().filter(|line| !line.is_empty()).map(|_| String::new());
                let heading_at = at + usize::from(gap.is_some());
                self.lines.splice(at..at, gap.into_iter().chain([heading, String::new()]));
                heading_at
            });
        self.put(start + 1..self.next_table(start + 1), line);
    }

    /// With a `remark`, the entries are in comments, and are left out if the file has them so already.
    fn add_entries(&mut self, remark: Option<String>, map: &str, key: &str, value: &str) {
        let lines = [
            "[[entries]]".to_owned(),
            format!("map = {}", quoted(map)),
            format!("key = {key}"),
            format!("value = {value}"),
        ];
        let lines = lines.map(|line| if remark.is_some() { format!("# {line}") } else { line });
        if remark.is_none() || !self.lines.windows(2).any(|known| known == &lines[1..3]) {
            self.lines.extend(self.lines.last().filter(|line| !line.is_empty()).map(|_| String::new()));
            self.lines.extend(remark.map(|remark| format!("## {}", printable(&remark))).into_iter().chain(lines));
        }
    }
}

/// What the file that is written is made from.
pub struct Sources<'a> {
    /// The set-up file that the run had. Its text is kept.
    pub file: Option<&'a SetupFile>,
    pub flags: &'a Request,
    pub setup: &'a Setup,
    pub traces: &'a Traces,
}

/// The text for a file at `destination`.
pub fn text(Sources { file, flags, setup, traces }: &Sources, destination: &Path) -> Result<String> {
    let folder = destination.parent().unwrap_or(Path::new(""));
    let start = match file {
        Some(file) => file.text_with_paths(|path| Ok(relative(path, folder).ok()))?,
        None => HEADING.to_owned(),
    };
    let mut draft = Draft { lines: start.lines().map(str::to_owned).collect() };
    add_flags(&mut draft, flags, setup, folder, file.is_none())?;
    let mut suggested = BTreeSet::new();
    for step in traces.runs.iter().flat_map(|(_, trace)| &trace.steps) {
        suggest(&mut draft, step, setup, &mut suggested);
    }
    let text = draft.lines.join("\n").trim_end().to_owned() + "\n";
    // A table that the user's file has in another spelling would now be there twice.
    SetupFile::parse(text.clone(), destination).map_err(|error| {
        error.context(
            "nothing was written, since the set-up file cannot be added to; give it [slots] and [globals] as headings",
        )
    })?;
    Ok(text)
}

/// Writes down what the flags have set, so that the file alone repeats the run.
fn add_flags(draft: &mut Draft, flags: &Request, setup: &Setup, folder: &Path, is_new: bool) -> Result<()> {
    if let Some(objects) = &flags.objects {
        let paths = objects.item.iter().map(|path| Ok(quoted(&relative(path, folder)?))).collect::<Result<Vec<_>>>()?;
        draft.set("objects", format!("[{}]", paths.join(", ")));
    }
    let context = flags.context.iter().map(|setting| match setting.item.split_once('=') {
        Some((name, value)) => {
            format!("{name} = {}", if value.parse::<i64>().is_ok() { value.to_owned() } else { quoted(value) })
        }
        None => quoted(&setting.item),
    });
    let context = Some(context.collect::<Vec<_>>().join(", ")).filter(|context| !context.is_empty());
    let settings = [
        ("entry", (is_new || flags.entry.is_some()).then(|| quoted(setup.name(setup.entry)))),
        ("prog_type", flags.prog_type.map(|prog_type| quoted(&prog_type.to_string()))),
        ("attach_to", flags.attach_to.as_ref().map(|hook| quoted(&hook.item))),
        (
            "packet",
            flags.packet.as_ref().map(|path| relative(&path.item, folder)).transpose()?.map(|path| quoted(&path)),
        ),
        ("ctx", context.map(|fields| if fields.starts_with('"') { fields } else { format!("{{ {fields} }}") })),
        ("skip_link_header", flags.skip_link_header.map(|skips| skips.to_string())),
        ("expect_return", flags.expected_return.as_ref().map(|verdict| quoted(&verdict.item))),
        ("state", flags.state.map(|state| quoted(&state.to_string()))),
    ];
    for (name, value) in settings {
        if let Some(value) = value {
            draft.set(name, value);
        }
    }
    for slot in &flags.slots {
        draft.add_to_table(
            "slots",
            format!("{} = {}", quoted(&format!("{}:{}", slot.map, slot.index)), quoted(&slot.program)),
        );
    }
    // These are written from their bytes, since a bare number can have another byte order in a file than in a flag.
    for global in setup.globals.iter().filter(|global| global.is_of_flag) {
        let variable = &global.variable;
        draft.add_to_table("globals", format!("{} = {}", key(&variable.name), whole(&global.value, variable)));
    }
    let origins: BTreeSet<String> = flags.entries.iter().map(|setting| setting.map.place.to_string()).collect();
    for fill in setup.fills().iter().filter(|fill| origins.contains(&fill.origin)) {
        let map = setup.map(fill.map);
        let value = match (&fill.entries, fill.inner_maps().next()) {
            (Entries::Rows(rows), _) => decode(rows.value(0, 0), &map.value_layout(), ""),
            (_, Some(Inner::Named(inner))) => quoted(&setup.map(*inner).name),
            _ => continue,
        };
        fill.keys().for_each(|key| draft.add_entries(None, &map.name, &decode(key, &map.key_layout(), ""), &value));
    }
    Ok(())
}

/// A global's value. The fields that a file leaves out keep their first values, so those of a struct are given in hex.
fn whole(value: &[u8], variable: &Variable) -> String {
    let text = decode(value, &variable.layout, &variable.name);
    if text.starts_with(['{', '[']) { quoted(&format!("hex:{}", hex::encode(value))) } else { text }
}

fn suggest(draft: &mut Draft, Step { program, line, event }: &Step, setup: &Setup, suggested: &mut BTreeSet<Lookup>) {
    let place = line.as_ref().map_or(String::new(), |line| format!(" at {}", line.source));
    let by = printable(&format!("{}{place}", setup.name(*program)));
    match event {
        Event::TailCall { array: Some(array), slot, to: None } if !setup.map(*array).slots.contains_key(slot) => {
            let (object, in_slots) = (setup.object(), slotted(setup.object()));
            let could_fill = |index: &_| {
                *index != setup.entry
                    && !in_slots.contains(index)
                    && object.function(*index).prog_type.is_none_or(|own| own == setup.prog_type)
            };
            let unused = format!(
                "## In no slot: {}",
                some_names(object.programs().filter(could_fill).map(|index| setup.name(index)))
            );
            if object.programs().any(|index| could_fill(&index))
                && !draft.lines.iter().any(|line| line.starts_with("## In no slot"))
            {
                draft.add_to_table("slots", printable(&unused));
            }
            draft.add_to_table(
                "slots",
                format!("# {} = \"\"  # asked for by {by}", quoted(&format!("{}:{slot}", setup.map(*array).name))),
            );
        }
        Event::Constant(variable) => {
            let variable = &setup.object().variables[*variable];
            let (value, is_set) = value_of(variable, setup);
            let start = format!("# {} = ", key(&variable.name));
            if !is_set && !draft.lines.iter().any(|line| line.starts_with(&start)) {
                let is_zero = value.iter().all(|byte| *byte == 0);
                let value = if is_zero {
                    template(&variable.layout, &variable.name)
                } else {
                    decode(value, &variable.layout, &variable.name)
                };
                draft.add_to_table("globals", format!("{start}{value}  # read by {by}"));
            }
        }
        Event::Lookup(lookup @ Lookup { map, outcome: Outcome::Missed | Outcome::Zeros, .. }) => {
            let (Some(definition), Some(key)) = (map.definition(setup), lookup.key_text(setup)) else { return };
            if suggested.iter().filter(|earlier| earlier.map == *map).count() >= MOST_KEYS_PER_MAP
                || !suggested.insert(lookup.clone())
            {
                return;
            }
            let finding = if lookup.outcome == Outcome::Zeros { "found only zeros here" } else { "missed this key" };
            let remark = Some(format!("{by} {finding}"));
            let value = if definition.shape.is_map_of_maps() {
                "[]".to_owned()
            } else {
                template(&definition.value_layout(), "")
            };
            let outer = setup.map(map.map);
            match &map.outer_key {
                None => draft.add_entries(remark, &outer.name, &key, &value),
                Some(outer_key) => {
                    let outer_key = decode(outer_key, &outer.key_layout(), "");
                    draft.add_entries(
                        remark,
                        &outer.name,
                        &outer_key,
                        &format!("[{{ key = {key}, value = {value} }}]"),
                    );
                }
            }
        }
        _ => {}
    }
}
