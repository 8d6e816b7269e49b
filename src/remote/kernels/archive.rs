//! Compressed files and Debian packages.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::util::files::SIZE_LIMIT;

pub const DEB_MAGIC: &[u8] = b"!<arch>\n";

/// Wraps `reader` in the decompressor that `suffix` names.
fn unpacker<'a>(suffix: &str, reader: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    Ok(match suffix {
        "gz" => Box::new(flate2::read::GzDecoder::new(reader)),
        "xz" => Box::new(lzma_rust2::XzReader::new(BufReader::new(reader), false)),
        "zst" => Box::new(ruzstd::decoding::StreamingDecoder::new(reader)?),
        "tar" => Box::new(reader),
        _ => bail!("compression with {suffix} is not supported; gzip, xz and zstd are"),
    })
}

fn read_bounded(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(SIZE_LIMIT + 1).read_to_end(&mut bytes).context("it is cut off or damaged")?;
    ensure!(bytes.len() as u64 <= SIZE_LIMIT, "unpacked, it is larger than the limit of 256 MB");
    Ok(bytes)
}

/// The bytes unpacked if they are compressed, and as they are if not.
pub fn decompress(bytes: Vec<u8>) -> Result<Vec<u8>> {
    let suffix = match bytes.as_slice() {
        [0x1f, 0x8b, ..] => "gz",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "xz",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "zst",
        _ => return Ok(bytes),
    };
    read_bounded(unpacker(suffix, bytes.as_slice())?)
}

/// The regular files of a package that `pick` gives a name to, under those names.
pub fn extract(deb: &Path, pick: impl Fn(&str) -> Option<String>) -> Result<Vec<(String, Vec<u8>)>> {
    let mut package = ar::Archive::new(File::open(deb)?);
    while let Some(member) = package.next_entry() {
        let member = member.context("the package is cut off or damaged")?;
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        if !name.starts_with("data.tar") {
            continue;
        }
        let mut picked = Vec::new();
        for entry in tar::Archive::new(unpacker(name.rsplit('.').next().unwrap_or_default(), member)?).entries()? {
            let entry = entry.context("the package is cut off or damaged")?;
            if let Some(name) = pick(&entry.path()?.to_string_lossy()).filter(|_| entry.header().entry_type().is_file())
            {
                picked.push((name, read_bounded(entry)?));
            }
        }
        return Ok(picked);
    }
    bail!("it is not a Debian package, or it is cut off: it has no data.tar")
}
