//! Tail calls as the arm64 JIT writes them: always a lookup and a branch through a register.

use capstone::arch::arm64::ArchMode;
use capstone::prelude::*;

use super::{Decoder, Line, Site};
use crate::model::Form;

pub static DECODER: Decoder = Decoder {
    disassembler: || Capstone::new().arm64().mode(ArchMode::Arm).build(),
    sites,
    branches: |line| {
        let name = line.mnemonic.as_str();
        name.starts_with("b.")
            || matches!(name, "b" | "bl" | "cbz" | "cbnz" | "tbz" | "tbnz" | "adr" | "adrp")
            || line.is("ldr", "x10, #")
    },
    hide_constants,
};

/// Jump tables and the stub after a function branch through a register too, but only a tail call first loads
/// the program and leaves if there is none.
fn sites(lines: &[Line]) -> Vec<Site> {
    let mut sites = Vec::new();
    let mut slot_tested = false;
    for line in lines {
        // x11 is the JIT's own: no BPF register lives there.
        slot_tested |= line.is("cbz", "x11,");
        if line.mnemonic == "br" && std::mem::take(&mut slot_tested) {
            sites.push(Site { form: Form::Indirect, target: None });
        }
    }
    sites
}

/// An address is built 16 bits at a time, and parts that are all ones are left out. So each whole sequence
/// becomes one line.
fn hide_constants(lines: &mut Vec<Line>) {
    // What follows the stub's branch is the address that it goes to, not code.
    if let Some(stub) = lines.iter().rposition(|line| line.is("ldr", "x10, <") || line.is("ldr", "x10, .L")) {
        lines.truncate(stub);
    }
    lines.dedup_by(|part, first| {
        let register = |line: &Line| line.operands.split(',').next().map(str::to_owned);
        let continues = part.mnemonic == "movk" && register(part) == register(first);
        let hidden = continues
            && (first.operands.contains("#-") || first.operands.contains('<') || first.operands.contains("9, #"));
        if hidden {
            first.operands = format!("{}, <address>", register(first).unwrap_or_default());
            first.mnemonic = "mov+movk".to_owned();
        }
        hidden
    });
}
