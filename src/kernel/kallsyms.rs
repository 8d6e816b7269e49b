//! The names of the kernel's functions.

use std::collections::BTreeMap;
use std::ops::Range;

use super::host;

/// It is empty if the kernel has no symbols, or hides their addresses.
pub struct KernelSymbols {
    text: String,
    /// Each address in order, with the place of its name in the text.
    symbols: Vec<(u64, Range<usize>)>,
}

impl KernelSymbols {
    pub fn read() -> KernelSymbols {
        KernelSymbols::parse(host::read("/proc/kallsyms").unwrap_or_default())
    }

    pub fn parse(text: String) -> KernelSymbols {
        let mut symbols = Vec::new();
        for line in text.lines() {
            let mut words = line.split_ascii_whitespace();
            if let (Some(address), Some("t" | "T" | "w" | "W"), Some(name)) = (words.next(), words.next(), words.next())
                && let Ok(address @ 1..) = u64::from_str_radix(address, 16)
            {
                let start = name.as_ptr().addr() - text.as_ptr().addr();
                symbols.push((address, start..start + name.len()));
            }
        }
        symbols.sort_by_key(|(address, _)| *address);
        KernelSymbols { text, symbols }
    }

    fn iter(&self) -> impl Iterator<Item = (u64, &str)> {
        self.symbols.iter().map(|(address, name)| (*address, &self.text[name.clone()]))
    }

    /// The function that holds an address.
    pub fn name_at(&self, address: u64) -> Option<&str> {
        let place = self.symbols.partition_point(|(start, _)| *start <= address).checked_sub(1)?;
        Some(&self.text[self.symbols[place].1.clone()])
    }

    /// The code of the functions whose names are wanted. Each ends where the next one starts.
    pub fn code_of(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Range<u64>> {
        let next = |start| self.symbols.get(self.symbols.partition_point(|(address, _)| *address <= start));
        self.iter().filter(|(_, name)| is_wanted(name)).filter_map(|(start, _)| Some(start..next(start)?.0)).collect()
    }
}

/// The names of the thunks at each address.
pub fn thunks() -> BTreeMap<u64, Vec<String>> {
    let mut thunks = BTreeMap::<u64, Vec<String>>::new();
    for (address, name) in KernelSymbols::read().iter().filter(|(_, name)| name.contains("thunk")) {
        thunks.entry(address).or_default().push(name.to_owned());
    }
    thunks
}
