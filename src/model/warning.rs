//! The codes of the warnings in a result file.

use strum::{Display, EnumString};

/// A reason to doubt a result's figures. The result file has these names in kebab case, and they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[cfg_attr(test, derive(strum::EnumMessage, strum::VariantArray))]
#[strum(serialize_all = "kebab-case")]
pub enum WarningCode {
    /// The run was interrupted.
    Partial,
    /// QEMU emulates the CPU, so the times are no cost.
    Emulated,
    /// The reference loop changed speed during the run.
    MachineDrift,
    /// The core was never quiet for long enough, so the figures are of a busy one.
    BusyCore,
    /// Of several pooled runs, those that found the core busy have no part in the figures.
    BusyRunsLeftOut,
    /// The kernel's run-time statistics were on.
    StatsEnabled,
    /// The JIT was off.
    Interpreter,
    /// The library was built with no optimisation, and its own code between runs slows them.
    Unoptimised,
    /// Runs could be timed only in whole nanoseconds.
    WholeNs,

    /// A guest's command line asked for other jumps than its JIT wrote.
    CmdlineIgnored,

    /// The JIT image does not show the form of the sites.
    FormUnknown,
    /// Constant indexes were compiled to the indirect form.
    FormIndirect,

    /// A site was reached and did not jump.
    FellThrough,
    /// No run took a hop, or every run dropped its packet.
    NotSetUp,
    /// Several objects have maps of one name that could not be shared.
    MapsApart,
    /// Several objects share a map, and have its fields in different places.
    FieldsDiffer,
    /// Some of a running chain's state could not be copied.
    NotCopied,
    /// The two sides of `--vs-setup` are set up alike.
    SameSetup,
    /// `--trace` could not log every kind of step.
    TraceIsPartial,
    /// The command that made the events failed.
    CommandFailed,
    /// One packet takes different paths from run to run.
    PathVaries,
    /// Runs take another path in the state of the maps that was not timed.
    StateMatters,
    /// The paths of a chain that reads the clock are those of one rate of packets.
    FollowsClock,
    /// A few slow runs make a large part of the mean.
    SlowRuns,
    /// The chain ran in a network namespace of its own.
    OwnNamespace,
    /// The chain can write to the kernel's trace buffer.
    Prints,
    /// Memory or descriptors allowed fewer loads than time did.
    FewerLoads,
    /// Only some of the packets were timed.
    PacketsSampled,
    /// A capture had cut packets short.
    PacketsPadded,
    /// A file has packets that no program can be given.
    PacketsLeftOut,
    /// The kernel refused to run some packets.
    PacketsRefused,
    /// Packets were taken for IP with no link header.
    LinkHeaderAdded,
    /// The packets do not look like Ethernet frames.
    NotEthernet,
    /// Frames lost their outer VLAN tag, which the context cannot be given.
    VlanTagRemoved,
    /// Every run got a fresh copy of its packet.
    FreshPackets,
    /// The timestamps of `spread` moved the mean.
    InstrumentShift,
    /// Time could not be split by program.
    NoShares,
    /// A run was timed on a quiet core, but sampled on a busy one.
    SampledBusy,
    /// Each program's instructions could not be counted exactly.
    NotCounted,
    /// Two builds return different values.
    VerdictsDiffer,
    /// Two builds leave different packets.
    PacketsDiffer,

    /// No sample fell inside a running chain.
    NoTraffic,
    /// Too few samples fell inside a running chain for its shares to be precise.
    FewSamples,
    /// The kernel dropped samples.
    SamplesLost,
    /// Programs came into a running chain's slots meanwhile.
    SlotsChanged,

    /// A prog array of a running chain holds no program.
    EmptyArray,
    /// Runs from different machines were pooled.
    PooledUnlike,
    /// An imported table has too few lengths for a cost per hop.
    NoPerHop,
    /// When replay last checked itself on this CPU, a kind was far from the kernel.
    ReplayOff,
    /// The replayed code has other thunks than this machine's kernel.
    ThunksDiffer,
    /// The process that replayed the code could not speculate freely.
    ReplaySpeculation,
    /// Replay was asked for, and the figures are counts.
    NotReplayed,
}

impl WarningCode {
    /// Whether it only says how the figures were taken, and casts no doubt on them.
    pub fn is_remark(self) -> bool {
        use WarningCode::*;
        matches!(self, BusyRunsLeftOut | FreshPackets | OwnNamespace | Prints | FewerLoads | LinkHeaderAdded | WholeNs)
    }

    /// Whether a proof in the same file gives the cause too, so that a table can point to it from the figure.
    pub fn is_about_form(self) -> bool {
        matches!(self, WarningCode::FormUnknown | WarningCode::FormIndirect)
    }
}
