//! The ways in which kernels, modules, packages and objects are compressed.

use std::io::{BufReader, Read};

use anyhow::{Result, bail};

use super::files::read_unpacked;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const XZ_MAGIC: &[u8] = b"\xfd7zXZ";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Xz,
    Zstd,
}

impl Compression {
    pub fn of_extension(extension: &str) -> Result<Compression> {
        match extension {
            "gz" => Ok(Compression::Gzip),
            "xz" => Ok(Compression::Xz),
            "zst" => Ok(Compression::Zstd),
            _ => bail!("compression with {extension} is not supported; gzip, xz and zstd are"),
        }
    }

    fn of_contents(bytes: &[u8]) -> Option<Compression> {
        if bytes.starts_with(GZIP_MAGIC) {
            Some(Compression::Gzip)
        } else if bytes.starts_with(XZ_MAGIC) {
            Some(Compression::Xz)
        } else if bytes.starts_with(ZSTD_MAGIC) {
            Some(Compression::Zstd)
        } else {
            None
        }
    }

    pub fn decoder<'a>(self, reader: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Compression::Gzip => Box::new(flate2::read::GzDecoder::new(reader)),
            Compression::Xz => Box::new(lzma_rust2::XzReader::new(BufReader::new(reader), false)),
            Compression::Zstd => Box::new(ruzstd::decoding::StreamingDecoder::new(reader)?),
        })
    }
}

/// Gives the bytes unpacked if they are compressed, and as they are if not.
pub fn decompress(bytes: Vec<u8>) -> Result<Vec<u8>> {
    match Compression::of_contents(&bytes) {
        Some(compression) => read_unpacked(compression.decoder(bytes.as_slice())?),
        None => Ok(bytes),
    }
}
