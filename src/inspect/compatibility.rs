//! The findings about programs that cannot share an array.
//!
//! The first program that is loaded against an array, or put in it, becomes its owner. The kernel compares each later
//! one with it, in `__bpf_prog_map_compatible`, and says only EINVAL.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use libbpf_sys as bpf;

use super::analysis::Analysis;
use super::finding::{Code, Finding, Severity};
use super::kernels::{Kernels, LINUX_5_10, LINUX_7_3};
use crate::bpf::prog_type::BpfProgType;
use crate::object::btf::TypeId;
use crate::object::placement::{self, Placement};
use crate::object::{Function, FunctionIndex, MapDefinitionIndex};
use crate::util::text::{counted, integer, listed};

/// The prototypes in some kernel's BTF, by name. They are read only if hooks are to be compared.
pub type Prototypes = LazyCell<BTreeMap<String, TypeId>>;

/// What the user has said of all programs, whatever their sections say.
#[derive(Clone, Copy, Default)]
pub struct Overrides {
    pub types: bool,
    pub hooks: bool,
}

/// A program that calls through an array, or is in it.
struct Member<'a> {
    program: FunctionIndex,
    function: &'a Function,
    placement: Option<Placement<'a>>,
    is_caller: bool,
    is_entry: bool,
    makes_tail_calls: bool,
    /// Its cgroup storage maps.
    storage: BTreeSet<MapDefinitionIndex>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Property {
    Type,
    Fragments,
    Sleepable,
    AttachType,
    Hook,
    Storage,
}

/// What a program has of one property.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Trait<'a> {
    Number(u32),
    Flag(bool),
    Name(&'a str),
    Maps(&'a BTreeSet<MapDefinitionIndex>),
}

/// Where the kernel's BTF describes what a program is attached to.
struct Hook<'a> {
    name: &'a str,
    /// What comes before its name in the function that has its arguments, by their names.
    named_prefix: &'static str,
    /// The same for the prototype that Linux 6.1 compares.
    compared_prefix: &'static str,
    /// Whether later kernels compare the hook itself, and not its prototype.
    is_compared_itself: bool,
}

impl<'a> Hook<'a> {
    fn of(placement: Placement<'a>) -> Option<Hook<'a>> {
        // For some loaders a number is a slot, and they give the program its caller's hook.
        let name = placement.target.filter(|target| !target.is_empty() && integer(target).is_none())?;
        let (named_prefix, compared_prefix, is_compared_itself) = match (placement.prog_type, placement.attach_type) {
            (BpfProgType::LSM, _) => ("bpf_lsm_", "bpf_lsm_", true),
            (BpfProgType::TRACING, bpf::BPF_TRACE_ITER) => ("bpf_iter_", "bpf_iter_", true),
            (BpfProgType::TRACING, bpf::BPF_TRACE_RAW_TP) => ("__traceiter_", "btf_trace_", false),
            (BpfProgType::TRACING, _) => ("", "", false),
            _ => return None,
        };
        Some(Hook { name, named_prefix, compared_prefix, is_compared_itself })
    }
}

pub struct Judge<'a> {
    pub analysis: &'a Analysis,
    pub overrides: Overrides,
    pub prototypes: &'a Prototypes,
}

impl<'a> Judge<'a> {
    /// The findings, if these programs are loaded together.
    pub fn findings(&self, programs: &BTreeSet<FunctionIndex>) -> Vec<Finding> {
        let object = &self.analysis.object;
        let members = self.members(programs);
        let mut findings = Vec::new();
        for (&array, own) in &members {
            findings.extend(own.iter().filter_map(|member| self.never_accepted(array, member)));
            let has_entries = own.iter().any(|member| member.is_entry);
            // With no entry to agree with, an optional caller may be loaded in place of the others.
            let is_alternative = |member: &Member| !has_entries && placement::is_optional(&member.function.section);
            let rebound = self.rebound_type(array, &members);
            let mut left: Vec<&Member> = own
                .iter()
                .filter(|member| !is_alternative(member))
                .filter(|member| member.is_entry || rebound.is_none() || member.function.prog_type != rebound)
                .collect();
            for property in self.properties() {
                for (owner, others) in self.take_unlike(&mut left, property) {
                    let finding = self.difference(&object.map(array).name, property, owner, &others);
                    findings.push(self.placed(finding, array, &others, Some(owner)));
                }
            }
        }
        findings
    }

