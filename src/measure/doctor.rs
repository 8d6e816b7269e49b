//! What this machine can do, what that does to the figures, and how to mend it.

use std::path::Path;

use serde::Serialize;

use super::stopwatch::{default_input, idle_program};
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::external::{self, ExternalProgram};
use crate::kernel::{cpu, host, perf, privilege};
use crate::model::Arch;
use crate::target::built_in::{HIDDEN_IMAGE, why_indirect};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Worth knowing when reading the figures, or needed only by some commands.
    Note,
    /// It distorts the figures.
    Warn,
    /// Nothing can be measured on this kernel.
    Fail,
}

impl Status {
    pub fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    pub found: String,
    pub effect: Option<String>,
    pub remedy: Option<String>,
}

fn fine(name: &str, found: impl Into<String>) -> Check {
    Check { name: name.to_owned(), status: Status::Ok, found: found.into(), effect: None, remedy: None }
}

impl Check {
    fn flag(self, condition: bool, status: Status, effect: &str, remedy: &str) -> Check {
        let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        if condition { Check { status, effect: text(effect), remedy: text(remedy), ..self } } else { self }
    }
}

fn either(name: &str, condition: bool, yes: &str, no: &str) -> Check {
    fine(name, if condition { yes } else { no })
}

pub fn examine() -> Vec<Check> {
    let machine = host::environment();
    let mut checks = vec![fine("kernel", format!("Linux {} on {} {}", machine.kernel, machine.arch, machine.cpu))];
    checks.extend(bpf_checks());
    let mode = machine.mitigation();
    let costly = mode.to_lowercase().contains("retpoline") || mode.contains("IBRS");
    checks.push(fine("mitigations", format!("Spectre v2: {mode}")).flag(
        costly,
        Status::Note,
        "Indirect hops pay for this; direct ones do not.",
        "Compare modes with `tailcost matrix --mitigations default,off`.",
    ));
    let btf = Path::new("/sys/kernel/btf/vmlinux").exists();
    checks.push(either("kernel BTF", btf, "present", "absent").flag(
        !btf,
        Status::Note,
        "`profile` cannot load objects that use CO-RE; built-in chains need none.",
        "Use a kernel built with CONFIG_DEBUG_INFO_BTF.",
    ));
    checks.extend(cpu_checks());
    checks.extend(external::all().iter().map(helper_check));
    checks
}

fn bpf_checks() -> Vec<Check> {
    let probed = privilege::prepare(BpfProgType::TC).and_then(|()| {
        let program = idle_program(BpfProgType::TC, 0, 0)?;
        program.test_run(&default_input(), 1)?;
        Ok((program.info()?, program.code()?.is_some()))
    });
    let (info, visible) = match probed {
        Ok(probed) => probed,
        Err(error) => {
            let remedy = format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ");
            let effect = "Nothing can be measured here, and the JIT was not examined; `matrix`, `inspect` and `compare` still work.";
            return vec![fine("privileges", "BPF programs cannot be loaded").flag(
                true,
                Status::Fail,
                effect,
                &format!("Cause: {remedy}"),
            )];
        }
    };
    let harden = host::sysctl("net.core.bpf_jit_harden");
    let perfmon = privilege::has(privilege::Capability::Perfmon);
    let indirect = "Constant indexes get the slower, indirect form.";
    vec![
        either("privileges", perfmon, "enough for every benchmark", "no CAP_PERFMON").flag(
            !perfmon,
            Status::Warn,
            indirect,
            "Run with sudo.",
        ),
        either("JIT", info.jited, "on", "off").flag(
            !info.jited,
            Status::Warn,
            "The figures are the interpreter's.",
            "Set net.core.bpf_jit_enable=1.",
        ),
        fine(
            "JIT hardening",
            harden.map_or("unknown in this namespace".to_owned(), |level| format!("bpf_jit_harden={level}")),
        )
        .flag(
            harden == Some(2),
            Status::Warn,
            indirect,
            "Set net.core.bpf_jit_harden to 0 or 1, unless production runs with 2.",
        ),
        either("direct form", Arch::host().has_direct_form(), "this JIT can have it", "this JIT has none").flag(
            !Arch::host().has_direct_form(),
            Status::Note,
            &format!("`direct` is measured as indirect: {}.", why_indirect()),
            "",
        ),
        either("JIT images", visible, "readable", "hidden").flag(
            info.jited && !visible,
            Status::Warn,
            "Forms are reported as unknown, and `profile` cannot split time by program.",
            &format!("Cause: {HIDDEN_IMAGE}."),
        ),
        either("run-time statistics", info.runs > 0, "on", "off").flag(
            info.runs > 0,
            Status::Warn,
            "They add tens of ns to every run of every BPF program.",
            "End bpftop or whatever holds them on, and set kernel.bpf_stats_enabled=0.",
        ),
    ]
}

fn cpu_checks() -> Vec<Check> {
    let governor = cpu::allowed().ok().and_then(|cpus| host::governor(*cpus.last()?));
    let scaling = governor.as_ref().is_some_and(|governor| governor != "performance");
    let (smt, guest, kvm, counters) =
        (host::smt_active(), host::virtualised(), host::has_kvm(), perf::has_cycle_counter());
    vec![
        fine("CPU governor", governor.unwrap_or("none that this kernel controls".to_owned())).flag(
            scaling,
            Status::Warn,
            "The clock frequency moves during a run.",
            "Run `sudo cpupower frequency-set -g performance`.",
        ),
        either("SMT", smt, "on", "off").flag(
            smt,
            Status::Note,
            "Work on a sibling thread slows the measured one.",
            "Keep the sibling of --cpu idle.",
        ),
        either("virtualisation", guest, "this is a guest", "none seen")
            .flag(
                guest,
                Status::Note,
                "Other guests can change this CPU's speed.",
                "Heed drift warnings, and compare figures from one run.",
            )
            .flag(host::emulated(), Status::Warn, host::EMULATED, host::EMULATED_REMEDY),
        either("KVM", kvm, "usable", "not usable").flag(
            !kvm,
            Status::Note,
            "`matrix` and `bisect` count instructions and cannot time.",
            "Enable virtualisation and join the group that owns /dev/kvm, or use `fleet`.",
        ),
        either("hardware counters", counters, "usable", "not usable").flag(
            !counters,
            Status::Note,
            "`profile` samples with cpu-clock, which cannot see code that runs with interrupts off.",
            "Run as root on hardware, or give the guest a PMU.",
        ),
    ]
}

fn helper_check(helper: &ExternalProgram) -> Check {
    let found = host::find_program(helper.name).is_some();
    let effect = format!("It is needed for {}.", helper.purpose);
    either(helper.name, found, "installed", "missing").flag(
        !found,
        Status::Note,
        &effect,
        &format!("Install it: {}", helper.install_line()),
    )
}
