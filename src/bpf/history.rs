//! The first version of Linux that has each helper, type of map, instruction and field, for those that came after 4.19.

use libbpf_sys as bpf;

use super::insn::{Alu, Cond, Insn, Width};
use super::map::MapShape;
use super::opcode::{Mode, Operation};
use super::prog_type::BpfProgType;
use crate::model::Series;

/// Something that a program can use.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Feature {
    pub since: Series,
    pub name: String,
}

impl Feature {
    pub fn new(name: impl Into<String>, since: Series) -> Feature {
        Feature { since, name: name.into() }
    }
}

impl std::fmt::Display for Feature {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} (Linux {})", self.name, self.since)
    }
}

/// Helpers are numbered as they arrive. These are the first of each series that added any.
const FIRST_HELPERS: [(u32, Series); 24] = [
    (bpf::BPF_FUNC_sk_lookup_tcp, Series(4, 20)),
    (bpf::BPF_FUNC_msg_pop_data, Series(5, 0)),
    (bpf::BPF_FUNC_spin_lock, Series(5, 1)),
    (bpf::BPF_FUNC_skc_lookup_tcp, Series(5, 2)),
    (bpf::BPF_FUNC_send_signal, Series(5, 3)),
    (bpf::BPF_FUNC_tcp_gen_syncookie, Series(5, 4)),
    (bpf::BPF_FUNC_skb_output, Series(5, 5)),
    (bpf::BPF_FUNC_tcp_send_ack, Series(5, 6)),
    (bpf::BPF_FUNC_read_branch_records, Series(5, 7)),
    (bpf::BPF_FUNC_ktime_get_boot_ns, Series(5, 8)),
    (bpf::BPF_FUNC_skc_to_tcp6_sock, Series(5, 9)),
    (bpf::BPF_FUNC_load_hdr_opt, Series(5, 10)),
    (bpf::BPF_FUNC_task_storage_get, Series(5, 11)),
    (bpf::BPF_FUNC_check_mtu, Series(5, 12)),
    (bpf::BPF_FUNC_for_each_map_elem, Series(5, 13)),
    (bpf::BPF_FUNC_sys_bpf, Series(5, 14)),
    (bpf::BPF_FUNC_timer_init, Series(5, 15)),
    (bpf::BPF_FUNC_get_branch_snapshot, Series(5, 16)),
    (bpf::BPF_FUNC_find_vma, Series(5, 17)),
    (bpf::BPF_FUNC_get_retval, Series(5, 18)),
    (bpf::BPF_FUNC_kptr_xchg, Series(5, 19)),
    (bpf::BPF_FUNC_tcp_raw_gen_syncookie_ipv4, Series(6, 0)),
    (bpf::BPF_FUNC_ktime_get_tai_ns, Series(6, 1)),
    (bpf::BPF_FUNC_cgrp_storage_get, Series(6, 2)),
];

