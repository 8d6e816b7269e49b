//! The names that a chain's enums give to numbers.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use anyhow::Result;

use crate::object::elf;
use crate::object::join::ObjectFile;
use crate::util::text::did_you_mean;

/// DWARF is slow to read, so that waits until a name is asked for.
pub struct Enumerators<'a> {
    files: &'a [ObjectFile],
    /// A name has no value if two enums disagree on it.
    values: OnceCell<BTreeMap<String, Option<i128>>>,
}

impl<'a> Enumerators<'a> {
    pub fn of(files: &'a [ObjectFile]) -> Enumerators<'a> {
        Enumerators { files, values: OnceCell::new() }
    }

    pub fn all(&self) -> &BTreeMap<String, Option<i128>> {
        self.values.get_or_init(|| {
            let mut values = BTreeMap::new();
            for (name, value) in self.files.iter().flat_map(|file| elf::enumerators(&file.bytes).unwrap_or_default()) {
                let known: &mut Option<i128> = values.entry(name).or_insert(Some(value));
                // BTF and DWARF may give one 32-bit value different signs.
                *known = known.filter(|known| *known == value || *known as i32 as u32 == value as u32);
            }
            values
        })
    }

    /// `expected` says what else the text could have been.
    pub fn value(&self, name: &str, expected: &str) -> Result<i128> {
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        match self.all().get(name) {
            Some(Some(value)) => Ok(*value),
            Some(None) => anyhow::bail!("the objects give {name} different values; write the number"),
            None => {
                let hint = did_you_mean(name, self.all().keys().map(String::as_str).filter(|_| is_name));
                anyhow::bail!("{name:?} is not {expected}, or the name of an enumerator{hint}")
            }
        }
    }
}
