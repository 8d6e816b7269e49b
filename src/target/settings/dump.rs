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
        let mut byte = [0];
        let digits = text.strip_prefix("0x").unwrap_or("");
        hex::decode_to_slice(digits, &mut byte).map(|()| Byte(byte[0])).map_err(|_| "a byte is not in hex")
    }
}

#[derive(Deserialize)]
#[serde(from = "Vec<Byte>")]
struct Bytes(Vec<u8>);

impl From<Vec<Byte>> for Bytes {
    fn from(bytes: Vec<Byte>) -> Bytes {
        Bytes(bytes.into_iter().map(|byte| byte.0).collect())
    }
}

#[derive(Deserialize)]
struct Entry {
    key: Bytes,
    value: Option<Bytes>,
    /// A per-CPU map has these in place of one value.
    #[serde(default)]
    values: Vec<CpuValue>,
}

#[derive(Deserialize)]
struct CpuValue {
    value: Bytes,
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
    let mut values = Vec::new();
    for (entry, number) in entries.iter().zip(1..) {
        let check = |what: &str, Bytes(found): &Bytes, needed: u32| {
            let (found, remedy) = (found.len(), "is it of this map and this build?");
            ensure!(
                found == needed as usize,
                "its {what} have {found} bytes in entry {number}, and the object's map takes {needed}; {remedy}"
            );
            Ok(())
        };
        check("keys", &entry.key, shape.key_size)?;
        let count = usize::from(entry.value.is_some()) + entry.values.len();
        ensure!(count == copies, "entry {number} has {count} values, and the first has {copies}");
        values.clear();
        for value in entry.value.iter().chain(entry.values.iter().map(|of_cpu| &of_cpu.value)) {
            check("values", value, shape.value_size)?;
            values.extend(&value.0);
        }
        rows.push(&entry.key.0, &values);
    }
    Ok(rows)
}
