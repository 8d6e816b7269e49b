//! Which program a sample fell in. Programs can share a name and a tag, but not an address.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::kernel::kallsyms::KernelSymbols;
use crate::kernel::sampler::Sample;
use crate::model::ProgramId;

/// A hop skips the first instructions of its target, and lands within this many bytes.
const HOP_ENTRY: Range<u64> = 1..64;
/// The kernel's ways into an interrupt start with these names. What runs after one is no work of the interrupted program.
const INTERRUPT_ENTRIES: [&str; 6] =
    ["asm_sysvec_", "asm_common_interrupt", "fred_extint", "apic_timer_interrupt", "ret_from_intr", "el1h_64_irq"];

/// The part of a sample's call chain that belongs to one program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SampledStack {
    pub program: ProgramId,
    /// From the interrupted address to the outermost one in the program. In a thunk on the way there, there is only the
    /// first.
    pub addresses: Vec<u64>,
}

pub struct Addresses {
    pub(super) kernel: KernelSymbols,
    /// The end and the program of each jited function, by its start.
    functions: BTreeMap<u64, (u64, ProgramId)>,
    hop_thunks: Vec<Range<u64>>,
    interrupt_entries: Vec<Range<u64>>,
}

fn holds(ranges: &[Range<u64>], address: &u64) -> bool {
    ranges.iter().any(|range| range.contains(address))
}

impl Addresses {
    pub fn new(kernel: KernelSymbols) -> Addresses {
        Addresses {
            functions: BTreeMap::new(),
            hop_thunks: kernel.code_of(|name| name.starts_with("__x86_indirect") && name.ends_with("rcx")),
            interrupt_entries: kernel.code_of(|name| INTERRUPT_ENTRIES.iter().any(|entry| name.starts_with(entry))),
            kernel,
        }
    }

    pub fn add(&mut self, program: ProgramId, functions: &[Range<u64>]) {
        self.functions.extend(functions.iter().map(|code| (code.start, (code.end, program))));
    }

    pub fn retain(&mut self, is_kept: impl Fn(ProgramId) -> bool) {
        self.functions.retain(|_, (_, program)| is_kept(*program));
    }

    /// The program that holds an address, and how far that is into its function.
    fn find(&self, address: u64) -> Option<(ProgramId, u64)> {
        let (start, (end, program)) = self.functions.range(..=address).next_back()?;
        (address < *end).then_some((*program, address - start))
    }

    pub fn program_at(&self, address: u64) -> Option<ProgramId> {
        self.find(address).map(|(program, _)| program)
    }

    /// A sample belongs to the innermost program in its call chain: the one that was running, or that called the helper
    /// that was. The thunk of a hop has no such caller, but its register shows where it leads.
    pub fn locate(&self, Sample { addresses, hop_target, .. }: &Sample) -> Option<SampledStack> {
        if holds(&self.hop_thunks, &addresses[0])
            && let Some((program, offset)) = self.find(*hop_target)
            && HOP_ENTRY.contains(&offset)
        {
            return Some(SampledStack { program, addresses: vec![addresses[0]] });
        }
        // Nothing of a function has run at its first instruction, so that time went to the call. A retpoline puts that
        // address on the stack too, where it looks like a caller's.
        let is_start = |address: &u64| self.find(*address).is_some_and(|(_, offset)| offset == 0);
        let addresses: Vec<u64> = addresses.iter().copied().filter(|address| !is_start(address)).collect();
        let (first, program) =
            addresses.iter().enumerate().find_map(|(at, address)| Some((at, self.program_at(*address)?)))?;
        if addresses[..first].iter().any(|address| holds(&self.interrupt_entries, address)) {
            return None;
        }
        let last = addresses.iter().rposition(|address| self.program_at(*address) == Some(program))?;
        Some(SampledStack { program, addresses: addresses[..=last].to_vec() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_helper_counts_for_its_caller_a_thunk_for_its_target_and_an_interrupt_for_no_one() {
        let symbols =
            "100 T helper\n200 T __x86_indirect_thunk_rcx\n220 T asm_sysvec_call\n300 T bpf_test_run\n400 T end";
        let mut table = Addresses::new(KernelSymbols::parse(symbols.to_owned()));
        table.add(ProgramId(1), &[0x1000..0x1100, 0x1200..0x1300]);
        table.add(ProgramId(2), &[0x2000..0x2100, 0x2200..0x2300]);
        let locate = |addresses: &[u64], hop_target| {
            let found = table.locate(&Sample { addresses, hop_target, is_of_idle_task: false })?;
            Some((found.program.0, found.addresses.len()))
        };
        assert_eq!(locate(&[0x110, 0x1210, 0x1010, 0x310], 0x2010), Some((1, 3)));
        assert_eq!(locate(&[0x2010, 0x1010, 0x310], 0), Some((2, 1)));
        assert_eq!(locate(&[0x204, 0x310], 0x2010), Some((2, 1)));
        assert_eq!(locate(&[0x204, 0x310], 0x2000), None, "the kernel calls a program at its start");
        assert_eq!(locate(&[0x110, 0x230, 0x1010], 0), None);
        assert_eq!(locate(&[0x1100, 0x310], 0), None);
        assert_eq!(locate(&[0x1000, 0x310], 0), None);
        assert_eq!(locate(&[0x110, 0x1000, 0x310], 0), None, "a thunk is about to enter the program");
    }
}
