//! From machine code to the form of each tail-call site, and to listings that hold no address.
//!
//! The xlated instructions show every site alike, so only the JIT's image tells the form.

mod arm64;
mod code;
mod decoder;
mod landmarks;
mod listing;
mod x86_64;

use self::decoder::Decoder;
use crate::model::Arch;

pub use self::code::{Code, Site};
pub use self::decoder::Line;
pub use self::landmarks::{CallCode, Landmarks};
pub use self::x86_64::{KERNEL_ADDRESSES, inline_ending};

fn decoder(arch: Arch) -> Option<&'static dyn Decoder> {
    match arch {
        Arch::X86_64 => Some(&x86_64::X86_64),
        Arch::Arm64 => Some(&arm64::Arm64),
        _ => None,
    }
}

/// A function's instructions, up to the first bytes that are none. There are none if the architecture has no decoder.
pub fn disassemble(arch: Arch, code: &Code) -> Option<Vec<Line>> {
    decoder(arch)?.disassemble(code)
}

/// The sites of a program's functions, in order; none if the architecture has no decoder.
pub fn sites(arch: Arch, functions: &[Code]) -> Option<Vec<Site>> {
    let decoder = decoder(arch)?;
    let mut sites = Vec::new();
    for code in functions {
        sites.extend(decoder.sites(&decoder.disassemble(code)?));
    }
    Some(sites)
}

/// The landmarks of a function. It has none if the architecture has no decoder.
pub fn landmarks(arch: Arch, code: &Code) -> Landmarks {
    let found = decoder(arch).and_then(|decoder| Some(Landmarks::of(decoder, &decoder.disassemble(code)?)));
    found.unwrap_or_default()
}

/// How long a function is, to hold against another load of it: its instructions before the last return, or its bytes
/// if there is no decoder. Padding is left out, since it can make up for an instruction that one load lacks.
pub fn length(arch: Arch, code: &Code) -> usize {
    let Some(lines) = disassemble(arch, code) else { return code.bytes.len() };
    let end = lines.iter().rposition(|line| line.mnemonic == "ret").unwrap_or(lines.len());
    lines[..end].iter().filter(|line| line.mnemonic != "nop").count()
}

/// A program's code as text that is the same for every load of it. With no decoder it is hex, and the bytes that
/// differ in `other_load` are left out.
pub fn listing(arch: Arch, functions: &[Code], other_load: &[Code]) -> Vec<String> {
    let mut text = Vec::new();
    for (nth, code) in functions.iter().enumerate() {
        text.push(format!("{}:", listing::function_name(nth)));
        match decoder(arch).and_then(|decoder| listing::symbolic(decoder, code, functions)) {
            Some(lines) => text.extend(lines),
            None => text.extend(listing::hex(code, other_load.get(nth))),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn without_a_decoder_the_listing_is_hex_less_what_varies() {
        let one = [Code::from_hex("c0 e5 00 12")];
        let other = [Code::from_hex("c0 e5 00 98")];
        assert_eq!(sites(Arch::S390x, &one), None);
        assert_eq!(listing(Arch::S390x, &one, &other), ["program:", "    c0 e5 00 .."]);
    }

    const ARM64_MOV: &str = "01 00 80 92";
    const ARM64_MOVK: &str = "01 00 a2 f2";
    const ARM64_RET: &str = "c0 03 5f d6";
    const ARM64_NOP: &str = "1f 20 03 d5";
    const ARM64_STUB: &str = "4a 00 00 58";

    #[test]
    fn padding_does_not_hide_a_shorter_address() {
        let length_of = |words: [&str; 4]| length(Arch::Arm64, &Code::from_hex(&words.join(" ")));
        assert_eq!(length_of([ARM64_MOV, ARM64_MOVK, ARM64_RET, ARM64_STUB]), 2);
        assert_eq!(length_of([ARM64_MOV, ARM64_RET, ARM64_NOP, ARM64_STUB]), 1);
    }

    #[test]
    fn an_arm64_address_is_one_line_and_the_stub_is_left_out() {
        let code = Code::from_hex(&[ARM64_MOV, ARM64_MOVK, ARM64_MOVK, ARM64_RET, ARM64_STUB].join(" "));
        assert_eq!(listing(Arch::Arm64, &[code], &[]), ["program:", "    mov+movk x1, <address>", "    ret"]);
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        #[test]
        fn any_bytes_give_a_listing(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
            let code = [Code { address: Code::TEST_ADDRESS, bytes }];
            for arch in [Arch::X86_64, Arch::Arm64] {
                prop_assert_eq!(&listing(arch, &code, &[])[0], "program:");
            }
        }
    }
}
