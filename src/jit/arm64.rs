//! Tail calls as the arm64 JIT writes them: always a lookup and a branch through a register.

use capstone::arch::arm64::ArchMode;
use capstone::prelude::*;

use super::code::{PlacedSite, Site};
use super::decoder::{Decoder, Line, Role};
use crate::model::Ending;

pub struct Arm64;

impl Decoder for Arm64 {
    fn disassembler(&self) -> CsResult<Capstone> {
        Capstone::new().arm64().mode(ArchMode::Arm).build()
    }

    /// Jump tables and the stub after a function branch through a register too, but only a tail call first loads
    /// the program and leaves if there is none.
    fn placed_sites(&self, lines: &[Line]) -> Vec<PlacedSite> {
        let mut sites = Vec::new();
        let mut slot_tested = false;
        let mut bounds_test = None;
        for line in lines {
            if line.is("ldr", "w10, [x1") {
                bounds_test = Some(line.address);
            }
            // x11 is the JIT's own: no BPF register lives there.
            if line.is("cbz", "x11,") {
                slot_tested = true;
            } else if line.mnemonic == "br" && slot_tested {
                let code = bounds_test.take().unwrap_or(line.address)..line.end();
                sites.push(PlacedSite { site: Site::indirect(Ending::PlainJump), code });
                slot_tested = false;
            }
        }
        sites
    }

    fn role(&self, line: &Line) -> Role {
        match (line.mnemonic.as_str(), line.first_operand()) {
            // BPF has no instruction that stores a pair. Its frame pointer is x25.
            ("stp", _) | ("sub", "sp") | ("mov", "x25") => Role::BuildsFrame,
            ("nop" | "bti" | "paciasp" | "hint", _) | ("mov" | "add" | "sub", "x9" | "x26" | "x27" | "x29") => {
                Role::FitsPrologue
            }
            ("bl" | "blr", _) => Role::Call,
            ("mov" | "movk", "x0") if line.operands.contains('#') => Role::PassesMapOrKey,
            ("mov" | "add" | "sub", "x1") => Role::PassesMapOrKey,
            _ if line.is("ldr", "w7, [x1") || line.is("ldr", "w8, [x1") => Role::LoadsKey,
            ("cbz" | "cbnz", _) => Role::Branch,
            _ if line.mnemonic.starts_with("b.") => Role::Branch,
            ("b", _) => Role::Jump,
            _ => Role::Other,
        }
    }

    fn names_code(&self, line: &Line) -> bool {
        let mnemonic = line.mnemonic.as_str();
        mnemonic.starts_with("b.")
            || matches!(mnemonic, "b" | "bl" | "cbz" | "cbnz" | "tbz" | "tbnz" | "adr" | "adrp")
            || line.is("ldr", "x10, #")
    }

    /// An address is built 16 bits at a time, and parts that are all ones are left out. So each whole sequence
    /// becomes one line.
    fn hide_constants(&self, mut lines: Vec<Line>) -> Vec<Line> {
        // What follows the stub's branch is the address that it goes to, not code.
        if let Some(stub) = lines.iter().rposition(|line| line.is("ldr", "x10, <") || line.is("ldr", "x10, .L")) {
            lines.truncate(stub);
        }
        let mut kept: Vec<Line> = Vec::new();
        for line in lines {
            match kept.last_mut() {
                Some(first) if continues_address(first, &line) => {
                    first.operands = format!("{}, <address>", first.first_operand());
                    first.mnemonic = "mov+movk".to_owned();
                }
                _ => kept.push(line),
            }
        }
        kept
    }
}

/// Whether `line` adds 16 more bits to a value that `first` starts, and that differs from load to load.
fn continues_address(first: &Line, line: &Line) -> bool {
    // A kernel address has its high bits set, so it starts as a negative number.
    let is_negative = first.operands.contains("#-");
    let is_hidden_already = first.operands.contains('<');
    // The JIT keeps x9 for unmasking the constants that hardening blinds with a random key.
    let is_blinded = first.operands.contains("9, #");
    line.mnemonic == "movk"
        && line.first_operand() == first.first_operand()
        && (is_negative || is_hidden_already || is_blinded)
}
