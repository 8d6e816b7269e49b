//! The pass that makes a chain log its hops, its lookups and its tests.
//!
//! The log is one map value: the number of bytes written, and then the records. A record is the number of a [`Point`], a
//! 32-bit value, and any 64-bit words that its point has. Maps are logged by their addresses, since one instruction can
//! be given several.

use std::collections::BTreeMap;
use std::os::fd::AsFd;

use anyhow::{Context, Result, ensure};

use crate::bpf::asm::{Asm, MapIndex, Operand};
use crate::bpf::insn::{Alu, Cond, Helper, Insn, Pseudo, R0, R1, R2, R3, R4, R5, Reg, Width};
use crate::bpf::opcode::{Opcode, Operation};
use crate::bpf::patch::{self, Patched};
use crate::bpf::registers::{Held, KeySizes, Registers};
use crate::kernel::map::Map;
use crate::object::btf::Btf;
use crate::object::{FunctionIndex, MapDefinitionIndex, Source, elf, section_name};
use crate::target::loader::{LinkedCode, LinkedMap, Pass};
use crate::target::setup::Setup;

pub const WORD: usize = size_of::<u64>();
/// The bytes of records that the log holds. The code masks by it, so it is a power of two.
pub const CAPACITY: usize = 1 << 21;
/// No key on a stack is longer, and no program has more maps than this has words.
const LONGEST_KEY: usize = 512;
pub const LOG_BYTES: usize = WORD + CAPACITY + 2 * WORD + LONGEST_KEY;

/// How much is logged. A large program may pass the verifier only with less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Lookups,
    Keys,
    Lines,
}

/// A line of source, with its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub source: Source,
    pub text: String,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// The words are the addresses of these maps.
    Enters(Vec<MapDefinitionIndex>),
    /// The value is the slot, and the word is the array's address.
    TailCalls,
    /// The words are the map's address, and this many bytes of the key.
    LooksUp(usize),
    /// The word is the address that the lookup gave.
    Finds,
    /// It runs a test, or a `return`.
    RunsLine,
    /// It takes the address of this global, by its place in the object's.
    ReadsConstant(usize),
    /// The value is an interface.
    Sends,
    /// The value is the verdict.
    Returns,
}

impl Action {
    pub fn words(&self) -> usize {
        match self {
            Action::Enters(maps) => maps.len(),
            Action::LooksUp(key_size) => 1 + key_size.div_ceil(WORD),
            Action::TailCalls | Action::Finds => 1,
            Action::RunsLine | Action::ReadsConstant(_) | Action::Sends | Action::Returns => 0,
        }
    }
}

/// A place in the code that logs.
#[derive(Clone, Debug)]
pub struct Point {
    pub program: FunctionIndex,
    pub line: Option<Line>,
    pub action: Action,
}

pub struct TracingPass<'a> {
    setup: &'a Setup,
    log: &'a Map,
    detail: Detail,
    /// The BTF of each file, which has the text of its lines.
    btfs: Vec<Option<Btf<'a>>>,
    pub points: Vec<Point>,
}

/// Where the words of a record start, from the address that [`TracingPass::record`] leaves.
const WORDS_AT: i16 = 2 * WORD as i16;

