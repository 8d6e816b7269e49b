//! A chain's program as text: the listing of one hop, and a file that the GNU assembler takes.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::chain::Chain;
use super::function::{Field, Instruction, Referent};
use super::purpose::{self, Part};
use crate::model::Hops;
use crate::results::HopLine;
use crate::workload::spec::{JUMPS, ProgramIndex};

/// The labels that a file must have.
pub const ENTRY: &str = "entry";
pub const LANDING: &str = "landing";
/// The addresses that a file may name, besides the kernel's thunks.
pub const NEXT: &str = "next";
pub const ARRAY: &str = "array";
pub const STATE: &str = "state";
/// The numbers that a file may name.
pub const INDEX: &str = "index";
pub const MARKER: &str = "marker";
pub const LAST: &str = "last";

const FALL_THROUGH: &str = "fall_through";
/// Comments start at this column.
const COMMENT_COLUMN: usize = 48;

/// The numbers in which the programs of a chain differ.
#[derive(Clone, Copy)]
pub struct Constants {
    /// What its site's index is made from.
    pub index: u64,
    /// What it returns if its site falls through.
    pub marker: u64,
    pub is_last: bool,
}

/// One function, with a name for every place that it branches to.
struct Decoded {
    instructions: Vec<Instruction>,
    parts: Vec<Part>,
    labels: BTreeMap<usize, String>,
}

fn function_name(nth: usize) -> String {
    if nth == 0 { ENTRY.to_owned() } else { format!("function{nth}") }
}

fn decode(chain: &Chain, program: ProgramIndex) -> Result<Vec<Decoded>> {
    let mut functions = Vec::new();
    let mut numbered_labels = 0;
    for (nth, function) in chain.program(program).iter().enumerate() {
        let landing = if nth == 0 { chain.code.landing } else { 0 };
        let instructions = function.instructions()?;
        let mut labels = BTreeMap::new();
        if let Some(end) = purpose::site_end(&instructions) {
            labels.insert(instructions[end].offset(), FALL_THROUGH.to_owned());
        }
        for target in instructions.iter().filter_map(|instruction| instruction.branches_to) {
            labels.entry(target).or_insert_with(|| {
                numbered_labels += 1;
                format!(".L{numbered_labels}")
            });
        }
        functions.push(Decoded { parts: purpose::parts(&instructions, landing), instructions, labels });
    }
    Ok(functions)
}

/// The name of the constant that an instruction holds, if it holds one of the [`Constants`].
fn constant_in(instruction: &Instruction, part: Part) -> Option<&'static str> {
    let line = &instruction.line;
    line.number().filter(|_| part == Part::Program)?;
    match (line.mnemonic.as_str(), line.first_operand()) {
        ("mov", "eax") => Some(MARKER),
        ("mov" | "add", "edx" | "rdx") => Some(INDEX),
        _ => None,
    }
}

pub fn constants(chain: &Chain, program: ProgramIndex) -> Result<Constants> {
    let functions = decode(chain, program)?;
    let value_of = |name| {
        let mut instructions = functions.iter().flat_map(|function| function.instructions.iter().zip(&function.parts));
        let (holder, _) = instructions.find(|(instruction, part)| constant_in(instruction, **part) == Some(name))?;
        holder.line.number()
    };
    let (index, marker) = value_of(INDEX).zip(value_of(MARKER)).context(
        "this kernel blinds constants, so no two of its programs are alike; choose one whose JIT is not hardened",
    )?;
    let is_last = chain.spec.entries[&Hops::MAX].returns.iter().any(|returned| u64::from(*returned) == marker);
    Ok(Constants { index, marker, is_last })
}

/// Whether the JIT spent four bytes on a distance or an offset that the assembler might fit in one. Three bytes less in
/// each program can move a hop's cost by a percent or two.
fn could_be_shorter(instruction: &Instruction) -> bool {
    let has_long_distance = instruction.branches_to.is_some() && instruction.distance_size() > 1;
    let small_offset = instruction.line.displacement().and_then(|offset| i8::try_from(offset).ok());
    let in_four_bytes = small_offset.map(|offset| i32::from(offset).to_le_bytes());
    (has_long_distance && instruction.line.mnemonic != "call")
        || in_four_bytes.is_some_and(|offset| instruction.bytes.ends_with(&offset))
}

