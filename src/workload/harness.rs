//! The code that `spread`, `syscall` and `net` put round a chain.

use super::chain::{HARNESS, Harness};
use super::known_field::KnownField;
use super::spec::{MapSpec, ProgramSpec};
use crate::bpf::asm::{Asm, Forward, MapIndex};
use crate::bpf::insn::{Alu, Cond, FP, Helper, R0, R1, R2, R3, R4, R6, R7, Width};
use crate::bpf::prog_type::BpfProgType;
use crate::model::MapId;

/// Writes the time at which each run starts into a ring. The gap between two is a run plus the instrument.
pub struct Timestamps;

impl Timestamps {
    pub const RING: usize = 4096;

    /// The gaps between the first `count` timestamps in the ring's value.
    pub fn gaps(ring: &[u8], count: usize) -> Vec<u32> {
        let times: Vec<u32> =
            ring[8..].as_chunks().0.iter().take(count).map(|time| u32::from_ne_bytes(*time)).collect();
        times.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect()
    }
}

impl Harness for Timestamps {
    fn map(&self) -> MapSpec {
        MapSpec::Value { bytes: 8 + 4 * Timestamps::RING as u32 }
    }

    fn opening(&self, asm: &mut Asm) {
        asm.mov(R6, R1).call(Helper::Ktime).map_value(R2, HARNESS).load(Width::Double, R3, R2, 0).accumulate(R2, 0, 1);
        asm.alu(Alu::And, R3, Timestamps::RING as i32 - 1).alu(Alu::Lsh, R3, 2).alu(Alu::Add, R2, R3);
        asm.store(Width::Word, R2, 8, R0).mov(R1, R6);
    }
}

/// This process, as the kernel's helpers name it.
#[derive(Clone, Copy)]
pub struct Process {
    pub id: u32,
    /// The device and inode of its PID namespace, unless that is the first one.
    pub namespace: Option<(u64, u64)>,
}

/// Lets through only one process's `getpgid`, and counts by path the runs that start and those that end.
pub struct SyscallCounter {
    pub process: Process,
    pub prog_type: BpfProgType,
    pub alternates: bool,
}

impl SyscallCounter {
    /// The places of the counters, two of each.
    pub const ENTERED: usize = 0;
    pub const ENDED: usize = 2;
    const PATH: i16 = 32;
}

/// Returns 0 where the `exits` lead, and carries on otherwise.
fn leave_at(asm: &mut Asm, exits: Vec<Forward>) {
    let stay = asm.jump();
    exits.into_iter().for_each(|exit| _ = asm.land(exit));
    asm.ret(0).land(stay);
}

impl Harness for SyscallCounter {
    fn map(&self) -> MapSpec {
        MapSpec::PerCpuValue { bytes: 40 }
    }

    /// The path alternates by a flag of our own. An argument of the call would change the call's own cost.
    fn opening(&self, asm: &mut Asm) {
        let number = KnownField::of(self.prog_type);
        let mut exits =
            vec![asm.mov(R6, R1).load(number.width, R2, R1, number.offset).jump_if(Cond::Ne, R2, number.value)];
        if let Some((device, inode)) = self.process.namespace {
            asm.mov64(R1, device)
                .mov64(R2, inode)
                .mov(R3, FP)
                .alu(Alu::Add, R3, -16)
                .mov(R4, 8)
                .call(Helper::NamespacePidTgid);
            exits.push(asm.jump_if(Cond::Ne, R0, 0));
            asm.load(Width::Word, R0, FP, -12);
        } else {
            asm.call(Helper::PidTgid).alu(Alu::Rsh, R0, 32);
        }
        exits.extend([asm.jump_if(Cond::Ne, R0, self.process.id as i32), asm.lookup_first(HARNESS)]);
        leave_at(asm, exits);
        asm.load(Width::Double, R2, R0, Self::PATH).alu(Alu::Xor, R2, i32::from(self.alternates)).alu(Alu::And, R2, 1);
        asm.store(Width::Double, R0, Self::PATH, R2).mov(R3, R2).alu(Alu::Lsh, R3, 3).alu(Alu::Add, R0, R3);
        asm.accumulate(R0, 8 * Self::ENTERED as i16, 1).mov(R0, R2).mov(R1, R6);
    }

