//! The thunks that jited code jumps to: their names, equivalents of them, and the settings that select them.

use serde::{Deserialize, Serialize};
use strum::Display;

const RETPOLINE_PREFIX: &str = "__x86_indirect_thunk_";
const ALIGNED_JUMP_PREFIX: &str = "__x86_indirect_its_thunk_";
/// With this word on its command line, a kernel that finds itself on an affected CPU returns by Safe RET.
pub const SAFE_RET_WORD: &str = "spec_rstack_overflow=safe-ret";

pub const TRAP: u8 = 0xcc;
pub const RETURN: [u8; 2] = [0xc3, TRAP];
/// The opcode of a jump by a distance of 32 bits.
pub const JUMP: u8 = 0xe9;

/// A 64-bit register, by its number in an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Register(u8);

impl Register {
    const NAMES: [&str; 16] =
        ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];

    pub fn named(name: &str) -> Option<Register> {
        Register::NAMES.iter().position(|known| *known == name).map(|number| Register(number as u8))
    }

    /// An instruction has room for three bits of the number. The fourth goes in its REX prefix.
    fn halves(self) -> (u8, u8) {
        (self.0 >> 3, self.0 & 7)
    }

    /// `jmp register; int3`
    pub fn jump(self) -> Vec<u8> {
        match self.halves() {
            (0, low) => vec![0xff, 0xe0 | low, TRAP],
            (_, low) => vec![0x41, 0xff, 0xe0 | low, TRAP],
        }
    }

    /// `movabs register, 0`
    pub fn load_address(self) -> Vec<u8> {
        let (high, low) = self.halves();
        [&[0x48 | high, 0xb8 | low][..], &[0; 8]].concat()
    }

    /// `mov [rsp], register`
    fn replace_return_address(self) -> [u8; 4] {
        let (high, low) = self.halves();
        [0x48 | high << 2, 0x89, 0x04 | low << 3, 0x24]
    }
}

/// How jited code makes an indirect jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum JumpThunk {
    None,
    Lfence,
    Retpoline,
    /// A shared jump in the upper half of a cache line, against Indirect Target Selection.
    Aligned,
}

/// How jited code returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ReturnThunk {
    None,
    /// A shared return. Against Retbleed, the kernel untrains it on entry.
    #[strum(serialize = "shared-ret")]
    Shared,
    /// A shared return that is always mispredicted, against SRSO.
    SafeRet,
    /// A shared return in the upper half of a cache line.
    #[strum(serialize = "aligned-ret")]
    Aligned,
}

/// A thunk that has an equivalent here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Thunk {
    Retpoline(Register),
    AlignedJump(Register),
    Return(ReturnThunk),
}

impl Thunk {
    /// The thunk that a kernel's symbol names. Those of call-depth tracking keep state for each CPU, and have none.
    pub fn named(symbol: &str) -> Option<Thunk> {
        if let Some(register) = symbol.strip_prefix(RETPOLINE_PREFIX) {
            return Register::named(register).map(Thunk::Retpoline);
        }
        if let Some(register) = symbol.strip_prefix(ALIGNED_JUMP_PREFIX) {
            return Register::named(register).map(Thunk::AlignedJump);
        }
        Some(Thunk::Return(match symbol {
            "__x86_return_thunk" | "retbleed_return_thunk" | "zen_return_thunk" => ReturnThunk::Shared,
            "srso_return_thunk" | "srso_alias_return_thunk" => ReturnThunk::SafeRet,
            "its_return_thunk" => ReturnThunk::Aligned,
            _ => return None,
        }))
    }

    /// Where in its cache line it starts.
    pub fn offset_in_line(self) -> usize {
        const UPPER_HALF: usize = 32;
        if matches!(self, Thunk::AlignedJump(_) | Thunk::Return(ReturnThunk::Aligned)) { UPPER_HALF } else { 0 }
    }

    /// Code that takes the same branches. A retpoline ends in a return like any other of the kernel's, so it is given
    /// the kernel's way to return.
    pub fn equivalent(self, returns_by: ReturnThunk) -> Vec<u8> {
        const CALL_PAST_A_TRAP: [u8; 6] = [0xe8, 1, 0, 0, 0, TRAP];
        const JUMP_PAST_A_TRAP: [u8; 6] = [JUMP, 1, 0, 0, 0, TRAP];
        /// `lea rsp, [rsp + 8]`
        const DROP_RETURN_ADDRESS: [u8; 5] = [0x48, 0x8d, 0x64, 0x24, 0x08];
        match self {
            Thunk::AlignedJump(register) => register.jump(),
            Thunk::Retpoline(register) => {
                let to_return_thunk = if returns_by == ReturnThunk::None { &[][..] } else { &JUMP_PAST_A_TRAP };
                let ending = Thunk::Return(returns_by).equivalent(returns_by);
                [&CALL_PAST_A_TRAP[..], &register.replace_return_address(), to_return_thunk, &ending].concat()
            }
            Thunk::Return(ReturnThunk::SafeRet) => [&CALL_PAST_A_TRAP[..], &DROP_RETURN_ADDRESS, &RETURN].concat(),
            Thunk::Return(_) => RETURN.to_vec(),
        }
    }
}

/// The thunks of one kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thunks {
    /// There is none if the code has no indirect jump to show it.
    pub jump: Option<JumpThunk>,
    pub returns: ReturnThunk,
}

