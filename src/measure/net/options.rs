//! What `net` is asked to measure.

use std::time::Duration;

use crate::bpf::prog_type::ProgType;
use crate::measure::driver::packet_timer::TimerKind;
use crate::measure::driver::traffic::Flow;
use crate::model::{Frame, Hops, Kind};

pub struct Options {
    pub flow: Flow,
    /// The default is the first that works.
    pub timer: Option<TimerKind>,
    pub duration: Duration,
    /// The limit on measuring under traffic and waiting for a quiet core together.
    pub max_time: Option<Duration>,
    pub seed: u64,
}

pub struct BuiltInOptions {
    pub kinds: Vec<Kind>,
    pub hops: Vec<Hops>,
    pub frame: Frame,
    pub prog_type: ProgType,
}
