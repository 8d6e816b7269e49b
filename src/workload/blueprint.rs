//! A set of programs and maps as inert data, ready for `kernel::Load`.

use std::collections::BTreeMap;

use super::frame::Frame;
use super::insn::{Asm, Insn, MapIndex};
use super::kind::KernelType;
use crate::units::{Hops, MapId, Slot};

/// The program array of every blueprint that has one.
pub const JUMPS: MapIndex = MapIndex(0);

/// A program, by its place in [`Blueprint::programs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProgramIndex(pub usize);

/// What the kernel needs to make a map.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MapShape {
    pub map_type: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub max_entries: u32,
    pub flags: u32,
}

impl MapShape {
    pub fn holds_programs(&self) -> bool {
        self.map_type == libbpf_sys::BPF_MAP_TYPE_PROG_ARRAY
    }
}

#[derive(Clone, Debug)]
pub enum MapSpec {
    Programs {
        slots: u32,
    },
    /// An array of one value.
    Value {
        bytes: u32,
    },
    /// An array of one value for each CPU.
    PerCpuValue {
        bytes: u32,
    },
    /// A map that exists already.
    Shared(MapId),
    /// The instructions that one program's `gotox` can reach.
    JumpTable {
        targets: Vec<u32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Context,
    Integer,
}

/// What BTF must say of a function that takes one argument and returns an integer.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub start: usize,
    pub global: bool,
    pub argument: Argument,
}

impl Function {
    pub const MAIN: Function = Function { start: 0, global: false, argument: Argument::Context };
}

#[derive(Clone, Debug)]
pub struct ProgramSpec {
    /// At most 15 bytes.
    pub name: String,
    pub insns: Vec<Insn>,
    /// Every function, or none if the program needs no BTF.
    pub functions: Vec<Function>,
    /// The program, and the place in its `functions`, that this one replaces.
    pub replaces: Option<(ProgramIndex, usize)>,
}

impl ProgramSpec {
    /// `functions` are those after the main one.
    pub fn new(name: &str, asm: Asm, mut functions: Vec<Function>) -> ProgramSpec {
        if !functions.is_empty() {
            functions.insert(0, Function::MAIN);
        }
        ProgramSpec { name: format!("tcost_{name}"), insns: asm.finish(), functions, replaces: None }
    }

    /// A program that does `work` ALU instructions and returns `verdict`.
    pub fn idle(work: u32, verdict: u32) -> ProgramSpec {
        let mut asm = Asm::default();
        Frame { work, ..Frame::default() }.work(&mut asm);
        asm.ret(verdict);
        ProgramSpec::new("idle", asm, Vec::new())
    }

    /// fentry and fexit attach only to a function that BTF describes.
    pub fn traceable(mut self) -> ProgramSpec {
        self.functions.extend(self.functions.is_empty().then_some(Function::MAIN));
        self
    }
}

/// How to run one length.
#[derive(Clone, Debug)]
pub struct Entry {
    pub program: ProgramIndex,
    /// A slot to fill first, where lengths share one entry program.
    pub rewire: Option<(Slot, ProgramIndex)>,
    /// The values that a complete run returns, one for each path.
    pub returns: Vec<u32>,
}

#[derive(Clone, Debug)]
pub struct Blueprint {
    pub prog_type: KernelType,
    pub maps: Vec<MapSpec>,
    pub programs: Vec<ProgramSpec>,
    /// The filled slots of [`JUMPS`].
    pub slots: BTreeMap<Slot, ProgramIndex>,
    pub entries: BTreeMap<Hops, Entry>,
    /// The programs whose machine code stands for one hop.
    pub specimens: Vec<ProgramIndex>,
}

impl Blueprint {
    pub fn new(prog_type: KernelType, maps: Vec<MapSpec>) -> Blueprint {
        let (programs, specimens) = (Vec::new(), Vec::new());
        Blueprint { prog_type, maps, programs, slots: BTreeMap::new(), entries: BTreeMap::new(), specimens }
    }

    pub fn add(&mut self, program: ProgramSpec) -> ProgramIndex {
        self.programs.push(program);
        ProgramIndex(self.programs.len() - 1)
    }
}
