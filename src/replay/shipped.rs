//! The captures that are part of the binary. `scripts/capture-kernels` writes them.

use anyhow::Result;

use super::capture::Capture;
use super::thunks::JumpThunk;

/// One of Debian's kernels, booted with one command line.
pub struct Shipped {
    pub series: &'static str,
    pub jump: JumpThunk,
    gzipped: &'static [u8],
}

pub static SHIPPED: [Shipped; 4] = [
    Shipped { series: "6.1", jump: JumpThunk::Retpoline, gzipped: include_bytes!("shipped/6.1-retpoline.json.gz") },
    Shipped { series: "6.1", jump: JumpThunk::None, gzipped: include_bytes!("shipped/6.1-no-retpoline.json.gz") },
    Shipped { series: "7.3", jump: JumpThunk::Retpoline, gzipped: include_bytes!("shipped/7.3-retpoline.json.gz") },
    Shipped { series: "7.3", jump: JumpThunk::None, gzipped: include_bytes!("shipped/7.3-no-retpoline.json.gz") },
];

impl Shipped {
    /// It is of [`Request::usual`](super::capture::Request::usual).
    pub fn capture(&self) -> Result<Capture> {
        Capture::parse_gzipped(self.gzipped)
    }
}
