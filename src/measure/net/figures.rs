//! The figures and warnings that every run under traffic has, whatever its chain.

use super::testbed::TrafficRun;
use super::windows::{WINDOW, Window};
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::host;
use crate::kernel::statistics::Statistics;
use crate::measure::driver::packet_timer::TimerKind;
use crate::measure::driver::traffic::Flow;
use crate::measure::engine::{Cost, Summary};
use crate::model::{BenchmarkName, Clock, Metric, Param, Percent, WarningCode};
use crate::results::{Measurement, MeasurementBuilder, Params, ResultFile, Setting};
use crate::stats;

pub struct Figures<'a, C> {
    pub run: &'a TrafficRun<C>,
    pub flow: Flow,
}

impl<C: Copy + Ord> Figures<'_, C> {
    pub fn start_result(&self) -> ResultFile {
        let estimator = format!(
            "20% trimmed mean over loads of each load's {} window of {} ms",
            self.run.log.typical(),
            WINDOW.as_millis()
        );
        let mut result = self.run.log.start_result(&estimator, None);
        result.environment.set(Setting::Hook, self.run.hook);
        result
    }

    /// The builder for a workload under this traffic and this timer.
    pub fn builder(&self, workload: Params) -> MeasurementBuilder {
        let params = workload
            .with(Param::Timer, self.run.timer.name())
            .with(Param::Traffic, <&str>::from(self.flow.protocol))
            .with(Param::PacketSize, self.flow.payload);
        MeasurementBuilder::new(BenchmarkName::Net, params, host::clock())
    }

    pub fn timer_cost(&self, baseline: C, builder: &MeasurementBuilder) -> Option<Measurement> {
        builder.of_samples(Metric::TimerCost, &self.run.readings.costs(baseline, Summary::Typical))
    }

    pub fn per_packet(&self, cell: C, baseline: C, builder: &MeasurementBuilder) -> Option<Measurement> {
        let costs = |summary| self.run.readings.differences(cell, baseline, summary);
        Some(builder.of_samples(Metric::PerPacket, &costs(Summary::Typical))?.with_busy(&costs(Summary::WhileBusy)))
    }

    /// The same for a chain with rare slow runs, which most windows lack. So every planned window counts, by its
    /// packets, and no load is trimmed.
    pub fn mean_per_packet(&self, cell: C, baseline: C, builder: &MeasurementBuilder) -> Option<Measurement> {
        let readings = &self.run.readings;
        let samples = readings.replicates(|load| {
            let total = |value: fn(&Window) -> f64| readings.planned(load, cell).map(value).sum::<f64>();
            let mean = total(|window| window.cost() * window.packets as f64) / total(|window| window.packets as f64);
            Some(mean - readings.cost(load, baseline, Summary::Typical)?)
        });
        let figure = builder.of_samples(Metric::PerPacket, &samples)?;
        Some(Measurement {
            samples: figure.samples,
            ..builder.of_estimate(Metric::PerPacket, stats::plain_mean(&samples))
        })
    }

    /// The bits and the packets a second. A guest that counts instructions has no seconds.
    pub fn rates(&self, cell: C, builder: &MeasurementBuilder) -> Vec<Measurement> {
        let mut figures = Vec::new();
        if host::clock() != Clock::Hardware {
            return figures;
        }
        let TrafficRun { readings, received, .. } = self.run;
        let packet_rates = readings.rates(cell, |window| window.packets_per_second);
        let bits_per_frame = f64::from(u8::BITS) * received.bytes as f64 / received.frames.max(1) as f64;
        let bit_rates: Vec<f64> = packet_rates.iter().map(|rate| rate * bits_per_frame).collect();
        figures.extend(builder.of_samples(Metric::BitRate, &bit_rates));
        figures.extend(builder.of_samples(Metric::Throughput, &packet_rates));
        figures
    }

    /// Adds the loss and the warnings. `test_run` is the result of the same workload with no traffic.
    pub fn finish(&self, result: &mut ResultFile, prog_type: BpfProgType, test_run: &ResultFile) {
        if !result.measurements.is_empty() && host::clock() == Clock::Hardware {
            let received = self.run.received;
            let loss = Percent::of(received.lost as f64, received.delivered as f64);
            let builder = self.builder(Params::default().with(Param::ProgType, prog_type.to_string()));
            result.measurements.push(builder.of_value(Metric::Loss, loss.0));
        }
        if self.run.timer == TimerKind::Stats {
            result.warn(WarningCode::StatsEnabled, format!("{}; another --timer needs none", Statistics::WARNING));
        }
        for warning in &test_run.warnings {
            if !warning.is(WarningCode::MachineDrift) {
                let mut warning = warning.clone();
                warning.message.insert_str(0, "in the test run: ");
                result.add_warning(warning);
            }
        }
    }
}
