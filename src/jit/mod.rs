//! From machine code to the form of each tail-call site, and to listings that hold no address.
//!
//! The translated instructions show every site alike, so only the JIT's image tells the form.

mod arm64;
mod x86_64;

use std::ops::Range;

use capstone::Capstone;

use crate::model::{Arch, Form};

/// One function as the JIT wrote it.
#[derive(Clone, Debug)]
pub struct Code {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Code {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.bytes.len() as u64
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub form: Form,
    /// Where a direct site jumps; none while its slot is empty.
    pub target: Option<u64>,
}

/// One decoded instruction.
struct Line {
    address: u64,
    mnemonic: String,
    operands: String,
}

impl Line {
    fn is(&self, mnemonic: &str, operands: &str) -> bool {
        self.mnemonic == mnemonic && self.operands.starts_with(operands)
    }

    /// The last operand, if it is a number.
    fn number(&self) -> Option<u64> {
        let last = self.operands.rsplit(' ').next()?.trim_start_matches('#');
        u64::from_str_radix(last.strip_prefix("0x")?, 16).ok()
    }

    fn replace_last_operand(&mut self, with: &str) {
        self.operands.truncate(self.operands.rfind(' ').map_or(0, |space| space + 1));
        self.operands.push_str(with);
    }
}

/// What each architecture supplies.
struct Decoder {
    disassembler: fn() -> capstone::CsResult<Capstone>,
    sites: fn(&[Line]) -> Vec<Site>,
    /// Whether the last operand is the address of code.
    branches: fn(&Line) -> bool,
    /// Replaces the constants that differ from load to load.
    hide_constants: fn(&mut Vec<Line>),
}

impl Decoder {
    fn of(arch: Arch) -> Option<&'static Decoder> {
        match arch {
            Arch::X86_64 => Some(&x86_64::DECODER),
            Arch::Arm64 => Some(&arm64::DECODER),
            _ => None,
        }
    }

    /// Decodes up to the first bytes that are no instruction: data that some JITs put after the code.
    fn lines(&self, code: &Code) -> Option<Vec<Line>> {
        let disassembler = (self.disassembler)().ok()?;
        let insns = disassembler.disasm_all(&code.bytes, code.address).ok()?;
        let text = |part: Option<&str>| part.unwrap_or_default().to_owned();
        Some(
            insns
                .iter()
                .map(|insn| Line {
                    address: insn.address(),
                    mnemonic: text(insn.mnemonic()),
                    operands: text(insn.op_str()),
                })
                .collect(),
        )
    }
}

/// The sites of a program's functions, in order; none if the architecture has no decoder.
pub fn sites(arch: Arch, functions: &[Code]) -> Option<Vec<Site>> {
    let decoder = Decoder::of(arch)?;
    let each = functions.iter().map(|code| Some((decoder.sites)(&decoder.lines(code)?)));
    Some(each.collect::<Option<Vec<_>>>()?.concat())
}

/// How long a function is, to hold against another load of it. Padding is left out: it can make up for an
/// instruction that one load lacks.
pub fn length(arch: Arch, code: &Code) -> usize {
    let lines = Decoder::of(arch).and_then(|decoder| decoder.lines(code));
    lines.map_or(code.bytes.len(), |lines| {
        let last = lines.iter().rposition(|line| line.mnemonic == "ret").unwrap_or(lines.len());
        lines[..last].iter().filter(|line| line.mnemonic != "nop").count()
    })
}

/// A program's code as text that is the same for every load of it. With no decoder it is hex, and the bytes
/// that differ in `twin`, another load, are left out.
pub fn listing(arch: Arch, functions: &[Code], twin: &[Code]) -> Vec<String> {
    let mut text = Vec::new();
    for (nth, code) in functions.iter().enumerate() {
        text.push(format!("{}:", function_name(nth)));
        match Decoder::of(arch).and_then(|decoder| Some((decoder, decoder.lines(code)?))) {
            Some((decoder, lines)) => text.extend(symbolic(decoder, lines, functions, code)),
            None => text.extend(hex(code, twin.get(nth))),
        }
    }
    text
}

fn function_name(nth: usize) -> String {
    if nth == 0 { "program".to_owned() } else { format!("function{nth}") }
}

fn symbolic(decoder: &Decoder, mut lines: Vec<Line>, functions: &[Code], code: &Code) -> Vec<String> {
    let hops: Vec<u64> = (decoder.sites)(&lines).iter().filter_map(|site| site.target).collect();
    let destination = |line: &Line| line.number().filter(|_| (decoder.branches)(line));
    let mut labels: Vec<u64> = lines.iter().filter_map(destination).filter(|to| code.range().contains(to)).collect();
    labels.sort_unstable();
    labels.dedup();
    for line in &mut lines {
        let Some(to) = destination(line) else { continue };
        let name = match (labels.binary_search(&to), functions.iter().position(|other| other.range().contains(&to))) {
            (Ok(label), _) => format!(".L{label}"),
            _ if hops.contains(&to) => "<next program>".to_owned(),
            (_, Some(nth)) => function_name(nth),
            _ => "<kernel>".to_owned(),
        };
        line.replace_last_operand(&name);
    }
    (decoder.hide_constants)(&mut lines);
    let mut text = Vec::new();
    for line in lines {
        text.extend(labels.binary_search(&line.address).ok().map(|label| format!(".L{label}:")));
        text.push(format!("    {:<7} {}", line.mnemonic, line.operands).trim_end().to_owned());
    }
    text
}

fn hex(code: &Code, twin: Option<&Code>) -> Vec<String> {
    let steady = |at: usize| twin.is_some_and(|twin| twin.bytes.get(at) == code.bytes.get(at));
    let bytes: Vec<String> = code
        .bytes
        .iter()
        .enumerate()
        .map(|(at, byte)| if steady(at) { format!("{byte:02x}") } else { "..".into() })
        .collect();
    bytes.chunks(8).map(|row| format!("    {}", row.join(" "))).collect()
}

#[cfg(test)]
fn code_from_hex(hex: &str) -> Vec<Code> {
    let bytes = hex.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();
    vec![Code { address: 0xffff_ffff_c000_1000, bytes }]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn without_a_decoder_the_listing_is_hex_less_what_varies() {
        let (one, other) = (code_from_hex("c0 e5 00 12"), code_from_hex("c0 e5 00 98"));
        assert_eq!(sites(Arch::S390x, &one), None);
        assert_eq!(listing(Arch::S390x, &one, &other), ["program:", "    c0 e5 00 .."]);
    }

    #[test]
    fn padding_does_not_hide_a_shorter_address() {
        let (mov, movk, ret, nop, stub) = ("01 00 80 92", "01 00 a2 f2", "c0 03 5f d6", "1f 20 03 d5", "4a 00 00 58");
        let [usual, short] =
            [[mov, movk, ret, stub], [mov, ret, nop, stub]].map(|words| code_from_hex(&words.join(" ")));
        assert_eq!([usual, short].map(|code| length(Arch::Arm64, &code[0])), [2, 1]);
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        #[test]
        fn any_bytes_give_a_listing(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
            let code = [Code { address: 0xffff_ffff_c000_1000, bytes }];
            for arch in [Arch::X86_64, Arch::Arm64] {
                prop_assert_eq!(&listing(arch, &code, &[])[0], "program:");
            }
        }
    }
}
