//! What names a chain.

use std::path::PathBuf;

use anyhow::Result;

use crate::measure::plan::Plan;
use crate::target::settings::request::Request;
use crate::target::settings::value::Place;

/// A chain of your own, and its input. The fields override the set-up file, which has all other settings.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Setup {
    /// Compiled BPF objects, which make one chain.
    pub objects: Vec<PathBuf>,
    /// A set-up file, as `--setup` takes it: slots, globals, map entries and scenarios.
    pub file: Option<PathBuf>,
    /// The program to enter. The default is the only one that no other leads to.
    pub entry: Option<String>,
    /// Raw bytes, hex text, pcap or pcapng. The default is a 64-byte UDP packet.
    pub packet: Option<PathBuf>,
}

impl Setup {
    /// The chain of one object.
    pub fn of_object(path: impl Into<PathBuf>) -> Setup {
        Setup { objects: vec![path.into()], ..Setup::default() }
    }

    /// The chain of a set-up file that names its objects.
    pub fn of_file(path: impl Into<PathBuf>) -> Setup {
        Setup { file: Some(path.into()), ..Setup::default() }
    }

    pub(super) fn plan(&self) -> Result<Plan> {
        let overrides = Request {
            entry: self.entry.clone().map(|name| Place::Argument.holds(name)),
            packet: self.packet.clone().map(|path| Place::Argument.holds(path)),
            ..Request::of_objects(&self.objects)
        };
        Plan::read(self.file.as_deref(), &[], overrides)
    }
}
