//! The loop round replayed code, and all else that depends on the host being x86-64.

/// Whether this machine can run x86-64 code.
pub const AVAILABLE: bool = cfg!(target_arch = "x86_64");

/// Calls the code at `entry` `runs` times, which is at least once, and gives what the last call returned.
///
/// Between runs it has 48 no-ops and 6 taken jumps, which stand for the bookkeeping in the kernel's test-run loop. With
/// none, one run would overlap the next more than it does there, and a cheap hop would read up to 10% low.
///
/// The loop keeps nothing in a register or on the code's stack, so code that breaks the calling convention cannot make
/// it miscount.
///
/// # Safety
///
/// The code may do anything, so only a confined child may call this. `stack_top` must be the end of a stack.
#[cfg(target_arch = "x86_64")]
pub unsafe fn repeat(entry: u64, context: u64, stack_top: u64, runs: u64) -> u32 {
    /// The entry, the context, the runs that are left, and this function's own stack pointer.
    static mut STATE: [u64; 4] = [0; 4];
    let returned: u32;
    // SAFETY: the child has one thread. Every register is saved or declared to be overwritten.
    unsafe {
        STATE = [entry, context, runs, 0];
        std::arch::asm!(
            "push rbx",
            "push rbp",
            "mov [rip + {state} + 24], rsp",
            "mov rsp, rcx",
            ".p2align 6",
            "2:",
            "mov rdi, [rip + {state} + 8]",
            "call [rip + {state}]",
            ".rept 6",
            ".rept 8",
            "nop",
            ".endr",
            "jmp 3f",
            ".p2align 4",
            "3:",
            ".endr",
            "sub qword ptr [rip + {state} + 16], 1",
            "jnz 2b",
            "cld",
            "mov rsp, [rip + {state} + 24]",
            "pop rbp",
            "pop rbx",
            state = sym STATE,
            in("rcx") stack_top,
            lateout("eax") returned,
            lateout("r12") _,
            lateout("r13") _,
            lateout("r14") _,
            lateout("r15") _,
            clobber_abi("C"),
        );
    }
    returned
}

#[cfg(target_arch = "x86_64")]
pub fn instruction_pointer(context: &libc::ucontext_t) -> u64 {
    context.uc_mcontext.gregs[libc::REG_RIP as usize] as u64
}

#[cfg(not(target_arch = "x86_64"))]
pub unsafe fn repeat(_entry: u64, _context: u64, _stack_top: u64, _runs: u64) -> u32 {
    unreachable!("no child starts where replay is not available")
}

#[cfg(not(target_arch = "x86_64"))]
pub fn instruction_pointer(_context: &libc::ucontext_t) -> u64 {
    unreachable!("no child starts where replay is not available")
}
