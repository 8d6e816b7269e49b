//! Facts about the machine that move the figures.

use std::path::{Path, PathBuf};

use crate::model::{Arch, Clock};
use crate::results::{Environment, Setting};

/// Set by a guest's init for the command that it runs.
pub const CLOCK_VARIABLE: &str = "TAILCOST_GUEST_CLOCK";

/// A small file from procfs or sysfs, trimmed.
pub fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

pub fn sysctl(name: &str) -> Option<i64> {
    read(format!("/proc/sys/{}", name.replace('.', "/")))?.parse().ok()
}

pub fn clock() -> Clock {
    if std::env::var_os(CLOCK_VARIABLE).is_some_and(|clock| clock == "instructions") {
        Clock::Instructions
    } else {
        Clock::Hardware
    }
}

pub fn release() -> String {
    nix::sys::utsname::uname().map(|names| names.release().to_string_lossy().into_owned()).unwrap_or_default()
}

pub fn governor(cpu: crate::model::CpuId) -> Option<String> {
    read(format!("/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor"))
}

pub fn online_cpus() -> anyhow::Result<Vec<crate::model::CpuId>> {
    crate::model::CpuId::list(&read("/sys/devices/system/cpu/online").unwrap_or("0".to_owned()))
}

pub fn smt_active() -> bool {
    read("/sys/devices/system/cpu/smt/active").is_some_and(|active| active == "1")
}

pub fn virtualised() -> bool {
    let board = read("/sys/firmware/devicetree/base/compatible").is_some_and(|board| board.contains("dummy-virt"));
    has_cpu_flag("hypervisor") || board || Path::new("/sys/hypervisor/type").exists()
}

pub const EMULATED: &str = "QEMU emulates this CPU, so the times are the emulator's and no cost of a tail call.";
pub const EMULATED_REMEDY: &str = "Start the guest with KVM, or count instructions with `tailcost matrix`.";

/// Whether the CPU signs itself as QEMU's translator. Only x86 has such a signature.
pub fn emulated() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        let leaf = std::arch::x86_64::__cpuid(0x4000_0000);
        [leaf.ebx, leaf.ecx, leaf.edx].map(u32::to_le_bytes).as_flattened() == b"TCGTCGTCGTCG"
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

fn has_cpu_flag(flag: &str) -> bool {
    read("/proc/cpuinfo").is_some_and(|info| info.split_whitespace().any(|word| word == flag))
}

/// Some x86 hosts offer a `/dev/kvm` that is done in software. It emulates the guest's kernel, so its times are
/// no more real than QEMU's.
pub fn has_kvm() -> bool {
    let in_hardware = Arch::host() != Arch::X86_64 || has_cpu_flag("vmx") || has_cpu_flag("svm");
    in_hardware && std::fs::OpenOptions::new().read(true).write(true).open("/dev/kvm").is_ok()
}

/// Finds a program on the path, or in the system folders that an ordinary user's path leaves out.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin", "/sbin"].map(PathBuf::from));
    let runnable = |path: &PathBuf| path.is_file() && nix::unistd::access(path, nix::unistd::AccessFlags::X_OK).is_ok();
    folders.map(|folder| folder.join(name)).find(runnable)
}

fn cpu_name(cpuinfo: &str) -> String {
    let field = |name: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    };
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

pub fn environment() -> Environment {
    let vulnerability = |name: &str| read(format!("/sys/devices/system/cpu/vulnerabilities/{name}"));
    let mut environment = Environment {
        kernel: release(),
        arch: Arch::host().to_string(),
        cpu: cpu_name(&read("/proc/cpuinfo").unwrap_or_default()),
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
