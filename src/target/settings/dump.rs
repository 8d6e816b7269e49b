//! Reading the output of `bpftool -j map dump`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use crate::bpf::map::MapShape;
use crate::bpf::rows::Rows;
use crate::util::files;

/// bpftool writes each byte as `"0x2a"`.
#[derive(Deserialize)]
#[serde(try_from = "&str")]
struct Byte(u8);

impl TryFrom<&str> for Byte {
    type Error = &'static str;

    fn try_from(text: &str) -> Result<Byte, &'static str> {
        text.strip_prefix("0x").and_then(|hex| u8::from_str_radix(hex, 16).ok()).map(Byte).ok_or("a byte is not in hex")
    }
}

#[derive(Deserialize)]
struct Entry {
    key: Vec<Byte>,
    value: Option<Vec<Byte>>,
    /// A per-CPU map has these in place of one value.
    #[serde(default)]
    values: Vec<CpuValue>,
}

#[derive(Deserialize)]
struct CpuValue {
    value: Vec<Byte>,
}

pub fn read(path: &Path, shape: MapShape) -> Result<Rows> {
    parse(&files::read_text(path)?, shape).with_context(|| format!("cannot read {}", path.display()))
}

pub fn parse(text: &str, shape: MapShape) -> Result<Rows> {
    let entries: Vec<Entry> = serde_json::from_str(text).map_err(|error| {
        let cause = if error.is_eof() { "it is cut off" } else { "it is not the JSON dump of one map" };
        anyhow!("{cause} ({error}); write it with `bpftool -j map dump id N`, and mind the -j")
    })?;
    let copies = entries.first().map_or(1, |first| first.values.len().max(1));
    ensure!(copies == 1 || shape.is_per_cpu(), "it has a value for each CPU, and the object's map has only one");
    let mut rows = Rows::new(shape, copies);
    let bytes = |bytes: &[Byte]| bytes.iter().map(|byte| byte.0).collect::<Vec<u8>>();
    for (entry, number) in entries.iter().zip(1..) {
        let values: Vec<&Vec<Byte>> =
            entry.value.iter().chain(entry.values.iter().map(|of_cpu| &of_cpu.value)).collect();
        ensure!(values.len() == copies, "entry {number} has {} values, and the first has {copies}", values.len());
        for (what, found, needed) in [("keys", &entry.key, shape.key_size)]
            .into_iter()
            .chain(values.iter().map(|value| ("values", *value, shape.value_size)))
        {
            ensure!(
                found.len() == needed as usize,
                "its {what} have {} bytes in entry {number}, and the object's map takes {needed}; is it of this map and this build?",
                found.len()
            );
        }
        rows.push(&bytes(&entry.key), &values.into_iter().flat_map(|value| bytes(value)).collect::<Vec<u8>>());
    }
    Ok(rows)
}
