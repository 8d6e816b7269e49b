//! What host and guest tell each other. Orders travel in the initramfs, and replies over the serial console.

use std::io::Write;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::model::Clock;
use crate::remote::kernels::archive;

pub const ORDERS_PATH: &str = "orders.json";
pub const WORK_FOLDER: &str = "work";
const LINE: &str = "tailcost-reply ";
pub const STARTED: &str = "tailcost-started";
pub const END: &str = "tailcost-end";

#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub clock: Clock,
    /// Paths, in the order to load them.
    pub modules: Vec<String>,
    pub commands: Vec<Vec<String>>,
}

/// How one command ended.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    /// None if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// An emulated serial port is slow, so replies are compressed. gzip's checksum also shows any damage.
pub fn encode(replies: &[Reply]) -> Result<String> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&serde_json::to_vec(replies)?)?;
    let lines: String =
        gzip.finish()?.chunks(384).map(|chunk| format!("{LINE}{}\n", BASE64_STANDARD.encode(chunk))).collect();
    Ok(format!("\n{lines}{END}\n"))
}

pub fn decode(console: &str) -> Result<Vec<Reply>> {
    let chunks =
        console.lines().filter_map(|line| line.trim().strip_prefix(LINE)).map(|text| BASE64_STANDARD.decode(text));
    let read = || {
        Result::<_>::Ok(serde_json::from_slice(&archive::decompress(chunks.collect::<Result<Vec<_>, _>>()?.concat())?)?)
    };
    read().context("the guest's reply was damaged on the serial line")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_survives_console_noise_and_a_lost_line_is_noticed() {
        let stdout: String = (0..3000).map(|n| format!("{} ", n * 7919 % 1009)).collect();
        let replies = [Reply { status: Some(0), stdout, stderr: String::new() }];
        let console = encode(&replies).unwrap().replace('\n', "\r\n[ 1.0] a kernel message\r\n");
        assert_eq!(decode(&console).unwrap(), replies);
        assert!(decode(&console.replacen(LINE, "", 1)).is_err());
    }
}
