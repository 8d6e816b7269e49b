//! A fixed loop in user space, whose time shows the speed of the CPU itself.

use std::time::Instant;

/// Names the loop, so that readings of different loops are never compared.
pub const NAME: &str = "jumps-1";

/// Each pass takes 128 jumps. This many take some tens of microseconds, about as long as a batch. Changing the loop in
/// any way takes a new [`NAME`].
const PASSES: usize = 300;

/// Times a fixed run of taken jumps, in ns. It owes nothing to the kernel or its JIT, and like a chain of tail
/// calls it slows with the clock frequency and with any activity on a sibling thread. A loop of ALU operations
/// would not do: on Zen 3 it slows by 3% where a direct hop slows by 35%.
#[inline(never)]
pub fn time() -> f64 {
    macro_rules! jumps {
        ($jump:literal) => {
            // SAFETY: each jump goes to the next, and no register, flag or memory changes.
            unsafe {
                std::arch::asm!(
                    ".balign 64",
                    ".rept 128",
                    concat!($jump, " 2f"),
                    ".balign 32",
                    "2:",
                    ".endr",
                    options(nomem, nostack, preserves_flags)
                )
            }
        };
    }
    let started = Instant::now();
    for _ in 0..PASSES {
        #[cfg(target_arch = "x86_64")]
        jumps!("jmp");
        #[cfg(any(target_arch = "riscv64", target_arch = "s390x"))]
        jumps!("j");
        #[cfg(not(any(target_arch = "x86_64", target_arch = "riscv64", target_arch = "s390x")))]
        jumps!("b");
    }
    started.elapsed().as_nanos() as f64
}
