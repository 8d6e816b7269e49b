//! Every chain on the machine. No program or map is held open, so each still goes when its owner drops it.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;

use super::chain::ProgArray;
use super::extensions::Extension;
use super::functions::full_name;
use super::selector::open_error;
use super::sites::{Ways, is_empty, sites_of};
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::attachments::{self, Attachment};
use crate::kernel::btf::KERNEL_BTF;
use crate::kernel::program::Program;
use crate::model::{Form, MapId, ProgramId};
use crate::object::btf::{Btf, TypeId};
use crate::target::symbols::{Addresses, RunningSite};
use crate::util::text::distinct;

pub struct Counted {
    pub name: String,
    pub prog_type: BpfProgType,
    pub code: Vec<Range<u64>>,
    maps: Vec<MapId>,
    /// They are not known until its code has been read, or if that cannot be.
    sites: Option<Vec<RunningSite>>,
    is_read: bool,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SiteCounts {
    pub all: usize,
    pub indirect: usize,
    /// Those that every run falls through: a direct site whose slot is empty, or an indirect one whose whole array is.
    pub empty: usize,
}

impl std::iter::Sum for SiteCounts {
    fn sum<I: Iterator<Item = SiteCounts>>(counts: I) -> SiteCounts {
        let add = |a: SiteCounts, b: SiteCounts| SiteCounts {
            all: a.all + b.all,
            indirect: a.indirect + b.indirect,
            empty: a.empty + b.empty,
        };
        counts.fold(SiteCounts::default(), add)
    }
}

#[derive(Default)]
pub struct Census {
    pub programs: BTreeMap<ProgramId, Counted>,
    arrays: BTreeMap<MapId, ProgArray>,
    other_maps: BTreeSet<MapId>,
    extensions: Vec<Extension>,
    pub hooks: BTreeMap<ProgramId, Vec<String>>,
}

fn count(id: ProgramId) -> std::io::Result<Counted> {
    let program = Program::by_id(id)?;
    let info = program.info()?;
    let (code, maps) = (program.code_ranges()?, program.map_ids()?);
    Ok(Counted { name: info.name, prog_type: info.prog_type, code, maps, sites: None, is_read: false })
}

impl Census {
    /// Notes the programs that have come and gone, here and in `addresses`. It says whether any came.
    pub fn list_programs(&mut self, addresses: &mut Addresses) -> Result<bool> {
        let ids = BTreeSet::from_iter(Program::ids().map_err(|error| open_error(error, "cannot list programs"))?);
        self.programs.retain(|id, _| ids.contains(id));
        addresses.retain(|id| ids.contains(&id));
        let known = self.programs.len();
        for id in ids {
            // A program may have gone since it was listed.
            if !self.programs.contains_key(&id)
                && let Ok(counted) = count(id)
            {
                addresses.add(id, &counted.code);
                self.programs.insert(id, counted);
            }
        }
        Ok(self.programs.len() > known)
    }

    /// Reads every slot. The kernel rewrites the sites of an array that has changed, so they are to be read again.
    pub fn read_arrays(&mut self) {
        let used: BTreeSet<MapId> = self.programs.values().flat_map(|program| &program.maps).copied().collect();
        self.other_maps.retain(|id| used.contains(id));
        let before = std::mem::take(&mut self.arrays);
        for id in used {
            match (!self.other_maps.contains(&id)).then(|| ProgArray::read(id)) {
                Some(Ok(Some(array))) => _ = self.arrays.insert(id, array),
                Some(Ok(None)) => _ = self.other_maps.insert(id),
                // It has gone, with its programs.
                Some(Err(_)) | None => {}
            }
        }
        let has_changed = |id: &&MapId| before.get(id).is_none_or(|old| old.slots != self.arrays[id].slots);
        let changed: BTreeSet<&MapId> = self.arrays.keys().filter(has_changed).collect();
        for program in self.programs.values_mut() {
            program.is_read &= !program.maps.iter().any(|map| changed.contains(map));
        }
    }

    /// Finds the extensions, and the hooks of the programs that can start a chain.
    pub fn read_hooks(&mut self) {
        let links = attachments::links();
        self.extensions = Extension::among(&links);
        let callers: BTreeSet<ProgramId> = self.callers().collect();
        let has_type =
            |is_wanted: fn(BpfProgType) -> bool| callers.iter().any(|id| is_wanted(self.programs[id].prog_type));
        let mut found: Vec<Attachment> = Vec::new();
        if has_type(|prog_type| [BpfProgType::XDP, BpfProgType::TC].contains(&prog_type)) {
            found.extend(attachments::on_interfaces());
        }
        if has_type(|prog_type| prog_type.is_cgroup_hook() || prog_type == BpfProgType::CGROUP_SKB) {
            found.extend(attachments::on_cgroups());
        }
        if has_type(|prog_type| [BpfProgType::KPROBE, BpfProgType::TRACEPOINT].contains(&prog_type)) {
            found.extend(attachments::on_perf_events());
        }
        let named: BTreeSet<ProgramId> = found.iter().map(|(id, _)| *id).collect();
        let bytes = LazyCell::new(|| std::fs::read(KERNEL_BTF).unwrap_or_default());
        let btf = LazyCell::new(|| Btf::parse(&bytes));
        for link in &links {
            let id = ProgramId(link.prog_id);
            if callers.contains(&id) && !named.contains(&id) && !self.is_extension(id) {
                found.push((
                    id,
                    attachments::hook_of(link, |function| Some(btf.as_ref()?.function(TypeId(function))?.name)),
                ));
            }
        }
        self.hooks.clear();
        for (id, hook) in distinct(found) {
            self.hooks.entry(id).or_default().push(hook);
        }
    }

