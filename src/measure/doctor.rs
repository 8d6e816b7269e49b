//! What this machine can do, what that does to the figures, and how to mend it.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use strum::IntoStaticStr;

use super::engine::Core;
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::btf::KERNEL_BTF;
use crate::kernel::external::{self, ExternalProgram};
use crate::kernel::privilege::{self, Capability};
use crate::kernel::program_info::ProgramInfo;
use crate::kernel::replay::{Arena, Child};
use crate::kernel::{cpu, environment, host, perf};
use crate::model::{Arch, Form, Kind};
use crate::results::Environment;
use crate::target::form_proof::{HIDDEN_IMAGE, site_here, why_indirect};
use crate::target::idle::{default_input, idle_program};

const INDIRECT_EFFECT: &str = "Constant indexes get the slower, indirect form.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, IntoStaticStr)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Ok,
    /// It is worth knowing when reading the figures, or only some commands need it.
    Note,
    /// It distorts the figures.
    Warn,
    /// Nothing can be measured on this kernel.
    Fail,
}

impl Status {
    pub fn word(self) -> String {
        <&str>::from(self).to_owned()
    }
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Check {
    pub name: String,
    pub status: Status,
    pub found: String,
    pub effect: Option<String>,
    pub remedy: Option<String>,
}

impl Check {
    fn new(name: &str, found: impl Into<String>) -> Check {
        Check { name: name.to_owned(), status: Status::Ok, found: found.into(), effect: None, remedy: None }
    }

    fn effect(self, status: Status, effect: impl Into<String>) -> Check {
        Check { status, effect: Some(effect.into()), ..self }
    }

