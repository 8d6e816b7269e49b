//! The names of the kernel's thunks.

use std::collections::BTreeMap;

use super::host;

/// The names at each address. It is empty if the kernel has no symbols, or hides their addresses.
pub fn thunks() -> BTreeMap<u64, Vec<String>> {
    let mut thunks = BTreeMap::<u64, Vec<String>>::new();
    for line in host::read("/proc/kallsyms").unwrap_or_default().lines().filter(|line| line.contains("thunk")) {
        if let [address, _kind, name, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            && let Ok(address @ 1..) = u64::from_str_radix(address, 16)
        {
            thunks.entry(address).or_default().push(name.to_owned());
        }
    }
    thunks
}
