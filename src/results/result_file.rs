//! The contents of a result file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::breakdown::Breakdown;
use super::chain::{HopTaken, StoredFinding};
use super::environment::Environment;
use super::evidence::{ArrayContents, CoreRecord, Histogram, Method, PathTaken, Proof, Reference, Skipped, Warning};
use super::measurement::Measurement;
use super::output::{OtherBuild, Output};
use super::stacks::{Stacks, TitledStacks};
use super::trace::TracedRun;
use super::tuning::{TriedRewrite, Tuning};
use crate::model::{CoreState, Dimension, Ending, Form, Metric, Param, WarningCode};
use crate::util::text::distinct;

/// The newest format that this release reads, and the one that it writes.
pub const FORMAT: u32 = 1;
/// Saved results are read by these words, so they never change.
const OBJECT_DIGEST_CHECK: &str = "the object's digest is ";

/// One run of one benchmark on one machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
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
    /// What shows that each kind, or an object, ran as claimed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proofs: Vec<Proof>,
    /// The ways that runs took through an object, with the commonest first. Several [scenarios](Self::scenarios) each
    /// have their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<PathTaken>,
    /// The hops of those paths, each with its form. One that two sites make in different forms is here twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hops: Vec<HopTaken>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) findings: Option<Vec<StoredFinding>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) outputs: Vec<Output>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) vs: Option<OtherBuild>,
    /// What `--vs` concluded. It is text, since a later release may have more verdicts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) verdict: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) histograms: Vec<Histogram>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) arrays: Vec<ArrayContents>,
    /// What `--by` asked for, under the name of each dimension.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) breakdown: BTreeMap<String, Breakdown>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stacks: Option<Stacks>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) trace: Vec<TracedRun>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tuning: Option<Tuning>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) scenarios: Vec<Scenario>,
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

/// One of several scenarios that a command measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Scenario {
    pub name: String,
    /// Its measurements and histograms are among those of the whole.
    pub result: ResultFile,
}

impl ResultFile {
    pub(crate) fn new(environment: Environment) -> ResultFile {
        let tool = concat!("tailcost ", env!("CARGO_PKG_VERSION")).to_owned();
        ResultFile { format: FORMAT, tool, label: environment.kernel.clone(), environment, ..ResultFile::default() }
    }

    pub(crate) fn warn(&mut self, code: WarningCode, message: impl Into<String>) {
        self.add_warning(Warning::new(code, message));
    }

    /// Adds the proof of a built-in chain, with a warning if its form is not the one that it claims.
    pub(crate) fn add_proof(&mut self, proof: Proof) {
        match (&proof.cause, proof.form) {
            (None, _) => {}
            (Some(cause), Some(Form::Unknown)) => {
                self.warn(WarningCode::FormUnknown, format!("the form of the tail calls is unproven: {cause}"));
            }
            (Some(cause), _) => {
                self.warn(
                    WarningCode::FormIndirect,
                    format!("constant indexes were compiled to indirect jumps: {cause}"),
                );
            }
        }
        self.proofs.push(proof);
    }

    /// Adds a sentence to every proof.
    pub(crate) fn add_check(&mut self, check: &str) {
        for proof in &mut self.proofs {
            proof.checks.push(check.to_owned());
        }
    }

    /// Adds a warning, unless the same words are there already.
    pub(crate) fn add_warning(&mut self, warning: Warning) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub(crate) fn is_of_busy_core(&self) -> bool {
        self.environment.core_state() == Some(CoreState::Busy)
    }

    /// Whether its runs were real events, which differ from one to the next.
    pub(crate) fn is_of_events(&self) -> bool {
        self.measurements.first().is_some_and(|figure| figure.params.get(Param::Attach).is_some())
    }

    /// What the probes showed of the core, if it was probed.
    pub(crate) fn core(&self) -> Option<&CoreRecord> {
        self.method.as_ref()?.core.as_ref()
    }

    /// Finishes a run's figures, all of which are at its own clock until now. See [`Measurement::with_clock`].
    pub(crate) fn add_cycles(mut self) -> ResultFile {
        if let Some(core) = self.core().cloned() {
            self.measurements = self.measurements.into_iter().map(|figure| figure.with_clock(&core)).collect();
        }
        self
    }

    /// Adds figures whose intervals allow for the clock's wander already, as parts of a finished figure do.
    pub(crate) fn add_finished(&mut self, figures: Vec<Measurement>) {
        for figure in figures {
            let cycles = self.core().and_then(|core| figure.clone().with_clock(core).cycles);
            self.measurements.push(Measurement { cycles, ..figure });
        }
    }

