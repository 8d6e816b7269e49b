//! The ways to split a chain's time.

use strum::{Display, EnumString, IntoStaticStr, VariantArray};

/// What `--by` takes. The result file has these names in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Dimension {
    Program,
    Function,
    Line,
    Helper,
    Map,
}
