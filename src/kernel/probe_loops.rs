//! The loops that probe a core. They are in assembly, so that no compiler or optimisation level changes them.

use std::time::Instant;

/// Whether this architecture has the loops. Elsewhere they do nothing.
pub const AVAILABLE: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Some multipliers finish early on small operands. This one is odd, so that no product becomes zero.
const OPERAND: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeLoop {
    /// Multiplications that each need the last one's product. Their pace is the clock's, whatever a sibling does.
    Multiplies,
    /// Dependent operations of one cycle each. An add alternates with an xor, since some cores fold a run of adds.
    OneCycleSteps,
    /// Taken jumps, as fast as the branch predictor goes. A sibling takes turns with it.
    Jumps,
    /// No-ops, as fast as the core issues instructions. A sibling takes turns with that too.
    Nops,
}

/// Runs `$passes` passes of a loop, which must be at least one.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! repeat {
    ($passes:expr, x86_64: $x86_64:literal, arm64: $arm64:literal) => {
        // SAFETY: the loop touches no memory, and changes only the flags and the registers that it is given.
        unsafe {
            std::arch::asm!(
                ".balign 64",
                "3: /* {value} {operand} */",
                #[cfg(target_arch = "x86_64")]
                concat!($x86_64, "\ndec {passes}\njnz 3b"),
                #[cfg(target_arch = "aarch64")]
                concat!($arm64, "\nsubs {passes}, {passes}, #1\nb.ne 3b"),
                passes = inout(reg) $passes => _,
                value = inout(reg) OPERAND => _,
                operand = in(reg) OPERAND,
                options(nomem, nostack)
            )
        }
    };
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
macro_rules! repeat {
    ($passes:expr, x86_64: $x86_64:literal, arm64: $arm64:literal) => {{
        let _ = ($passes, OPERAND);
    }};
}

impl ProbeLoop {
    /// Levels of different loops are never compared, so changing a loop in any way takes a new name.
    pub fn name(self) -> &'static str {
        match self {
            ProbeLoop::Multiplies => "multiplies-1",
            ProbeLoop::OneCycleSteps => "steps-1",
            ProbeLoop::Jumps => "jumps-2",
            ProbeLoop::Nops => "nops-1",
        }
    }

    /// The instructions of a pass that set its pace. The loop's own branch is among the jumps and the no-ops.
    pub fn steps(self) -> f64 {
        match self {
            ProbeLoop::Multiplies | ProbeLoop::OneCycleSteps | ProbeLoop::Jumps => 32.0,
            ProbeLoop::Nops => 240.0,
        }
    }

    /// Gives the ns from one reading of the time to the next, with that many passes between them.
    #[inline(never)]
    pub fn time(self, passes: u64) -> f64 {
        let passes = passes.max(1);
        let started = Instant::now();
        match self {
            ProbeLoop::Multiplies => repeat!(
                passes,
                x86_64: ".rept 32\nimul {value}, {operand}\n.endr",
                arm64: ".rept 32\nmul {value}, {value}, {operand}\n.endr"
            ),
            ProbeLoop::OneCycleSteps => repeat!(
                passes,
                x86_64: ".rept 16\nadd {value}, {operand}\nxor {value}, {operand}\n.endr",
                arm64: ".rept 16\nadd {value}, {value}, {operand}\neor {value}, {value}, {operand}\n.endr"
            ),
            ProbeLoop::Jumps => repeat!(
                passes,
                x86_64: ".rept 31\njmp 2f\n.balign 32\n2:\n.endr",
                arm64: ".rept 31\nb 2f\n.balign 32\n2:\n.endr"
            ),
            ProbeLoop::Nops => repeat!(passes, x86_64: ".rept 239\nnop\n.endr", arm64: ".rept 239\nnop\n.endr"),
        }
        started.elapsed().as_nanos() as f64
    }
}
