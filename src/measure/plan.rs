//! Measuring one scenario of a set-up file after another.

use std::path::Path;

use anyhow::{Context, Result};

use crate::compare::builds;
use crate::results::ResultFile;
use crate::target::settings::file::SetupFile;
use crate::target::settings::request::Request;
use crate::util::monitor::Monitor;
use crate::util::text::no_such;

/// The file's scenario of this name.
pub fn scenario<'a>(file: &'a SetupFile, name: &str) -> Result<&'a Request> {
    let names = file.scenarios.iter().filter_map(|scenario| scenario.scenario.as_deref());
    let found = file.scenarios.iter().find(|scenario| scenario.scenario.as_deref() == Some(name));
    found.ok_or_else(|| no_such("scenario", name, names))
}

/// What a command is asked to measure.
pub struct Plan {
    pub file: Option<SetupFile>,
    /// There is at least one. Without any in the file, it is empty and has no name.
    pub scenarios: Vec<Request>,
    pub flags: Request,
}

impl Plan {
    /// Takes the scenarios that are `chosen` of the set-up file, or all if none is.
    pub fn read(path: Option<&Path>, chosen: &[String], flags: Request) -> Result<Plan> {
        let file = path.map(SetupFile::read).transpose()?;
        let mut scenarios = file.as_ref().map(|file| file.scenarios.clone()).unwrap_or_default();
        if let Some(file) = file.as_ref().filter(|_| !chosen.is_empty()) {
            chosen.iter().try_for_each(|name| scenario(file, name).map(drop))?;
            scenarios.retain(|scenario| scenario.scenario.as_ref().is_some_and(|name| chosen.contains(name)));
        }
        if scenarios.is_empty() {
            scenarios.push(Request::default());
        }
        Ok(Plan { file, scenarios, flags })
    }

    /// The file, then one of its scenarios, and then the flags.
    pub fn request(&self, scenario: &Request) -> Request {
        self.file.as_ref().map(|file| file.base.clone()).unwrap_or_default().with(scenario).with(&self.flags)
    }

    /// Measures each scenario, and joins the results. All are `read` once beforehand, so that a mistake in the last loses
    /// no measurement.
    pub fn measure<T>(
        &self,
        monitor: &dyn Monitor,
        read: impl Fn(&Request) -> Result<T>,
        mut measure: impl FnMut(T) -> Result<ResultFile>,
    ) -> Result<ResultFile> {
        let name = |scenario: &Request| scenario.scenario.clone().unwrap_or_default();
        let blame = |scenario: &Request| format!("in the scenario {:?}", name(scenario));
        if let [only] = &self.scenarios[..] {
            return measure(read(only)?);
        }
        for scenario in &self.scenarios[1..] {
            read(scenario).with_context(|| blame(scenario))?;
        }
        let mut parts = Vec::new();
        for scenario in &self.scenarios {
            match read(scenario).and_then(&mut measure) {
                Ok(result) => parts.push((name(scenario), result)),
                Err(_) if monitor.is_cancelled() && !parts.is_empty() => {}
                Err(error) => return Err(error.context(blame(scenario))),
            }
            if monitor.is_cancelled() {
                parts.iter_mut().for_each(|(_, part): &mut (String, ResultFile)| part.partial = true);
                break;
            }
        }
        let mut whole = ResultFile::of_scenarios(parts);
        builds::store_verdict(&mut whole);
        Ok(whole)
    }
}
