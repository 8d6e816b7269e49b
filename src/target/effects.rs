//! What a user's programs can do, as far as their instructions show.

use libbpf_sys as bpf;

use super::setup::Setup;
use crate::bpf::insn::{FP, Helper, Insn, Width};
use crate::bpf::opcode::Opcode;
use crate::bpf::prog_type::BpfProgType;
use crate::model::WarningCode;
use crate::object::Link;
use crate::results::ResultFile;

/// The helpers that reach beyond a program's packet and maps at once. A test run does not act on a verdict, so
/// `bpf_redirect` and its kin are not among them.
const WRITING_OUTSIDE: [(u32, &str); 4] = [
    (bpf::BPF_FUNC_clone_redirect, "bpf_clone_redirect"),
    (bpf::BPF_FUNC_sk_storage_get, "bpf_sk_storage_get"),
    (bpf::BPF_FUNC_sk_storage_delete, "bpf_sk_storage_delete"),
    (bpf::BPF_FUNC_tcp_gen_syncookie, "bpf_tcp_gen_syncookie"),
];
/// The kfuncs with these prefixes only read, or work on the program's own memory. Any other may write anything.
const HARMLESS_KFUNCS: [&str; 31] = [
    "bpf_cgroup_acquire",
    "bpf_cgroup_ancestor",
    "bpf_cgroup_from_id",
    "bpf_cgroup_release",
    "bpf_task_acquire",
    "bpf_task_from_",
    "bpf_task_get_cgroup1",
    "bpf_task_release",
    "bpf_task_under_cgroup",
    "bpf_arena_",
    "bpf_cast_to_kern_ctx",
    "bpf_cpumask_",
    "bpf_crypto_",
    "bpf_dynptr_",
    "bpf_iter_",
    "bpf_list_",
    "bpf_obj_",
    "bpf_percpu_obj_",
    "bpf_preempt_",
    "bpf_rbtree_",
    "bpf_rcu_read_",
    "bpf_rdonly_cast",
    "bpf_refcount_",
    "bpf_str",
    "bpf_throw",
    "bpf_xdp_metadata_",
    "bpf_skb_ct_lookup",
    "bpf_xdp_ct_lookup",
    "bpf_ct_release",
    "bpf_skb_get_",
    "bpf_xdp_get_xfrm_state",
];

/// These change parts of a socket buffer that a test run does not hand back.
const CHANGING_UNSEEN: [u32; 14] = [
    bpf::BPF_FUNC_get_hash_recalc,
    bpf::BPF_FUNC_set_hash,
    bpf::BPF_FUNC_set_hash_invalid,
    bpf::BPF_FUNC_skb_vlan_push,
    bpf::BPF_FUNC_skb_vlan_pop,
    bpf::BPF_FUNC_skb_change_type,
    bpf::BPF_FUNC_skb_pull_data,
    bpf::BPF_FUNC_skb_set_tunnel_key,
    bpf::BPF_FUNC_skb_set_tunnel_opt,
    bpf::BPF_FUNC_skb_set_tstamp,
    bpf::BPF_FUNC_sk_assign,
    bpf::BPF_FUNC_sk_storage_get,
    bpf::BPF_FUNC_csum_update,
    bpf::BPF_FUNC_csum_level,
];
/// Where `struct __sk_buff` has `queue_mapping`, `tc_index` and `tc_classid`, which are not handed back either.
const UNSEEN_FIELDS: [i16; 3] = [12, 44, 72];

const PRINTING: [u32; 2] = [bpf::BPF_FUNC_trace_printk, bpf::BPF_FUNC_trace_vprintk];

#[derive(Debug, Default)]
pub struct Effects {
    /// A helper or a kfunc by which the chain can send, or write outside its maps.
    pub writes_outside: Option<String>,
    /// Whether it may change its context in a way that no run can show.
    pub changes_context_unseen: bool,
    pub reads_clock: bool,
    /// Whether it can write to the kernel's trace buffer, which no namespace holds back.
    prints: bool,
}

impl Effects {
    pub fn of(setup: &Setup) -> Effects {
        let object = setup.object();
        let has_socket_buffer = setup.prog_type.takes_packets() && setup.prog_type != BpfProgType::XDP;
        let mut effects = Effects::default();
        for function in setup.functions().into_iter().map(|function| object.function(function)) {
            for (at, insn) in function.insns.iter().enumerate() {
                if insn.opcode == Opcode::CALL && function.links.get(&at) == Some(&Link::Loader) {
                    effects.add_kfunc(function.externs.get(&at).map_or("a kfunc", String::as_str));
                } else if let Some(helper) = insn.helper_number() {
                    effects.add_helper(helper);
                }
                effects.changes_context_unseen |= has_socket_buffer && may_set_unseen_field(insn);
            }
        }
        effects
    }

    pub fn warn(&self, result: &mut ResultFile) {
        if self.prints {
            let message = "the chain can call bpf_printk, which is slow and writes to the machine's own trace buffer";
            result.warn(WarningCode::Prints, message);
        }
    }

    fn add_helper(&mut self, helper: u32) {
        if let Some((_, name)) = WRITING_OUTSIDE.iter().find(|(number, _)| *number == helper) {
            self.writes_outside = Some((*name).to_owned());
        }
        self.changes_context_unseen |= CHANGING_UNSEEN.contains(&helper);
        self.reads_clock |= Helper::from_repr(helper).is_some_and(Helper::reads_clock);
        self.prints |= PRINTING.contains(&helper);
    }

    fn add_kfunc(&mut self, name: &str) {
        if !is_harmless_kfunc(name) {
            self.writes_outside = Some(name.to_owned());
            self.changes_context_unseen = true;
        }
    }
}

pub fn is_harmless_kfunc(name: &str) -> bool {
    HARMLESS_KFUNCS.iter().any(|prefix| name.starts_with(prefix))
}

/// A store to a map's value can look the same. Taking it for one to the context costs only some precision.
fn may_set_unseen_field(insn: &Insn) -> bool {
    insn.opcode.stores(Width::Word) && insn.dst != FP && UNSEEN_FIELDS.contains(&insn.off)
}
