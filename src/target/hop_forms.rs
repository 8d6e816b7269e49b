//! The form of each hop that a user's chain takes, as the JIT's image shows it.

use anyhow::Result;

use super::loader::LoadedObject;
use super::logging::LoggedSite;
use super::setup::Setup;
use crate::jit;
use crate::model::{Arch, Form};
use crate::object::FunctionIndex;
use crate::results::HopTaken;

/// The ways in which one program's machine code can reach another program.
pub struct Jumps {
    pub has_direct: bool,
    has_indirect: bool,
}

impl Jumps {
    /// They cannot be told if the kernel hides its images.
    pub fn between(load: &LoadedObject, from: FunctionIndex, to: FunctionIndex) -> Result<Option<Jumps>> {
        let (Some(caller), Some(target)) = (load.programs[&from].code()?, load.programs[&to].code()?) else {
            return Ok(None);
        };
        let Some(sites) = jit::sites(Arch::host(), &caller) else { return Ok(None) };
        let is_in_target = |address| target.iter().any(|function| function.range().contains(&address));
        Ok(Some(Jumps {
            has_direct: sites.iter().any(|site| site.target.is_some_and(is_in_target)),
            has_indirect: sites.iter().any(|site| site.form != Form::Direct),
        }))
    }
}

fn has_constant_index(setup: &Setup, site: LoggedSite) -> bool {
    let analysis = &setup.analysis;
    let in_object = analysis.sites.iter().find(|known| Some(known.at) == site.place);
    in_object.is_some_and(|known| analysis.copy_in(known, &[site.program]).form == Form::Direct)
}

/// The hop from `site` to a program. Where the image has both forms for it, the site that was reached decides.
pub fn hop_taken(setup: &Setup, load: &LoadedObject, site: LoggedSite, to: FunctionIndex) -> HopTaken {
    let form = match Jumps::between(load, site.program, to) {
        Ok(Some(Jumps { has_direct: false, has_indirect: true })) => Form::Indirect,
        Ok(Some(Jumps { has_direct: true, has_indirect: false })) => Form::Direct,
        Ok(Some(Jumps { has_direct: true, .. })) if has_constant_index(setup, site) => Form::Direct,
        _ => Form::Unknown,
    };
    HopTaken { from: setup.name(site.program).to_owned(), to: setup.name(to).to_owned(), form }
}
