//! The flags that hold a second build, or a second set-up, against the first.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};

use super::common;
use crate::compare::builds;
use crate::compare::change::Threshold;
use crate::measure::plan::{Plan, scenario};
use crate::model::WarningCode;
use crate::object::elf;
use crate::results::ResultFile;
use crate::target::settings::file::SetupFile;
use crate::target::settings::request::{Request, SlotSetting};
use crate::target::settings::value::Place;
use crate::target::setup::Setup;
use crate::util::files;

#[derive(Args, Debug)]
#[command(next_help_heading = "Another build", group = ArgGroup::new("other").multiple(true))]
pub struct OtherBuildArgs {
    /// Interleave another build of an object, and exit 1 if it is slower or changes a verdict or packet, or 3 if unsure
    #[arg(long, value_name = "OTHER", group = "other")]
    pub vs: Vec<PathBuf>,
    /// The other side's set-up file, in place of --setup
    #[arg(long, value_name = "FILE", group = "other")]
    pub vs_setup: Option<PathBuf>,
    /// The other build's entry [default: --entry]
    #[arg(long, value_name = "NAME", requires = "other")]
    vs_entry: Option<String>,
    /// The other build's slots [default: --slot]
    #[arg(long, value_name = "MAP:INDEX=PROGRAM", requires = "other")]
    vs_slot: Vec<SlotSetting>,
    /// The smallest difference that counts: 2% or 2ns [default: 5%]
    #[arg(long, value_name = "SIZE", requires = "other")]
    threshold: Option<Threshold>,
    /// Let the other build return another verdict, or leave another packet
    #[arg(long, requires = "other")]
    allow_changed_verdict: bool,
}

fn program_names(path: &Path) -> Result<BTreeSet<String>> {
    let (object, _) = elf::read(path)?;
    Ok(object.names(object.programs()).into_iter().collect())
}

/// The place of the object that `new` is a build of: the only one, or the one that has the most programs of its names.
fn replaced(objects: &[PathBuf], new: &Path) -> Result<usize> {
    if objects.len() == 1 {
        return Ok(0);
    }
    let names = program_names(new)?;
    let shared =
        objects.iter().map(|path| Ok(program_names(path)?.intersection(&names).count())).collect::<Result<Vec<_>>>()?;
    let most = shared.iter().max().copied().unwrap_or(0);
    let places: Vec<usize> = (0..objects.len()).filter(|at| shared[*at] == most).collect();
    ensure!(
        places.len() == 1,
        "nothing shows which object {} is a build of; name the other side's objects in --vs-setup",
        new.display()
    );
    Ok(places[0])
}

impl OtherBuildArgs {
    pub fn is_given(&self) -> bool {
        !self.vs.is_empty() || self.vs_setup.is_some()
    }

    /// The other side of one of the plan's scenarios, if there is another side.
    pub fn request(&self, plan: &Plan, own_scenario: &Request) -> Result<Option<Request>> {
        if !self.is_given() {
            return Ok(None);
        }
        common::check_threshold(self.threshold.as_ref())?;
        let mut flags = plan.flags.clone();
        flags.entry = self.vs_entry.clone().map(|name| Place::Argument.holds(name)).or(flags.entry);
        if !self.vs_slot.is_empty() {
            flags.slots.clone_from(&self.vs_slot);
        }
        let base = plan.file.as_ref().map(|file| file.base.clone()).unwrap_or_default();
        let mut request = match self.vs_setup.as_deref().map(SetupFile::read).transpose()? {
            None => base.with(own_scenario).with(&flags),
            Some(file) => {
                // Objects on the command line override a file's only where they override the first file's too.
                flags.objects.take_if(|_| base.objects.is_none() && file.base.objects.is_some());
                let scenario = match &own_scenario.scenario {
                    _ if file.scenarios.is_empty() => own_scenario,
                    Some(name) => scenario(&file, name)?,
                    None => anyhow::bail!("--vs-setup has scenarios, and --setup has none to hold them against"),
                };
                base.without_contents().with(&file.base).with(scenario).with(&flags)
            }
        };
        if let Some(objects) = &mut request.objects {
            let old = objects.item.clone();
            for new in &self.vs {
                let at = replaced(&old, new)?;
                ensure!(objects.item[at] == old[at], "two of the --vs files are builds of {}", old[at].display());
                objects.item[at].clone_from(new);
                objects.place = Place::Argument;
                request.aliases.push((files::name_of(&old[at]), files::name_of(new)));
            }
        }
        Ok(Some(request))
    }

    /// The files that tell the two sides of a scenario apart: the objects that were replaced, or else the set-up files.
    pub fn files(&self, this: &Request, other: &Request, setup: Option<&Path>) -> Option<[String; 2]> {
        let [old, new] = [this, other].map(|request| request.objects.as_ref().map_or(&[][..], |objects| &objects.item));
        let replaced = old.iter().zip(new).find(|(old, new)| old != new).map(|(old, new)| [old.as_path(), new]);
        let setups = setup.zip(self.vs_setup.as_deref()).map(<[&Path; 2]>::from);
        files::names_apart(if self.vs.is_empty() { setups.or(replaced) } else { replaced.or(setups) }?)
    }

    /// Judges the other build. The terms are saved too, so that pooled boots can be judged again.
    pub fn judge(&self, files: Option<[String; 2]>, result: &mut ResultFile) {
        if let Some(other) = &mut result.vs {
            other.files = files;
            other.threshold = self.threshold.as_ref().map(Threshold::to_string);
            other.allow_changed_verdict = self.allow_changed_verdict;
        }
        builds::store_verdict(result);
    }

    /// Adds the other side's own warnings, and one if `--vs-setup` makes no difference.
    pub fn warn(&self, this: &Setup, other: &Setup, has_same_input: bool, result: &mut ResultFile) {
        for warning in other.warnings.iter().filter(|warning| !this.warnings.contains(warning)) {
            let mut warning = warning.clone();
            warning.message.insert_str(0, "in the other build, ");
            result.add_warning(warning);
        }
        if self.vs_setup.is_some() && has_same_input && this.is_alike(other) {
            let message = "both sides have the same objects and settings; a scenario, and flags such as --set, override both set-up files";
            result.warn(WarningCode::SameSetup, message);
        }
    }
}
