//! All that differs between architectures in booting and building a guest.

use anyhow::{Context, Result};

use crate::kernel::external::ExternalProgram;
use crate::model::Arch;

pub struct Settings {
    pub arch: Arch,
    pub qemu: ExternalProgram,
    pub machine: &'static str,
    /// The emulated CPU. Its timer must tick once a nanosecond, which under `-icount` is once an instruction.
    pub cpu: &'static str,
    pub console: &'static str,
    /// Kernel arguments for an emulated guest.
    pub counting_cmdline: &'static str,
    pub debian_arch: &'static str,
    /// `ARCH` and `CROSS_COMPILE` for the kernel's build.
    pub make_arch: &'static str,
    pub cross_compile: &'static str,
    /// The image in a build tree.
    pub image: &'static str,
    /// What the minimal configuration needs besides `minimal.config`.
    pub config: &'static str,
}

pub const ALL: [Settings; 2] = [
    Settings {
        arch: Arch::X86_64,
        qemu: ExternalProgram { name: "qemu-system-x86_64", package: "qemu-system-x86", purpose: "x86-64 guests" },
        machine: "pc",
        // With these two the kernel copies memory a byte to an instruction, which slows the boot and swells counts.
        cpu: "max,erms=off,fsrm=off",
        console: "ttyS0",
        // Calibration would find a frequency a little off 1 GHz, and long runs would then miscount.
        counting_cmdline: "tsc_early_khz=1000000 tsc=reliable no_timer_check",
        debian_arch: "amd64",
        make_arch: "x86_64",
        cross_compile: "x86_64-linux-gnu-",
        image: "arch/x86/boot/bzImage",
        config: "CONFIG_SERIAL_8250=y\nCONFIG_SERIAL_8250_CONSOLE=y\nCONFIG_HYPERVISOR_GUEST=y\nCONFIG_PARAVIRT=y\n\
                 CONFIG_KVM_GUEST=y\nCONFIG_KERNEL_GZIP=y\nCONFIG_UNWINDER_FRAME_POINTER=y\n",
    },
    Settings {
        arch: Arch::Arm64,
        qemu: ExternalProgram { name: "qemu-system-aarch64", package: "qemu-system-arm", purpose: "arm64 guests" },
        machine: "virt,gic-version=max",
        cpu: "cortex-a72,cntfrq=1000000000",
        console: "ttyAMA0",
        counting_cmdline: "",
        debian_arch: "arm64",
        make_arch: "arm64",
        cross_compile: "aarch64-linux-gnu-",
        image: "arch/arm64/boot/Image",
        config: "CONFIG_SERIAL_AMBA_PL011=y\nCONFIG_SERIAL_AMBA_PL011_CONSOLE=y\n",
    },
];

pub fn of(arch: Arch) -> Result<&'static Settings> {
    ALL.iter()
        .find(|settings| settings.arch == arch)
        .with_context(|| format!("{arch} guests are not supported; x86-64 and arm64 are"))
}