    fn properties(&self) -> Vec<Property> {
        use Property::*;
        match self.overrides {
            Overrides { types: true, .. } => vec![Storage],
            Overrides { hooks: true, .. } => vec![Type, Sleepable, Storage],
            _ => vec![Type, Fragments, Sleepable, AttachType, Hook, Storage],
        }
    }

    /// The members of each array. Callers come first, since they are loaded before any slot is filled.
    fn members(&self, programs: &BTreeSet<FunctionIndex>) -> BTreeMap<MapDefinitionIndex, Vec<Member<'a>>> {
        let object = &self.analysis.object;
        let mut holders = BTreeMap::<FunctionIndex, BTreeSet<MapDefinitionIndex>>::new();
        for array in object.prog_arrays() {
            for slot in object.map(array).slots.values() {
                holders.entry(slot.program).or_default().insert(array);
            }
        }
        let mut members = BTreeMap::<_, Vec<Member>>::new();
        // A running program has been accepted.
        for &program in programs.iter().filter(|program| object.function(**program).id.is_none()) {
            let function = object.function(program);
            let used: BTreeSet<_> =
                object.with_callees(program).into_iter().flat_map(|at| object.function(at).maps()).collect();
            let held_in = holders.remove(&program).unwrap_or_default();
            let storage: BTreeSet<_> =
                used.iter().copied().filter(|map| object.map(*map).shape.is_cgroup_storage()).collect();
            for &array in used.union(&held_in).filter(|map| object.map(**map).shape.is_prog_array()) {
                members.entry(array).or_default().push(Member {
                    program,
                    function,
                    placement: Placement::of(&function.section),
                    is_caller: used.contains(&array),
                    is_entry: held_in.contains(&array),
                    makes_tail_calls: !self.analysis.flow.sites[&program].is_empty(),
                    storage: storage.clone(),
                });
            }
        }
        members.values_mut().for_each(|own| own.sort_by_key(|member| (!member.is_caller, member.is_entry)));
        members
    }

    /// The type of the callers that a loader evidently binds to another array. The file then has one program under two
    /// types, and a second array of the same shape that only one of those types uses.
    fn rebound_type(
        &self,
        array: MapDefinitionIndex,
        members: &BTreeMap<MapDefinitionIndex, Vec<Member>>,
    ) -> Option<BpfProgType> {
        let mut types_by_ending = BTreeMap::<&str, BTreeSet<u32>>::new();
        for Member { function, .. } in &members[&array] {
            if let (Some((_, ending)), Some(prog_type)) = (function.section.split_once('/'), function.prog_type) {
                types_by_ending.entry(ending).or_default().insert(prog_type.0);
            }
        }
        let twins = types_by_ending.into_values().find(|types| types.len() > 1)?;
        let shape = |map: MapDefinitionIndex| self.analysis.object.map(map).shape;
        members.iter().filter(|(other, _)| shape(**other) == shape(array)).find_map(|(_, users)| {
            let its_type = users[0].function.prog_type.filter(|its_type| twins.contains(&its_type.0))?;
            users.iter().all(|user| user.function.prog_type == Some(its_type)).then_some(its_type)
        })
    }

    /// There is none where the file leaves it to the loader, or the kernel does not ask.
    fn trait_of<'m>(&self, member: &'m Member, property: Property) -> Option<Trait<'m>> {
        // An extension counts as its target, which the file does not name.
        if member.function.prog_type == Some(BpfProgType::EXTENSION) {
            return None;
        }
        Some(match property {
            Property::Type => Trait::Number(member.function.prog_type?.0),
            Property::Fragments => {
                member.function.prog_type.filter(|prog_type| *prog_type == BpfProgType::XDP)?;
                Trait::Flag(placement::takes_fragments(&member.function.section))
            }
            Property::Sleepable => Trait::Flag(member.placement?.is_sleepable),
            Property::AttachType => Trait::Number(member.placement?.attach_type),
            Property::Hook => {
                let hook = Hook::of(member.placement?)?;
                match self.prototype(hook.named_prefix, &hook) {
                    Some(prototype) if !hook.is_compared_itself => Trait::Number(prototype.0),
                    // A name that the kernel lacks stands in for one that the loader gives.
                    None if self.has_hooks_like(&hook) => return None,
                    _ => Trait::Name(hook.name),
                }
            }
            Property::Storage if member.storage.is_empty() && !member.makes_tail_calls => return None,
            Property::Storage => Trait::Maps(&member.storage),
        })
    }

    fn prototype(&self, prefix: &str, hook: &Hook) -> Option<TypeId> {
        BTreeMap::get(self.prototypes, &format!("{prefix}{}", hook.name)).copied()
    }

    fn has_hooks_like(&self, hook: &Hook) -> bool {
        self.prototypes
            .range(hook.named_prefix.to_owned()..)
            .next()
            .is_some_and(|(name, _)| name.starts_with(hook.named_prefix))
    }

    /// Removes the members that differ from the first in a property. Gives those that are alike together.
    fn take_unlike<'m>(
        &self,
        members: &mut Vec<&'m Member<'a>>,
        property: Property,
    ) -> Vec<(&'m Member<'a>, Vec<&'m Member<'a>>)> {
        // Reading the kernel's BTF is slow, and one hook needs no comparing.
        let hooks = members.iter().filter_map(|member| Some(Hook::of(member.placement?)?.name));
        if property == Property::Hook && BTreeSet::from_iter(hooks).len() < 2 {
            return Vec::new();
        }
        let mut owner = None;
        let mut unlike = BTreeMap::<Trait, Vec<&Member>>::new();
        members.retain(|member| {
            let Some(own) = self.trait_of(member, property) else { return true };
            match &owner {
                Some((_, owners)) if *owners != own => {
                    unlike.entry(own).or_default().push(member);
                    return false;
                }
                Some(_) => {}
                None => owner = Some((*member, own)),
            }
            true
        });
        owner.map(|(owner, _)| unlike.into_values().map(|others| (owner, others)).collect()).unwrap_or_default()
    }

    fn difference(&self, array: &str, property: Property, owner: &Member, others: &[&Member]) -> Finding {
        let other = others[0];
        let mut is_certain = true;
        let (words, remedy, kernels) = match property {
            Property::Type => {
                ("program type", "give each program type an array of its own, or correct the section", Kernels::ALL)
            }
            Property::Fragments => {
                ("support for XDP fragments", "put all programs of the array in xdp.frags, or all in xdp", Kernels::ALL)
            }
            Property::Sleepable => {
                // Linux 6.1 and 6.12 refuse a sleepable caller in any case, and never look at an entry. Linux 5.10 has
                // no sleepable uprobes.
                let is_caller_sleepable = [owner, other]
                    .iter()
                    .any(|member| member.is_caller && member.placement.is_some_and(|own| own.is_sleepable));
                let kernels = if is_caller_sleepable { Kernels::ALL } else { Kernels::of(&[LINUX_5_10, LINUX_7_3]) };
                ("whether they may sleep", "make all programs of the array sleepable, or none", kernels)
            }
            Property::AttachType => (
                "expected attach type",
                "give each attach type an array of its own, with its own copies of the programs in it",
                Kernels::FROM_6_1,
            ),
            Property::Hook => {
                let hooks = [owner, other].map(|member| member.placement.and_then(Hook::of));
                let [first, second] =
                    hooks.each_ref().map(|hook| self.prototype(hook.as_ref()?.compared_prefix, hook.as_ref()?));
                is_certain = hooks
                    .iter()
                    .flatten()
                    .all(|hook| hook.is_compared_itself || self.prototype(hook.named_prefix, hook).is_some());
                let remedy = "give each hook an array of its own, with its own copies of the programs in it";
                (
                    "hook",
                    remedy,
                    if first.is_some() && first == second { Kernels::FROM_6_12 } else { Kernels::FROM_6_1 },
                )
            }
            Property::Storage => (
                "their cgroup storage maps",
                "have every program that makes a tail call use the same storage maps, and the others those or none",
                // Linux 6.1 does not count a tail call from the main function.
                if other.storage.is_empty() { Kernels::FROM_6_12 } else { Kernels::FROM_6_1 },
            ),
        };
        let [first, mut second] = [owner, other].map(|member| self.described(member, property));
        if others.len() > 1 {
            second += &format!(", like {},", counted(others.len() - 1, "more program"));
        }
        let mut cause = format!("{first} and {second} share the array {array} but differ in {words}");
        if !is_certain {
            cause += ", whose arguments cannot be compared without this kernel's BTF";
        }
        let mut finding = Finding::refused(Code::IncompatiblePrograms, &cause, remedy, kernels);
        finding.message += if kernels.are_all() { " (EINVAL)" } else { " (EINVAL; such rules are backported)" };
        let severity = if is_certain { Severity::Error } else { Severity::Warning };
        Finding { severity, ..finding.with_subject(format!("{array}: {words}")) }
    }

    fn described(&self, member: &Member, property: Property) -> String {
        let storage = member.storage.iter().map(|map| self.analysis.object.map(*map).name.clone());
        let detail = match property {
            Property::Storage if member.storage.is_empty() => "no storage".to_owned(),
            Property::Storage => listed(storage),
            _ => member.function.section.clone(),
        };
        format!("{} ({detail})", member.function.name)
    }

    /// The finding for a program that no array takes, whatever else is in it.
    fn never_accepted(&self, array: MapDefinitionIndex, member: &Member) -> Option<Finding> {
        let (name, array_name) = (&member.function.name, &self.analysis.object.map(array).name);
        let is_extension = member.function.prog_type == Some(BpfProgType::EXTENSION) && !self.overrides.types;
        let (cause, remedy) = if self.analysis.flow.conduct[&member.program].overrides_return {
            (
                format!(
                    "{name} calls bpf_override_return(), so it can neither use the array {array_name} nor be in it"
                ),
                "override the return value in a program of its own, which makes no tail call",
            )
        } else if is_extension && member.is_entry {
            (
                format!("{name} is an extension (freplace), and is in the array {array_name}"),
                "give it the section of its caller's type",
            )
        } else {
            return None;
        };
        let finding = Finding::refused(Code::IncompatiblePrograms, &cause, remedy, Kernels::ALL);
        Some(self.placed(finding.with_subject(array_name), array, &[member], None))
    }

    /// Places a finding at the first offender's site, or else at its start.
    fn placed(
        &self,
        finding: Finding,
        array: MapDefinitionIndex,
        offenders: &[&Member],
        owner: Option<&Member>,
    ) -> Finding {
        let programs: Vec<_> = offenders.iter().copied().chain(owner).map(|member| member.program).collect();
        let mut sites = self.analysis.flow.sites[&programs[0]].iter();
        match sites.find(|(site, arguments)| site.function == programs[0] && arguments.maps.contains(&array)) {
            Some((site, _)) => finding.at(self.analysis, *site, &programs),
            None => finding.about(&self.analysis.object, programs),
        }
    }
}
