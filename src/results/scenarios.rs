//! The results of several scenarios as one.
//!
//! The whole has every figure and warning, so that a reader who knows of no scenarios still has those. What proves each
//! scenario's figures stays apart.

use super::evidence::Warning;
use super::params::Params;
use super::result_file::{ResultFile, Scenario};
use crate::model::Param;

impl ResultFile {
    /// Joins results that each have a name. There must be at least one.
    pub(crate) fn of_scenarios(mut parts: Vec<(String, ResultFile)>) -> ResultFile {
        if parts.len() == 1 {
            return parts.remove(0).1;
        }
        // One busy core puts the whole in doubt.
        let (_, model) = parts.iter().find(|(_, part)| part.is_of_busy_core()).unwrap_or(&parts[0]);
        let mut whole = ResultFile {
            partial: parts.iter().any(|(_, part)| part.partial),
            measurements: Vec::new(),
            histograms: Vec::new(),
            paths: Vec::new(),
            hops: Vec::new(),
            findings: None,
            outputs: Vec::new(),
            breakdown: Default::default(),
            stacks: None,
            trace: Vec::new(),
            tuning: None,
            warnings: Vec::new(),
            vs: None,
            verdict: None,
            ..model.clone()
        };
        for (name, warning) in
            parts.iter().flat_map(|(name, part)| part.warnings.iter().map(move |warning| (name, warning)))
        {
            let is_shared = parts.iter().all(|(_, part)| part.warnings.contains(warning));
            let message = if is_shared { warning.message.clone() } else { format!("{name}: {}", warning.message) };
            whole.add_warning(Warning { message, ..warning.clone() });
        }
        for (name, mut result) in parts {
            whole.measurements.append(&mut result.measurements);
            whole.histograms.append(&mut result.histograms);
            whole.scenarios.push(Scenario { name, result });
        }
        whole
    }

    /// Each scenario of a set-up file as a result of its own, under its name. There are none if the run had no scenario.
    pub fn scenarios(&self) -> Vec<(String, ResultFile)> {
        self.parts().into_iter().filter_map(|(name, part)| Some((name?, part))).collect()
    }

    /// Each scenario as a result of its own, with its name. A result that has none is its own only part.
    pub(crate) fn parts(&self) -> Vec<(Option<String>, ResultFile)> {
        if self.scenarios.is_empty() {
            let name = self.measurements.first().and_then(|figure| figure.params.get(Param::Scenario));
            return vec![(name, self.clone())];
        }
        let part = |Scenario { name, result }: &Scenario| {
            let is_own = |params: &Params| params.get(Param::Scenario).as_ref() == Some(name);
            let part = ResultFile {
                label: self.label.clone(),
                command: self.command.clone(),
                measurements: self.measurements.iter().filter(|figure| is_own(&figure.params)).cloned().collect(),
                histograms: self.histograms.iter().filter(|histogram| is_own(&histogram.params)).cloned().collect(),
                scenarios: Vec::new(),
                ..result.clone()
            };
            (Some(name.clone()), part)
        };
        self.scenarios.iter().map(part).collect()
    }
}