    fn arrays_of(&self, program: &Counted) -> Vec<MapId> {
        program.maps.iter().copied().filter(|map| self.arrays.contains_key(map)).collect()
    }

    pub fn is_unread(&self, id: ProgramId) -> bool {
        self.programs.get(&id).is_some_and(|program| !program.is_read)
    }

    /// Reads a program's whole name and its sites, which takes longer than all else.
    pub fn read_code(&mut self, id: ProgramId) {
        let arrays = self.arrays_of(&self.programs[&id]);
        let Some(counted) = self.programs.get_mut(&id) else { return };
        counted.is_read = true;
        if let Ok(program) = Program::by_id(id) {
            counted.name = full_name(&program).unwrap_or(counted.name.clone());
            counted.sites = sites_of(&program, &arrays).ok().flatten();
        }
    }

    pub fn site_counts(&self, id: ProgramId) -> Option<SiteCounts> {
        let program = &self.programs[&id];
        let used = self.arrays_of(program);
        let sites = if used.is_empty() { &[] } else { program.sites.as_deref()? };
        Some(SiteCounts {
            all: sites.len(),
            indirect: sites.iter().filter(|site| site.form == Form::Indirect).count(),
            empty: sites.iter().filter(|site| is_empty(site, &used, &self.arrays)).count(),
        })
    }

    pub fn is_extension(&self, id: ProgramId) -> bool {
        self.extensions.iter().any(|extension| extension.program == id)
    }

    fn extensions_of(&self, id: ProgramId) -> impl Iterator<Item = ProgramId> {
        self.extensions.iter().filter(move |extension| extension.target == id).map(|extension| extension.program)
    }

    /// The programs that can lead to others.
    fn callers(&self) -> impl Iterator<Item = ProgramId> {
        let is_caller = |id: &ProgramId| {
            self.site_counts(*id).is_none_or(|sites| sites.all > 0) || self.extensions_of(*id).next().is_some()
        };
        self.programs.keys().copied().filter(is_caller)
    }

    /// Where each program leads: by its sites or, unless `is_by_sites`, to all in its arrays.
    fn ways(&self, is_by_sites: bool, addresses: &Addresses) -> BTreeMap<ProgramId, Ways> {
        let of = |(id, program): (&ProgramId, &Counted)| {
            let mut ways =
                Ways::of(&self.arrays_of(program), program.sites.as_deref().filter(|_| is_by_sites), addresses);
            ways.programs.extend(self.extensions_of(*id));
            (*id, ways)
        };
        self.programs.iter().map(of).collect()
    }

    /// The programs that are `found`, and all that they lead to, with the nearest first. Many programs can use one large array, so each array is
    /// followed once.
    fn reachable(&self, mut found: Vec<ProgramId>, ways: &BTreeMap<ProgramId, Ways>) -> Vec<ProgramId> {
        let mut seen = BTreeSet::from_iter(found.iter().copied());
        let mut followed = BTreeSet::new();
        let mut place = 0;
        while let Some(Ways { programs, arrays }) = found.get(place).map(|id| &ways[id]) {
            let new_arrays = arrays.iter().filter(|id| followed.insert(**id)).filter_map(|id| self.arrays.get(id));
            let next = programs.iter().chain(new_arrays.flat_map(|array| array.slots.values()));
            found.extend(next.filter(|id| ways.contains_key(id) && seen.insert(**id)));
            place += 1;
        }
        found
    }

    /// A caller is an entry if it is attached, or if nothing leads to it. Of a loop that nothing else leads to, the oldest
    /// program is.
    fn entries(&self, addresses: &Addresses) -> Vec<ProgramId> {
        let in_slots: BTreeSet<&ProgramId> = self.arrays.values().flat_map(|array| array.slots.values()).collect();
        let is_entry =
            |id: &ProgramId| self.hooks.contains_key(id) || !(in_slots.contains(id) || self.is_extension(*id));
        let (mut entries, others): (Vec<ProgramId>, Vec<ProgramId>) = self.callers().partition(is_entry);
        let ways = self.ways(false, addresses);
        let mut reached = BTreeSet::from_iter(self.reachable(entries.clone(), &ways));
        for id in others {
            if !reached.contains(&id) {
                reached.extend(self.reachable(vec![id], &ways));
                entries.push(id);
            }
        }
        entries
    }

    /// The programs of each chain, with its entry first.
    pub fn chains(&self, addresses: &Addresses) -> Vec<Vec<ProgramId>> {
        let ways = self.ways(true, addresses);
        self.entries(addresses).into_iter().map(|entry| self.reachable(vec![entry], &ways)).collect()
    }
}
