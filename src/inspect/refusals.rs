//! The findings about sites that the verifier refuses.

use std::collections::{BTreeMap, BTreeSet};

use libbpf_sys as bpf;

use super::analysis::Analysis;
use super::finding::{Code, Finding, Severity};
use super::kernels::{Kernels, LINUX_5_10, LINUX_6_1, LINUX_7_3};
use super::sites::{Cause, form_and_cause};
use super::stack::{self, OLD_ROUNDING, TAIL_CALL_LIMIT};
use crate::model::{Form, Series};
use crate::object::flow::{Arguments, Callback, Holding, NotAMap, Resource, SiteAt};
use crate::object::placement::Placement;
use crate::object::{FunctionIndex, MapDefinition, Object, Returns};

/// The JIT keeps a record of each direct site of a program, and has room for this many.
pub const MOST_DIRECT_SITES: usize = 1024;
/// An index and a program's descriptor both take this many bytes.
const WORD_BYTES: u32 = 4;
const FORBIDDEN_FLAGS: u32 = bpf::BPF_F_NO_PREALLOC
    | bpf::BPF_F_RDONLY_PROG
    | bpf::BPF_F_WRONLY_PROG
    | bpf::BPF_F_MMAPABLE
    | bpf::BPF_F_INNER_MAP
    | bpf::BPF_F_PRESERVE_ELEMS;
/// Sleepable programs can use a program array since this kernel (0f0c332992b8).
const FIRST_WITH_SLEEPABLE_SITES: Series = Series(7, 0);

/// `rule` is its subject.
fn refusal(rule: &str, cause: &str, remedy: &'static str, kernels: Kernels) -> Finding {
    Finding::refused(Code::RefusedSite, cause, remedy, kernels).with_subject(rule)
}

/// The verifier skips the code that a test of the loader's constants switches off, so the object may well load.
fn if_switched_on(finding: Finding) -> Finding {
    let message =
        format!("{}, unless the loader switches this code off (CO-RE, __kconfig or read-only data)", finding.message);
    Finding { severity: Severity::Warning, message, ..finding }
}

pub fn findings(analysis: &Analysis) -> Vec<Finding> {
    let object = &analysis.object;
    let mut findings = Vec::new();
    // Programs that share a function share the findings at its sites.
    let mut at_sites = BTreeMap::<(SiteAt, String), (Finding, Vec<FunctionIndex>)>::new();
    for (&program, sites) in analysis.flow.sites.iter().filter(|(_, sites)| !sites.is_empty()) {
        if object.function(program).callees().next().is_some() {
            findings.extend(mixed_calls(analysis, program));
        }
        // A running program has passed the verifier.
        if object.function(program).id.is_some() {
            continue;
        }
        for (site, finding) in of_program(analysis, program, sites) {
            at_sites.entry((site, finding.subject.clone())).or_insert((finding, Vec::new())).1.push(program);
        }
    }
    findings.extend(at_sites.into_iter().map(|((site, _), (finding, programs))| finding.at(analysis, site, &programs)));
    findings
}

fn of_program(
    analysis: &Analysis,
    program: FunctionIndex,
    sites: &BTreeMap<SiteAt, Arguments>,
) -> Vec<(SiteAt, Finding)> {
    let (object, conduct) = (&analysis.object, &analysis.flow.conduct[&program]);
    let surely_held = stack::held_by_callers(analysis, program, |stack_use| stack_use.in_every_load);
    let most_held = stack::held_by_callers(analysis, program, |stack_use| stack_use.deepest);
    let in_callbacks = in_callbacks(object, &conduct.callbacks);
    // What is about the whole program stands at its first site.
    let of_whole = of_sleepable(object, program).into_iter().chain(too_many_sites(analysis, program, sites));
    let mut found: Vec<_> = of_whole.filter_map(|finding| Some((*sites.keys().next()?, finding))).collect();
    let mut functions_seen = BTreeSet::new();
    for (&site, arguments) in sites {
        let mut here = Vec::new();
        let on_its_path = |finding| if arguments.is_optional { if_switched_on(finding) } else { finding };
        // The verifier applies these rules to a function before it knows which of its code is dead.
        if functions_seen.insert(site.function) && site.function != program {
            here.extend(of_signature(object, site.function));
            here.extend(in_callbacks.get(&site.function).map(|callback| on_its_path(of_callback(*callback))));
            let [surely, most] = [&surely_held, &most_held].map(|held| stack_rule(*held.get(&site.function)?));
            here.extend(surely.or(most.map(if_switched_on)));
        }
        if arguments.reached {
            here.extend(of_map(object, arguments).map(on_its_path));
            let is_in_static_function = site.function != program && !object.function(site.function).global;
            here.extend(
                arguments.held.iter().map(|holding| on_its_path(of_holding(*holding, site, is_in_static_function))),
            );
        }
        if conduct.results_read.contains(&site) {
            let cause = "the result of bpf_tail_call() is read, and it has none (R0 !read_ok)";
            let remedy = "ignore the result: the code after the call runs only if it fell through";
            here.push(on_its_path(refusal("result", cause, remedy, Kernels::ALL)));
        }
        found.extend(here.into_iter().map(|finding| (site, finding)));
    }
    found
}

