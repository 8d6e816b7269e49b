//! The architectures that have a BPF JIT.

use std::fmt;

use object::elf;

use super::version::Series;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arch {
    X86_64,
    Arm64,
    Riscv64,
    Loongarch64,
    S390x,
    Ppc64le,
    Other,
}

impl Arch {
    /// Every architecture that has a name.
    pub const KNOWN: [Arch; 6] =
        [Arch::X86_64, Arch::Arm64, Arch::Riscv64, Arch::Loongarch64, Arch::S390x, Arch::Ppc64le];

    pub fn host() -> Arch {
        Arch::named(std::env::consts::ARCH)
    }

    /// The name that `--arch` and `make dist` take.
    pub fn short_name(self) -> &'static str {
        match self {
            Arch::X86_64 => "x86_64",
            Arch::Arm64 => "arm64",
            Arch::Riscv64 => "riscv64",
            Arch::Loongarch64 => "loongarch64",
            Arch::S390x => "s390x",
            Arch::Ppc64le => "ppc64le",
            Arch::Other => "other",
        }
    }

    /// The other names that `uname`, Debian and Rust have for it.
    pub fn aliases(self) -> &'static [&'static str] {
        match self {
            Arch::X86_64 => &["amd64", "x86-64"],
            Arch::Arm64 => &["aarch64"],
            Arch::Loongarch64 => &["loong64"],
            Arch::Ppc64le => &["powerpc64", "ppc64", "ppc64el"],
            Arch::Riscv64 | Arch::S390x | Arch::Other => &[],
        }
    }

    /// The architecture that has this name or alias, in any case.
    pub fn named(name: &str) -> Arch {
        let name = name.to_ascii_lowercase();
        for arch in Arch::KNOWN {
            if arch.short_name() == name || arch.aliases().contains(&name.as_str()) {
                return arch;
            }
        }
        Arch::Other
    }

    /// The architecture that an ELF header's `e_machine` names.
    pub fn of_machine(machine: u16) -> Arch {
        match elf::Machine(machine) {
            elf::EM_X86_64 => Arch::X86_64,
            elf::EM_AARCH64 => Arch::Arm64,
            elf::EM_RISCV => Arch::Riscv64,
            elf::EM_LOONGARCH => Arch::Loongarch64,
            elf::EM_S390 => Arch::S390x,
            elf::EM_PPC64 => Arch::Ppc64le,
            _ => Arch::Other,
        }
    }

    /// Whether its JIT turns a constant index into a direct jump. Only x86-64's does, since Linux 5.5 (428d5df1fa4f).
    pub fn has_direct_form(self) -> bool {
        self == Arch::X86_64
    }

    /// The first kernel whose JIT takes bpf2bpf calls and tail calls in one program.
    pub fn mixes_calls_since(self) -> Option<Series> {
        match self {
            Arch::X86_64 => Some(Series(5, 10)),     // e411901c0b77
            Arch::Arm64 => Some(Series(6, 0)),       // d4609a5d8c70
            Arch::S390x => Some(Series(6, 3)),       // dd691e847d28
            Arch::Loongarch64 => Some(Series(6, 4)), // bb035ef0cc91
            Arch::Ppc64le => Some(Series(7, 0)),     // 2ed2d8f6fb38
            Arch::Riscv64 => Some(Series(7, 3)),
            Arch::Other => None,
        }
    }
}

/// An architecture is shown as `uname -m` names it.
impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Arch::Arm64 { "aarch64" } else { self.short_name() })
    }
}
