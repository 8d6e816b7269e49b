//! The contents of a result file.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::params::Params;
use crate::stats::{self, Estimate};
use crate::units::Percent;

/// The newest format that this release reads, and the one that it writes.
pub const FORMAT: u32 = 1;

fn is_false(flag: &bool) -> bool {
    !flag
}

/// One run of one benchmark on one machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ResultFile {
    pub(crate) format: u32,
    /// The program that wrote it, with its version.
    #[serde(default)]
    pub tool: String,
    /// The run's name in tables and plots.
    #[serde(default)]
    pub label: String,
    /// When it was measured, in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) command: Vec<String>,
    /// Whether the run was interrupted.
    #[serde(default, skip_serializing_if = "is_false")]
    pub partial: bool,
    /// The machine.
    #[serde(default)]
    pub environment: Environment,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) method: Option<Method>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reference: Option<Reference>,
    /// The figures.
    pub measurements: Vec<Measurement>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) proofs: Vec<Proof>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) paths: Vec<PathTaken>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) histograms: Vec<Histogram>,
    /// What was asked for and could not run here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// Doubts about the figures.
    #[serde(default)]
    pub warnings: Vec<Warning>,
    /// A digest of all that went into a run on another machine. A rerun keeps the result while it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fingerprint: Option<String>,
    /// Fields of later releases, kept so that they are written back.
    #[serde(flatten)]
    pub(crate) unknown: Map<String, Value>,
}

impl ResultFile {
    pub(crate) fn new(environment: Environment) -> ResultFile {
        let tool = concat!("tailcost ", env!("CARGO_PKG_VERSION")).to_owned();
        ResultFile { format: FORMAT, tool, label: environment.kernel.clone(), environment, ..ResultFile::default() }
    }

    pub(crate) fn warn(&mut self, code: &str, message: impl Into<String>) {
        let warning = Warning { code: code.to_owned(), message: message.into() };
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub(crate) fn metric<'a>(&'a self, metric: &'a str) -> impl Iterator<Item = &'a Measurement> {
        self.measurements.iter().filter(move |measurement| measurement.metric == metric)
    }

    pub(crate) fn proof_of(&self, measurement: &Measurement) -> Option<&Proof> {
        let kind = measurement.params.text("kind")?;
        self.proofs.iter().find(|proof| proof.kind == kind)
    }

    /// The measurements that sum the run up, and that a comparison gates on.
    pub fn headlines(&self) -> impl Iterator<Item = &Measurement> {
        self.measurements.iter().filter(|measurement| measurement.is_headline())
    }
}

/// What a figure is counted in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Clock {
    /// Real time.
    #[default]
    Hardware,
    /// Instructions, in a guest whose clock ticks once for each.
    Instructions,
}

impl Clock {
    pub(crate) fn unit(self) -> Unit {
        match self {
            Clock::Hardware => Unit::Nanoseconds,
            Clock::Instructions => Unit::Instructions,
        }
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Clock::Hardware { "hardware" } else { "instructions" })
    }
}

/// The machine that a result comes from. Empty text means unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Environment {
    /// The kernel's release.
    pub kernel: String,
    /// The architecture, as `uname -m` names it.
    pub arch: String,
    /// The CPU's model.
    pub cpu: String,
    /// The kernel's report on Spectre v2.
    pub spectre_v2: String,
    /// What the figures are counted in.
    pub clock: Clock,
    /// Further settings that move the figures.
    #[serde(flatten)]
    pub(crate) settings: Map<String, Value>,
}

