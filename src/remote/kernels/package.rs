//! Taking a kernel out of a Debian package.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::parts;
use crate::remote::named_file::NamedFile;
use crate::util::compression::Compression;
use crate::util::files::read_unpacked;

/// A package is an `ar` archive, which starts with this.
const MAGIC: [u8; 8] = *b"!<arch>\n";
/// The member with the package's files has this name, and the extension of its compression if it has any.
const DATA_MEMBER: &str = "data.tar";
const DAMAGED: &str = "the package is cut off or damaged";

pub fn is_package(path: &Path) -> bool {
    // Opening a named pipe would block.
    if !path.is_file() {
        return false;
    }
    let Ok(mut file) = File::open(path) else { return false };
    let mut start = [0; MAGIC.len()];
    file.read_exact(&mut start).is_ok() && start == MAGIC
}

/// The kernel's parts that are in a package.
pub fn extract(deb: &Path) -> Result<Vec<NamedFile>> {
    let mut package = ar::Archive::new(File::open(deb)?);
    while let Some(member) = package.next_entry() {
        let member = member.context(DAMAGED)?;
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        if name == DATA_MEMBER {
            return extract_from_tar(member);
        }
        if name.starts_with(DATA_MEMBER) {
            let extension = name.rsplit('.').next().unwrap_or_default();
            return extract_from_tar(Compression::of_extension(extension)?.decoder(member)?);
        }
    }
    bail!("it is not a Debian package, or it is cut off: it has no {DATA_MEMBER}")
}

fn extract_from_tar(reader: impl Read) -> Result<Vec<NamedFile>> {
    let mut found = Vec::new();
    for entry in tar::Archive::new(reader).entries()? {
        let entry = entry.context(DAMAGED)?;
        let Some(name) = parts::name_in_package(&entry.path()?.to_string_lossy()) else { continue };
        if entry.header().entry_type().is_file() {
            found.push(NamedFile { name, bytes: read_unpacked(entry)? });
        }
    }
    Ok(found)
}
