//! The table of metrics: what each figure means.
//!
//! A result file names its metrics in text, and may hold ones that this release does not know. Those are kept, shown
//! and compared by name. They gate only when `--metric` asks for them.

use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use super::benchmark::{BenchmarkName, Target};
use super::clock::Clock;
use super::unit::{Direction, Unit};

/// What a figure is a figure of. The result file has these names in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, IntoStaticStr, VariantArray)]
#[cfg_attr(test, derive(strum::EnumMessage))]
#[strum(serialize_all = "snake_case")]
pub enum Metric {
    /// What a hop adds to a run, on average over a long chain.
    PerHop,
    /// The same in a short chain, such as most real ones are.
    ShortChainHop,
    /// What the first hop adds to a run.
    FirstHop,
    /// The cost of one run of a whole chain.
    PerRun,
    /// The standard deviation of a run's cost from one load to the next.
    ReplicateSd,

    /// The mean of single runs, less those that an interrupt hit.
    Mean,
    /// The standard deviation of single runs.
    Sd,
    /// The median of single runs.
    P50,
    /// Their 90th percentile.
    P90,
    /// Their 99th percentile.
    P99,
    /// Their 99.9th percentile.
    P999,
    /// The standard deviation that the timestamps give a program that does nothing.
    NoiseFloor,
    /// How far the mean of runs with timestamps is from the mean of runs without.
    InstrumentShift,
    /// The share of runs that an interrupt hit.
    Interrupted,
    /// The cost above which a run counts as hit by an interrupt.
    InterruptCut,

    /// The cost of one system call, with the chain on its tracepoint.
    PerSyscall,
    /// System calls, packets or runs a second.
    Throughput,

    /// What a chain adds to each packet of real traffic.
    PerPacket,
    /// The traffic that the receiver got.
    BitRate,
    /// The share of packets that the receiver lost.
    Loss,
    /// What the timer reads for a chain that does nothing.
    TimerCost,
    /// `per_hop` of the same chain under `BPF_PROG_TEST_RUN`.
    TestRunPerHop,
    /// `per_run` of the same object under `BPF_PROG_TEST_RUN`.
    TestRunPerRun,

    /// One program's share of its chain's time.
    Share,
    /// One program's part of `per_run`.
    SelfTime,
    /// One program's time, as a share of one CPU.
    CpuTime,
    /// The share of a chain's samples that fell in its sites, its thunks and the prologues that hops lead to.
    HopShare,
    /// The hops that a run takes, on average.
    HopsPerRun,
    /// The part of `per_run` that the hops take, estimated from built-in chains.
    TailCallTime,
    /// `per_run` of the build that `--vs` names.
    VsPerRun,
    /// `hops_per_run` of that build.
    VsHopsPerRun,
    /// `self_time` in that build, where instructions are counted.
    VsSelfTime,
    /// `vs_per_run` less `per_run`, taken load by load.
    VsDifference,

    /// How far a replayed hop is from `test_run_per_hop` of the same code in the running kernel.
    ReplayError,
    /// How much less a hop costs after one edit to its code, or a run after one rewrite.
    Saving,
    /// A rewrite's `saving`, as a share of the run that it was timed beside.
    SavingShare,
}

/// What a metric counts, which decides its unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Quantity {
    /// Nanoseconds or instructions, by the clock.
    Cost,
    /// Packets a second under `net`, and operations a second elsewhere.
    EventRate,
    BitRate,
    Percent,
    Count,
}

/// The results in which a metric is the headline. `compare/deciding.rs` says when that decides a comparison.
#[derive(Clone, Copy, Debug)]
enum Gates {
    Never,
    /// It gates for these pairs of a benchmark and a target.
    For(&'static [(BenchmarkName, Target)]),
}

struct Row {
    quantity: Quantity,
    direction: Direction,
    label: &'static str,
    gates: Gates,
}

impl Metric {
    fn row(self) -> Row {
        use BenchmarkName::{Chain, Explain, Net, Profile, Spread, Syscall, Tune};
        use Direction::{HigherIsBetter as Higher, LowerIsBetter as Lower};
        use Gates::{For, Never};
        use Quantity::{BitRate, Cost, Count, EventRate, Percent};
        use Target::{BuiltIn, Live, Object};

        let (quantity, direction, label, gates) = match self {
            Metric::PerHop => (
                Cost,
                Lower,
                "per hop",
                For(&[(Chain, BuiltIn), (Syscall, BuiltIn), (Net, BuiltIn), (Explain, BuiltIn)]),
            ),
            Metric::ShortChainHop => (Cost, Lower, "per hop, short chain", Never),
            Metric::FirstHop => (Cost, Lower, "first hop", Never),
            Metric::PerRun => (Cost, Lower, "per run", For(&[(Profile, Object), (Syscall, Object), (Tune, Object)])),
            Metric::ReplicateSd => (Cost, Lower, "deviation between loads", Never),
            Metric::Mean => (Cost, Lower, "mean", For(&[(Spread, BuiltIn), (Spread, Object)])),
            Metric::Sd => (Cost, Lower, "standard deviation", Never),
            Metric::P50 => (Cost, Lower, "p50", Never),
            Metric::P90 => (Cost, Lower, "p90", Never),
            Metric::P99 => (Cost, Lower, "p99", Never),
            Metric::P999 => (Cost, Lower, "p99.9", Never),
            Metric::NoiseFloor => (Cost, Lower, "noise floor", Never),
            Metric::InstrumentShift => (Cost, Lower, "instrument moved the mean by", Never),
            Metric::Interrupted => (Percent, Lower, "interrupted", Never),
            Metric::InterruptCut => (Cost, Lower, "interrupted above", Never),
            Metric::PerSyscall => (Cost, Lower, "per call", Never),
            Metric::Throughput => (EventRate, Higher, "throughput", Never),
            Metric::PerPacket => (Cost, Lower, "per packet", For(&[(Net, Object)])),
            Metric::BitRate => (BitRate, Higher, "bit rate", Never),
            Metric::Loss => (Percent, Lower, "loss", Never),
            Metric::TimerCost => (Cost, Lower, "timer and 0 hops", Never),
            Metric::TestRunPerHop => (Cost, Lower, "per hop, test run", Never),
            Metric::TestRunPerRun => (Cost, Lower, "per run, test run", Never),
            Metric::Share => (Percent, Lower, "share", For(&[(Profile, Live)])),
            Metric::SelfTime => (Cost, Lower, "own ns", Never),
            Metric::CpuTime => (Percent, Lower, "% of a CPU", Never),
            Metric::HopShare => (Percent, Lower, "in the hops and their thunks", Never),
            Metric::HopsPerRun => (Count, Lower, "hops per run", Never),
            Metric::TailCallTime => (Cost, Lower, "in the hops (estimate)", Never),
            Metric::VsPerRun => (Cost, Lower, "other build, per run", Never),
            Metric::VsHopsPerRun => (Count, Lower, "other build, hops per run", Never),
            Metric::VsSelfTime => (Cost, Lower, "other build, own", Never),
            Metric::VsDifference => (Cost, Lower, "other build, difference", Never),
            Metric::ReplayError => (Percent, Lower, "replay is off by", Never),
            Metric::Saving => (Cost, Higher, "saving", Never),
            Metric::SavingShare => (Percent, Higher, "saving, share of a run", Never),
        };
        Row { quantity, direction, label, gates }
    }

