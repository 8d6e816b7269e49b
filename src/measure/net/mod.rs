//! Chains under real traffic, between two network namespaces. The same chains' test runs are shown beside them.

mod figures;
mod options;
mod testbed;
mod windows;

use std::time::Duration;

use anyhow::{Result, ensure};

use self::figures::Figures;
pub use self::options::{BuiltInOptions, Options};
use self::testbed::{Network, Testbed, TrafficRun};
use super::engine::Summary;
use super::per_hop::per_hop;
use super::sampling::{DEFAULT_PRECISION, Sampling};
use super::{chain, profile};
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::external::IPERF3;
use crate::kernel::privilege;
use crate::model::{Hops, Metric, Param, Target};
use crate::results::{Params, Proof, ResultFile};
use crate::target::built_in::{BuiltInChains, ChainId};
use crate::target::exploration::Exploration;
use crate::target::user_chain::UserChain;
use crate::target::wrapped::{self, Destination, WrappedChain};
use crate::util::monitor::Monitor;
use crate::workload::chain::Chain;

/// The modules that a guest needs for this benchmark.
pub const MODULES: &[&str] = &["veth", "sch_ingress", "cls_bpf"];
/// The test run is only there for comparison, so it gets less time than it would alone.
const TEST_RUN_TIME: Duration = Duration::from_millis(1500);

fn test_run_sampling(options: &Options) -> Sampling {
    Sampling { cpu: None, seed: Some(options.seed), precision: DEFAULT_PRECISION, max_time: Some(TEST_RUN_TIME) }
}

fn check_prerequisites(prog_type: BpfProgType) -> Result<()> {
    ensure!(
        [BpfProgType::TC, BpfProgType::XDP].contains(&prog_type),
        "traffic can be sent through tc and xdp programs, not {prog_type} ones; use --prog-type"
    );
    IPERF3.find()?;
    privilege::prepare(prog_type)
}

pub fn of_chains(built_in: &BuiltInOptions, options: &Options, monitor: &dyn Monitor) -> Result<ResultFile> {
    let prog_type = built_in.prog_type.into();
    let frame = built_in.frame;
    let lengths = Hops::with_baseline(&built_in.hops);
    check_prerequisites(prog_type)?;
    let network = Network::new()?;
    let testbed = Testbed::new(&network, options, Target::BuiltIn, prog_type)?;
    let harness = testbed.harness();
    let mut chains = BuiltInChains::probe(&built_in.kinds, frame, |kind| {
        Chain { harness: Some(&harness), ..Chain::new(kind, prog_type, frame) }.spec(&lengths)
    })?;
    let entries = chains.at_lengths(&lengths);
    let run = testbed.run(&mut chains, entries, None, monitor)?;
    let TrafficRun { entered, ended, .. } = run;
    ensure!(entered == ended, "no figure: {entered} packets entered the chains and {ended} reached their end");

    let figures = Figures { run: &run, flow: options.flow };
    let mut result = figures.start_result();
    chains.record(&mut result, &format!("{entered} packets entered the chains, and as many reached their end"));
    let mut test_run = ResultFile::default();
    if !result.partial && !chains.runnable.is_empty() {
        let same_chains = chain::Options {
            kinds: built_in.kinds.clone(),
            hops: built_in.hops.clone(),
            prog_type: built_in.prog_type,
            ..chain::Options::of(frame, &test_run_sampling(options))
        };
        test_run = chain::run(&same_chains, monitor)?;
    }
    let headline = Hops::headline(&lengths);
    for chain in &chains.runnable {
        let kind = chain.kind;
        let baseline = ChainId { kind, hops: Hops::ZERO };
        let builder = figures.builder(Params::of_chain(kind, prog_type, frame)).with_form(chain.proof.form);
        let measurements = &mut result.measurements;
        if let Some(hops) = headline {
            let costs = |summary| per_hop(&run.readings, ChainId { kind, hops }, summary);
            let figure = builder.at_length(hops).of_samples(Metric::PerHop, &costs(Summary::Typical));
            measurements.extend(figure.map(|figure| figure.with_busy(&costs(Summary::WhileBusy))));
        }
        measurements.extend(figures.timer_cost(baseline, &builder.at_length(Hops::ZERO)));
        for &hops in &lengths {
            let cell = ChainId { kind, hops };
            if cell != baseline {
                measurements.extend(figures.per_packet(cell, baseline, &builder.at_length(hops)));
            }
            measurements.extend(figures.rates(cell, &builder.at_length(hops)));
        }
        if let Some(hops) = headline
            && let Some(without_traffic) = test_run.headlines().find(|figure| figure.params.kind() == Some(kind))
        {
            measurements.push(builder.at_length(hops).of_other_run(Metric::TestRunPerHop, without_traffic));
        }
    }
    figures.finish(&mut result, prog_type, &test_run);
    Ok(result.add_cycles())
}

pub fn of_object(chain: &UserChain, options: &Options, monitor: &dyn Monitor) -> Result<ResultFile> {
    let prog_type = chain.prog_type();
    check_prerequisites(prog_type)?;
    wrapped::check_room(&Exploration::of(chain, monitor)?)?;
    let network = Network::new()?;
    let testbed = Testbed::new(&network, options, Target::Object, prog_type)?;
    let mut wrapped = WrappedChain::new(chain, &testbed.harness());
    let entries = vec![Destination::Idle, Destination::Object];
    let run = testbed.run(&mut wrapped, entries, Some(Destination::Object), monitor)?;
    // A wrapper gets to its own end only if its hop is not taken.
    let TrafficRun { entered, ended, .. } = run;
    ensure!(
        ended == 0,
        "no figure: {ended} of {entered} packets fell through the wrapper and never reached the object"
    );

    let figures = Figures { run: &run, flow: options.flow };
    let mut result = figures.start_result();
    result.proofs.push(Proof::of_object(vec![
        format!("{entered} packets entered the wrappers, and none fell through them"),
        "the receiver got the packets that the object passed".to_owned(),
    ]));
    let mut test_run = ResultFile::default();
    if !result.partial {
        let only_per_run = profile::Options { other_build: None, breakdown: false };
        test_run = profile::run(chain, only_per_run, &test_run_sampling(options), monitor)?;
        result.paths.clone_from(&test_run.paths);
        result.outputs.clone_from(&test_run.outputs);
    }
    let builder = figures.builder(chain.params().without(Param::Packet));
    let measurements = &mut result.measurements;
    measurements.extend(figures.timer_cost(Destination::Idle, &builder));
    measurements.extend(figures.per_packet(Destination::Object, Destination::Idle, &builder));
    measurements.extend(figures.rates(Destination::Object, &builder));
    if let Some(without_traffic) = test_run.headlines().next() {
        measurements.push(builder.of_other_run(Metric::TestRunPerRun, without_traffic));
    }
    figures.finish(&mut result, prog_type, &test_run);
    Ok(result.add_cycles())
}
