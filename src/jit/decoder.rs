//! What each architecture supplies, so that its machine code can be read.

use capstone::{Capstone, CsResult};

use super::code::{Code, PlacedSite, Site};
use crate::util::text::integer;

/// One disassembled instruction.
#[derive(Clone)]
pub struct Line {
    pub address: u64,
    pub length: usize,
    pub mnemonic: String,
    pub operands: String,
}

impl Line {
    /// Whether it has this mnemonic, and its operands start so.
    pub fn is(&self, mnemonic: &str, operands: &str) -> bool {
        self.mnemonic == mnemonic && self.operands.starts_with(operands)
    }

    /// The address of the next instruction.
    pub fn end(&self) -> u64 {
        self.address + self.length as u64
    }

    pub fn text(&self) -> String {
        format!("{} {}", self.mnemonic, self.operands).trim_end().to_owned()
    }

    pub fn first_operand(&self) -> &str {
        self.operands.split(',').next().unwrap_or_default()
    }

    /// The last operand, if it is a number with no sign.
    pub fn number(&self) -> Option<u64> {
        integer(self.operands.rsplit(' ').next()?.trim_start_matches('#'))?.try_into().ok()
    }

    /// The number that an x86 operand in memory adds to its registers, if it adds one.
    pub fn displacement(&self) -> Option<i64> {
        let (address, _) = self.operands.split_once(']')?;
        let (before, number) = address.rsplit_once(' ')?;
        let size = i64::try_from(integer(number)?).ok()?;
        Some(if before.ends_with('-') { -size } else { size })
    }

    pub fn replace_last_operand(&mut self, with: &str) {
        self.operands.truncate(self.operands.rfind(' ').map_or(0, |space| space + 1));
        self.operands.push_str(with);
    }
}

/// What an instruction is for, as far as the search for a function's landmarks must know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It saves a register or makes room on the stack.
    BuildsFrame,
    /// It does not, but a prologue may have it.
    FitsPrologue,
    Call,
    /// It puts a map, or the address of a key on the stack, in the register of that argument.
    PassesMapOrKey,
    /// It reads the 32 bits that the second argument points to.
    LoadsKey,
    /// It jumps if a condition holds.
    Branch,
    Jump,
    Other,
}

pub trait Decoder {
    fn disassembler(&self) -> CsResult<Capstone>;

    /// The tail calls in one function, in order.
    fn placed_sites(&self, lines: &[Line]) -> Vec<PlacedSite>;

    fn sites(&self, lines: &[Line]) -> Vec<Site> {
        self.placed_sites(lines).into_iter().map(|placed| placed.site).collect()
    }

    fn role(&self, line: &Line) -> Role;

    /// Whether the last operand is the address of code.
    fn names_code(&self, line: &Line) -> bool;

    /// Replaces the constants that differ from load to load. The addresses of code have become names by then.
    fn hide_constants(&self, lines: Vec<Line>) -> Vec<Line>;

    /// Decodes up to the first bytes that are no instruction, such as the data that some JITs put after the code.
    fn disassemble(&self, code: &Code) -> Option<Vec<Line>> {
        let disassembler = self.disassembler().ok()?;
        let mut lines = Vec::new();
        for insn in disassembler.disasm_all(&code.bytes, code.address).ok()?.iter() {
            lines.push(Line {
                address: insn.address(),
                length: insn.len(),
                mnemonic: insn.mnemonic().unwrap_or_default().to_owned(),
                operands: insn.op_str().unwrap_or_default().to_owned(),
            });
        }
        Some(lines)
    }
}