    /// Stores the stacks' split by each of these.
    pub(crate) fn add_breakdown(&mut self, dimensions: impl IntoIterator<Item = Dimension>) {
        let Some(stacks) = &self.stacks else { return };
        self.breakdown = dimensions.into_iter().map(|by| (by.to_string(), Breakdown::of(stacks, by))).collect();
    }

    /// The stacks of each scenario and build, under the words that tell them apart.
    pub(crate) fn all_stacks(&self) -> Vec<TitledStacks<'_>> {
        let mut all = Vec::new();
        let scenarios = self.scenarios.iter().map(|scenario| (Some(scenario.name.as_str()), &scenario.result));
        for (scenario, result) in scenarios.chain([(None, self)]) {
            let [first, other] = result.vs.as_ref().map_or([None; 2], |vs| vs.names().map(Some));
            let other_stacks = result.vs.as_ref().and_then(|vs| vs.stacks.as_ref());
            for (build, stacks) in [(first, result.stacks.as_ref()), (other, other_stacks)] {
                all.extend(stacks.map(|stacks| (scenario.into_iter().chain(build).collect(), stacks)));
            }
        }
        all
    }

    /// The same of several results, whose labels must differ.
    pub(crate) fn stacks_of(results: &[ResultFile]) -> Vec<TitledStacks<'_>> {
        let has_several = results.iter().filter(|result| !result.all_stacks().is_empty()).count() > 1;
        let mut all = Vec::new();
        for result in results {
            let label = has_several.then_some(result.label.as_str());
            all.extend(
                result
                    .all_stacks()
                    .into_iter()
                    .map(|(titles, stacks)| (label.into_iter().chain(titles).collect(), stacks)),
            );
        }
        all
    }

    /// The measurements of one metric.
    pub(crate) fn figures(&self, metric: Metric) -> impl Iterator<Item = &Measurement> {
        self.figures_named(metric.name())
    }

    /// The measurements of a metric whose name a user typed or a file holds. This release may not know it.
    pub(crate) fn figures_named<'a>(&'a self, metric: &'a str) -> impl Iterator<Item = &'a Measurement> {
        self.measurements.iter().filter(move |measurement| measurement.metric == metric)
    }

    /// A rewrite's `saving` or its `saving_share`.
    pub(crate) fn figure_of(&self, rewrite: &TriedRewrite, metric: Metric) -> Option<&Measurement> {
        let wanted = [Some(rewrite.change.clone()), Some(rewrite.site.clone())];
        self.figures(metric).find(|figure| [Param::Change, Param::Site].map(|param| figure.params.get(param)) == wanted)
    }

    pub(crate) fn proof_of(&self, measurement: &Measurement) -> Option<&Proof> {
        self.proof_of_kind(&measurement.params.get(Param::Kind)?)
    }

    /// How its kernel ends an indirect site, as its proofs or its guest showed.
    pub(crate) fn ending(&self) -> Option<Ending> {
        self.proofs.iter().find_map(|proof| proof.ending).or(self.environment.ending())
    }

    pub(crate) fn proof_of_kind(&self, kind: &str) -> Option<&Proof> {
        self.proofs.iter().find(|proof| proof.kind == kind)
    }

    /// The check by which a proof names a user's object.
    pub(crate) fn object_digest_check(digest: &str) -> String {
        format!("{OBJECT_DIGEST_CHECK}{digest}")
    }

    pub(crate) fn is_digest_check(check: &str) -> bool {
        check.starts_with(OBJECT_DIGEST_CHECK)
    }

    /// The digest of the user's object that ran, if a proof has it.
    pub(crate) fn object_digest(&self) -> Option<&str> {
        self.proofs.iter().flat_map(|proof| &proof.checks).find_map(|check| check.strip_prefix(OBJECT_DIGEST_CHECK))
    }

    /// The headlines and, for a benchmark that has none here, the figures that stand in for them.
    pub(crate) fn main_figures(&self) -> Vec<&Measurement> {
        let with_headlines = distinct(self.headlines().map(|figure| &figure.benchmark));
        let stands_in = |figure: &Measurement| {
            let stand_in = figure.known_benchmark().and_then(Metric::stand_in);
            stand_in.is_some_and(|metric| figure.is(metric)) && !with_headlines.contains(&&figure.benchmark)
        };
        self.measurements.iter().filter(|figure| figure.is_headline() || stands_in(figure)).collect()
    }

    /// The measurements that sum the run up. A comparison gates on them, but on time where they are shares.
    pub fn headlines(&self) -> impl Iterator<Item = &Measurement> {
        self.measurements.iter().filter(|measurement| measurement.is_headline())
    }
}