    /// The name in result files and in `--metric`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The words for it in a table.
    pub fn label(self) -> &'static str {
        self.row().label
    }

    pub fn direction(self) -> Direction {
        self.row().direction
    }

    pub fn unit(self, benchmark: BenchmarkName, clock: Clock) -> Unit {
        match self.row().quantity {
            Quantity::Cost => clock.unit(),
            Quantity::EventRate if benchmark == BenchmarkName::Net => Unit::PacketsPerSecond,
            Quantity::EventRate => Unit::OpsPerSecond,
            Quantity::BitRate => Unit::BitsPerSecond,
            Quantity::Percent => Unit::Percent,
            Quantity::Count => Unit::Count,
        }
    }

    /// Whether some benchmark writes this metric in `unit`.
    pub fn admits(self, unit: &Unit) -> bool {
        match self.row().quantity {
            Quantity::Cost => matches!(unit, Unit::Nanoseconds | Unit::Instructions),
            Quantity::EventRate => matches!(unit, Unit::OpsPerSecond | Unit::PacketsPerSecond),
            Quantity::BitRate => *unit == Unit::BitsPerSecond,
            Quantity::Percent => *unit == Unit::Percent,
            Quantity::Count => *unit == Unit::Count,
        }
    }

    /// The benchmarks and targets whose headline it is.
    pub fn headline_of(self) -> &'static [(BenchmarkName, Target)] {
        match self.row().gates {
            Gates::For(pairs) => pairs,
            Gates::Never => &[],
        }
    }

    /// The metric that sums up a benchmark's run on a target, and that a comparison gates on.
    ///
    /// A file from another writer may pair them as no benchmark of ours does. It then gets the benchmark's usual
    /// headline, which is the first in the table, and `per_hop` if the benchmark is unknown too.
    pub fn headline(benchmark: Option<BenchmarkName>, target: Target) -> Metric {
        let mut usual = None;
        for &metric in Metric::VARIANTS {
            for &(its_benchmark, its_target) in metric.headline_of() {
                if Some(its_benchmark) != benchmark {
                    continue;
                }
                if its_target == target {
                    return metric;
                }
                usual.get_or_insert(metric);
            }
        }
        usual.unwrap_or(Metric::PerHop)
    }

    /// What sums up a run of built-in chains that has no `per_hop`, since it measured only one length.
    pub fn stand_in(benchmark: BenchmarkName) -> Option<Metric> {
        match benchmark {
            BenchmarkName::Chain => Some(Metric::PerRun),
            BenchmarkName::Syscall => Some(Metric::PerSyscall),
            BenchmarkName::Net => Some(Metric::TimerCost),
            BenchmarkName::Spread | BenchmarkName::Profile | BenchmarkName::Explain | BenchmarkName::Tune => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_benchmark_and_target_has_the_headline_of_format_1() {
        for (benchmark, target, name) in [
            ("chain", Target::BuiltIn, "per_hop"),
            ("syscall", Target::BuiltIn, "per_hop"),
            ("spread", Target::BuiltIn, "mean"),
            ("spread", Target::Object, "mean"),
            ("net", Target::BuiltIn, "per_hop"),
            ("net", Target::Object, "per_packet"),
            ("profile", Target::Object, "per_run"),
            ("profile", Target::BuiltIn, "per_run"),
            ("profile", Target::Live, "share"),
            ("tune", Target::Object, "per_run"),
            ("from a later release", Target::Object, "per_hop"),
        ] {
            assert_eq!(Metric::headline(benchmark.parse().ok(), target).name(), name, "{benchmark} on {target:?}");
        }
    }
}
