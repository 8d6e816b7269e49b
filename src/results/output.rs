//! What a user's chain made of its packets, in a form that two results can be held against each other by.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::evidence::PathTaken;
use super::stacks::Stacks;

/// Headers lie in a packet's first bytes, so those get small blocks.
const HEADER_BYTES: usize = 128;
const HEADER_BLOCK_BYTES: usize = 16;
/// No output packet is longer than this.
const LONGEST_OUTPUT: usize = 1 << 17;

/// One value that a chain returned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct ReturnCount {
    pub returned: u32,
    pub verdict: String,
    /// It is 0 for a value that came only with another clock or other random numbers.
    pub runs: u64,
}

/// The verdicts and the output packets for one packet, or for several that follow one another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Output {
    /// The input packets, by their places among the different ones.
    pub packets: Range<usize>,
    pub runs: u64,
    /// The commonest return values. If their runs add up to fewer than `runs`, there were more.
    pub verdicts: Vec<ReturnCount>,
    /// A digest of each packet's return value. It is none if one of them differs from run to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict_digest: Option<String>,
    /// The bytes of the output that differ from run to run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub varying_bytes: Vec<Range<usize>>,
    /// A digest of the other bytes for each of [`Output::blocks`], up to the end of the longest output.
    pub block_digests: Vec<String>,
}

impl Output {
    /// The stretches of a packet that get a digest each. Saved results are compared by them, so they never change.
    ///
    /// Digests compare only if they leave out the same bytes. With one for each block, a byte that varies in only one
    /// result hides its own block and no other.
    pub fn blocks() -> Vec<Range<usize>> {
        let mut blocks = Vec::new();
        let mut start = 0;
        while start < LONGEST_OUTPUT {
            let end = if start < HEADER_BYTES { start + HEADER_BLOCK_BYTES } else { 2 * start };
            blocks.push(start..end);
            start = end;
        }
        blocks
    }

    /// The bytes within `block` that differ from run to run.
    pub fn varying_in(&self, block: &Range<usize>) -> Vec<Range<usize>> {
        let clipped = self.varying_bytes.iter().map(|bytes| bytes.start.max(block.start)..bytes.end.min(block.end));
        clipped.filter(|bytes| !bytes.is_empty()).collect()
    }

    /// Whether two lists have a record for the same packets at each place.
    pub fn are_for_same_packets(first: &[Output], second: &[Output]) -> bool {
        first.iter().map(|output| &output.packets).eq(second.iter().map(|output| &output.packets))
    }

    pub fn count_of(&self, returned: u32) -> Option<&ReturnCount> {
        self.verdicts.iter().find(|count| count.returned == returned)
    }
}

/// The build that `profile --vs` names, and the terms on which it is judged. Its figures are measurements.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct OtherBuild {
    /// `--threshold`, if it was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_changed_verdict: bool,
    pub paths: Vec<PathTaken>,
    /// Whether one packet takes several of them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub path_varies: bool,
    pub outputs: Vec<Output>,
    /// Whether its set-up file gave it other packets than the first build had.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_other_packets: bool,
    /// The files that tell the first build and this one apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<[String; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stacks: Option<Stacks>,
}

impl OtherBuild {
    /// What to call the first build and this one.
    pub fn names(&self) -> [&str; 2] {
        self.files.as_ref().map_or(["the first build", "the other build"], |files| files.each_ref().map(String::as_str))
    }
}
