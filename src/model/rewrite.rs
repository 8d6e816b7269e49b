//! The rewrites whose savings `tune` measures.

use strum::{Display, EnumString};

/// The result file has these names, as the parameter `change`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum RewriteKind {
    /// Each constant of a merged site gets a direct site of its own.
    Split,
    /// The hottest index gets a direct site in front of the indirect one.
    Guard,
    #[strum(serialize = "guard-2")]
    GuardTwo,
    #[strum(serialize = "guard-3")]
    GuardThree,
    /// The best rewrite of each site.
    Together,
}

impl RewriteKind {
    /// The guards for one index, for two and for three.
    pub const GUARDS: [RewriteKind; 3] = [RewriteKind::Guard, RewriteKind::GuardTwo, RewriteKind::GuardThree];
}
