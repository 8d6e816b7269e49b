//! The edits whose savings `explain` measures.

use strum::{Display, EnumString, VariantArray};

/// An edit to a hop, from the smallest to the largest. The result file has these names in kebab case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Change {
    WideStore,
    PlainJump,
    PlainReturn,
    NoPadding,
    NoBoundsTest,
    NoLookup,
    NoLimitTest,
    NoIncrement,
    NoCounter,
    NoCounterOrCall,
    All,
    /// The user's own version, from `--try`.
    Tried,
}

impl Change {
    pub fn all() -> impl Iterator<Item = Change> {
        Change::VARIANTS.iter().copied()
    }

    /// The edits that change one thing.
    pub fn single() -> impl Iterator<Item = Change> {
        Change::all().filter(|change| !matches!(change, Change::All | Change::Tried))
    }

    /// What is done, as the subject of a sentence.
    pub fn label(self) -> &'static str {
        match self {
            Change::WideStore => "widening the store",
            Change::PlainJump => "jumping with no thunk",
            Change::PlainReturn => "returning with no thunk",
            Change::NoPadding => "dropping the padding",
            Change::NoBoundsTest => "dropping the bounds test",
            Change::NoLookup => "dropping the slot's lookup",
            Change::NoLimitTest => "dropping the limit test",
            Change::NoIncrement => "dropping the increment",
            Change::NoCounter => "dropping the whole counter",
            Change::NoCounterOrCall => "dropping counter and call",
            Change::All => "making every edit",
            Change::Tried => "your version",
        }
    }
}