impl<'a> TracingPass<'a> {
    pub fn new(setup: &'a Setup, log: &'a Map, detail: Detail) -> TracingPass<'a> {
        let btfs = setup.files.iter().map(|file| elf::btf(&file.bytes)).collect();
        TracingPass { setup, log, detail, btfs, points: Vec::new() }
    }

    /// The code that appends a record. It overwrites both registers, and `words` finds the record through the first.
    fn record(
        &mut self,
        point: Point,
        value: impl Into<Operand>,
        [base, scratch]: [Reg; 2],
        words: impl FnOnce(&mut Asm),
    ) -> Vec<Insn> {
        let length = ((1 + point.action.words()) * WORD) as i32;
        let mut asm = Asm::default();
        // base = log + written % CAPACITY, and written += length
        asm.map_value(base, MapIndex(0)).load(Width::Word, scratch, base, 0);
        asm.alu(Alu::Add, scratch, length).store(Width::Word, base, 0, scratch).alu(Alu::Sub, scratch, length);
        asm.alu(Alu::And, scratch, (CAPACITY - WORD) as i32).alu(Alu::Add, base, scratch);
        asm.store(Width::Word, base, WORD as i16, self.points.len() as i32).store(
            Width::Word,
            base,
            WORD as i16 + 4,
            value,
        );
        let mut insns = asm.finish();
        patch::bind_maps(&mut insns, &[self.log.as_fd()]);
        self.points.push(point);
        let mut asm = Asm::default();
        words(&mut asm);
        [insns, asm.finish()].concat()
    }

    fn prologue(&mut self, code: &LinkedCode) -> Vec<Insn> {
        let loaded = code.insns.iter().filter(|insn| insn.pseudo() == Some(Pseudo::MapFd));
        let maps: BTreeMap<i32, MapDefinitionIndex> =
            loaded.filter_map(|insn| Some((insn.imm, defined(code, insn.imm)?))).collect();
        let maps: Vec<_> = maps.into_iter().take(LONGEST_KEY / WORD).collect();
        let action = Action::Enters(maps.iter().map(|(_, map)| *map).collect());
        self.record(Point { program: code.program, line: None, action }, 0, [R4, R5], |asm| {
            for (nth, (descriptor, _)) in maps.iter().enumerate() {
                asm.map(R5, MapIndex(*descriptor as usize)).store(
                    Width::Double,
                    R4,
                    WORDS_AT + (nth * WORD) as i16,
                    R5,
                );
            }
        })
    }

    /// The call itself stands between the two records, so that no jump lands after it.
    fn lookup(
        &mut self,
        call: Insn,
        at: usize,
        registers: &Registers<KeySizes>,
        point: impl Fn(Action) -> Point,
    ) -> Vec<Insn> {
        let key_size = match registers.held(at, R1) {
            Held::Map(sizes) if self.detail >= Detail::Keys && sizes.own as usize <= LONGEST_KEY => sizes.own as usize,
            _ => 0,
        };
        // The verifier lets the stack be read only in aligned pieces, and a pointer there only whole.
        let offset = if let Held::Stack(offset) = registers.held(at, R2) { offset.unsigned_abs() as usize } else { 1 };
        let fits = |width: &Width| (key_size | offset) % width.bytes() as usize == 0;
        let width = [Width::Double, Width::Word, Width::Half].into_iter().find(fits).unwrap_or(Width::Byte);
        let before = self.record(point(Action::LooksUp(key_size)), 0, [R4, R5], |asm| {
            asm.store(Width::Double, R4, WORDS_AT, R1);
            for byte in (0..key_size as i16).step_by(width.bytes() as usize) {
                asm.load(width, R5, R2, byte).store(width, R4, WORDS_AT + WORD as i16 + byte, R5);
            }
        });
        let after =
            self.record(point(Action::Finds), 0, [R4, R5], |asm| _ = asm.store(Width::Double, R4, WORDS_AT, R0));
        [before, vec![call], after].concat()
    }

    /// The `const volatile` whose address an instruction takes.
    fn constant(&self, code: &LinkedCode, at: usize) -> Option<usize> {
        let insn = code.insns[at];
        let Some(LinkedMap::Data(section)) =
            code.maps.get(&insn.imm).filter(|_| insn.pseudo() == Some(Pseudo::MapValue))
        else {
            return None;
        };
        let (object, offset) = (self.setup.object(), code.insns.get(at + 1)?.imm as usize);
        let place = (object.function(code.program).file, section);
        let found = object.variables.iter().position(|variable| {
            (variable.file, &variable.section) == place
                && variable.is_setting
                && (variable.offset..variable.offset + variable.size).contains(&offset)
        });
        found.filter(|_| section_name::is_read_only_data(section))
    }

    /// The line of each instruction that starts one. An instruction that the compiler made up has none.
    fn lines(&self, code: &LinkedCode) -> BTreeMap<usize, Option<Line>> {
        let Some(btf) = &self.btfs[self.setup.object().function(code.program).file.0] else { return BTreeMap::new() };
        let line = |record: &libbpf_sys::bpf_line_info| {
            let source = btf.source(record.file_name_off, record.line_col)?;
            Some(Line { source, text: btf.string(record.line_off as usize).trim().to_owned() })
        };
        code.lines.iter().map(|record| (record.insn_off as usize, line(record))).collect()
    }

    fn instrument(&mut self, code: &LinkedCode) -> Result<Patched> {
        ensure!(!code.insns.iter().any(Insn::is_indirect_jump), "it has a jump table");
        let setup = self.setup;
        let registers = Registers::of(&code.insns, &|descriptor| {
            let map = defined(code, descriptor)?;
            Some(KeySizes {
                own: setup.map(map).shape.key_size,
                inner: setup.template(map).map(|inner| inner.key_size),
            })
        });
        let main = setup.object().function(code.program);
        let lines = self.lines(code);
        let mut insns = code.insns.clone();
        let mut insertions = BTreeMap::new();
        for (at, &insn) in code.insns.iter().enumerate() {
            let mut line = lines.range(..=at).next_back().and_then(|(_, line)| line.clone());
            // For a site in a header's wrapper, that is the line that calls the wrapper.
            if let Some(source) = main
                .sources
                .get(&at)
                .map(|nearest| &nearest.source)
                .filter(|source| line.as_ref().is_none_or(|line| line.source != **source))
            {
                line = Some(Line { source: source.clone(), text: String::new() });
            }
            let point = |action| Point { program: code.program, line: line.clone(), action };
            let is_test = matches!(insn.operation(), Operation::JumpIf(test) if test.cond != Cond::MayGoto);
            let starts_return = lines.get(&at).is_some_and(|line| line.as_ref().is_some_and(is_own_return));
            let inserted = match (insn.helper(), registers.two_free(at)) {
                (Some(Helper::TailCall), _) => self.record(point(Action::TailCalls), R3, [R4, R5], |asm| {
                    _ = asm.store(Width::Double, R4, WORDS_AT, R2)
                }),
                (Some(Helper::CloneRedirect), _) => self.record(point(Action::Sends), R2, [R4, R5], |_| {}),
                (Some(Helper::MapLookupElem), _) => {
                    // A jump over no instruction takes the call's place.
                    insns[at] = Insn { opcode: Opcode::JUMP, imm: 0, ..insn };
                    self.lookup(insn, at, &registers, point)
                }
                _ if insn.opcode == Opcode::EXIT && at < main.insns.len() => {
                    self.record(point(Action::Returns), R0, [R4, R5], |_| {})
                }
                (_, Some(free)) => match self.constant(code, at) {
                    Some(variable) => self.record(point(Action::ReadsConstant(variable)), 0, free, |_| {}),
                    None if self.detail == Detail::Lines && line.is_some() && (is_test || starts_return) => {
                        self.record(point(Action::RunsLine), 0, free, |_| {})
                    }
                    None => continue,
                },
                _ => continue,
            };
            insertions.insert(at, inserted);
        }
        patch::insert(&insns, &self.prologue(code), &insertions)
    }
}

/// The returns in headers are mostly those of small accessors, and would hide the tests that matter.
fn is_own_return(line: &Line) -> bool {
    line.text.starts_with("return") && !line.source.file.ends_with(".h")
}

fn defined(code: &LinkedCode, descriptor: i32) -> Option<MapDefinitionIndex> {
    if let LinkedMap::Defined(map) = code.maps.get(&descriptor)? { Some(*map) } else { None }
}

impl Pass for TracingPass<'_> {
    fn rewrite(&mut self, code: &LinkedCode) -> Result<Patched> {
        self.instrument(code).with_context(|| self.setup.name(code.program).to_owned())
    }
}
