//! The set of tasks whose events reach a tracing chain.

use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::bpf::prog_type::BpfProgType;
use crate::kernel::link::Link;
use crate::kernel::map::Map;
use crate::kernel::program::Program;
use crate::workload::process_tree;
use crate::workload::spec::MapSpec;

const JOIN: [u8; 8] = [1; 8];
const LEAVE: [u8; 8] = [0; 8];

pub struct ProcessTree {
    pub tasks: Map,
    joining: Arc<Program>,
    _links: [Link; 2],
}

impl ProcessTree {
    pub fn new() -> Result<ProcessTree> {
        let tasks = Map::from_spec(&MapSpec::Tasks)?;
        let load = |spec| Program::load(&spec, BpfProgType::RAW_TRACEPOINT, &[tasks.as_fd()]);
        let attach = |spec, name| -> Result<Link> { Ok(Link::tracing(&load(spec)?, Some(name))?) };
        let links = [
            attach(process_tree::forking(), c"sched_process_fork"),
            attach(process_tree::freeing(), c"sched_process_free"),
        ];
        let [forks, frees] = links.map(|link| link.context("cannot follow a process's children"));
        let tree = ProcessTree { joining: Arc::new(load(process_tree::joining())?), _links: [forks?, frees?], tasks };
        tree.joining.run_raw_tracepoint(&LEAVE).context("telling one process's events from others takes Linux 5.10")?;
        Ok(tree)
    }

    /// What a new process does to join. It is safe between fork and exec.
    pub fn joiner(&self) -> impl FnMut() -> std::io::Result<()> + Send + Sync + use<> {
        let joining = Arc::clone(&self.joining);
        move || joining.run_raw_tracepoint(&JOIN).map(drop)
    }

    /// Does `work` with the calling thread in the set.
    pub fn with_this_thread<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        ensure!(self.joining.run_raw_tracepoint(&JOIN)?.returned == 0, "the set of tasks is full");
        let outcome = work();
        self.joining.run_raw_tracepoint(&LEAVE)?;
        outcome
    }
}
