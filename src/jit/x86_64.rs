//! Tail calls as the x86-64 JIT writes them.
//!
//! Every site tests the count of hops against the limit and jumps past its own end if that is reached. An
//! indirect site tests the index first. The last jump tells nothing: a retpoline is reached by a plain one too.

use std::ops::Range;

use capstone::arch::x86::ArchMode;
use capstone::prelude::*;

use super::code::{PlacedSite, Site};
use super::decoder::{Decoder, Line, Role};
use crate::model::{Ending, Hops};

/// The kernel's part of the address space, short of the values that are more likely small negative numbers.
pub const KERNEL_ADDRESSES: Range<u64> = 0xff00_0000_0000_0000..0xffff_ffff_ff00_0000;

/// An indirect site cuts its index to 32 bits, compares it and branches.
const BOUNDS_TEST: usize = 3;

pub struct X86_64;

impl Decoder for X86_64 {
    fn disassembler(&self) -> CsResult<Capstone> {
        Capstone::new().x86().mode(ArchMode::Mode64).build()
    }

    fn placed_sites(&self, lines: &[Line]) -> Vec<PlacedSite> {
        (0..lines.len()).filter_map(|at| site_at(&lines[..at], &lines[at..])).collect()
    }

    fn role(&self, line: &Line) -> Role {
        match (line.mnemonic.as_str(), line.first_operand()) {
            // Division saves rax and rdx too, but only after the body has begun.
            ("push", _) | ("sub", "rsp") => Role::BuildsFrame,
            ("mov", "rbp") => Role::BuildsFrame,
            ("nop" | "endbr64", _) | ("xor" | "cmp", "rax" | "eax") => Role::FitsPrologue,
            _ if line.is("mov", "rax, rsp") => Role::FitsPrologue,
            ("call", _) => Role::Call,
            ("movabs", "rdi") | ("mov" | "add", "rsi") if !line.operands.contains('[') => Role::PassesMapOrKey,
            _ if line.is("mov", "eax, dword ptr [rsi]") => Role::LoadsKey,
            ("jmp", _) => Role::Jump,
            _ if line.mnemonic.starts_with('j') => Role::Branch,
            _ => Role::Other,
        }
    }

    fn names_code(&self, line: &Line) -> bool {
        line.mnemonic.starts_with('j') || line.mnemonic == "call"
    }

    fn hide_constants(&self, mut lines: Vec<Line>) -> Vec<Line> {
        for line in &mut lines {
            let Some(number) = line.number() else { continue };
            if KERNEL_ADDRESSES.contains(&number) {
                line.replace_last_operand("<address>");
            } else if line.operands.starts_with("r10") {
                // The JIT keeps r10 for unmasking the constants that hardening blinds with a random key.
                line.replace_last_operand("<blinded>");
            }
        }
        lines
    }
}

/// The site whose test of the count starts `lines`, if there is one.
fn site_at(before: &[Line], lines: &[Line]) -> Option<PlacedSite> {
    let [load, compare, leave, rest @ ..] = lines else { return None };
    let reads_count = reads_count_by_pointer(load, compare) || reads_count_in_frame(load, compare, rest);
    if !reads_count || !leaves_at_limit(compare, leave) {
        return None;
    }
    let end = leave.number()?;
    let site: Vec<&Line> = rest.iter().take_while(|line| line.address < end && line.mnemonic != "int3").collect();
    let [.., previous, last] = site[..] else { return None };
    let jumps_to = last.number().filter(|_| last.mnemonic == "jmp");
    if ends_with_bounds_test(before) {
        let elsewhere = if jumps_to.is_some() { Ending::Thunk } else { Ending::Unknown };
        let site = Site::indirect(inline_ending(previous, last).unwrap_or(elsewhere));
        return Some(PlacedSite { site, code: before[before.len().saturating_sub(BOUNDS_TEST)].address..last.end() });
    }
    // A direct site's last instruction is the one that the kernel patches when the slot changes.
    (jumps_to.is_some() || last.mnemonic == "nop")
        .then(|| PlacedSite { site: Site::direct(jumps_to), code: load.address..last.end() })
}

/// The indirect jump that `last` makes with no thunk, if it makes one.
pub fn inline_ending(previous: &Line, last: &Line) -> Option<Ending> {
    match last.mnemonic.as_str() {
        "jmp" if last.operands.starts_with('r') => {
            Some(if previous.mnemonic == "lfence" { Ending::Lfence } else { Ending::PlainJump })
        }
        "ret" if previous.is("mov", "qword ptr [rsp]") => Some(Ending::InlineRetpoline),
        _ => None,
    }
}

/// The test was `> 32` until ebf7f6f0a6cd (about Linux 5.17) made it `>= 33`, which is the same.
fn leaves_at_limit(compare: &Line, leave: &Line) -> bool {
    let limit = u64::from(Hops::MAX.get());
    match leave.mnemonic.as_str() {
        "jae" => compare.number() == Some(limit),
        "ja" => compare.number() == Some(limit - 1),
        _ => false,
    }
}

