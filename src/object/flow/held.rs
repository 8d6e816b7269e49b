//! The references and locks that a path holds. What is not surely held is left out.

use libbpf_sys as bpf;

use super::place::SiteAt;
use super::value::{ScalarId, Value};
use crate::object::FunctionIndex;

/// Any more than this are not followed, so that a state stays small.
const MOST_HOLDINGS: usize = 8;

/// Something that a program must give back before a tail call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    Record,
    DynptrRecord,
    Socket,
    KernelObject,
    Iterator,
    SpinLock,
    RcuLock,
    Preemption,
    Interrupts,
}

impl Resource {
    /// Whether the verifier counts it as a reference, as opposed to a lock.
    pub fn is_reference(self) -> bool {
        self.is_pointer() || matches!(self, Resource::DynptrRecord | Resource::Iterator)
    }

    /// Whether it comes as a pointer, and is not held if that is null.
    fn is_pointer(self) -> bool {
        matches!(self, Resource::Record | Resource::Socket | Resource::KernelObject)
    }
}

/// What a call does to what is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Takes(Resource),
    GivesBack(Resource),
    /// It may take over a kernel object that it is given.
    MayConsume,
}

impl Effect {
    /// `is_on_socket_map` says whether the first argument is a sockmap or a sockhash.
    pub fn of_helper(helper: u32, is_on_socket_map: bool) -> Option<Effect> {
        Some(match helper {
            bpf::BPF_FUNC_ringbuf_reserve => Effect::Takes(Resource::Record),
            bpf::BPF_FUNC_ringbuf_submit | bpf::BPF_FUNC_ringbuf_discard => Effect::GivesBack(Resource::Record),
            bpf::BPF_FUNC_ringbuf_reserve_dynptr => Effect::Takes(Resource::DynptrRecord),
            bpf::BPF_FUNC_ringbuf_submit_dynptr | bpf::BPF_FUNC_ringbuf_discard_dynptr => {
                Effect::GivesBack(Resource::DynptrRecord)
            }
            bpf::BPF_FUNC_sk_lookup_tcp | bpf::BPF_FUNC_sk_lookup_udp | bpf::BPF_FUNC_skc_lookup_tcp => {
                Effect::Takes(Resource::Socket)
            }
            bpf::BPF_FUNC_map_lookup_elem if is_on_socket_map => Effect::Takes(Resource::Socket),
            bpf::BPF_FUNC_sk_release => Effect::GivesBack(Resource::Socket),
            bpf::BPF_FUNC_kptr_xchg => Effect::MayConsume,
            bpf::BPF_FUNC_spin_lock => Effect::Takes(Resource::SpinLock),
            bpf::BPF_FUNC_spin_unlock => Effect::GivesBack(Resource::SpinLock),
            _ => return None,
        })
    }

    /// An object has only a kfunc's name, and not the kernel's flags for it.
    pub fn of_kfunc(name: &str) -> Effect {
        const SOURCES_OF_OBJECTS: [&str; 8] = [
            "_acquire",
            "_from_pid",
            "_from_vpid",
            "_cgroup_from_id",
            "_obj_new_impl",
            "_cpumask_create",
            "_ct_lookup",
            "_ct_alloc",
        ];
        // A loader drops this kind of suffix, by which a file tells two signatures apart.
        let name = name.split("___").next().unwrap_or(name);
        match name {
            "bpf_rcu_read_lock" => Effect::Takes(Resource::RcuLock),
            "bpf_rcu_read_unlock" => Effect::GivesBack(Resource::RcuLock),
            "bpf_preempt_disable" => Effect::Takes(Resource::Preemption),
            "bpf_preempt_enable" => Effect::GivesBack(Resource::Preemption),
            "bpf_local_irq_save" => Effect::Takes(Resource::Interrupts),
            "bpf_local_irq_restore" => Effect::GivesBack(Resource::Interrupts),
            _ if name.starts_with("bpf_iter_") && name.ends_with("_new") => Effect::Takes(Resource::Iterator),
            _ if name.starts_with("bpf_iter_") && name.ends_with("_destroy") => Effect::GivesBack(Resource::Iterator),
            _ if name.starts_with("bpf_") && SOURCES_OF_OBJECTS.iter().any(|end| name.ends_with(end)) => {
                Effect::Takes(Resource::KernelObject)
            }
            _ => Effect::MayConsume,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holding {
    pub resource: Resource,
    /// The call that took it.
    pub taken_at: SiteAt,
    /// Whether it is a pointer that may still be null.
    may_be_null: bool,
    /// Whether the path has since passed a branch that the verifier may decide better than we do.
    pub is_in_doubt: bool,
}

impl Holding {
    /// Whether `value`, as `function` has it, is its pointer. That has the id of the call that gave it.
    fn is(&self, function: FunctionIndex, value: Value) -> bool {
        self.taken_at.function == function && value.id() == Some(ScalarId(self.taken_at.insn as u32))
    }
}

/// The oldest comes first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Held(Vec<Holding>);

impl Held {
    pub fn all(&self) -> &[Holding] {
        &self.0
    }

    pub fn apply(&mut self, effect: Effect, call: SiteAt, arguments: &[Value]) {
        match effect {
            Effect::Takes(resource) if self.0.len() < MOST_HOLDINGS => {
                self.0.push(Holding {
                    resource,
                    taken_at: call,
                    may_be_null: resource.is_pointer(),
                    is_in_doubt: false,
                });
            }
            Effect::Takes(_) => {}
            Effect::GivesBack(resource) if resource.is_pointer() => {
                match self.0.iter().rposition(|holding| holding.is(call.function, arguments[0])) {
                    Some(named) => drop(self.0.remove(named)),
                    None => self.0.retain(|holding| holding.resource != resource),
                }
            }
            Effect::GivesBack(resource) => {
                if let Some(last) = self.0.iter().rposition(|holding| holding.resource == resource) {
                    self.0.remove(last);
                }
            }
            Effect::MayConsume => self.0.retain(|holding| holding.resource != Resource::KernelObject),
        }
    }

    /// A branch has narrowed a register from `before` to `after`. Says whether that held a pointer that may be null.
    pub fn narrow(&mut self, function: FunctionIndex, before: Value, after: Value) -> bool {
        let Some(place) = self.0.iter().position(|holding| holding.may_be_null && holding.is(function, before)) else {
            return false;
        };
        self.0[place].may_be_null = after.bounds().is_none_or(|bounds| bounds.low == 0);
        if after == Value::Known(0) {
            self.0.remove(place);
        }
        true
    }

    /// A function returns `result`. Of the pointers that may be null, its caller can test only that.
    pub fn hand_back(&mut self, function: FunctionIndex, result: Value) {
        self.0.retain(|holding| !holding.may_be_null || holding.is(function, result));
    }

    /// Has the pointer that a callee handed back count as the result of this call.
    pub fn take_over(&mut self, call: SiteAt) {
        self.0.iter_mut().filter(|holding| holding.may_be_null).for_each(|holding| holding.taken_at = call);
    }

    pub fn doubt(&mut self) {
        self.0.iter_mut().for_each(|holding| holding.is_in_doubt = true);
    }

    /// Drops the pointers that may be null, where a test of one would not be recognised.
    pub fn forget_untested(&mut self) {
        self.0.retain(|holding| !holding.may_be_null);
    }

    pub fn forget_taken_in(&mut self, function: FunctionIndex) {
        self.0.retain(|holding| holding.taken_at.function != function);
    }

    /// Keeps what both paths hold.
    pub fn join(&mut self, other: &Held) {
        self.0.retain(|holding| other.0.contains(holding));
    }
}
