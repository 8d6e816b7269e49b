//! Taking an object out of what it is shipped in: a compressed file, or a skeleton header.

use anyhow::{Context, Result, bail};
use object::elf::ELFMAG;

use crate::util::compression::decompress;
use crate::util::encoding;

/// `bpftool gen skeleton` writes the object as one string literal, which starts so.
const ESCAPED_MAGIC: &str = r"\x7f\x45\x4c\x46";
/// Only the skeleton of `bpftool gen skeleton -L` calls this.
const LIGHT_LOADER: &str = "bpf_load_and_run(";

/// Gives the object that a file holds. Any other file comes back as it is, for the ELF reader to say what it is.
pub fn unpack(file: Vec<u8>) -> Result<Vec<u8>> {
    let file = decompress(file)?;
    if file.starts_with(&ELFMAG) {
        return Ok(file);
    }
    let Ok(text) = encoding::decode(&file) else { return Ok(file) };
    match text.find(ESCAPED_MAGIC) {
        Some(start) => literal(&text[start..]).context("the skeleton is cut off or damaged; generate it again"),
        None if text.contains(LIGHT_LOADER) => {
            bail!("it is a light skeleton, which holds no object; give the .o, or generate it without -L")
        }
        None => Ok(file),
    }
}

/// The bytes of a skeleton's literal, up to its closing quote. It has only `\xNN`, `\0` and continued lines.
fn literal(mut text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while !text.starts_with('"') {
        if let Some(rest) = text.strip_prefix(r"\x") {
            bytes.push(u8::from_str_radix(rest.get(..2)?, 16).ok()?);
            text = &rest[2..];
        } else if let Some(rest) = text.strip_prefix(r"\0") {
            bytes.push(0);
            text = rest;
        } else {
            text = text.strip_prefix("\\\n")?;
        }
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::files::gzipped;

    #[test]
    fn an_object_comes_out_of_a_skeleton_and_of_gzip() {
        let object = b"\x7fELF\x02\0\0\x10".to_vec();
        let skeleton = "static const char data[] = \"\\\r\n\\x7f\\x45\\x4c\\x46\\x02\\0\\\r\n\\0\\x10\";\r\n";
        assert_eq!(unpack(skeleton.into()).unwrap(), object);
        assert_eq!(unpack(gzipped(&object)).unwrap(), object);
        assert!(unpack(skeleton[..50].into()).unwrap_err().to_string().contains("cut off"));
        assert!(unpack(b"err = bpf_load_and_run(&opts);".into()).unwrap_err().to_string().contains("light"));
    }
}
