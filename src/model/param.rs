//! The keys of the parameters that identify a measurement.

use strum::{Display, EnumString, IntoStaticStr};

/// An option that changes the workload. The result file has these names in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Param {
    /// The name of a [`Kind`](super::Kind), [`Param::OBJECT_KIND`] or [`Param::NO_KIND`].
    Kind,
    ProgType,
    Hops,
    /// The bytes of stack that each built-in program uses.
    Stack,
    SavedRegs,
    Work,
    /// The length of the short path in a mixture.
    ShortHops,
    /// The percentage of a mixture's runs that take the long path.
    LongShare,
    /// The threads that make system calls.
    Producers,
    Timer,
    Traffic,
    PacketSize,
    /// The first program of a user's chain.
    Entry,
    /// A digest of the packets.
    Packet,
    /// A digest of the globals, map entries and context that were set.
    Setup,
    /// A [`MapState`](super::MapState), where it is not the default.
    State,
    /// The name of a set-up file's scenario, where it has any.
    Scenario,
    /// The hook that a user's chain was attached to.
    Attach,
    /// The program whose events ran an attached chain.
    Command,
    /// A digest of that program's arguments.
    Arguments,
    /// The one program of a chain that a figure is about.
    Program,
    /// The [`Change`](super::Change) or the [`RewriteKind`](super::RewriteKind) that a saving is of.
    Change,
    /// The site that was rewritten.
    Site,
    /// [`Param::LIVE_SOURCE`], or absent.
    Source,
}

impl Param {
    /// The `kind` of a user's chain.
    pub const OBJECT_KIND: &str = "object";
    /// The `kind` of system calls with no chain attached.
    pub const NO_KIND: &str = "none";
    /// The `source` of a chain that was running already.
    pub const LIVE_SOURCE: &str = "live";

    pub fn name(self) -> &'static str {
        self.into()
    }
}