/// The names of the helpers, in the order of their numbers. No more will be added.
const HELPER_NAMES: &str = "\
    unspec map_lookup_elem map_update_elem map_delete_elem probe_read ktime_get_ns trace_printk get_prandom_u32 \
    get_smp_processor_id skb_store_bytes l3_csum_replace l4_csum_replace tail_call clone_redirect \
    get_current_pid_tgid get_current_uid_gid get_current_comm get_cgroup_classid skb_vlan_push skb_vlan_pop \
    skb_get_tunnel_key skb_set_tunnel_key perf_event_read redirect get_route_realm perf_event_output skb_load_bytes \
    get_stackid csum_diff skb_get_tunnel_opt skb_set_tunnel_opt skb_change_proto skb_change_type skb_under_cgroup \
    get_hash_recalc get_current_task probe_write_user current_task_under_cgroup skb_change_tail skb_pull_data \
    csum_update set_hash_invalid get_numa_node_id skb_change_head xdp_adjust_head probe_read_str get_socket_cookie \
    get_socket_uid set_hash setsockopt skb_adjust_room redirect_map sk_redirect_map sock_map_update xdp_adjust_meta \
    perf_event_read_value perf_prog_read_value getsockopt override_return sock_ops_cb_flags_set msg_redirect_map \
    msg_apply_bytes msg_cork_bytes msg_pull_data bind xdp_adjust_tail skb_get_xfrm_state get_stack \
    skb_load_bytes_relative fib_lookup sock_hash_update msg_redirect_hash sk_redirect_hash lwt_push_encap \
    lwt_seg6_store_bytes lwt_seg6_adjust_srh lwt_seg6_action rc_repeat rc_keydown skb_cgroup_id \
    get_current_cgroup_id get_local_storage sk_select_reuseport skb_ancestor_cgroup_id \
    sk_lookup_tcp sk_lookup_udp sk_release map_push_elem map_pop_elem map_peek_elem msg_push_data msg_pop_data \
    rc_pointer_rel spin_lock spin_unlock sk_fullsock tcp_sock skb_ecn_set_ce get_listener_sock skc_lookup_tcp \
    tcp_check_syncookie sysctl_get_name sysctl_get_current_value sysctl_get_new_value sysctl_set_new_value strtol \
    strtoul sk_storage_get sk_storage_delete send_signal tcp_gen_syncookie skb_output probe_read_user \
    probe_read_kernel probe_read_user_str probe_read_kernel_str tcp_send_ack send_signal_thread jiffies64 \
    read_branch_records get_ns_current_pid_tgid xdp_output get_netns_cookie get_current_ancestor_cgroup_id sk_assign \
    ktime_get_boot_ns seq_printf seq_write sk_cgroup_id sk_ancestor_cgroup_id ringbuf_output ringbuf_reserve \
    ringbuf_submit ringbuf_discard ringbuf_query csum_level skc_to_tcp6_sock skc_to_tcp_sock \
    skc_to_tcp_timewait_sock skc_to_tcp_request_sock skc_to_udp6_sock get_task_stack load_hdr_opt store_hdr_opt \
    reserve_hdr_opt inode_storage_get inode_storage_delete d_path copy_from_user snprintf_btf seq_printf_btf \
    skb_cgroup_classid redirect_neigh per_cpu_ptr this_cpu_ptr redirect_peer task_storage_get task_storage_delete \
    get_current_task_btf bprm_opts_set ktime_get_coarse_ns ima_inode_hash sock_from_file check_mtu for_each_map_elem \
    snprintf sys_bpf btf_find_by_name_kind sys_close timer_init timer_set_callback timer_start timer_cancel \
    get_func_ip get_attach_cookie task_pt_regs get_branch_snapshot trace_vprintk skc_to_unix_sock \
    kallsyms_lookup_name find_vma loop strncmp get_func_arg get_func_ret get_func_arg_cnt get_retval set_retval \
    xdp_get_buff_len xdp_load_bytes xdp_store_bytes copy_from_user_task skb_set_tstamp ima_file_hash kptr_xchg \
    map_lookup_percpu_elem skc_to_mptcp_sock dynptr_from_mem ringbuf_reserve_dynptr ringbuf_submit_dynptr \
    ringbuf_discard_dynptr dynptr_read dynptr_write dynptr_data tcp_raw_gen_syncookie_ipv4 \
    tcp_raw_gen_syncookie_ipv6 tcp_raw_check_syncookie_ipv4 tcp_raw_check_syncookie_ipv6 ktime_get_tai_ns \
    user_ringbuf_drain cgrp_storage_get cgrp_storage_delete";

/// Each field that came to a context after Linux 5.2, with its offset.
const SKB_FIELDS: [(u32, &str, Series); 3] =
    [(176, "gso_size", Series(5, 7)), (180, "tstamp_type", Series(5, 18)), (184, "hwtstamp", Series(5, 16))];
const XDP_FIELDS: [(u32, &str, Series); 1] = [(20, "egress_ifindex", Series(5, 8))];

const MAP_TYPES: [(u32, &str, Series); 12] = [
    (bpf::BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE, "per-CPU cgroup storage", Series(4, 20)),
    (bpf::BPF_MAP_TYPE_QUEUE, "queue maps", Series(4, 20)),
    (bpf::BPF_MAP_TYPE_STACK, "stack maps", Series(4, 20)),
    (bpf::BPF_MAP_TYPE_SK_STORAGE, "socket storage", Series(5, 2)),
    (bpf::BPF_MAP_TYPE_DEVMAP_HASH, "hashed device maps", Series(5, 4)),
    (bpf::BPF_MAP_TYPE_RINGBUF, "ring buffers", Series(5, 8)),
    (bpf::BPF_MAP_TYPE_INODE_STORAGE, "inode storage", Series(5, 10)),
    (bpf::BPF_MAP_TYPE_TASK_STORAGE, "task storage", Series(5, 11)),
    (bpf::BPF_MAP_TYPE_BLOOM_FILTER, "Bloom filters", Series(5, 16)),
    (bpf::BPF_MAP_TYPE_USER_RINGBUF, "user ring buffers", Series(6, 1)),
    (bpf::BPF_MAP_TYPE_CGRP_STORAGE, "cgroup local storage", Series(6, 2)),
    (bpf::BPF_MAP_TYPE_ARENA, "arenas", Series(6, 9)),
];

