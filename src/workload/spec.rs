//! A set of programs and maps as inert data, ready to be loaded.

use std::collections::BTreeMap;

use crate::bpf::asm::{Asm, MapIndex};
use crate::bpf::insn::Insn;
use crate::bpf::prog_type::BpfProgType;
use crate::model::{Frame, Hops, MapId, Slot};

/// The prog array of every chain that has one.
pub const JUMPS: MapIndex = MapIndex(0);

/// A program, by its place in [`ChainSpec::programs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ProgramIndex(pub usize);

#[derive(Clone, Debug)]
pub enum MapSpec {
    /// A prog array.
    Programs { slots: u32 },
    /// An array of one value.
    Value { bytes: u32 },
    /// An array of one value for each CPU.
    PerCpuValue { bytes: u32 },
    /// A map that exists already.
    Shared(MapId),
    /// A set of tasks, by their addresses.
    Tasks,
    /// The instructions that one program's `gotox` can reach.
    JumpTable { targets: Vec<u32> },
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

/// The function that an extension program replaces.
#[derive(Clone, Copy, Debug)]
pub struct Replaced {
    pub program: ProgramIndex,
    /// Its place in that program's [`ProgramSpec::functions`].
    pub function: usize,
}

#[derive(Clone, Debug)]
pub struct ProgramSpec {
    /// The kernel keeps at most 15 bytes of it.
    pub name: String,
    pub insns: Vec<Insn>,
    /// Every function, or none if the program needs no BTF.
    pub functions: Vec<Function>,
    pub replaces: Option<Replaced>,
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
        if self.functions.is_empty() {
            self.functions.push(Function::MAIN);
        }
        self
    }
}

/// A change to one slot of [`JUMPS`].
#[derive(Clone, Copy, Debug)]
pub struct Rewire {
    pub slot: Slot,
    pub program: ProgramIndex,
}

/// How to run one length.
#[derive(Clone, Debug)]
pub struct Entry {
    pub program: ProgramIndex,
    /// A slot to fill first, where lengths share one entry program.
    pub rewire: Option<Rewire>,
    /// The values that a complete run returns, one for each path.
    pub returns: Vec<u32>,
}

#[derive(Clone, Debug)]
pub struct ChainSpec {
    pub prog_type: BpfProgType,
    pub maps: Vec<MapSpec>,
    pub programs: Vec<ProgramSpec>,
    /// The filled slots of [`JUMPS`].
    pub slots: BTreeMap<Slot, ProgramIndex>,
    pub entries: BTreeMap<Hops, Entry>,
    /// The programs whose machine code stands for one hop.
    pub hop_programs: Vec<ProgramIndex>,
}

impl ChainSpec {
    pub fn new(prog_type: BpfProgType, maps: Vec<MapSpec>) -> ChainSpec {
        ChainSpec {
            prog_type,
            maps,
            programs: Vec::new(),
            slots: BTreeMap::new(),
            entries: BTreeMap::new(),
            hop_programs: Vec::new(),
        }
    }

    pub fn add(&mut self, program: ProgramSpec) -> ProgramIndex {
        self.programs.push(program);
        ProgramIndex(self.programs.len() - 1)
    }
}