impl Thunks {
    /// What a kernel's JIT writes, by that kernel's reports under `/sys/devices/system/cpu/vulnerabilities`.
    pub fn reported(report_on: impl Fn(&str) -> String) -> Thunks {
        let spectre_v2 = report_on("spectre_v2").to_lowercase();
        let mode = spectre_v2.split([';', ',']).next().unwrap_or_default();
        let is_aligned = report_on("indirect_target_selection").contains("Aligned");
        let jump = if mode.contains("lfence") || mode.contains("amd retpoline") {
            JumpThunk::Lfence
        } else if mode.contains("retpoline") {
            JumpThunk::Retpoline
        } else if is_aligned {
            JumpThunk::Aligned
        } else {
            JumpThunk::None
        };
        let returns = if report_on("spec_rstack_overflow").to_lowercase().contains("safe ret") {
            ReturnThunk::SafeRet
        } else if report_on("retbleed").contains("untrained return thunk") {
            ReturnThunk::Shared
        } else if is_aligned {
            ReturnThunk::Aligned
        } else {
            ReturnThunk::None
        };
        Thunks { jump: Some(jump), returns }
    }

    /// The kernel command line that brings an emulated guest nearest to these thunks. The aligned ones need enhanced
    /// IBRS, which QEMU does not emulate.
    pub fn cmdline(self) -> String {
        let jump = match self.jump {
            Some(JumpThunk::Retpoline) => "spectre_v2=retpoline",
            Some(JumpThunk::Lfence) => "spectre_v2=retpoline,lfence",
            _ => "nospectre_v2",
        };
        match self.returns {
            ReturnThunk::SafeRet => format!("{jump} {SAFE_RET_WORD}"),
            ReturnThunk::Shared => format!("{jump} retbleed=force,unret"),
            ReturnThunk::None | ReturnThunk::Aligned => jump.to_owned(),
        }
    }

    /// Whether a kernel command line has a say in the thunks.
    pub fn are_chosen_by(cmdline: &str) -> bool {
        const NAMES: [&str; 6] = [
            "mitigations",
            "spectre_v2",
            "nospectre_v2",
            "retbleed",
            "spec_rstack_overflow",
            "indirect_target_selection",
        ];
        cmdline.split_whitespace().any(|word| NAMES.contains(&word.split('=').next().unwrap_or_default()))
    }

    /// How these differ from the host's, in words. It is empty if they do not.
    pub fn mismatches(self, host: Thunks) -> Vec<String> {
        let mut mismatches = Vec::new();
        if let (Some(own), Some(hosts)) = (self.jump, host.jump)
            && own != hosts
        {
            mismatches.push(format!("its jump thunk is {own}, and this machine's is {hosts}"));
        }
        if self.returns != host.returns {
            mismatches.push(format!("its return thunk is {}, and this machine's is {}", self.returns, host.returns));
        }
        mismatches
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jit::{self, Code};
    use crate::model::Arch;

    fn text(bytes: Vec<u8>) -> String {
        let lines = jit::disassemble(Arch::X86_64, &Code { address: 0, bytes }).unwrap();
        lines.iter().map(|line| line.text()).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn every_register_is_encoded_under_its_own_name() {
        for name in Register::NAMES {
            let register = Register::named(name).unwrap();
            assert_eq!(text(register.jump()), format!("jmp {name}; int3"));
            assert_eq!(text(register.load_address()), format!("movabs {name}, 0"));
            let retpoline = Thunk::named(&format!("{RETPOLINE_PREFIX}{name}")).unwrap().equivalent(ReturnThunk::None);
            assert_eq!(text(retpoline), format!("call 6; int3; mov qword ptr [rsp], {name}; ret; int3"));
        }
    }

    #[test]
    fn a_retpoline_returns_as_its_kernel_does() {
        let retpoline = Thunk::named("__x86_indirect_thunk_rcx").unwrap().equivalent(ReturnThunk::SafeRet);
        assert!(text(retpoline).ends_with("jmp 0x10; int3; call 0x16; int3; lea rsp, [rsp + 8]; ret; int3"));
        assert_eq!(Thunk::named("call_depth_return_thunk"), None);
    }

    #[test]
    fn the_hosts_reports_give_a_command_line() {
        let cmdline = |reports: &[(&str, &str)]| {
            let report_on = |name: &str| reports.iter().find(|(file, _)| *file == name).map_or("", |(_, text)| text);
            Thunks::reported(|name| report_on(name).to_owned()).cmdline()
        };
        let retpolines = ("spectre_v2", "Mitigation: Retpolines; IBPB: conditional; BHI: Not affected");
        assert_eq!(cmdline(&[retpolines]), "spectre_v2=retpoline");
        assert_eq!(cmdline(&[("spectre_v2", "Mitigation: Enhanced / Automatic IBRS; BHI: Retpoline")]), "nospectre_v2");
        assert_eq!(cmdline(&[("spectre_v2", "Mitigation: Enhanced IBRS + LFENCE")]), "spectre_v2=retpoline,lfence");
        assert_eq!(
            cmdline(&[retpolines, ("spec_rstack_overflow", "Vulnerable: Safe RET, no microcode")]),
            "spectre_v2=retpoline spec_rstack_overflow=safe-ret"
        );
        assert!(Thunks::are_chosen_by("quiet mitigations=off") && !Thunks::are_chosen_by("spectre_v2_user=on"));
    }

    #[test]
    fn thunks_that_a_guest_cannot_have_are_named() {
        let host = Thunks::reported(|_| "Mitigation: Aligned branch/return thunks".to_owned());
        let mismatches = Thunks { jump: None, returns: ReturnThunk::None }.mismatches(host);
        assert_eq!(mismatches, ["its return thunk is none, and this machine's is aligned-ret"]);
    }
}
