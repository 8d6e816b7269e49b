//! One function's code as text that holds no address.

use super::code::Code;
use super::decoder::{Decoder, Line};

/// A hex listing has this many bytes on a line.
const HEX_ROW_BYTES: usize = 8;

/// The name of a program's function, by its place in the program.
pub fn function_name(nth: usize) -> String {
    if nth == 0 { "program".to_owned() } else { format!("function{nth}") }
}

/// The assembly of `code`, which is one of a program's `functions`, with a name for each address of code.
pub fn symbolic(decoder: &dyn Decoder, code: &Code, functions: &[Code]) -> Option<Vec<String>> {
    let mut lines = decoder.disassemble(code)?;
    let destination = |line: &Line| if decoder.names_code(line) { line.number() } else { None };
    let hop_targets: Vec<u64> = decoder.sites(&lines).iter().filter_map(|site| site.target).collect();
    let mut labels: Vec<u64> = lines.iter().filter_map(destination).filter(|to| code.range().contains(to)).collect();
    labels.sort_unstable();
    labels.dedup();

    for line in &mut lines {
        let Some(to) = destination(line) else { continue };
        let name = if let Ok(label) = labels.binary_search(&to) {
            format!(".L{label}")
        } else if hop_targets.contains(&to) {
            "<next program>".to_owned()
        } else if let Some(nth) = functions.iter().position(|function| function.range().contains(&to)) {
            function_name(nth)
        } else {
            "<kernel>".to_owned()
        };
        line.replace_last_operand(&name);
    }

    let mut text = Vec::new();
    for line in decoder.hide_constants(lines) {
        if let Ok(label) = labels.binary_search(&line.address) {
            text.push(format!(".L{label}:"));
        }
        text.push(format!("    {:<7} {}", line.mnemonic, line.operands).trim_end().to_owned());
    }
    Some(text)
}

/// The bytes of `code`, less those that differ in another load of it.
pub fn hex(code: &Code, other_load: Option<&Code>) -> Vec<String> {
    let mut bytes = Vec::new();
    for (at, byte) in code.bytes.iter().enumerate() {
        let is_steady = other_load.is_some_and(|other| other.bytes.get(at) == Some(byte));
        bytes.push(if is_steady { format!("{byte:02x}") } else { "..".to_owned() });
    }
    bytes.chunks(HEX_ROW_BYTES).map(|row| format!("    {}", row.join(" "))).collect()
}
