//! A user's programs as plain data, from an ELF file or from the kernel.
//!
//! libbpf refuses most objects that were written for other loaders, so reading is done here, and `repair`
//! rewrites a file into what libbpf takes.

pub mod btf;
mod btf_ext;
mod btf_layouts;
mod bytes;
mod code;
mod container;
mod dwarf;
pub mod elf;
mod elf_file;
mod extents;
pub mod flow;
pub mod inlining;
pub mod join;
pub mod layout;
mod maps;
pub mod placement;
mod regroup;
pub mod repair;
pub mod section_name;
mod slots;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use self::layout::Layout;
use crate::bpf::insn::{CALLEE_SAVED, Insn};
use crate::bpf::map::MapShape;
use crate::bpf::prog_type::BpfProgType;
use crate::model::{MapId, ProgramId, Slot};
use crate::util::text::no_such;

/// This limit bounds the time and the memory that any file or running chain can take.
pub const MOST_FUNCTIONS: usize = 5000;

/// An object's file, by its place in [`Object::files`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileIndex(pub usize);

/// A function, by its place in [`Object::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionIndex(pub usize);

/// A map, by its place in [`Object::maps`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MapDefinitionIndex(pub usize);

/// What an instruction's immediate will stand for once the program is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Map(MapDefinitionIndex),
    /// An address in read-only data. The section is a key of [`Object::read_only_data`].
    ReadOnly {
        section: usize,
        offset: i64,
    },
    /// The address of data that programs can write.
    Variable,
    Function(FunctionIndex),
    /// The address of a `__kconfig` extern, by its symbol. The loader puts a constant there.
    Kconfig {
        symbol: usize,
    },
    /// A constant that the loader works out by a CO-RE relocation.
    Core,
    /// Something else that the loader binds, such as a kfunc or a kernel's symbol.
    Loader,
}

/// A line of source code.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Source {
    pub file: String,
    pub line: u32,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", crate::util::files::name_of(self.file.as_ref()), self.line)
    }
}

/// The line that stands for an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NearestLine {
    pub source: Source,
    /// Code that the compiler merged from several lines has none of its own.
    pub is_own: bool,
}

impl NearestLine {
    /// Takes the lines of a function's records: those that start at the instruction or before it, with the last first,
    /// and those after it. A record holds until the next one, and may have no line.
    pub fn among(
        before: impl Iterator<Item = Option<Source>>,
        after: impl Iterator<Item = Option<Source>>,
    ) -> Option<NearestLine> {
        let mut before = before.peekable();
        let is_own = before.peek().is_some_and(Option::is_some);
        Some(NearestLine { source: before.chain(after).flatten().next()?, is_own })
    }
}

/// What BTF says that a function returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    /// An integer or an enum.
    Number,
    Nothing,
    Other,
}

/// A function of a running program that an extension stands in for.
#[derive(Clone, Debug)]
pub struct Replaced {
    pub program: FunctionIndex,
    pub function: FunctionIndex,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Where another file has its namesake, this is `FILE:NAME`.
    pub name: String,
    pub file: FileIndex,
    pub section: String,
    /// Whether it is a program, as opposed to a function that programs call.
    pub is_program: bool,
    /// Whether the verifier checks it on its own, with nothing known of its arguments.
    pub global: bool,
    pub insns: Vec<Insn>,
    /// What the immediates stand for, by instruction.
    pub links: BTreeMap<usize, Link>,
    /// The names of the kernel's functions that it calls, by instruction.
    pub externs: BTreeMap<usize, String>,
    /// A function that it calls, and that is neither in its file nor declared as the kernel's.
    pub undefined_callee: Option<String>,
    /// The line of each site, by instruction.
    pub sources: BTreeMap<usize, NearestLine>,
    pub first_line: Option<Source>,
    /// There is none without BTF.
    pub returns: Option<Returns>,
    /// Only a running extension has one.
    pub replaces: Option<Replaced>,
    pub prog_type: Option<BpfProgType>,
    /// Only running programs have one.
    pub id: Option<ProgramId>,
}

impl Function {
    /// The indexes of its tail-call instructions.
    pub fn sites(&self) -> impl Iterator<Item = usize> {
        self.insns.iter().enumerate().filter(|(_, insn)| insn.is_tail_call()).map(|(at, _)| at)
    }

    pub fn has_sites(&self) -> bool {
        self.sites().next().is_some()
    }

    /// The maps that its instructions name.
    pub fn maps(&self) -> impl Iterator<Item = MapDefinitionIndex> {
        self.links.values().filter_map(|link| match link {
            Link::Map(map) => Some(*map),
            _ => None,
        })
    }

