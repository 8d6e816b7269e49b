//! The pass that puts direct sites in front of an indirect one.
//!
//! ```text
//! if w3 != INDEX goto next    for each index, in order
//! r3 = INDEX
//! call bpf_tail_call
//! goto after
//! next: call bpf_tail_call    the site as it was
//! after:
//! ```
//!
//! Just one call runs, as before, so a fall-through does what it did. Where every constant of a merged site has a guard,
//! the verifier itself removes the last test and the indirect site, which makes that a split.

use std::collections::BTreeMap;
use std::os::fd::RawFd;

use anyhow::{Context, Result};

use super::loader::{LinkedCode, LinkedMap, Pass};
use crate::bpf::asm::{Asm, MapIndex};
use crate::bpf::insn::{Cond, Helper, Insn, R2, R3, R4};
use crate::bpf::patch::{self, Patched};
use crate::model::Slot;
use crate::object::flow::SiteAt;
use crate::object::{MapDefinitionIndex, Object};

/// What gets a direct site, in the order that it is tested for.
#[derive(Clone, Debug, Default)]
pub struct Cases {
    pub slots: Vec<Slot>,
    /// Where paths bring different arrays, each slot has a site for each. Otherwise there are none.
    pub arrays: Vec<MapDefinitionIndex>,
}

pub type Guards = BTreeMap<SiteAt, Cases>;

pub struct GuardPass<'a> {
    pub object: &'a Object,
    pub guards: &'a Guards,
}

/// The code that goes before a site. r4 holds nothing there.
fn guard_code(slots: &[Slot], arrays: &[RawFd]) -> Vec<Insn> {
    let arrays: Vec<Option<MapIndex>> =
        if arrays.is_empty() { vec![None] } else { arrays.iter().map(|fd| Some(MapIndex(*fd as usize))).collect() };
    let mut asm = Asm::default();
    let mut fall_throughs = Vec::new();
    for (index, array) in slots.iter().flat_map(|slot| arrays.iter().map(|array| (slot.0 as i32, *array))) {
        // The kernel takes only the low half of an index.
        let mut mismatches = vec![asm.jump32_if(Cond::Ne, R3, index)];
        if let Some(array) = array {
            mismatches.push(asm.map(R4, array).jump_if(Cond::Ne, R2, R4));
            asm.mov(R2, R4);
        }
        fall_throughs.push(asm.mov(R3, index).call(Helper::TailCall).jump());
        mismatches.into_iter().for_each(|jump| _ = asm.land(jump));
    }
    // This one stands for the site itself, so that the jumps land after it.
    asm.call(Helper::TailCall);
    fall_throughs.into_iter().for_each(|jump| _ = asm.land(jump));
    let mut insns = asm.finish();
    insns.pop();
    insns
}

impl Pass for GuardPass<'_> {
    fn rewrite(&mut self, code: &LinkedCode) -> Result<Patched> {
        let descriptor = |array: &MapDefinitionIndex| {
            let found = code.maps.iter().find(|(_, map)| matches!(map, LinkedMap::Defined(own) if own == array));
            found.map(|(fd, _)| *fd).with_context(|| format!("libbpf has no array {}", self.object.map(*array).name))
        };
        let mut insertions = BTreeMap::new();
        for (at, place) in code.sites(self.object) {
            if let Some(Cases { slots, arrays }) = self.guards.get(&place) {
                insertions.insert(at, guard_code(slots, &arrays.iter().map(descriptor).collect::<Result<Vec<_>>>()?));
            }
        }
        patch::insert(&code.insns, &[], &insertions)
    }
}
