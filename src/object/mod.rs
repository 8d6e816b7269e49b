//! A user's programs as plain data, from an ELF file or from the kernel.
//!
//! libbpf refuses most objects that were written for other loaders, so reading is done here, and `repair`
//! rewrites a file into what libbpf takes.

pub mod btf;
mod bytes;
mod code;
mod dwarf;
pub mod elf;
pub mod flow;

mod maps;

pub mod repair;
mod slots;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use crate::bpf::insn::Insn;
use crate::bpf::map::MapShape;
use crate::bpf::prog_type::BpfProgType;
use crate::model::{MapId, ProgramId, Slot};
use crate::util::text::some_names;

pub const MOST_FUNCTIONS: usize = 5000;
pub const MOST_INSNS: usize = 4_000_000;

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
    /// An address in read-only data: the key into [`Object::constants`], and the offset.
    Constant(usize, i64),
    /// The address of data that programs can write.
    Variable,
    Function(FunctionIndex),
    /// Something that the loader works out: an extern, or a CO-RE relocation.
    Loader,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Source {
    pub file: String,
    pub line: u32,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", crate::util::files::name_of(self.file.as_ref()), self.line)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub section: String,
    /// A program, as opposed to a function that programs call.
    pub is_program: bool,
    /// Verified on its own, with nothing known of its arguments.
    pub global: bool,
    pub insns: Vec<Insn>,
    /// By instruction.
    pub links: BTreeMap<usize, Link>,
    /// The source of each site, by instruction.
    pub sources: BTreeMap<usize, Source>,
    pub prog_type: Option<BpfProgType>,
    /// Only running programs have one.
    pub id: Option<ProgramId>,
}

impl Function {
    pub fn sites(&self) -> impl Iterator<Item = usize> {
        self.insns.iter().enumerate().filter(|(_, insn)| insn.is_tail_call()).map(|(at, _)| at)
    }

    pub fn callees(&self) -> impl Iterator<Item = FunctionIndex> {
        self.links.values().filter_map(|link| if let Link::Function(callee) = link { Some(*callee) } else { None })
    }

    /// How many of r6 to r9 the JIT must save.
    pub fn saved_regs(&self) -> u32 {
        (6..=9).filter(|reg| self.insns.iter().any(|insn| insn.dst.0 == *reg || insn.src.0 == *reg)).count() as u32
    }
}

/// How it is known that a slot holds a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Initialiser,
    DeclarationTag,
    SectionName,
    FunctionName,
    CommandLine,
    Kernel,
}

#[derive(Clone, Debug, Default)]
pub struct MapDefinition {
    pub name: String,
    pub shape: MapShape,
    /// Defined in the old `maps` section, which libbpf no longer reads.
    pub old_style: bool,
    /// The number that iproute2's section names know it by.
    pub iproute2_id: Option<u32>,
    pub slots: BTreeMap<Slot, (FunctionIndex, Origin)>,
    /// The maps that a map of maps starts with.
    pub inner: Vec<MapDefinitionIndex>,
    pub id: Option<MapId>,
}

/// A global variable.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub section: String,
    pub offset: usize,
    pub size: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Object {
    pub big_endian: bool,
    pub functions: Vec<Function>,
    pub maps: Vec<MapDefinition>,
    /// Read-only data, by section.
    pub constants: BTreeMap<usize, Vec<u8>>,
    pub variables: Vec<Variable>,
}

impl Object {
    pub fn function(&self, index: FunctionIndex) -> &Function {
        &self.functions[index.0]
    }

    pub fn programs(&self) -> impl Iterator<Item = FunctionIndex> {
        (0..self.functions.len()).map(FunctionIndex).filter(|index| self.function(*index).is_program)
    }

    /// A program by its name, or by its section if it has that to itself.
    pub fn program_named(&self, name: &str) -> Result<FunctionIndex> {
        let named = self.programs().find(|index| self.function(*index).name == name);
        let in_section: Vec<FunctionIndex> =
            self.programs().filter(|index| self.function(*index).section == name).collect();
        match (named, in_section.as_slice()) {
            (Some(index), _) | (None, &[index]) => Ok(index),
            _ => bail!(
                "there is no program named {name:?}; the programs are {}",
                some_names(self.programs().map(|index| &*self.function(index).name))
            ),
        }
    }

    pub fn map_named(&self, name: &str) -> Result<MapDefinitionIndex> {
        let missing = || {
            format!(
                "there is no map named {name:?}; the maps are {}",
                some_names(self.maps.iter().map(|map| &*map.name))
            )
        };
        self.maps.iter().position(|map| map.name == name).map(MapDefinitionIndex).with_context(missing)
    }

    /// Puts a program in a slot, whatever the file says of that slot.
    pub fn fill(&mut self, map: &str, slot: Slot, program: &str) -> Result<()> {
        let (map, program) = (self.map_named(map)?, self.program_named(program)?);
        let MapDefinition { shape, slots, .. } = &mut self.maps[map.0];
        ensure!(shape.is_prog_array(), "that map is not a program array");
        ensure!(
            shape.max_entries == 0 || slot.0 < shape.max_entries,
            "that array has only {} slots",
            shape.max_entries
        );
        slots.insert(slot, (program, Origin::CommandLine));
        Ok(())
    }

    /// `function` and all that it calls, however deep.
    pub fn with_callees(&self, function: FunctionIndex) -> BTreeSet<FunctionIndex> {
        let (mut found, mut open) = (BTreeSet::new(), vec![function]);
        while let Some(next) = open.pop() {
            if found.insert(next) {
                open.extend(self.function(next).callees());
            }
        }
        found
    }
}