impl Decoded {
    /// An instruction with a name for each address, and for each number that differs from program to program.
    fn text(&self, at: usize, own_program: ProgramIndex) -> String {
        let (instruction, part) = (&self.instructions[at], self.parts[at]);
        let name = match (&instruction.reference, instruction.branches_to) {
            (Some(reference), _) => Some(match &reference.to {
                Referent::Function(program, nth) if *program == own_program => function_name(*nth),
                Referent::Function(..) => NEXT.to_owned(),
                Referent::Map(map) if reference.field == Field::Address => {
                    format!("offset {}", if *map == JUMPS { ARRAY } else { STATE })
                }
                Referent::Map(_) => "<blinded>".to_owned(),
                Referent::Thunk(name) => name.clone(),
            }),
            (None, Some(target)) => Some(self.labels[&target].clone()),
            _ if part == Part::Lookup && instruction.line.mnemonic == "add" => Some(format!("{LANDING} - {ENTRY}")),
            // The JIT keeps r10 for the constants that hardening blinds with a random key.
            _ if instruction.line.first_operand().starts_with("r10") && instruction.line.mnemonic != "shl" => {
                Some("<blinded>".to_owned())
            }
            _ => constant_in(instruction, part).map(str::to_owned),
        };
        let mut named = instruction.line.clone();
        if let Some(name) = name {
            named.replace_last_operand(&name);
        }
        if named.mnemonic == "nop" { "nop".to_owned() } else { named.text() }
    }

    /// The same, written so that the assembler gives it the JIT's length.
    fn assembly(&self, at: usize, own_program: ProgramIndex) -> String {
        let instruction = &self.instructions[at];
        let text = self.text(at, own_program);
        match (text.as_str(), instruction.bytes.len()) {
            ("nop", 2) => "xchg ax, ax".to_owned(),
            ("nop", 3) => "nop dword ptr [rax]".to_owned(),
            ("nop", 5) => "{disp8} nop dword ptr [rax + rax]".to_owned(),
            ("nop", length) => format!(".nops {length}"),
            _ if could_be_shorter(instruction) => format!("{{disp32}} {text}"),
            _ => text,
        }
    }
}

/// The instructions from the landing to the jump. Where the site is in a function, they include the caller's return.
pub fn hop(chain: &Chain) -> Result<Vec<HopLine>> {
    let program = chain.hop_program();
    let mut lines = Vec::new();
    for function in decode(chain, program)? {
        let end = purpose::site_end(&function.instructions).unwrap_or(function.instructions.len());
        for (at, instruction) in function.instructions[..end].iter().enumerate() {
            if function.parts[at] == Part::Entry || instruction.line.mnemonic == "int3" {
                continue;
            }
            let label = function.labels.get(&instruction.offset()).map(|label| format!("{label}: "));
            let instruction = label.unwrap_or_default() + &function.text(at, program);
            lines.push(HopLine { instruction, purpose: function.parts[at].purpose().to_owned() });
        }
    }
    Ok(lines)
}

/// The program that stands for a hop, as the body of a file.
pub fn assembly(chain: &Chain) -> Result<String> {
    let program = chain.hop_program();
    constants(chain, program)?;
    let last_program = chain.program_indexes().last().context("the chain has no program")?;
    let mut text = "    .intel_syntax noprefix\n".to_owned();
    for (nth, (function, in_last)) in decode(chain, program)?.iter().zip(decode(chain, last_program)?).enumerate() {
        let name = function_name(nth);
        text += &if nth == 0 { format!("{name}:\n") } else { format!("\n    .section .text.{name}\n{name}:\n") };
        let site_end = purpose::site_end(&function.instructions).unwrap_or(0);
        for (at, instruction) in function.instructions.iter().enumerate() {
            if nth == 0 && instruction.offset() == chain.code.landing {
                text += &format!("{LANDING}:\n");
            }
            if let Some(label) = function.labels.get(&instruction.offset()) {
                text += &format!("{label}:\n");
            }
            let line = |assembly: &str, comment: &str| format!("    {assembly:COMMENT_COLUMN$}# {comment}\n");
            let own = function.assembly(at, program);
            let with_purpose = line(&own, function.parts[at].purpose());
            // The kernel patches a direct site when its slot is filled or emptied.
            match (at < site_end).then(|| in_last.assembly(at, last_program)).filter(|patched| *patched != own) {
                Some(patched) => {
                    let patched = line(&patched, "while the slot is empty");
                    text += &format!(".if {LAST}\n{patched}.else\n{with_purpose}.endif\n");
                }
                None => text += &with_purpose,
            }
        }
    }
    Ok(text)
}

/// What a file's reader must know to edit it.
pub const GUIDE: &str = "\
# This is one program of a chain of 34, for the GNU assembler. It is assembled once for each, with these names:
#   entry, landing   where a run starts, and where a hop arrives; both labels must stay
#   next             the next program's landing
#   array            the prog array; `state` is 8 bytes that last from run to run
#   index            what this program's index is made from
#   marker           what it returns if its site falls through, which proves how far a run got
#   last             1 in the last program, whose slot is empty
# {disp8} and {disp32} keep the JIT's encodings. The context is in rdi.
# The kernel's thunks go by their own names, such as __x86_indirect_thunk_rcx.
";
