//! The result of a run under traffic, with the test-run figures beside it.

use std::time::Duration;

use anyhow::Result;

use super::rig::Rig;
use super::timer::TimerKind;
use super::traffic::Protocol;
use super::{Options, Outcome, Workload};
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::link::Statistics;
use crate::measure::engine::{Cell, Readings};
use crate::measure::{Sampling, chain, profile};
use crate::model::{Clock, Hops, Param, Percent, Unit, WarningCode};
use crate::results::{Measurement, Params, ResultFile, Setting, Warning};
use crate::stats::{self, Estimate};

const TEST_RUN_TIME: Duration = Duration::from_millis(1500);

/// The same workload under a test run. The timer is off by now.
fn test_run(options: &Options) -> Result<ResultFile> {
    let sampling =
        Sampling { cpu: None, seed: Some(options.seed), precision: Percent(1.5), max_time: Some(TEST_RUN_TIME) };
    match &options.workload {
        Workload::Object(pipeline) => profile::run(pipeline, None, false, &sampling),
        Workload::Chains { kinds, hops, frame, prog_type } => chain::run(&chain::Options {
            kinds: kinds.clone(),
            hops: hops.clone(),
            prog_type: *prog_type,
            ..chain::Options::of(*frame, &sampling)
        }),
    }
}

pub(super) fn result(options: &Options, prog_type: BpfProgType, outcome: &Outcome) -> Result<ResultFile> {
    let Outcome { rig, grid, readings, rates, received, timer, hook, entered } = outcome;
    let mut result = readings.result("20% trimmed mean over loads of each load's 10th-percentile window of 4 ms", None);
    // Our own thread shares its CPUs with the traffic, so the reference loop does not show the machine's speed.
    result.warnings.retain(|warning| !warning.is(WarningCode::MachineDrift));
    let clock = result.environment.clock;
    let traffic = if options.protocol == Protocol::Udp { "udp" } else { "tcp" };
    let under = |params: Params| {
        params.with(Param::Timer, timer.name()).with(Param::Traffic, traffic).with(Param::PacketSize, options.payload)
    };
    result.environment.set(Setting::Hook, *hook);
    let rows: Vec<(Params, _)> = match (rig, &options.workload) {
        (Rig::Chains(variants), Workload::Chains { frame, .. }) => {
            variants
                .record(&mut result, &format!("{entered} packets entered the chains, and as many reached their end"));
            variants
                .runnable
                .iter()
                .map(|variant| (under(Params::of_chain(variant.kind, prog_type, *frame)), variant.proof.form))
                .collect()
        }
        (_, Workload::Object(pipeline)) => {
            let checks = vec![
                format!("{entered} packets entered the wrappers, and none fell through them"),
                "the receiver got the packets that the object passed".to_owned(),
            ];
            result.proofs.push(crate::results::Proof { kind: "object".to_owned(), checks, ..Default::default() });
            vec![(under(pipeline.params().without(Param::Packet)), None)]
        }
        _ => Vec::new(),
    };
    let beside = if result.partial || rows.is_empty() { ResultFile::default() } else { test_run(options)? };
    let frame_bits = 8.0 * received.bytes as f64 / received.frames.max(1) as f64;
    for (row, (params, form)) in rows.iter().enumerate() {
        let object = matches!(rig, Rig::Object { .. });
        let at = |hops: Hops| if object { params.clone() } else { params.clone().with(Param::Hops, hops.get()) };
        let figure =
            |metric, hops, unit, samples: Vec<f64>| Measurement::of_samples("net", metric, at(hops), unit, &samples);
        let slopes = |hops| grid.slopes(readings, row, hops, Readings::quiet);
        let mut figures = vec![
            Hops::headline(&grid.lengths)
                .filter(|_| !object)
                .and_then(|hops| figure("per_hop", hops, clock.unit(), slopes(hops))),
        ];
        figures.push(figure(
            "timer_cost",
            Hops::ZERO,
            clock.unit(),
            grid.totals(readings, row, Hops::ZERO, Readings::quiet),
        ));
        for &hops in grid.lengths.iter().skip(object.into()) {
            let over_baseline = slopes(hops).iter().map(|slope| slope * f64::from(hops.get())).collect();
            figures.push(figure("per_packet", hops, clock.unit(), over_baseline));
            let Cell(cell) = grid.cell(row, hops).expect("the length is the grid's own");
            let rates: Vec<f64> = rates[cell]
                .iter()
                .filter(|windows| !windows.is_empty() && clock == Clock::Hardware)
                .map(|windows| stats::mean(windows))
                .collect();
            figures.push(figure(
                "bit_rate",
                hops,
                Unit::BitsPerSecond,
                rates.iter().map(|rate| rate * frame_bits).collect(),
            ));
            figures.push(figure("throughput", hops, Unit::PacketsPerSecond, rates));
        }
        let twin = beside.headlines().find(|twin| twin.params.get(Param::Kind) == params.get(Param::Kind));
        figures.push(twin.and_then(|twin| {
            figure(
                if object { "test_run_per_run" } else { "test_run_per_hop" },
                Hops::headline(&grid.lengths)?,
                clock.unit(),
                twin.samples.clone(),
            )
        }));
        result.measurements.extend(figures.into_iter().flatten().map(|figure| Measurement { form: *form, ..figure }));
    }
    if !result.measurements.is_empty() && clock == Clock::Hardware {
        let loss = Estimate::bare(Percent::of(received.lost as f64, received.delivered as f64).0);
        result.measurements.push(Measurement::new(
            "net",
            "loss",
            under(Params::default().with(Param::ProgType, prog_type.to_string())),
            Unit::Percent,
            loss,
        ));
    }
    if *timer == TimerKind::Stats {
        result.warn(WarningCode::StatsEnabled, format!("{}; another --timer needs none", Statistics::WARNING));
    }
    for warning in beside.warnings.iter().filter(|warning| !warning.is(WarningCode::MachineDrift)) {
        result.warnings.push(Warning { message: format!("in the test run: {}", warning.message), ..warning.clone() });
    }
    Ok(result)
}
