//! The gate in the kernel, with the set of tasks that it lets through.

use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::bpf::prog_type::BpfProgType;
use crate::kernel::attach_type::Hook;
use crate::kernel::map::Map;
use crate::kernel::program::Program;
use crate::measure::driver::attachment::Attachment;
use crate::measure::driver::process_tree::ProcessTree;
use crate::model::Slot;
use crate::target::agent::Agent;
use crate::workload::gate::{self, CONTROL, COUNTERS, Control, Counter, JUMPS, TIMED_SLOTS, TURNS, Turn};
use crate::workload::spec::ProgramSpec;

const FIRST_KEY: [u8; 4] = [0; 4];

pub struct Gate {
    /// It comes first, so that no event finds the rest gone.
    attachment: Option<Attachment>,
    pub tree: Arc<ProcessTree>,
    program: Program,
    maps: Vec<Map>,
    prog_type: BpfProgType,
    hook: Hook,
}

impl Gate {
    /// `hook` is that of a load of the agent. Nothing is attached yet.
    pub fn new(agent: &Agent, hook: Hook, is_clocked: bool) -> Result<Gate> {
        Gate::for_tree(Arc::new(ProcessTree::new()?), agent, hook, is_clocked)
    }

    /// Gates of one tree all get the same events.
    pub fn for_tree(tree: Arc<ProcessTree>, agent: &Agent, hook: Hook, is_clocked: bool) -> Result<Gate> {
        let maps = gate::maps().iter().map(Map::from_spec).collect::<Result<Vec<Map>, _>>()?;
        let descriptors: Vec<_> = maps.iter().chain([&tree.tasks]).map(Map::as_fd).collect();
        let prog_type = agent.setup.prog_type;
        let program = Program::load_for(&gate::spec(is_clocked, permitting(prog_type)), prog_type, hook, None, &descriptors)
            .context("the kernel refused the program that times events, which makes tail calls in functions (Linux 5.10 on x86-64, 6.0 on arm64)")?;
        Ok(Gate { attachment: None, tree, program, maps, prog_type, hook })
    }

    pub fn put(&self, slot: Slot, entry: &Program) -> Result<()> {
        self.maps[JUMPS.0].set_slot(slot, entry).context(
            "the kernel does not let a tail call enter this program, as it does not one that sleeps or overrides a return; \
             load it with its own loader, then use `tailcost profile --name`",
        )
    }

    /// Fills a timed slot, and its twin with a fresh empty program.
    pub fn put_timed(&self, slot: Slot, entry: &Program) -> Result<()> {
        self.put(slot, entry)?;
        self.put_empty(Gate::empty_twin(slot))
    }

    pub fn put_empty(&self, slot: Slot) -> Result<()> {
        let empty =
            Program::load_for(&ProgramSpec::idle(0, permitting(self.prog_type)), self.prog_type, self.hook, None, &[])?;
        self.put(slot, &empty)
    }

    pub fn empty_twin(slot: Slot) -> Slot {
        Slot(slot.0 + TIMED_SLOTS)
    }

    pub fn set_turns(&self, turns: &[Turn]) -> Result<()> {
        Ok(self.maps[TURNS.0].update(&FIRST_KEY, &turns.iter().flat_map(|turn| turn.bytes()).collect::<Vec<u8>>())?)
    }

    pub fn control(&self, control: Control) -> Result<()> {
        Ok(self.maps[CONTROL.0].update(&FIRST_KEY, &control.bytes())?)
    }

    pub fn attach(&mut self, agent: &Agent) -> Result<()> {
        self.attachment = Some(Attachment::new(&agent.point, self.hook.attach_type, &self.program)?);
        Ok(())
    }

    pub fn detach(&mut self) {
        self.attachment = None;
    }

    /// Each counter, summed over the CPUs. It fails if any event did not reach the chain.
    pub fn counters(&self) -> Result<Vec<u64>> {
        let counters = self.maps[COUNTERS.0].counters()?;
        let missed = counters[Counter::Missed as usize];
        ensure!(missed == 0, "in {missed} events the hop into the chain was not taken, so there is no figure");
        Ok(counters)
    }

    pub fn counters_by_cpu(&self) -> Result<Vec<Vec<u64>>> {
        Ok(self.maps[COUNTERS.0].counters_by_cpu()?)
    }

    pub fn events(&self) -> Result<u64> {
        Ok(self.counters()?[Counter::Events as usize])
    }

    pub fn program(&self) -> &Program {
        &self.program
    }
}

/// What a program returns to let the kernel go on as if it were not there.
fn permitting(prog_type: BpfProgType) -> u32 {
    prog_type.is_cgroup_hook().into()
}
