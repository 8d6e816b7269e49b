//! What a kernel hands back for replay.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::function::{Program, Referent};
use super::thunks::{ReturnThunk, Thunks};
use crate::bpf::prog_type::ProgType;
use crate::model::{Frame, Hops, Kind};
use crate::results::{ResultFile, Skipped};
use crate::util::files;
use crate::util::text::distinct;
use crate::workload;
use crate::workload::spec::{ChainSpec, ProgramIndex};

/// Which built-in chains are captured.
#[derive(Clone, Debug)]
pub struct Request {
    pub kinds: Vec<Kind>,
    /// The lengths in order, from the baseline.
    pub lengths: Vec<Hops>,
    pub prog_type: ProgType,
    pub frame: Frame,
}

impl Request {
    /// The default kinds at every length. This is what ships.
    pub fn usual() -> Request {
        let lengths = Hops::all().collect();
        Request { kinds: Kind::DEFAULT.to_vec(), lengths, prog_type: ProgType::Tc, frame: Frame::default() }
    }

    /// A request that holds this one, and that most others widen to as well, so that one capture serves them all.
    pub fn widened(self) -> Request {
        if self.kinds.iter().all(|kind| Kind::DEFAULT.contains(kind)) {
            Request { prog_type: self.prog_type, frame: self.frame, ..Request::usual() }
        } else {
            self
        }
    }

    pub fn spec(&self, kind: Kind) -> ChainSpec {
        workload::spec_of(kind, self.prog_type.into(), self.frame, &self.lengths)
    }
}

/// Where an indirect site looks, in bytes. The first two are within `struct bpf_array`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArrayLayout {
    pub max_entries: u16,
    pub slots: u16,
    /// Where `struct bpf_prog` has the address of its code.
    pub code_address: u16,
}

/// How a kernel lays its programs out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Packing {
    /// Side by side, in chunks of a cache line, as since Linux 5.18 (57631054fae6).
    Chunks,
    /// Each function in pages of its own.
    Pages,
}

/// The code of one kind. Its programs are those of the request's [`ChainSpec`], in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChainCode {
    pub kind: String,
    pub programs: Vec<Program>,
    /// The offset of a program's landing. It is 0 for a kind that takes no tail call.
    pub landing: usize,
    /// There is none if no site is indirect.
    pub layout: Option<ArrayLayout>,
    /// For each jump table, the program that uses it and the offsets of its targets.
    pub jump_tables: Vec<(ProgramIndex, Vec<usize>)>,
    pub packing: Packing,
    pub thunks: Thunks,
}

impl ChainCode {
    /// The kernel's names of the thunks that the code jumps to.
    pub fn thunk_names(&self) -> Vec<&str> {
        let references = self.programs.iter().flatten().flat_map(|function| &function.references);
        distinct(references.filter_map(|reference| match &reference.to {
            Referent::Thunk(name) => Some(name.as_str()),
            _ => None,
        }))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capture {
    /// The kernel, its proofs, the kinds that cannot be replayed, and from a guest the counts of instructions. It holds
    /// no time.
    pub origin: ResultFile,
    pub chains: Vec<ChainCode>,
}

impl Capture {
    pub fn parse(json: &[u8]) -> Result<Capture> {
        serde_json::from_slice(json).context("the captured code is damaged")
    }

    pub fn parse_gzipped(bytes: &[u8]) -> Result<Capture> {
        Capture::parse(&files::read_unpacked(flate2::read::GzDecoder::new(bytes))?)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a capture is plain data")
    }

    pub fn code_of(&self, kind: Kind) -> Option<&ChainCode> {
        self.chains.iter().find(|code| code.kind == kind.as_str())
    }

    pub fn skip_of(&self, kind: Kind) -> Option<&Skipped> {
        self.origin.skipped.iter().find(|skipped| skipped.kind == kind.as_str())
    }

    /// The thunks that any of its code has.
    pub fn thunks(&self) -> Thunks {
        Thunks {
            jump: self.chains.iter().find_map(|code| code.thunks.jump),
            returns: self.chains.iter().map(|code| code.thunks.returns).max().unwrap_or(ReturnThunk::None),
        }
    }
}
