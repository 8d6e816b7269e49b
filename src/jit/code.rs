//! Jited code, and the sites in it.

use std::ops::Range;

use crate::model::{Ending, Form};

/// One function as the JIT wrote it.
#[derive(Clone, Debug)]
pub struct Code {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Code {
    /// The address of code whose place the kernel does not tell.
    pub const NO_ADDRESS: u64 = 0;

    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.bytes.len() as u64
    }
}

#[cfg(test)]
impl Code {
    /// An address in the area where x86-64 kernels put jited code.
    pub(super) const TEST_ADDRESS: u64 = 0xffff_ffff_c000_1000;

    pub(super) fn from_hex(hex: &str) -> Code {
        let bytes = hex.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();
        Code { address: Code::TEST_ADDRESS, bytes }
    }
}

/// A tail call in jited code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub form: Form,
    /// Where a direct site jumps; none while its slot is empty.
    pub target: Option<u64>,
    /// How an indirect site jumps.
    pub ending: Option<Ending>,
}

/// A site, and where it lies.
#[derive(Clone, Debug)]
pub struct PlacedSite {
    pub site: Site,
    /// From its first test to its jump.
    pub code: Range<u64>,
}

impl Site {
    pub(super) fn direct(target: Option<u64>) -> Site {
        Site { form: Form::Direct, target, ending: None }
    }

    pub(super) fn indirect(ending: Ending) -> Site {
        Site { form: Form::Indirect, target: None, ending: Some(ending) }
    }
}