    fn picks_path(&self) -> bool {
        self.alternates
    }

    fn ending(&self, asm: &mut Asm) {
        let none = asm.lookup_first(HARNESS);
        asm.load(Width::Double, R2, R0, Self::PATH).alu(Alu::And, R2, 1).alu(Alu::Lsh, R2, 3).alu(Alu::Add, R0, R2);
        asm.accumulate(R0, 8 * Self::ENDED as i16, 1).land(none);
    }

    /// Anything else would make perf record the event.
    fn verdict(&self) -> Option<u32> {
        Some(0)
    }
}

/// Counts the packets that enter a chain and those that reach its end, and times them if `clocked`.
pub struct PacketCounter {
    /// A map of [`PacketCounter::MAP`]'s shape, which all loads share with the timers.
    pub counters: MapId,
    pub clocked: bool,
    pub verdict: u32,
}

impl PacketCounter {
    pub const MAP: MapSpec = MapSpec::PerCpuValue { bytes: 48 };
    pub const ENTERED: usize = 0;
    pub const ENDED: usize = 1;
    /// The packets that were timed, and their total time.
    pub const TIMED: usize = 2;
    pub const TIME: usize = 3;
    const STARTED_AT: i16 = 32;
    const ENTERED_BEFORE: i16 = 40;

    /// With the counters' address in r0.
    fn start_clock(asm: &mut Asm) {
        asm.mov(R7, R0).call(Helper::Ktime).store(Width::Double, R7, Self::STARTED_AT, R0);
    }

    /// With the counters' address in r0 and the time in r6.
    fn stop_clock(asm: &mut Asm) {
        asm.load(Width::Double, R2, R0, Self::STARTED_AT).alu(Alu::Sub, R6, R2);
        asm.accumulate(R0, 8 * Self::TIME as i16, R6).accumulate(R0, 8 * Self::TIMED as i16, 1);
    }

    /// Two programs to run before and after something, which time it if a packet of ours entered the chain in
    /// between. The counters are their only map.
    pub fn timer_pair() -> [ProgramSpec; 2] {
        let (mut before, mut after) = (Asm::default(), Asm::default());
        let none = before.lookup_first(MapIndex(0));
        Self::start_clock(before.load(Width::Double, R2, R0, 8 * Self::ENTERED as i16).store(
            Width::Double,
            R0,
            Self::ENTERED_BEFORE,
            R2,
        ));
        before.land(none).ret(0);

        let none = after.call(Helper::Ktime).mov(R6, R0).lookup_first(MapIndex(0));
        after.load(Width::Double, R2, R0, 8 * Self::ENTERED as i16).load(Width::Double, R3, R0, Self::ENTERED_BEFORE);
        let not_ours = after.jump_if(Cond::Eq, R2, R3);
        Self::stop_clock(&mut after);
        after.land(none).land(not_ours).ret(0);
        [("before", before), ("after", after)].map(|(name, asm)| ProgramSpec::new(name, asm, Vec::new()))
    }
}

impl Harness for PacketCounter {
    fn map(&self) -> MapSpec {
        MapSpec::Shared(self.counters)
    }

    fn opening(&self, asm: &mut Asm) {
        let none = asm.mov(R6, R1).lookup_first(HARNESS);
        asm.accumulate(R0, 8 * Self::ENTERED as i16, 1);
        if self.clocked {
            Self::start_clock(asm);
        }
        asm.land(none).mov(R1, R6);
    }

    fn ending(&self, asm: &mut Asm) {
        if self.clocked {
            asm.call(Helper::Ktime).mov(R6, R0);
        }
        let none = asm.lookup_first(HARNESS);
        asm.accumulate(R0, 8 * Self::ENDED as i16, 1);
        if self.clocked {
            Self::stop_clock(asm);
        }
        asm.land(none);
    }

    fn verdict(&self) -> Option<u32> {
        Some(self.verdict)
    }
}