    fn remedy(self, remedy: impl Into<String>) -> Check {
        Check { remedy: Some(remedy.into()), ..self }
    }
}

pub fn examine() -> Vec<Check> {
    let machine = environment::describe();
    let kernel = format!("Linux {} on {} {}", machine.kernel, machine.arch, machine.cpu);
    let mut checks = vec![Check::new("kernel", kernel)];
    match TrialRun::make() {
        Ok(trial) => checks.extend([
            privileges(),
            jit(&trial),
            hardening(),
            direct_form(),
            jit_images(&trial),
            statistics(&trial),
        ]),
        Err(error) => checks.push(nothing_loads(&error)),
    }
    checks.extend([mitigations(&machine), kernel_btf(), governor(), smt(), virtualisation(), core_probe()]);
    checks.extend([kvm(), replay(), counters()]);
    checks.extend(external::ALL.iter().map(installed));
    checks
}

/// What loading and running an idle program shows.
struct TrialRun {
    info: ProgramInfo,
    shows_image: bool,
}

impl TrialRun {
    fn make() -> Result<TrialRun> {
        privilege::prepare(BpfProgType::TC)?;
        let program = idle_program(BpfProgType::TC)?;
        program.test_run(&default_input(), 1)?;
        Ok(TrialRun { info: program.info()?, shows_image: program.code()?.is_some() })
    }
}

fn nothing_loads(error: &anyhow::Error) -> Check {
    let on_one_line = format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ");
    let effect = "Nothing can be measured here, and the JIT was not examined; `explain`, `matrix`, `inspect` and `compare` still work.";
    Check::new("privileges", "BPF programs cannot be loaded")
        .effect(Status::Fail, effect)
        .remedy(format!("Cause: {on_one_line}"))
}

fn privileges() -> Check {
    let name = "privileges";
    if privilege::has(Capability::Perfmon) {
        return Check::new(name, "enough for every benchmark");
    }
    Check::new(name, "no CAP_PERFMON").effect(Status::Warn, INDIRECT_EFFECT).remedy("Run with sudo.")
}

fn jit(trial: &TrialRun) -> Check {
    let name = "JIT";
    if trial.info.jited {
        return Check::new(name, "on");
    }
    Check::new(name, "off")
        .effect(Status::Warn, "The figures are the interpreter's.")
        .remedy("Set net.core.bpf_jit_enable=1.")
}

fn hardening() -> Check {
    let found = match host::sysctl("net.core.bpf_jit_harden") {
        Some(level) => format!("bpf_jit_harden={level}"),
        None => "unknown in this namespace".to_owned(),
    };
    let check = Check::new("JIT hardening", found);
    if !host::jit_hardened() {
        return check;
    }
    check
        .effect(Status::Warn, INDIRECT_EFFECT)
        .remedy("Set net.core.bpf_jit_harden to 0 or 1, unless production runs with 2.")
}

fn direct_form() -> Check {
    let name = "direct form";
    // Hardening and privileges have checks of their own.
    let is_too_old = !host::jit_hardened()
        && privilege::has(Capability::Perfmon)
        && site_here(Kind::Direct).is_some_and(|site| site.form == Form::Indirect);
    if Arch::host().has_direct_form() && !is_too_old {
        return Check::new(name, "this JIT can have it");
    }
    Check::new(name, "this JIT has none")
        .effect(Status::Note, format!("`direct` is measured as indirect: {}.", why_indirect()))
}

fn jit_images(trial: &TrialRun) -> Check {
    let check = Check::new("JIT images", if trial.shows_image { "readable" } else { "hidden" });
    // With no JIT there is no image to hide, and that has a check of its own.
    if trial.shows_image || !trial.info.jited {
        return check;
    }
    check
        .effect(Status::Warn, "Forms are reported as unknown, and `profile` cannot split time by program.")
        .remedy(format!("Cause: {HIDDEN_IMAGE}."))
}

fn statistics(trial: &TrialRun) -> Check {
    let name = "run-time statistics";
    if trial.info.runs == 0 {
        return Check::new(name, "off");
    }
    Check::new(name, "on")
        .effect(Status::Warn, "They add tens of ns to every run of every BPF program.")
        .remedy("End bpftop or whatever holds them on, and set kernel.bpf_stats_enabled=0.")
}

fn mitigations(machine: &Environment) -> Check {
    let mode = machine.mitigation();
    let check = Check::new("mitigations", format!("Spectre v2: {mode}"));
    let slows_indirect_jumps = mode.to_lowercase().contains("retpoline") || mode.contains("IBRS");
    if !slows_indirect_jumps {
        return check;
    }
    check
        .effect(Status::Note, "Indirect hops pay for this; direct ones do not.")
        .remedy("Compare modes with `tailcost matrix --mitigations default,off`.")
}

fn kernel_btf() -> Check {
    let name = "kernel BTF";
    if Path::new(KERNEL_BTF).exists() {
        return Check::new(name, "present");
    }
    Check::new(name, "absent")
        .effect(Status::Note, "`profile` cannot load objects that use CO-RE; built-in chains need none.")
        .remedy("Use a kernel built with CONFIG_DEBUG_INFO_BTF.")
}

fn governor() -> Check {
    let name = "CPU governor";
    match cpu::default().ok().and_then(host::governor) {
        None => Check::new(name, "none that this kernel controls"),
        Some(governor) if governor == "performance" => Check::new(name, governor),
        Some(governor) => Check::new(name, governor)
            .effect(Status::Warn, "The clock frequency moves during a run.")
            .remedy("Run `sudo cpupower frequency-set -g performance`."),
    }
}

fn smt() -> Check {
    let name = "SMT";
    if !host::smt_active() {
        return Check::new(name, "off");
    }
    Check::new(name, "on")
        .effect(Status::Note, "Work on a sibling thread slows the measured one; runs wait for it to pause.")
        .remedy("Keep the sibling of --cpu idle.")
}

fn virtualisation() -> Check {
    let is_guest = host::virtualised();
    let check = Check::new("virtualisation", if is_guest { "this is a guest" } else { "none seen" });
    if host::emulated() {
        check.effect(Status::Warn, host::EMULATED).remedy(host::EMULATED_REMEDY)
    } else if is_guest {
        check
            .effect(Status::Note, "Other guests can move this CPU's clock, and share its core; runs wait for quiet.")
            .remedy("Hold runs against each other in cycles, as `compare` does.")
    } else {
        check
    }
}

fn core_probe() -> Check {
    let name = "core probe";
    match cpu::default().and_then(Core::of).ok().and_then(|core| core.probe) {
        Some(probe) => Check::new(name, format!("the clock reads {}", probe.read().clock)),
        None => Check::new(name, "the clock cannot be measured")
            .effect(Status::Note, "Figures have no cycles, and the core's state is unknown.")
            .remedy("Measure on a real x86-64 or arm64 CPU, with a clock source finer than a microsecond."),
    }
}

fn replay() -> Check {
    let name = "replay";
    match Arena::new().and_then(|arena| Child::start(&arena)) {
        Ok(_) => Check::new(name, "machine code can be run in a confined process"),
        Err(error) => Check::new(name, "not available")
            .effect(Status::Note, "`explain` and `--clock replay` do not work.")
            .remedy(format!("Cause: {error:#}")),
    }
}

fn kvm() -> Check {
    let name = "KVM";
    if host::has_kvm() {
        return Check::new(name, "usable");
    }
    Check::new(name, "not usable")
        .effect(Status::Note, "`matrix` and `bisect` count instructions, or time `chain` with --clock replay.")
        .remedy("Enable virtualisation and join the group that owns /dev/kvm, or use `fleet`.")
}

fn counters() -> Check {
    let name = "hardware counters";
    if perf::has_cycle_counter() {
        return Check::new(name, "usable");
    }
    Check::new(name, "not usable")
        .effect(Status::Note, "`profile` samples with cpu-clock, which cannot see code that runs with interrupts off.")
        .remedy("Run as root on hardware, or give the guest a PMU.")
}

fn installed(program: &ExternalProgram) -> Check {
    if host::find_program(program.name).is_some() {
        return Check::new(program.name, "installed");
    }
    Check::new(program.name, "missing")
        .effect(Status::Note, format!("It is needed for {}.", program.purpose))
        .remedy(format!("Install it: {}", program.install_line()))
}