/// Since Linux 6.12 (116e04ba1459) the count is behind a pointer. No BPF instruction compares memory.
fn reads_count_by_pointer(load: &Line, compare: &Line) -> bool {
    load.is("mov", "rax, qword ptr [rbp") && compare.is("cmp", "qword ptr [rax],")
}

/// Before that the count is in the frame. A program could read its own stack alike, so the increment must follow.
fn reads_count_in_frame(load: &Line, compare: &Line, rest: &[Line]) -> bool {
    let Some(offset) = load.operands.strip_prefix("eax, dword ptr [rbp") else { return false };
    let [add, store, ..] = rest else { return false };
    compare.is("cmp", "eax,") && add.is("add", "eax, 1") && store.is("mov", &format!("dword ptr [rbp{offset}, eax"))
}

/// Whether the last two lines hold the index against the size of the array, which rsi points to.
fn ends_with_bounds_test(lines: &[Line]) -> bool {
    matches!(lines, [.., compare, leave] if compare.is("cmp", "dword ptr [rsi") && leave.mnemonic == "jbe")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jit::code::Code;
    use crate::jit::listing;

    /// Linux 6.1 tests and increments the count with these bytes.
    const OLD_COUNT: &str = "8b 85 fc ff ff ff 83 f8 21 73 14 83 c0 01 89 85 fc ff ff ff";

    fn sites_of(hex: &str) -> Vec<Site> {
        X86_64.sites(&X86_64.disassemble(&Code::from_hex(hex)).unwrap())
    }

    #[test]
    fn a_filled_direct_site_has_a_target_and_an_empty_one_has_none() {
        let filled = sites_of(&format!("{OLD_COUNT} 0f 1f 44 00 00 58 e9 00 10 00 00 c3"));
        assert_eq!(filled, [Site::direct(Some(0xffff_ffff_c000_201f))]);
        let empty = sites_of(&format!("{OLD_COUNT} e9 06 00 00 00 58 0f 1f 44 00 00 c3"));
        assert_eq!(empty, [Site::direct(None)]);
    }

    #[test]
    fn a_site_that_ends_in_a_retpoline_is_indirect() {
        let sites = sites_of(&format!("89 d2 39 56 24 76 1f {OLD_COUNT} 0f 1f 44 00 00 58 e9 00 10 00 00 c3"));
        assert_eq!(sites, [Site::indirect(Ending::Thunk)]);
    }

    /// An indirect site as kernels before 5.10 lay it out, with the count at `count` from rbp, and then a return.
    fn old_site(count: i32, ending: &str) -> String {
        let count = count.to_le_bytes().map(|byte| format!("{byte:02x}")).join(" ");
        let length = ending.split_whitespace().count();
        format!(
            "89 d2 39 56 24 76 {:02x} 8b 85 {count} 83 f8 20 77 {:02x} 83 c0 01 89 85 {count} 48 8b 84 d6 90 00 00 00 \
             48 85 c0 74 {:02x} 48 8b 40 30 48 83 c0 19 {ending} 31 c0 c3",
            length + 41,
            length + 30,
            length + 8
        )
    }

    #[test]
    fn each_ending_is_told_wherever_an_old_kernel_keeps_the_count() {
        const IN_LINUX_4_19: i32 = 36;
        const IN_LINUX_5_4: i32 = -548;
        for count in [IN_LINUX_4_19, IN_LINUX_5_4] {
            for (bytes, ending) in [
                ("e8 07 00 00 00 f3 90 0f ae e8 eb f9 48 89 04 24 c3", Ending::InlineRetpoline),
                ("ff e0", Ending::PlainJump),
                ("ff e1 cc", Ending::PlainJump),
                ("0f ae e8 ff e1", Ending::Lfence),
                ("e9 00 10 00 00 cc", Ending::Thunk),
                ("ff 20", Ending::Unknown),
            ] {
                assert_eq!(sites_of(&old_site(count, bytes)), [Site::indirect(ending)], "{bytes}");
            }
        }
    }

    #[test]
    fn a_program_that_compares_its_own_stack_with_33_has_no_site() {
        assert_eq!(sites_of("8b 45 fc 83 f8 21 73 05 e9 00 10 00 00 c3"), []);
    }

    #[test]
    fn listings_hold_no_address() {
        let code =
            Code::from_hex(&format!("48 be 00 10 20 03 81 88 ff ff {OLD_COUNT} 0f 1f 44 00 00 58 e9 00 10 00 00 c3"));
        let text = listing::symbolic(&X86_64, &code, &[]).unwrap().join("\n");
        assert!(text.contains("rsi, <address>"), "{text}");
        assert!(text.contains("<next program>"), "{text}");
        assert!(!text.contains("0xffff"), "{text}");
    }
}
