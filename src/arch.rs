//! The architectures that have a BPF JIT.

use std::fmt;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Arch {
    #[value(name = "x86_64", aliases = ["amd64", "x86-64"])]
    X86_64,
    #[value(alias = "aarch64")]
    Arm64,
    Riscv64,
    #[value(alias = "loong64")]
    Loongarch64,
    S390x,
    #[value(aliases = ["powerpc64", "ppc64", "ppc64el"])]
    Ppc64le,
    #[value(skip)]
    Other,
}

impl Arch {
    pub fn host() -> Arch {
        Arch::named(std::env::consts::ARCH)
    }

    pub fn named(name: &str) -> Arch {
        Arch::from_str(name, true).unwrap_or(Arch::Other)
    }

    /// From an ELF header's `e_machine`.
    pub fn of_machine(machine: u16) -> Arch {
        match machine {
            62 => Arch::X86_64,
            183 => Arch::Arm64,
            243 => Arch::Riscv64,
            258 => Arch::Loongarch64,
            22 => Arch::S390x,
            21 => Arch::Ppc64le,
            _ => Arch::Other,
        }
    }

    /// Whether its JIT turns a constant index into a direct jump.
    pub fn has_direct_form(self) -> bool {
        self == Arch::X86_64
    }

    /// The first kernel whose JIT takes bpf2bpf calls and tail calls in one program.
    pub fn mixes_calls_since(self) -> Option<&'static str> {
        Some(match self {
            Arch::X86_64 => "5.10",
            Arch::Arm64 => "6.0",
            Arch::S390x => "6.3",
            Arch::Loongarch64 => "6.4",
            Arch::Ppc64le => "7.0",
            Arch::Riscv64 => "7.3",
            Arch::Other => return None,
        })
    }
}

/// As `uname -m` has it.
impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_possible_value() {
            _ if *self == Arch::Arm64 => f.pad("aarch64"),
            Some(value) => f.pad(value.get_name()),
            None => f.pad("other"),
        }
    }
}