impl Environment {
    pub(crate) fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.settings.insert(name.to_owned(), value.into());
    }

    pub(crate) fn setting(&self, name: &str) -> Option<String> {
        self.settings.get(name).map(super::params::plain)
    }

    /// Every known fact, by name.
    pub(crate) fn facts(&self) -> Vec<(String, String)> {
        let Ok(Value::Object(facts)) = serde_json::to_value(self) else { return Vec::new() };
        let facts = facts.into_iter().map(|(name, value)| (name, super::params::plain(&value)));
        facts.filter(|(_, value)| !value.is_empty()).collect()
    }

    /// The Spectre v2 mode in a word or two, and hardening if it is on.
    pub(crate) fn mitigation(&self) -> String {
        let mode = self.spectre_v2.trim_start_matches("Mitigation: ").split([';', ',']).next().unwrap_or("");
        if mode.is_empty() {
            return self.setting("imported_from").unwrap_or("not recorded".to_owned());
        }
        match self.setting("bpf_jit_harden") {
            Some(level) if level == "2" => format!("{mode}, JIT hardened"),
            _ => mode.to_owned(),
        }
    }
}

/// The unit of a figure.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Unit {
    /// `ns`
    #[serde(rename = "ns")]
    Nanoseconds,
    /// `insns`
    #[serde(rename = "insns")]
    Instructions,
    /// `ops/s`
    #[serde(rename = "ops/s")]
    OpsPerSecond,
    /// `packets/s`
    #[serde(rename = "packets/s")]
    PacketsPerSecond,
    /// `bits/s`
    #[serde(rename = "bits/s")]
    BitsPerSecond,
    /// `%`
    #[serde(rename = "%")]
    Percent,
    /// `count`
    #[serde(rename = "count")]
    Count,
    /// A unit that this release has no name for.
    #[serde(untagged)]
    Other(String),
}

impl Unit {
    pub(crate) fn higher_is_better(&self) -> bool {
        matches!(self, Unit::OpsPerSecond | Unit::PacketsPerSecond | Unit::BitsPerSecond)
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&serde_json::to_value(self).map(|name| super::params::plain(&name)).unwrap_or_default())
    }
}

/// One figure. `benchmark`, `metric` and `params` together identify it across files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measurement {
    /// The subcommand that measured it.
    pub benchmark: String,
    /// What it is a figure of, such as `per_hop`.
    pub metric: String,
    /// Every option that changes the workload.
    #[serde(default)]
    pub params: Params,
    /// The unit of the value, its bounds and its samples.
    pub unit: Unit,
    /// The estimate.
    pub value: f64,
    /// The lower end of the 95% interval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub low: Option<f64>,
    /// The upper end of the 95% interval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub high: Option<f64>,
    /// The plain mean of all batches, noise included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean: Option<f64>,
    /// The independent replicates: one for each fresh load, or for each boot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<f64>,
    /// The form of the sites, as the JIT image shows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<Form>,
    /// Whether it was derived from other workloads, not measured on this one.
    #[serde(default, skip_serializing_if = "is_false")]
    pub estimated: bool,
}

/// What identifies a measurement across files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity(String, String, BTreeMap<String, String>);

/// Drops digits far below any clock's resolution, which would only swell the file.
fn tidy(value: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (value * 1e6).round() / 1e6 + 0.0
}

impl Measurement {
    pub(crate) fn new(benchmark: &str, metric: &str, params: Params, unit: Unit, estimate: Estimate) -> Measurement {
        Measurement {
            benchmark: benchmark.to_owned(),
            metric: metric.to_owned(),
            params,
            unit,
            value: tidy(estimate.value),
            low: estimate.interval.map(|(low, _)| tidy(low)),
            high: estimate.interval.map(|(_, high)| tidy(high)),
            mean: None,
            samples: Vec::new(),
            form: None,
            estimated: false,
        }
    }

    /// The trimmed mean of `samples`; none if there are none.
    pub(crate) fn of_samples(
        benchmark: &str,
        metric: &str,
        params: Params,
        unit: Unit,
        samples: &[f64],
    ) -> Option<Measurement> {
        let samples: Vec<f64> = samples.iter().copied().filter(|sample| sample.is_finite()).map(tidy).collect();
        let estimate = (!samples.is_empty()).then(|| stats::trimmed_mean(&samples))?;
        Some(Measurement { samples, ..Measurement::new(benchmark, metric, params, unit, estimate) })
    }

