//! Which program an address of machine code belongs to. Programs can share a name and a tag, but not an address.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::kernel::program::Program;

struct Function<K> {
    end: u64,
    program: K,
}

/// The jited functions of some programs, by their start. `K` is whatever the caller tells programs apart by.
pub struct Symbols<K>(BTreeMap<u64, Function<K>>);

impl<K: Copy> Symbols<K> {
    pub fn new() -> Symbols<K> {
        Symbols(BTreeMap::new())
    }

    /// Adds a program's functions, and says whether it could: the kernel may not show their addresses.
    pub fn add(&mut self, program: &Program, key: K) -> Result<bool> {
        let Some(functions) = program.code()? else { return Ok(false) };
        if functions[0].address == 0 {
            return Ok(false);
        }
        for code in functions {
            self.0.insert(code.address, Function { end: code.range().end, program: key });
        }
        Ok(true)
    }

    /// The innermost program in a call chain: the one that was running, or that called the helper that was.
    pub fn innermost(&self, call_chain: &[u64]) -> Option<K> {
        for &address in call_chain {
            if let Some((_, function)) = self.0.range(..=address).next_back()
                && address < function.end
            {
                return Some(function.program);
            }
        }
        None
    }
}