    pub fn callees(&self) -> impl Iterator<Item = FunctionIndex> {
        self.links.values().filter_map(|link| match link {
            Link::Function(callee) => Some(*callee),
            _ => None,
        })
    }

    /// How many of r6 to r9 the JIT must save.
    pub fn saved_regs(&self) -> u32 {
        let mut count = 0;
        for reg in CALLEE_SAVED {
            if self.insns.iter().any(|insn| insn.dst == reg || insn.src == reg) {
                count += 1;
            }
        }
        count
    }
}

/// How it is known that a slot holds a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Initialiser,
    DeclarationTag,
    SectionName,
    FunctionName,
    CommandLine,
    Kernel,
}

/// What a slot of a prog array holds.
#[derive(Clone, Copy, Debug)]
pub struct SlotContent {
    pub program: FunctionIndex,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default)]
pub struct MapDefinition {
    /// Where another file has a namesake of another shape, this is `FILE:NAME`.
    pub name: String,
    /// The first file that has it.
    pub file: FileIndex,
    /// The later files that have it too.
    pub shared_with: Vec<FileIndex>,
    /// One of those in which a field of its keys or values has another place.
    pub has_other_fields_in: Option<FileIndex>,
    pub shape: MapShape,
    /// The types of its keys and values, where BTF has them.
    pub key: Option<Arc<Layout>>,
    pub value: Option<Arc<Layout>>,
    /// What the inner maps of a map of maps are like, where the file says.
    pub template: Option<Box<MapDefinition>>,
    /// Whether it is defined in the old `maps` section, which libbpf no longer reads.
    pub old_style: bool,
    /// The number that iproute2's section names know it by.
    pub iproute2_id: Option<u32>,
    pub slots: BTreeMap<Slot, SlotContent>,
    /// The maps that a map of maps starts with, each with its key.
    pub inner: Vec<(Slot, MapDefinitionIndex)>,
    /// Only the maps of running programs have one.
    pub id: Option<MapId>,
}

impl MapDefinition {
    /// The size that its last filled slot takes.
    pub fn slots_needed(&self) -> u32 {
        self.slots.keys().last().map_or(0, |slot| slot.0.saturating_add(1))
    }

    pub fn key_layout(&self) -> Arc<Layout> {
        Layout::or_unknown(self.key.as_ref(), self.shape.key_size as usize)
    }

    pub fn value_layout(&self) -> Arc<Layout> {
        Layout::or_unknown(self.value.as_ref(), self.shape.value_size as usize)
    }
}

/// A global variable.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub file: FileIndex,
    pub section: String,
    /// The key of its section in [`Object::read_only_data`], if it is there.
    pub read_only_section: Option<usize>,
    pub offset: usize,
    pub size: usize,
    pub layout: Arc<Layout>,
    /// Where its first value is in its file. There is none in `.bss`, which starts as zeros.
    pub initial_at: Option<usize>,
    /// Whether it is meant to be set: it is writable, or a `const volatile`.
    pub is_setting: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Object {
    /// The names of its files. A running chain has none.
    pub files: Vec<String>,
    pub big_endian: bool,
    pub functions: Vec<Function>,
    pub maps: Vec<MapDefinition>,
    /// The contents of each `.rodata` section, by its index.
    pub read_only_data: BTreeMap<usize, Vec<u8>>,
    pub variables: Vec<Variable>,
}

impl Object {
    pub fn function(&self, index: FunctionIndex) -> &Function {
        &self.functions[index.0]
    }

    pub fn map(&self, index: MapDefinitionIndex) -> &MapDefinition {
        &self.maps[index.0]
    }

    /// The names of these functions.
    pub fn names(&self, functions: impl IntoIterator<Item = FunctionIndex>) -> Vec<String> {
        functions.into_iter().map(|function| self.function(function).name.clone()).collect()
    }

    pub fn function_indexes(&self) -> impl Iterator<Item = FunctionIndex> + use<> {
        (0..self.functions.len()).map(FunctionIndex)
    }

    pub fn map_indexes(&self) -> impl Iterator<Item = MapDefinitionIndex> + use<> {
        (0..self.maps.len()).map(MapDefinitionIndex)
    }

    pub fn programs(&self) -> impl Iterator<Item = FunctionIndex> {
        self.function_indexes().filter(|index| self.function(*index).is_program)
    }

    pub fn prog_arrays(&self) -> impl Iterator<Item = MapDefinitionIndex> {
        self.map_indexes().filter(|index| self.map(*index).shape.is_prog_array())
    }

