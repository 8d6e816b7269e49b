//! What earlier runs saw of a core, in a small file in the cache folder.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{CoreType, Gigahertz, Level};
use crate::util::digest::short_digest;
use crate::util::files;

/// So many runs are seldom all busy, and give an idea of the clock's wander.
pub(super) const ENOUGH_RUNS: usize = 5;
/// The clock's wander is judged by this many of the latest runs.
const CLOCKS_KEPT: usize = 64;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Memory {
    /// The lowest steady levels that runs have seen, from the lowest up.
    levels: Vec<Level>,
    /// The clocks of the latest runs, from the oldest.
    clocks: Vec<Gigahertz>,
    #[serde(skip)]
    path: Option<PathBuf>,
}

impl Memory {
    /// A run needs no memory, so a cache folder that is missing or damaged only leaves it empty.
    pub fn recall(cpu_model: &str, core_type: Option<CoreType>, probe: &str) -> Memory {
        let Some(folder) = files::own_cache_folder() else { return Memory::default() };
        let core_type = core_type.map(|core_type| core_type.to_string()).unwrap_or_default();
        Memory::at(folder.join(format!("core-{}.json", short_digest([cpu_model, &core_type, probe]))))
    }

    fn at(path: PathBuf) -> Memory {
        let stored = files::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Memory { path: Some(path), ..stored.unwrap_or_default() }
    }

    pub fn levels(&self) -> &[Level] {
        &self.levels
    }

    pub fn clocks(&self) -> &[Gigahertz] {
        &self.clocks
    }

    pub fn keep(&mut self, level: Option<Level>, clock: Gigahertz) {
        self.levels.extend(level);
        self.levels.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.levels.truncate(ENOUGH_RUNS);
        self.clocks.push(clock);
        self.clocks.drain(..self.clocks.len().saturating_sub(CLOCKS_KEPT));
        if let (Some(path), Ok(bytes)) = (&self.path, serde_json::to_vec(self)) {
            // The figures are complete, and must not be lost to a full disk.
            let _ = files::write(path, &bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_levels_and_the_latest_clocks_outlast_a_run() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("core.json");
        std::fs::write(&path, "{\"levels\": [0.").unwrap();
        for run in 0..70 {
            Memory::at(path.clone()).keep(Some(Level(if run < 2 { 1.0 } else { 2.0 })), Gigahertz(run.into()));
        }
        let memory = Memory::at(path);
        assert_eq!(memory.levels(), [1.0, 1.0, 2.0, 2.0, 2.0].map(Level));
        assert_eq!((memory.clocks().len(), memory.clocks()[0]), (CLOCKS_KEPT, Gigahertz(6.0)));
    }
}
