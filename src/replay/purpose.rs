//! What each instruction of a built-in program is for. It is read from the instructions, whatever kernel wrote them.

use super::function::{Instruction, Reference};
use super::thunks::Thunk;

/// The piece of a hop that an instruction belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// It comes before the landing, so only the first program of a chain runs it.
    Entry,
    /// It is one of the BPF program's own instructions.
    Program,
    Frame,
    Call,
    Return,
    /// A no-op that the kernel may patch, or the mark that an indirect jump may land here.
    Padding,
    /// It passes the count of hops, or a pointer to it, from one frame to the next.
    HandOver,
    CounterLoad,
    Increment,
    LimitTest,
    BoundsTest,
    /// It finds the next program, or that the slot is empty.
    Lookup,
    Jump,
}

impl Part {
    /// The word for it in a listing.
    pub fn purpose(self) -> &'static str {
        match self {
            Part::Entry => "entry",
            Part::Program => "program",
            Part::Frame | Part::Call | Part::Return => "frame",
            Part::Padding => "padding",
            Part::HandOver | Part::CounterLoad | Part::Increment => "counter",
            Part::LimitTest => "limit test",
            Part::BoundsTest | Part::Lookup => "slot",
            Part::Jump => "jump",
        }
    }
}

/// The part that an instruction has wherever it stands. Built-in programs never read their stack, and leave rax alone
/// until their site has fallen through, so all such traffic is the JIT's.
fn part_by_itself(instruction: &Instruction) -> Part {
    let line = &instruction.line;
    let is_in_frame = line.operands.contains("[rbp");
    match (line.mnemonic.as_str(), line.first_operand()) {
        _ if matches!(instruction.reference.as_ref().and_then(Reference::thunk), Some(Thunk::Return(_))) => {
            Part::Return
        }
        ("ret" | "int3", _) => Part::Return,
        ("call", _) => Part::Call,
        ("nop" | "endbr64", _) => Part::Padding,
        ("push" | "pop" | "cmp", "rax") => Part::HandOver,
        ("mov", "rax") if line.operands == "rax, rsp" => Part::HandOver,
        ("mov", "rax" | "eax") if is_in_frame => Part::CounterLoad,
        ("cmp", "eax" | "qword ptr [rax]") => Part::LimitTest,
        ("add", "eax" | "qword ptr [rax]") => Part::Increment,
        ("mov", _) if is_in_frame && line.operands.ends_with(", eax") => Part::Increment,
        ("mov", _) if line.operands == "edx, edx" => Part::BoundsTest,
        ("cmp", array) if array.contains("[rsi") => Part::BoundsTest,
        ("mov", _) if line.operands.contains("[rsi + rdx*8") => Part::Lookup,
        ("push" | "pop" | "leave", _) | (_, "rsp" | "rbp") => Part::Frame,
        _ => Part::Program,
    }
}

/// The index of the instruction that a site falls through to. Its limit test branches there.
pub fn site_end(instructions: &[Instruction]) -> Option<usize> {
    let test = instructions.iter().position(|instruction| part_by_itself(instruction) == Part::LimitTest)?;
    let end = instructions.get(test + 1)?.branches_to?;
    instructions.iter().position(|instruction| instruction.offset() == end).filter(|end| *end > test)
}

/// The part of each instruction of a function, which a hop enters at the offset `landing`.
pub fn parts(instructions: &[Instruction], landing: usize) -> Vec<Part> {
    let site_end = site_end(instructions).unwrap_or(0);
    let mut parts: Vec<Part> = Vec::new();
    // The register that holds the next program, once its slot has been read.
    let mut next_program = None;
    for (at, instruction) in instructions.iter().enumerate() {
        let line = &instruction.line;
        let is_in_site = at < site_end;
        let is_conditional = line.mnemonic.starts_with('j') && line.mnemonic != "jmp";
        let part = match (part_by_itself(instruction), parts.last()) {
            _ if instruction.offset() < landing => Part::Entry,
            // A conditional branch belongs with its comparison.
            (_, Some(&previous)) if is_conditional => previous,
            (Part::Lookup, _) => {
                next_program = Some(line.first_operand());
                Part::Lookup
            }
            (_, Some(Part::Jump)) if is_in_site => Part::Jump,
            // What follows the sum that gives the landing is the jump, however many instructions make it.
            (_, Some(Part::Lookup)) if is_in_site && instructions[at - 1].line.mnemonic == "add" => Part::Jump,
            _ if is_in_site && next_program == Some(line.first_operand()) => Part::Lookup,
            _ if at + 1 == site_end => Part::Jump,
            // While a direct site's slot is empty, the kernel patches in a jump past the site.
            _ if line.mnemonic == "jmp" && instruction.branches_to == Some(instructions[site_end].offset()) => {
                Part::Lookup
            }
            (Part::Program, Some(Part::HandOver)) if line.mnemonic == "jmp" => Part::HandOver,
            (part, _) => part,
        };
        parts.push(part);
    }
    parts
}
