//! Tail calls as the x86-64 JIT writes them.
//!
//! Every site tests the count of hops against the limit and jumps past its own end if that is reached. An
//! indirect site tests the index first. The last jump tells nothing: a retpoline is reached by a plain one too.

use capstone::arch::x86::ArchMode;
use capstone::prelude::*;

use super::{Decoder, Line, Site};
use crate::model::Form;

pub static DECODER: Decoder = Decoder {
    disassembler: || Capstone::new().x86().mode(ArchMode::Mode64).build(),
    sites,
    branches: |line| line.mnemonic.starts_with('j') || line.mnemonic == "call",
    hide_constants,
};

fn sites(lines: &[Line]) -> Vec<Site> {
    (0..lines.len()).filter_map(|at| site_at(&lines[..at], &lines[at..])).collect()
}

fn site_at(before: &[Line], lines: &[Line]) -> Option<Site> {
    let [load, compare, leave, rest @ ..] = lines else { return None };
    let limit = matches!((leave.mnemonic.as_str(), compare.number()), ("jae", Some(33)) | ("ja", Some(32)));
    // Since Linux 6.12 the count is behind a pointer. No BPF instruction compares memory.
    let by_pointer = load.is("mov", "rax, qword ptr [rbp") && compare.is("cmp", "qword ptr [rax],");
    // Before that it is in the frame. A program could read its own stack alike, so the increment must follow.
    let in_frame = load.operands.strip_prefix("eax, dword ptr [rbp").is_some_and(|place| {
        let stores_back = |store: &Line| store.is("mov", &format!("dword ptr [rbp{place}, eax"));
        compare.is("cmp", "eax,") && matches!(rest, [add, store, ..] if add.is("add", "eax, 1") && stores_back(store))
    });
    if !limit || !(by_pointer || in_frame) {
        return None;
    }
    if matches!(before, [.., bound, leave] if bound.is("cmp", "dword ptr [rsi") && leave.mnemonic == "jbe") {
        return Some(Site { form: Form::Indirect, target: None });
    }
    let end = leave.number()?;
    let last = rest.iter().take_while(|line| line.address < end).last()?;
    match last.mnemonic.as_str() {
        "jmp" => Some(Site { form: Form::Direct, target: Some(last.number()?) }),
        "nop" => Some(Site { form: Form::Direct, target: None }),
        _ => None,
    }
}

fn hide_constants(lines: &mut Vec<Line>) {
    for line in lines {
        // The upper half of the address space, short of the small negative numbers.
        if line.number().is_some_and(|number| (0xff00 << 48..0xffff_ffff_ff00_0000).contains(&number)) {
            line.replace_last_operand("<address>");
        // The JIT keeps r10 for unmasking the constants that hardening blinds with a random key.
        } else if line.operands.starts_with("r10") && line.number().is_some() {
            line.replace_last_operand("<blinded>");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jit::{self, code_from_hex};
    use crate::model::Arch;

    fn sites_of(hex: &str) -> Vec<Site> {
        jit::sites(Arch::X86_64, &code_from_hex(hex)).unwrap()
    }

    const OLD_COUNT: &str = "8b 85 fc ff ff ff 83 f8 21 73 14 83 c0 01 89 85 fc ff ff ff";

    #[test]
    fn a_filled_direct_site_has_a_target_and_an_empty_one_has_none() {
        let filled = sites_of(&format!("{OLD_COUNT} 0f 1f 44 00 00 58 e9 00 10 00 00 c3"));
        assert_eq!(filled, [Site { form: Form::Direct, target: Some(0xffff_ffff_c000_201f) }]);
        let empty = sites_of(&format!("{OLD_COUNT} e9 06 00 00 00 58 0f 1f 44 00 00 c3"));
        assert_eq!(empty, [Site { form: Form::Direct, target: None }]);
    }

    #[test]
    fn a_site_that_ends_in_a_retpoline_is_indirect() {
        let sites = sites_of(&format!("89 d2 39 56 24 76 1f {OLD_COUNT} 0f 1f 44 00 00 58 e9 00 10 00 00 c3"));
        assert_eq!(sites, [Site { form: Form::Indirect, target: None }]);
    }

    #[test]
    fn a_program_that_compares_its_own_stack_with_33_has_no_site() {
        assert_eq!(sites_of("8b 45 fc 83 f8 21 73 05 e9 00 10 00 00 c3"), []);
    }

    #[test]
    fn listings_hold_no_address() {
        let code =
            code_from_hex(&format!("48 be 00 10 20 03 81 88 ff ff {OLD_COUNT} 0f 1f 44 00 00 58 e9 00 10 00 00 c3"));
        let text = jit::listing(Arch::X86_64, &code, &[]).join("\n");
        assert!(
            text.contains("rsi, <address>") && text.contains("<next program>") && !text.contains("0xffff"),
            "{text}"
        );
    }
}
