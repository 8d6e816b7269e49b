//! The description of this machine that goes into a result.

use super::host::{clock, cpuinfo_field, read, release, smt_active, sysctl, virtualised};
use crate::model::Arch;
use crate::results::{Environment, Setting};

fn cpu_name(cpuinfo: &str) -> String {
    let field = |name: &str| cpuinfo_field(cpuinfo, name);
    // arm64 gives numbers in place of a name.
    if let (Some(maker), Some(part)) = (field("CPU implementer"), field("CPU part")) {
        let name = match (maker, part) {
            ("0x41", "0xd03") => "Cortex-A53",
            ("0x41", "0xd05") => "Cortex-A55",
            ("0x41", "0xd07") => "Cortex-A57",
            ("0x41", "0xd08") => "Cortex-A72",
            ("0x41", "0xd0b") => "Cortex-A76",
            ("0x41", "0xd0c") => "Neoverse N1",
            ("0x41", "0xd40") => "Neoverse V1",
            ("0x41", "0xd49") => "Neoverse N2",
            ("0x41", "0xd4f") => "Neoverse V2",
            _ => return format!("arm64 implementer {maker} part {part}"),
        };
        return format!("Arm {name}");
    }
    let name = ["model name", "uarch", "cpu", "vendor_id"].into_iter().find_map(field).unwrap_or("unknown CPU");
    // A hypervisor often gives every generation the same name.
    match (field("cpu family"), field("model")) {
        (Some(family), Some(model)) if !name.contains(|c: char| c.is_ascii_digit()) => {
            format!("{name} (family {family} model {model})")
        }
        _ => name.to_owned(),
    }
}

/// The words of the kernel's command line that bear on mitigations. The others can name hosts and disks.
fn mitigation_words(cmdline: &str) -> String {
    let topics =
        ["mitigations", "spectre", "spec_", "retbleed", "pti", "ibt", "indirect_target", "cfi", "bpf_jit", "nosmt"];
    let relevant = |word: &&str| {
        let name = word.split('=').next().unwrap_or_default();
        let name = name.rsplit('.').next().unwrap_or_default();
        topics
            .iter()
            .any(|topic| name.starts_with(topic) || name.strip_prefix("no").is_some_and(|rest| rest.starts_with(topic)))
    };
    cmdline.split_whitespace().filter(relevant).collect::<Vec<_>>().join(" ")
}

pub fn cpu_model() -> String {
    cpu_name(&read("/proc/cpuinfo").unwrap_or_default())
}

/// The kernel's report on one of the CPU's vulnerabilities.
pub fn vulnerability(name: &str) -> Option<String> {
    read(format!("/sys/devices/system/cpu/vulnerabilities/{name}"))
}

pub fn describe() -> Environment {
    let mut environment = Environment {
        kernel: release(),
        arch: Arch::host().to_string(),
        cpu: cpu_model(),
        spectre_v2: vulnerability("spectre_v2").unwrap_or_default(),
        clock: clock(),
        ..Environment::default()
    };
    // These settings are named after their files.
    for setting in [Setting::Retbleed, Setting::SpecRstackOverflow, Setting::IndirectTargetSelection] {
        if let Some(status) = vulnerability(setting.name()) {
            environment.set(setting, status);
        }
    }
    for setting in [Setting::BpfJitEnable, Setting::BpfJitHarden] {
        if let Some(value) = sysctl(&format!("net.core.{}", setting.name())) {
            environment.set(setting, value);
        }
    }
    environment.set(Setting::Cmdline, mitigation_words(&read("/proc/cmdline").unwrap_or_default()));
    environment.set(Setting::Smt, smt_active());
    environment.set(Setting::Virtualised, virtualised());
    environment
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpus_are_named_on_each_architecture() {
        assert_eq!(cpu_name("model\t: 85\ncpu family : 6\nmodel name\t: Xeon Gold 6138\n"), "Xeon Gold 6138");
        assert_eq!(cpu_name("cpu family : 25\nmodel : 1\nmodel name : AMD EPYC\n"), "AMD EPYC (family 25 model 1)");
        assert_eq!(cpu_name("CPU implementer\t: 0x41\nCPU part\t: 0xd0c\n"), "Arm Neoverse N1");
        assert_eq!(cpu_name("Model Name\t\t: Loongson-3A5000\n"), "Loongson-3A5000");
    }

    #[test]
    fn host_names_on_the_command_line_are_not_kept() {
        let cmdline = "root=/dev/optimus ip=::::pti-host nospectre_v2 sysctl.net.core.bpf_jit_harden=2 mitigations=off";
        assert_eq!(mitigation_words(cmdline), "nospectre_v2 sysctl.net.core.bpf_jit_harden=2 mitigations=off");
    }
}
