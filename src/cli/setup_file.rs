//! `--setup` and `--scenario`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use crate::measure::plan::Plan;
use crate::target::settings::file::SetupFile;
use crate::target::settings::request::Request;

#[derive(Args, Clone, Debug)]
pub struct SetupFileArgs {
    /// A TOML file of objects, slots, globals and entries (docs/guides/setup.md); flags add to it and override it
    #[arg(long, value_name = "FILE")]
    pub setup: Option<PathBuf>,
    /// Take only this of its scenarios; repeat it for more
    #[arg(long, value_name = "NAME", requires = "setup")]
    pub scenario: Vec<String>,
}

/// A set-up file, and all that it names. One that cannot be read is refused later.
pub fn with_named_files(setup: Option<&Path>) -> Vec<PathBuf> {
    let file = setup.and_then(|path| SetupFile::read(path).ok());
    setup.into_iter().chain(file.iter().flat_map(SetupFile::paths)).map(Path::to_owned).collect()
}

impl SetupFileArgs {
    pub fn plan(&self, flags: Request) -> Result<Plan> {
        Plan::read(self.setup.as_deref(), &self.scenario, flags)
    }
}