const MAP_FLAGS: [(u32, &str, Series); 4] = [
    (bpf::BPF_F_ZERO_SEED, "BPF_F_ZERO_SEED", Series(5, 0)),
    (bpf::BPF_F_RDONLY_PROG | bpf::BPF_F_WRONLY_PROG, "maps that programs may only read or write", Series(5, 2)),
    (bpf::BPF_F_MMAPABLE, "BPF_F_MMAPABLE", Series(5, 5)),
    (bpf::BPF_F_INNER_MAP, "BPF_F_INNER_MAP", Series(5, 10)),
];

/// A helper's name, without `bpf_`.
pub fn helper_name(number: u32) -> Option<&'static str> {
    HELPER_NAMES.split(' ').nth(number as usize)
}

pub fn of_map(shape: MapShape) -> Vec<Feature> {
    let of_type = MAP_TYPES.iter().filter(|(map_type, ..)| *map_type == shape.map_type);
    let of_flags = MAP_FLAGS.iter().filter(|(flags, ..)| shape.flags & flags != 0);
    of_type.chain(of_flags).map(|(_, name, since)| Feature::new(*name, *since)).collect()
}

/// The field at this offset in the context of a program that a test run can give a packet.
pub fn of_context_field(prog_type: BpfProgType, offset: u32) -> Option<Feature> {
    let fields = if prog_type == BpfProgType::XDP { &XDP_FIELDS[..] } else { &SKB_FIELDS };
    let (_, name, since) = fields.iter().find(|(at, ..)| *at == offset)?;
    Some(Feature::new(format!("the context's {name}"), *since))
}

pub fn of_instruction(insn: &Insn) -> Option<Feature> {
    if let Some(helper) = insn.helper_number() {
        let (_, since) = FIRST_HELPERS.iter().rfind(|(first, _)| *first <= helper)?;
        return Some(Feature::new(format!("bpf_{}", helper_name(helper)?), *since));
    }
    let version_4 = ("the instructions of -mcpu=v4", Series(6, 6));
    let (name, since) = match insn.operation() {
        Operation::JumpIf(test) if test.cond == Cond::MayGoto => ("may_goto", Series(6, 9)),
        Operation::JumpIf(test) if test.width == Width::Word => ("the 32-bit jumps of -mcpu=v3", Series(5, 1)),
        Operation::Store { mode: Mode::Atomic, .. } if insn.imm as u32 != bpf::BPF_ADD => {
            ("atomic operations other than a plain add", Series(5, 12))
        }
        Operation::LongJump | Operation::Load { mode: Mode::MemSx, .. } => version_4,
        Operation::Alu { op: Alu::Div | Alu::Mod | Alu::Mov, .. } if insn.off != 0 => version_4,
        Operation::Alu { op: Alu::End, width: Width::Double, .. } => version_4,
        Operation::IndirectJump => ("gotox", Series(6, 19)),
        _ => return None,
    };
    Some(Feature::new(name, since))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instruction_is_dated_by_its_helper_or_its_opcode() {
        let since = |code: u8, imm: u32| {
            let [a, b, c, d] = imm.to_le_bytes();
            of_instruction(&Insn::from_le_bytes([code, 0, 0, 0, a, b, c, d])).map(|feature| feature.since)
        };
        const CALL: u8 = 0x85;
        assert_eq!(since(CALL, bpf::BPF_FUNC_skb_ancestor_cgroup_id), None);
        assert_eq!(since(CALL, bpf::BPF_FUNC_ringbuf_output), Some(Series(5, 8)));
        assert_eq!(since(CALL, bpf::BPF_FUNC_loop), Some(Series(5, 17)));
        for (helper, name) in [
            (bpf::BPF_FUNC_sk_lookup_tcp, "bpf_sk_lookup_tcp"),
            (bpf::BPF_FUNC_ringbuf_reserve, "bpf_ringbuf_reserve"),
            (bpf::BPF_FUNC_cgrp_storage_delete, "bpf_cgrp_storage_delete"),
        ] {
            let call = Insn::from_le_bytes([CALL, 0, 0, 0, helper as u8, 0, 0, 0]);
            assert_eq!(of_instruction(&call).unwrap().name, name);
        }
        const JEQ_32: u8 = 0x16;
        const ATOMIC: u8 = 0xdb;
        assert_eq!(since(JEQ_32, 0), Some(Series(5, 1)));
        assert_eq!((since(ATOMIC, bpf::BPF_ADD), since(ATOMIC, bpf::BPF_XCHG)), (None, Some(Series(5, 12))));
    }
}
