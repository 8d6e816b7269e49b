//! Chains under real traffic, between two network namespaces. The same chains' test runs are shown beside them.

mod figures;
mod object;
mod options;
mod testbed;
mod windows;

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use self::figures::Figures;
pub use self::options::{BuiltInOptions, Options};
use self::testbed::{Network, Testbed, TrafficRun};
use super::driver::readers::{READER_PERIOD, while_reading};
use super::driver::receive_hook::ReceiveHook;
use super::engine::Summary;
use super::object::Driver;
use super::per_hop::per_hop;
use super::sampling::{DEFAULT_PRECISION, Sampling};
use super::{chain, profile};
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::cpu::{self, Pinned};
use crate::kernel::external::IPERF3;
use crate::kernel::privilege;
use crate::model::{Hops, Metric, Param, Target, WarningCode};
use crate::results::{Params, PathTaken, Proof, ResultFile};
use crate::target::built_in::{BuiltInChains, ChainId};
use crate::target::exploration::{Exploration, Venue};
use crate::target::path_counts::PathCounts;
use crate::target::rewrite::Rivals;
use crate::target::user_chain::UserChain;
use crate::target::wrapped::{self, Destination, WrappedChain};
use crate::util::error::NoFigure;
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
        "traffic can be sent through tc and xdp programs, not {prog_type} ones; `tailcost profile` times the others"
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
    let run = testbed.run(&mut chains, entries, None, |_| Ok(()), monitor)?;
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

pub fn of_object<'a>(chain: &'a UserChain, options: &Options, venue: Venue<'a>) -> Result<ResultFile> {
    let prog_type = chain.prog_type();
    check_prerequisites(prog_type)?;
    // The test run comes first. It settles the chain's state, and shows whether it has rare slow runs.
    let (test_run, Driver { mut exploration, pace, .. }) = {
        let pinned = Pinned::to(None)?;
        let exploration = Exploration::of(chain, venue)?;
        profile::of_explored(
            exploration,
            Rivals::NONE,
            None,
            &test_run_sampling(options),
            pinned.cpu,
            Instant::now() + profile::DEFAULT_TIME,
        )?
    };
    venue.monitor.check_cancelled()?;
    wrapped::check_room(&exploration)?;
    let network = Network::new()?;
    venue.surroundings.furnish(network.receiver())?;
    let testbed = Testbed::new(&network, options, Target::Object, prog_type)?;
    let mut wrapped = WrappedChain::new(&exploration, &testbed.harness());
    let entries = vec![Destination::Idle, Destination::Object];
    let has_buffers = !exploration.feed.readers.is_empty();
    let tracer = &mut exploration.tracer;
    tracer.forget();
    let run =
        while_reading(std::mem::take(&mut exploration.feed.readers), READER_PERIOD, Some(cpu::default()?), || {
            let trace = |hook: &ReceiveHook| object::trace_traffic(tracer, hook);
            testbed.run(&mut wrapped, entries, Some(Destination::Object), trace, venue.monitor)
        })?;
    // A wrapper gets to its own end only if its hop is not taken.
    let TrafficRun { entered, ended, .. } = run;
    ensure!(
        ended == 0,
        "no figure: {ended} of {entered} packets fell through the wrapper and never reached the object"
    );
    if PathCounts::drift_under_traffic(&exploration.tracer.stretches) {
        let reason = "the traffic took other paths at the end than at the start, so the chain's state was still \
                      changing; set it with --map or --set";
        bail!(NoFigure(reason.to_owned()));
    }
    wrapped::check_room(&exploration)?;

    let figures = Figures { run: &run, flow: options.flow };
    let mut result = figures.start_result();
    result.proofs.push(Proof::of_object(vec![
        format!("{entered} packets entered the wrappers, and none fell through them"),
        "the receiver got the packets that the object passed".to_owned(),
        format!(
            "a copy that logs each program and site gave the paths, in {} packets before and after the timed ones",
            exploration.tracer.counts().runs()
        ),
    ]));
    result.paths = exploration.paths_taken();
    result.hops = exploration.tracer.hops_taken(&exploration.unchanged);
    result.findings.clone_from(&test_run.findings);
    result.outputs.clone_from(&test_run.outputs);
    if result.paths.len() > 1 {
        result.warn(WarningCode::PathVaries, "the traffic takes several paths, so the figures are their mean");
    }
    let commonest = |result: &ResultFile| result.paths.first().map(PathTaken::route);
    if has_buffers && commonest(&result) != commonest(&test_run) {
        let message = "most of the traffic took another path than the test run. If the chain's buffers are too small \
                       for their reader to keep up, the figures are of full ones; then build with larger ones";
        result.warn(WarningCode::StateMatters, message);
    }
    let builder = figures.builder(chain.params().without(Param::Packet));
    let per_packet =
        if pace.excess > 0.0 || result.paths.len() > 1 { Figures::mean_per_packet } else { Figures::per_packet };
    let measurements = &mut result.measurements;
    measurements.extend(figures.timer_cost(Destination::Idle, &builder));
    measurements.extend(per_packet(&figures, Destination::Object, Destination::Idle, &builder));
    measurements.extend(figures.rates(Destination::Object, &builder));
    if let Some(without_traffic) = test_run.headlines().next() {
        measurements.push(builder.of_other_run(Metric::TestRunPerRun, without_traffic));
    }
    venue.budget.record(&mut result);
    figures.finish(&mut result, prog_type, &test_run);
    Ok(result.add_cycles())
}
