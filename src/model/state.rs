//! What the maps of a user's chain hold when a packet is timed.

use strum::{Display, EnumString};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum MapState {
    /// What many earlier runs have left, as for an established flow.
    #[default]
    Steady,
    /// What they were set up with, as for the first packet of a flow.
    Fresh,
}
