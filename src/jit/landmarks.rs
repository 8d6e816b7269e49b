//! The parts of a jited function that a sample is charged to: its prologue, its sites, its calls and its inlined lookups.

use std::collections::BTreeSet;
use std::ops::Range;

use super::code::PlacedSite;
use super::decoder::{Decoder, Line, Role};

/// An inlined lookup reads its key at most this many instructions before it branches on it.
const KEY_TO_BRANCH: usize = 3;
/// It takes at most this many instructions to pass a map and a key.
const LONGEST_PASSING: usize = 6;
/// A branch on what a call returned is among this many instructions after it.
const CALL_TO_BRANCH: usize = 4;

/// The code of a call, or of a lookup that the verifier put in place of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallCode {
    pub code: Range<u64>,
    /// Where the instructions before it start that only pass a map and a key.
    pub passing_from: u64,
    /// Where a branch that comes right after it leads.
    pub branch_after: Option<u64>,
    pub is_inlined: bool,
}

#[derive(Default)]
pub struct Landmarks {
    pub prologue: Range<u64>,
    pub sites: Vec<PlacedSite>,
    /// In the order of their addresses.
    pub calls: Vec<CallCode>,
    starts: Vec<u64>,
    branch_targets: BTreeSet<u64>,
}

fn prologue(lines: &[Line], roles: &[Role]) -> Option<Range<u64>> {
    let fits = roles
        .iter()
        .take_while(|role| matches!(role, Role::BuildsFrame | Role::FitsPrologue | Role::Branch | Role::Jump));
    let last = roles[..fits.count()].iter().rposition(|role| *role == Role::BuildsFrame)?;
    Some(lines[0].address..lines[last].end())
}

/// The lines of the inlined lookup whose test of the key is at `branch`. That leads to an instruction that gives NULL,
/// which the other way jumps over.
fn lookup_at(branch: usize, lines: &[Line], roles: &[Role]) -> Option<Range<usize>> {
    let key = (branch.saturating_sub(KEY_TO_BRANCH)..branch).find(|at| roles[*at] == Role::LoadsKey)?;
    let null = lines.binary_search_by_key(&lines[branch].number()?, |line| line.address).ok()?;
    let is_lookup = null > branch && roles[null - 1] == Role::Jump && lines[null - 1].number()? == lines[null].end();
    // The instruction before the key's goes from the map to its values.
    is_lookup.then(|| key.saturating_sub(1)..null + 1)
}

impl Landmarks {
    pub(super) fn of(decoder: &dyn Decoder, lines: &[Line]) -> Landmarks {
        let roles: Vec<Role> = lines.iter().map(|line| decoder.role(line)).collect();
        let branches = lines.iter().zip(&roles).filter(|(line, role)| **role != Role::Call && decoder.names_code(line));
        let mut landmarks = Landmarks {
            prologue: prologue(lines, &roles).unwrap_or_default(),
            sites: decoder.placed_sites(lines),
            calls: Vec::new(),
            starts: lines.iter().map(|line| line.address).collect(),
            branch_targets: branches.filter_map(|(line, _)| line.number()).collect(),
        };
        for (at, role) in roles.iter().enumerate() {
            let found = match role {
                // A retpoline in a site has a call of its own.
                Role::Call if landmarks.site_at(lines[at].address).is_none() => Some(at..at + 1),
                Role::Branch => lookup_at(at, lines, &roles),
                _ => None,
            };
            let Some(found) = found else { continue };
            // Both ways through a lookup end here, so the branch to it hides nothing.
            if *role != Role::Call {
                landmarks.branch_targets.remove(&lines[found.end - 1].end());
            }
            let passing = roles[..found.start].iter().rev().take(LONGEST_PASSING);
            let passing = passing.take_while(|role| **role == Role::PassesMapOrKey).count();
            let branch = (found.end..lines.len()).take(CALL_TO_BRANCH).find(|at| roles[*at] == Role::Branch);
            landmarks.calls.push(CallCode {
                branch_after: branch.and_then(|at| lines[at].number()),
                code: lines[found.start].address..lines[found.end - 1].end(),
                passing_from: lines[found.start - passing].address,
                is_inlined: *role != Role::Call,
            });
        }
        landmarks
    }

    /// The place among the sites of the one that holds an address.
    pub fn site_at(&self, address: u64) -> Option<usize> {
        let place = self.sites.partition_point(|site| site.code.end <= address);
        self.sites.get(place)?.code.contains(&address).then_some(place)
    }

    /// The instruction that ran before the one at this address, unless a branch may have led there.
    pub fn previous(&self, address: u64) -> Option<u64> {
        let place = self.starts.binary_search(&address).ok()?.checked_sub(1)?;
        (!self.branch_targets.contains(&address)).then(|| self.starts[place])
    }
}

#[cfg(test)]
mod tests {
    use crate::jit::{Code, landmarks};
    use crate::model::Arch;

    #[test]
    fn the_prologue_a_call_an_inlined_lookup_and_a_site_are_found() {
        let prologue = "0f 1f 44 00 00 31 c0 55 48 89 e5 48 81 ec 08 00 00 00 50 53";
        let call = "48 89 fb e8 00 10 00 00";
        let passing = "48 bf 00 10 20 03 81 88 ff ff 48 89 ee 48 83 c6 fc";
        let lookup = "48 81 c7 10 01 00 00 8b 46 00 48 83 f8 10 73 09 48 c1 e0 03 48 01 f8 eb 02 31 c0";
        let site = "8b 85 fc ff ff ff 83 f8 21 73 14 83 c0 01 89 85 fc ff ff ff 0f 1f 44 00 00 58 e9 00 10 00 00";
        let code = Code::from_hex(&[prologue, call, passing, lookup, site, "c3"].join(" "));
        let found = landmarks(Arch::X86_64, &code);
        let at = |offset: u64| Code::TEST_ADDRESS + offset;
        assert_eq!(found.prologue, at(0)..at(20));
        let calls: Vec<_> = found.calls.iter().map(|call| (call.passing_from, call.code.clone())).collect();
        assert_eq!(calls, [(at(23), at(23)..at(28)), (at(28), at(45)..at(72))]);
        assert_eq!([71, 72, 102, 103].map(|offset| found.site_at(at(offset))), [None, Some(0), Some(0), None]);
        assert_eq!([0, 28, 70, 72].map(|offset| found.previous(at(offset))), [None, Some(at(23)), None, Some(at(70))]);
    }
}