    pub(crate) fn with_mean(self, mean: f64) -> Measurement {
        Measurement { mean: Some(tidy(mean)), ..self }
    }

    pub(crate) fn estimate(&self) -> Estimate {
        Estimate { value: self.value, interval: self.low.zip(self.high) }
    }

    pub(crate) fn identity(&self, ignored: &[String]) -> Identity {
        let params = self.params.iter().filter(|(name, _)| !ignored.iter().any(|ignored| ignored == name));
        let params = params.map(|(name, value)| (name.to_owned(), value)).collect();
        Identity(self.benchmark.clone(), self.metric.clone(), params)
    }

    /// The benchmark, the metric and the parameters that are not at their defaults.
    pub(crate) fn name(&self) -> String {
        format!("{} {} {}", self.benchmark, self.metric, self.params.summary()).trim_end().to_owned()
    }

    pub(crate) fn is_headline(&self) -> bool {
        let metric = match self.benchmark.as_str() {
            "spread" => "mean",
            "profile" if self.params.text("source").as_deref() == Some("live") => "share",
            "profile" => "per_run",
            "net" if self.params.text("entry").is_some() => "per_packet",
            _ => "per_hop",
        };
        self.metric == metric
    }
}

/// How the JIT compiled a tail call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Form {
    /// A jump that the kernel patches when the slot changes.
    Direct,
    /// A lookup and a jump through a register.
    Indirect,
    /// It could not be told.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Form::Direct => "direct",
            Form::Indirect => "indirect",
            Form::Unknown => "unknown",
        })
    }
}

/// A doubt about the figures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// A stable name.
    pub code: String,
    /// The cause and the remedy.
    pub message: String,
}

/// A kind that the kernel refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Its name.
    pub kind: String,
    /// What the kernel lacks.
    pub reason: String,
}

/// How the figures were taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Method {
    pub estimator: String,
    pub loads: usize,
    pub boots: usize,
    /// Why sampling ended.
    pub stopped: String,
    pub seconds: f64,
    /// As text, since JSON readers round large integers.
    pub seed: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<u32>,
}

/// The speed of the machine itself: the time of a fixed loop in user space.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reference {
    /// Only readings of one loop compare.
    pub name: String,
    pub value: f64,
    /// One for each stretch of the run, in order.
    pub samples: Vec<f64>,
}

impl Reference {
    /// How far it may move before the machine counts as having changed speed.
    pub const DRIFT_LIMIT: Percent = Percent(3.0);
    /// The code of the warning that it did, within one run.
    pub const WARNING: &str = "machine-drift";

    /// How far it moved within one run.
    pub fn swing(&self) -> Percent {
        let sorted = stats::sorted(&self.samples);
        sorted.first().zip(sorted.last()).map_or(Percent(0.0), |(least, most)| Percent::of(most - least, *least))
    }
}

/// What shows that a kind, or an object, ran as claimed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Proof {
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub form: Option<Form>,
    /// Why the form is not the one that the kind is written to have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    pub checks: Vec<String>,
    /// The machine code of one hop, without addresses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<String>,
}

/// One way through a user's chain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PathTaken {
    pub programs: Vec<String>,
    /// Sites that were reached and did not jump.
    pub fell_through: Vec<String>,
    pub returned: u32,
    pub verdict: String,
    /// The share of runs, from 0 to 1.
    pub weight: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_run: Option<f64>,
}

/// The distribution of single runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Histogram {
    pub params: Params,
    /// The lower edge of the first bin.
    pub start: f64,
    pub width: f64,
    pub counts: Vec<u64>,
    /// Runs beyond the last bin that no interrupt explains.
    pub beyond: u64,
    /// Runs set apart as hit by an interrupt.
    pub interrupted: u64,
}
