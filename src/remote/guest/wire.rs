//! What host and guest tell each other. Orders travel in the initramfs, and replies over the serial console.

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::model::{Clock, Ending};
use crate::util::compression::decompress;
use crate::util::files;

/// The kernel passes this from its command line to init's environment. A container's first process lacks it.
pub const INIT_VARIABLE: &str = "TAILCOST_INIT";

pub const INIT_PATH: &str = "/init";
pub const ORDERS_PATH: &str = "/orders.json";
pub const HELPER_FOLDER: &str = "/bin";
/// The commands run in this folder, which has their files.
pub const WORK_FOLDER: &str = "/work";

/// Init prints this line first, which tells a slow command from a kernel that hangs.
pub const STARTED: &str = "tailcost-started";
/// Each line of the replies starts with this, which tells it from the kernel's messages.
const LINE: &str = "tailcost-reply ";
/// This line follows the replies.
pub const END: &str = "tailcost-end";
/// This many bytes make 512 characters of base64, with no padding.
const BYTES_PER_LINE: usize = 384;

#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub clock: Clock,
    /// The paths of the kernel modules, in the order to load them.
    pub modules: Vec<String>,
    /// The arguments of each run of tailcost.
    pub commands: Vec<Vec<String>>,
}

/// How one command ended.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    /// The exit status. It is none if a signal ended the command.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// How the guest's JIT ends an indirect site, if that could be told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
}

impl Reply {
    /// This is tailcost's exit status for an error.
    const ERROR: i32 = 2;
    /// These statuses come with a result: done, and the verdicts of a regression and of an inconclusive comparison.
    const WITH_RESULT: [i32; 3] = [0, 1, 3];

    pub fn of_error(error: &anyhow::Error) -> Reply {
        Reply { status: Some(Reply::ERROR), stdout: String::new(), stderr: format!("{error:#}"), ending: None }
    }

    pub fn has_result(&self) -> bool {
        // A chain of which no honest figure can be had is inconclusive too, and prints only the reason.
        self.status.is_some_and(|status| Reply::WITH_RESULT.contains(&status)) && !self.stdout.is_empty()
    }
}

/// An emulated serial port is slow, so replies are compressed. gzip's checksum also shows any damage.
pub fn encode(replies: &[Reply]) -> Result<String> {
    let mut lines = String::new();
    for chunk in files::gzipped(&serde_json::to_vec(replies)?).chunks(BYTES_PER_LINE) {
        lines += &format!("{LINE}{}\n", BASE64_STANDARD.encode(chunk));
    }
    Ok(format!("\n{lines}{END}\n"))
}

pub fn decode(console: &str) -> Result<Vec<Reply>> {
    read_replies(console).context("the guest's reply was damaged on the serial line")
}

fn read_replies(console: &str) -> Result<Vec<Reply>> {
    let mut compressed = Vec::new();
    for line in console.lines() {
        if let Some(text) = line.trim().strip_prefix(LINE) {
            compressed.extend(BASE64_STANDARD.decode(text)?);
        }
    }
    Ok(serde_json::from_slice(&decompress(compressed)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_survives_console_noise_and_a_lost_line_is_noticed() {
        let stdout: String = (0..3000).map(|n| format!("{} ", n * 7919 % 1009)).collect();
        let replies = [Reply { status: Some(0), stdout, stderr: String::new(), ending: None }];
        let console = encode(&replies).unwrap().replace('\n', "\r\n[ 1.0] a kernel message\r\n");
        assert_eq!(decode(&console).unwrap(), replies);
        assert!(decode(&console.replacen(LINE, "", 1)).is_err());
    }
}
