//! What `chain` is asked to measure. This is part of the library's public surface.

use std::time::Duration;

use crate::bpf::prog_type::ProgType;
use crate::measure::sampling::{DEFAULT_PRECISION, Sampling};
use crate::model::{CpuId, Frame, Hops, Kind, Percent};
use crate::replay::capture::Request;
use crate::util::text::distinct;

/// What to measure, and for how long. Start from [`Options::default`], which is what `tailcost chain` runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The kinds to measure. Those that the kernel refuses are listed as skipped.
    pub kinds: Vec<Kind>,
    /// The lengths to measure. The baseline of no hops is always added.
    pub hops: Vec<Hops>,
    /// The type of the programs.
    pub prog_type: ProgType,
    /// The bytes of stack that each program uses, up to 512.
    pub stack_bytes: u32,
    /// The callee-saved registers that each program keeps live, up to 4.
    pub saved_regs: u32,
    /// The ALU instructions that each program runs, up to 4,000.
    pub work: u32,
    /// The CPU to run on. The default is the last one allowed, and on a hybrid CPU the last performance core.
    pub cpu: Option<u32>,
    /// The seed for the order of batches. The default is random.
    pub seed: Option<u64>,
    /// Sampling ends once every `per_hop` has this half-width in cycles, in percent of its value.
    pub precision_percent: f64,
    /// Sampling also ends once this time is up, any wait for a quiet core included. The default grows with the number of
    /// kinds, and allows up to 12 s more for waiting.
    pub max_time: Option<Duration>,
    pub(crate) protocol: Option<FixedProtocol>,
}

/// `--repeat` and `--rounds`: that many fresh loads, each with one batch of `repeat` runs at each length.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FixedProtocol {
    pub repeat: u32,
    pub rounds: usize,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            kinds: Kind::DEFAULT.to_vec(),
            hops: Hops::all().collect(),
            prog_type: ProgType::Tc,
            stack_bytes: 0,
            saved_regs: 0,
            work: 0,
            cpu: None,
            seed: None,
            precision_percent: DEFAULT_PRECISION.0,
            max_time: None,
            protocol: None,
        }
    }
}

impl Options {
    /// The default options, with this shape of program and this sampling.
    pub(crate) fn of(frame: Frame, sampling: &Sampling) -> Options {
        Options {
            stack_bytes: frame.stack_bytes,
            saved_regs: frame.saved_regs,
            work: frame.work,
            cpu: sampling.cpu.map(|cpu| cpu.0),
            seed: sampling.seed,
            precision_percent: sampling.precision.0,
            max_time: sampling.max_time,
            ..Options::default()
        }
    }

    /// The chains that must be captured for these options to be replayed.
    pub(crate) fn request(&self) -> Request {
        let (kinds, lengths) = (distinct(self.kinds.iter().copied()), Hops::with_baseline(&self.hops));
        Request { kinds, lengths, prog_type: self.prog_type, frame: self.frame() }
    }

    pub(crate) fn sampling(&self) -> Sampling {
        let Options { cpu, seed, precision_percent, max_time, .. } = *self;
        Sampling { cpu: cpu.map(CpuId), seed, precision: Percent(precision_percent), max_time }
    }

    pub(super) fn frame(&self) -> Frame {
        Frame { stack_bytes: self.stack_bytes, saved_regs: self.saved_regs, work: self.work }
    }
}