    /// A name as its own file has it.
    pub fn own_name<'a>(&self, file: FileIndex, name: &'a str) -> &'a str {
        let bare = self.files.get(file.0).and_then(|file| name.strip_prefix(file.as_str())?.strip_prefix(':'));
        bare.unwrap_or(name)
    }

    pub fn own_function_name(&self, index: FunctionIndex) -> &str {
        let function = self.function(index);
        self.own_name(function.file, &function.name)
    }

    /// A global's name as `FILE:NAME`.
    pub fn full_name(&self, variable: &Variable) -> String {
        format!("{}:{}", self.files[variable.file.0], variable.name)
    }

    /// Whether a user who types `typed` means what `file` has under `name`. Any name can be typed as `FILE:NAME`.
    pub fn means(&self, typed: &str, file: FileIndex, name: &str) -> bool {
        let bare = self.own_name(file, typed);
        typed == name || (bare != typed && bare == self.own_name(file, name))
    }

    /// Finds a program by its name, or by its section if it has that to itself.
    pub fn program_named(&self, name: &str) -> Result<FunctionIndex> {
        let programs = || self.programs().map(|index| (index, self.function(index)));
        if let Some((named, _)) = programs().find(|(_, program)| self.means(name, program.file, &program.name)) {
            return Ok(named);
        }
        let in_section: Vec<_> =
            programs().filter(|(_, program)| self.means(name, program.file, &program.section)).collect();
        if let [(only, _)] = in_section[..] {
            return Ok(only);
        }
        let is_named = |at: &FunctionIndex| self.function(*at).name == name;
        let mut callers = programs().filter(|(program, _)| self.with_callees(*program).iter().any(is_named));
        if let Some((_, caller)) = self.function_indexes().find(is_named).and_then(|_| callers.next()) {
            bail!("{name} is a function, and no program; did you mean {}, which calls it?", caller.name);
        }
        Err(self.not_one("program", name, programs().map(|(_, program)| (program.file, program.name.as_str()))))
    }

    pub fn map_named(&self, name: &str) -> Result<MapDefinitionIndex> {
        let is_named = |map: &MapDefinition| {
            let own_name = self.own_name(map.file, &map.name);
            self.means(name, map.file, &map.name)
                || map.shared_with.iter().any(|file| name != own_name && self.own_name(*file, name) == own_name)
        };
        let named = self.maps.iter().position(is_named).map(MapDefinitionIndex);
        named.ok_or_else(|| self.not_one("map", name, self.maps.iter().map(|map| (map.file, map.name.as_str()))))
    }

    /// The error for a name that is in several files, or in none.
    fn not_one<'a>(&self, noun: &str, typed: &str, known: impl Iterator<Item = (FileIndex, &'a str)>) -> anyhow::Error {
        let (namesakes, others): (Vec<_>, Vec<_>) = known.partition(|(file, name)| self.own_name(*file, name) == typed);
        if namesakes.is_empty() {
            return no_such(noun, typed, others.into_iter().map(|(_, name)| name));
        }
        let names: Vec<&str> = namesakes.into_iter().map(|(_, name)| name).collect();
        anyhow::anyhow!("several objects have a {noun} named {typed:?}; write {}", names.join(" or "))
    }

    /// What a set-up decides of each map, apart from its entries.
    pub fn shapes_and_slots(&self) -> Vec<(MapShape, Vec<(Slot, FunctionIndex)>)> {
        let slots = |map: &MapDefinition| map.slots.iter().map(|(slot, content)| (*slot, content.program)).collect();
        self.maps.iter().map(|map| (map.shape, slots(map))).collect()
    }

    /// The names that several files give to maps of different shapes, which are therefore not shared.
    pub fn maps_kept_apart(&self) -> BTreeSet<&str> {
        let own_names = self.maps.iter().map(|map| (self.own_name(map.file, &map.name), map.name.as_str()));
        own_names.filter(|(own, name)| own != name).map(|(own, _)| own).collect()
    }

    /// Puts a program in a slot, whatever the file says of that slot.
    pub fn fill(&mut self, map: MapDefinitionIndex, slot: Slot, program: FunctionIndex) -> Result<()> {
        let MapDefinition { shape, slots, .. } = &mut self.maps[map.0];
        ensure!(shape.is_prog_array(), "that map is not a program array");
        ensure!(!shape.is_out_of_range(slot.0.into()), "that array has only {} slots", shape.max_entries);
        slots.insert(slot, SlotContent { program, origin: Origin::CommandLine });
        Ok(())
    }

    /// `function` and all that it calls, however deep.
    pub fn with_callees(&self, function: FunctionIndex) -> BTreeSet<FunctionIndex> {
        let mut found = BTreeSet::new();
        let mut pending = vec![function];
        while let Some(next) = pending.pop() {
            if found.insert(next) {
                pending.extend(self.function(next).callees());
            }
        }
        found
    }
}