fn of_map(object: &Object, arguments: &Arguments) -> Option<Finding> {
    let remedy = "pass the address of a BPF_MAP_TYPE_PROG_ARRAY that is defined in SEC(\".maps\")";
    let mut maps = arguments.maps.iter().map(|map| object.map(*map));
    let cause = match (arguments.not_a_map, maps.clone().find(|map| !map.shape.is_prog_array())) {
        (Some(NotAMap::Number(number)), _) => format!("the map argument is the number {number}"),
        (Some(NotAMap::Variable), _) => "the map argument is the address of a variable, and of no map".to_owned(),
        (Some(NotAMap::LookedUp), _) => {
            "the map argument comes from a lookup, and no map can hold a program array".to_owned()
        }
        (None, Some(map)) => format!("{} must be a BPF_MAP_TYPE_PROG_ARRAY, and is another type of map", map.name),
        (None, None) => return maps.find_map(of_bad_array),
    };
    Some(Finding { leaves_form_unknown: true, ..refusal("map", &cause, remedy, Kernels::ALL) })
}

fn of_bad_array(MapDefinition { name, shape, .. }: &MapDefinition) -> Option<Finding> {
    let (fault, remedy) = if shape.key_size != WORD_BYTES {
        (format!("keys of {} bytes", shape.key_size), "make its key a __u32")
    } else if shape.value_size != WORD_BYTES {
        (format!("values of {} bytes", shape.value_size), "make its value a __u32")
    } else if shape.flags & FORBIDDEN_FLAGS != 0 {
        (format!("the flags {:#x}", shape.flags & FORBIDDEN_FLAGS), "remove its map_flags")
    } else {
        return None;
    };
    Some(refusal("array", &format!("{name} has {fault}, and no program array can be made so"), remedy, Kernels::ALL))
}

fn of_signature(object: &Object, function: FunctionIndex) -> Option<Finding> {
    let rule = "a function that makes a tail call must return int";
    let inline_or_change = "give the function an integer result, or mark it __always_inline";
    Some(match object.function(function).returns {
        Some(Returns::Number) => return None,
        None => {
            let cause = "a tail call in a function needs BTF function information, and the file has none";
            refusal(
                "no BTF",
                cause,
                "build with -g and keep .BTF.ext, or mark the function __always_inline",
                Kernels::ALL,
            )
        }
        Some(Returns::Other) => {
            refusal("return type", &format!("{rule}, and this returns no integer"), inline_or_change, Kernels::ALL)
        }
        Some(Returns::Nothing) => {
            let finding = refusal("return type", "", inline_or_change, Kernels::ALL);
            let kernels = "5.10, 6.1 and 6.12 refuse it, and only some builds of 7.3 take void";
            Finding { message: format!("{rule}, and this returns void; {kernels}"), ..finding }
        }
    })
}

/// The callbacks, and the functions that they call.
fn in_callbacks(object: &Object, callbacks: &BTreeMap<FunctionIndex, Callback>) -> BTreeMap<FunctionIndex, Callback> {
    let with_callees = |(callback, when): (&FunctionIndex, &Callback)| {
        object.with_callees(*callback).into_iter().zip(std::iter::repeat(*when))
    };
    callbacks.iter().flat_map(with_callees).collect()
}

fn of_callback(callback: Callback) -> Finding {
    let (cause, kernels) = match callback {
        // Linux 5.10 has no callbacks at all.
        Callback::AtOnce => ("the site is within a callback", Kernels::of(&[LINUX_5_10, LINUX_7_3])),
        Callback::Later => ("the site is within a callback that runs later, with no context to pass on", Kernels::ALL),
    };
    refusal("callback", cause, "have the callback note the slot, and make the tail call outside it", kernels)
}

