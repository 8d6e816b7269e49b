//! The sites of a running program, and the programs that they lead to, with no analysis of its instructions.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::chain::ProgArray;
use crate::bpf::insn::Insn;
use crate::jit;
use crate::kernel::program::Program;
use crate::model::{Arch, Form, MapId, ProgramId};
use crate::target::symbols::{Addresses, ProgramCode, RunningSite};

/// `arrays` are the prog arrays that it uses. The sites are not known if its code cannot be read.
pub fn sites_of(program: &Program, arrays: &[MapId]) -> Result<Option<Vec<RunningSite>>> {
    let expected =
        if arrays.is_empty() { 0 } else { program.translated()?.into_iter().filter(Insn::is_tail_call).count() };
    let sites = match arrays {
        _ if expected == 0 => Vec::new(),
        [only] => {
            let sites = program.code()?.and_then(|code| jit::sites(Arch::host(), &code)).unwrap_or_default();
            sites
                .into_iter()
                .map(|site| RunningSite { form: site.form, target: site.target, array: Some(*only) })
                .collect()
        }
        _ => ProgramCode::read(program)?.sites(),
    };
    Ok((sites.len() == expected).then_some(sites))
}

fn arrays_of<'a>(site: &'a RunningSite, used: &'a [MapId]) -> &'a [MapId] {
    site.array.as_ref().map_or(used, std::slice::from_ref)
}

/// Whether every run that reaches a site falls through it.
pub fn is_empty(site: &RunningSite, used: &[MapId], arrays: &BTreeMap<MapId, ProgArray>) -> bool {
    match site.form {
        Form::Direct => site.target.is_none(),
        _ => arrays_of(site, used).iter().all(|id| arrays.get(id).is_none_or(|array| array.slots.is_empty())),
    }
}

/// Where a program can hop to.
pub struct Ways {
    /// The targets of its direct sites.
    pub programs: BTreeSet<ProgramId>,
    /// The arrays that its other sites may take any slot of.
    pub arrays: BTreeSet<MapId>,
}

impl Ways {
    /// Where its sites are not known, all arrays that it has `used` are open.
    pub fn of(used: &[MapId], sites: Option<&[RunningSite]>, addresses: &Addresses) -> Ways {
        let Some(sites) = sites else {
            return Ways { programs: BTreeSet::new(), arrays: used.iter().copied().collect() };
        };
        let (direct, others): (Vec<_>, Vec<_>) = sites.iter().partition(|site| site.form == Form::Direct);
        Ways {
            programs: direct.into_iter().filter_map(|site| addresses.program_at(site.target?)).collect(),
            arrays: others.into_iter().flat_map(|site| arrays_of(site, used)).copied().collect(),
        }
    }
}
