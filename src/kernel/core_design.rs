//! What a core's design says about probing it.

use super::host;
use super::probe_loops::ProbeLoop;
use crate::model::Level;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CoreDesign {
    /// The loop whose pace is sharply one value on such a core when it is quiet. Jumps have several paces on Intel's.
    pub state_loop: ProbeLoop,
    /// The level of a quiet core. It is given only for designs on which it was measured.
    pub floor: Option<Level>,
    /// Whether another hardware thread may run on the core. A guest cannot see its host's threads.
    pub may_have_sibling: bool,
}

impl CoreDesign {
    pub fn here() -> CoreDesign {
        CoreDesign::of(&host::read("/proc/cpuinfo").unwrap_or_default(), host::virtualised() || host::smt_active())
    }

    fn of(cpuinfo: &str, may_have_smt: bool) -> CoreDesign {
        const ARM_LTD: &str = "0x41";
        let field = |name| host::cpuinfo_field(cpuinfo, name).unwrap_or_default();
        let has_flag = |flag| field("flags").split_whitespace().any(|known| known == flag);
        let (state_loop, floor) = match (field("vendor_id"), field("cpu family")) {
            // Zen 3 and 4 take one jump a cycle, and Zen 5 takes two.
            ("AuthenticAMD", "25") => (ProbeLoop::Jumps, Some(Level(1.0))),
            ("AuthenticAMD", "26") => (ProbeLoop::Jumps, Some(Level(0.5))),
            ("AuthenticAMD", _) => (ProbeLoop::Jumps, None),
            // Sapphire Rapids and its successors issue six instructions a cycle. A hypervisor may give them any model.
            ("GenuineIntel", "6") if has_flag("amx_tile") => (ProbeLoop::Nops, Some(Level(1.0 / 6.0))),
            // Ice Lake's server cores decode four a cycle.
            ("GenuineIntel", "6") if ["106", "108"].contains(&field("model")) => (ProbeLoop::Nops, Some(Level(0.25))),
            _ => (ProbeLoop::Nops, None),
        };
        let may_have_sibling = match field("CPU implementer") {
            "" => may_have_smt,
            // Cortex-A65 and Neoverse E1 are the only cores of Arm's own with two threads.
            ARM_LTD => ["0xd06", "0xd43", "0xd4a"].contains(&field("CPU part")),
            _ => true,
        };
        CoreDesign { state_loop, floor, may_have_sibling }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_designs_have_a_floor() {
        let design = |cpuinfo| {
            let design = CoreDesign::of(cpuinfo, true);
            (design.state_loop, design.floor)
        };
        assert_eq!(design("vendor_id\t: AuthenticAMD\ncpu family\t: 26\n"), (ProbeLoop::Jumps, Some(Level(0.5))));
        assert_eq!(design("vendor_id\t: AuthenticAMD\ncpu family\t: 23\n"), (ProbeLoop::Jumps, None));
        let intel = "vendor_id\t: GenuineIntel\ncpu family\t: 6\nflags\t\t: fpu";
        assert_eq!(design(intel), (ProbeLoop::Nops, None));
        assert_eq!(design(&format!("{intel} amx_tile")), (ProbeLoop::Nops, Some(Level(1.0 / 6.0))));
    }

    #[test]
    fn a_core_is_alone_only_where_that_is_certain() {
        assert!(!CoreDesign::of("vendor_id : GenuineIntel", false).may_have_sibling);
        assert!(CoreDesign::of("vendor_id : GenuineIntel", true).may_have_sibling);
        assert!(!CoreDesign::of("CPU implementer : 0x41\nCPU part : 0xd40", true).may_have_sibling);
        assert!(CoreDesign::of("CPU implementer : 0x43\nCPU part : 0x0af", false).may_have_sibling);
    }
}