fn of_holding(holding: Holding, site: SiteAt, is_in_static_function: bool) -> Finding {
    let (rule, state, remedy) = match holding.resource {
        Resource::Record | Resource::DynptrRecord => {
            ("record", "a ring-buffer record is still reserved", "submit or discard the record first, on every path")
        }
        Resource::Socket => {
            ("socket", "a socket's reference is still held", "call bpf_sk_release() first, on every path")
        }
        Resource::KernelObject => {
            ("object", "a kernel object's reference is still held", "release it first, on every path")
        }
        Resource::Iterator => {
            ("iterator", "an iterator is still open", "leave the loop, and make the tail call after it")
        }
        Resource::SpinLock => ("spin lock", "a spin lock is still held", "call bpf_spin_unlock() first"),
        Resource::RcuLock => ("RCU", "the RCU read lock is still held", "call bpf_rcu_read_unlock() first"),
        Resource::Preemption => ("preemption", "preemption is still off", "call bpf_preempt_enable() first"),
        Resource::Interrupts => ("interrupts", "interrupts are still off", "call bpf_local_irq_restore() first"),
    };
    // After 5.10, references are counted only where a program or a global function ends. Linux 7.3 follows a hop from
    // a function back to its caller, and so finds what that function has not given back.
    let kernels = match is_in_static_function && holding.resource.is_reference() {
        false => Kernels::ALL,
        true if holding.taken_at.function == site.function => Kernels::of(&[LINUX_5_10, LINUX_7_3]),
        true => Kernels::of(&[LINUX_5_10]),
    };
    refusal(rule, &format!("{state} at the tail call"), remedy, kernels)
}

fn of_sleepable(object: &Object, program: FunctionIndex) -> Option<Finding> {
    let section = &object.function(program).section;
    Placement::of(section).filter(|placement| placement.is_sleepable)?;
    let cause = format!("the program is sleepable ({section}), and uses a program array");
    let remedy = "use a section that is not sleepable, or call a function";
    Some(refusal("sleepable", &cause, remedy, Kernels::before(FIRST_WITH_SLEEPABLE_SITES)))
}

/// Every architecture keeps these records, although only x86-64 uses them.
fn too_many_sites(analysis: &Analysis, program: FunctionIndex, sites: &BTreeMap<SiteAt, Arguments>) -> Option<Finding> {
    let is_constant = |site: &&Arguments| {
        site.reached && matches!(form_and_cause(&analysis.object, site), (Form::Direct, Cause::ConstantIndex))
    };
    let count = sites.values().filter(is_constant).count();
    let name = &analysis.object.function(program).name;
    let cause = format!("{name} has {count} sites with a constant index, and the limit is {MOST_DIRECT_SITES}");
    let remedy = "split the program, or let one site with a computed index stand for many";
    (count > MOST_DIRECT_SITES).then(|| refusal("sites", &cause, remedy, Kernels::ALL))
}

fn mixed_calls(analysis: &Analysis, program: FunctionIndex) -> Option<Finding> {
    let (cause, arch) = ("there are both bpf2bpf calls and tail calls", analysis.arch);
    let remedy = "for older kernels, mark the functions __always_inline";
    let note = |message| Finding::new(Code::MixedCalls, message, remedy);
    let finding = match (arch.mixes_calls_since(), analysis.oldest_kernel) {
        (None, _) => note(format!("{cause}, which on {arch} takes no kernel that is known")),
        (Some(since), None) => note(format!("{cause}, which on {arch} rules out kernels before {since}")),
        (Some(since), Some(_)) => {
            Finding::refused(Code::MixedCalls, &format!("{cause} on {arch}"), remedy, Kernels::before(since))
                .with_subject("refused")
        }
    };
    // A note has no line, so that it is said once for all programs.
    let finding = finding.about(&analysis.object, [program]);
    Some(Finding { source: finding.source.filter(|_| finding.refused_by.is_some()), ..finding })
}

fn stack_rule(held: stack::Depth) -> Option<Finding> {
    let (bytes, rounding, kernels) = if held.new_kernels >= TAIL_CALL_LIMIT {
        (held.new_kernels, String::new(), Kernels::ALL)
    } else if held.old_kernels >= TAIL_CALL_LIMIT {
        (
            held.old_kernels,
            format!(" where frames are rounded to {OLD_ROUNDING}"),
            Kernels::of(&[LINUX_5_10, LINUX_6_1]),
        )
    } else {
        return None;
    };
    let cause =
        format!("its callers hold {bytes} bytes of stack{rounding}, and a tail call needs less than {TAIL_CALL_LIMIT}");
    let remedy = "shrink the callers' stacks, or make the tail call from the main function";
    Some(Finding::refused(Code::StackRule, &cause, remedy, kernels).with_subject("stack"))
}
