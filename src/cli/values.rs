//! The library's enums as the values of flags: their names and help, for clap.
//!
//! `Kind` and `ProgType` are public, so that they implement `ValueEnum` is part of the library's interface.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::chain::ChainClock;
use crate::bpf::prog_type::ProgType;
use crate::measure::driver::packet_timer::TimerKind;
use crate::measure::driver::sys_enter::Attach;
use crate::measure::driver::traffic::Protocol;
use crate::model::{Arch, Dimension, Kind};
use crate::output::{compare, export};
use crate::remote::cmdline::Mitigations;
use crate::remote::guest::options::ClockChoice;

/// Implements `ValueEnum` from a list of the variants, each with its line of help if it has one. The list becomes a
/// `match`, so a new variant does not compile until it is here.
macro_rules! value_enum {
    ($type:ty, named by $name:path, { $($variant:ident $(=> $help:literal)?,)+ }) => {
        impl ValueEnum for $type {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),+]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                let name: &'static str = $name(*self);
                Some(match self {
                    $(Self::$variant => PossibleValue::new(name)$(.help($help))?),+
                })
            }
        }
    };
}

value_enum!(Kind, named by Kind::as_str, {
    Direct => "A tail call with a constant index",
    Indirect => "A tail call whose index is known only at run time",
    IndirectRandom => "The same, with a target that changes unpredictably",
    Subprog => "A tail call made inside a bpf2bpf function",
    Mixed => "Runs alternate between direct and subprog",
    Inline => "No call: the next program's code follows",
    Call => "A call to a static bpf2bpf function",
    Global => "A call to a global function",
    Freplace => "A call to a global function that an extension program replaces",
    Loop => "One round of the bpf_loop helper",
    Gotox => "A jump through a jump table",
    Miss => "A tail call into an empty slot",
});

value_enum!(ProgType, named by ProgType::as_str, {
    Tc => "A traffic-control classifier",
    Xdp => "An XDP program",
    Socket => "A socket filter",
});

value_enum!(Attach, named by Into::into, {
    Tracepoint => "raw_syscalls/sys_enter, through perf",
    RawTracepoint => "sys_enter, with no perf event and no tracefs",
});

value_enum!(Protocol, named by Into::into, {
    Udp,
    Tcp,
});

value_enum!(TimerKind, named by Into::into, {
    Clock => "Timestamps in the first and the last program of a built-in chain",
    Fexit => "fentry and fexit on our own entry program",
    Kprobe => "A kprobe and a kretprobe round the kernel function that runs the hook",
    Stats => "The kernel's run-time statistics, which slow every BPF program on the machine",
});

value_enum!(ClockChoice, named by Into::into, {
    Auto => "Hardware if KVM can run the guest, and instructions if not",
    Hardware => "Real time, under KVM",
    Instructions => "Exact counts, under emulation",
    Replay => "Real time with no KVM: a guest's machine code for `chain`, run on this CPU",
});

value_enum!(ChainClock, named by Into::into, {
    Hardware => "Real time, in the kernel",
    Replay => "The same beside the kernel's machine code run in user space, which checks replay",
});

value_enum!(Mitigations, named by Into::into, {
    Default => "What the kernel chooses for the CPU",
    Off => "None at all",
    Retpoline => "Retpolines for Spectre v2 (x86-64)",
    NoRetpoline => "No Spectre v2 mitigation; the others stay",
    Harden => "Constant blinding in the JIT, for everyone",
});

value_enum!(compare::Format, named by Into::into, {
    Text => "A table for the terminal",
    Markdown => "For a pull request",
    Commit => "72 columns of plain text",
});

value_enum!(export::Format, named by Into::into, {
    Csv => "A row for each figure",
    Markdown => "A table",
    Benchstat => "Go's benchmark text, a line for each sample",
    Bencher => "Bencher Metric Format",
    GithubBenchmark => "github-action-benchmark's customSmallerIsBetter, so without throughputs",
    Folded => "A profile's stacks, for flamegraph.pl, inferno and speedscope",
    Pprof => "A profile's stacks, for pprof",
});

value_enum!(Dimension, named by Into::into, {
    Program => "Each program, with all that it calls",
    Function => "Each function, inlined or not, with the helpers that it calls",
    Line => "Each source line, with the helpers that it calls",
    Helper => "Each helper and kfunc, and the lines that call it",
    Map => "Each map, and the lines that use it",
});

impl ValueEnum for Arch {
    fn value_variants<'a>() -> &'a [Arch] {
        &Arch::KNOWN
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.short_name()).aliases(self.aliases().iter().copied()))
    }
}
