//! The name that a program's author knows a helper by. The kernel calls its implementation for one type of map or program.

use crate::bpf::insn::{R1, R2, Reg};

/// The verifier calls a map's own function for these. Its name holds the first word.
const MAP_OPERATIONS: [(&str, &str); 9] = [
    ("_lookup_elem", "bpf_map_lookup_elem"),
    ("_lookup_percpu_elem", "bpf_map_lookup_percpu_elem"),
    ("_update_elem", "bpf_map_update_elem"),
    ("_delete_elem", "bpf_map_delete_elem"),
    ("_push_elem", "bpf_map_push_elem"),
    ("_pop_elem", "bpf_map_pop_elem"),
    ("_peek_elem", "bpf_map_peek_elem"),
    ("_map_redirect", "bpf_redirect_map"),
    ("bpf_for_each_", "bpf_for_each_map_elem"),
];
const RENAMED: [(&str, &str); 9] = [
    ("bpf_user_rnd_u32", "bpf_get_prandom_u32"),
    ("bpf_get_raw_cpu_id", "bpf_get_smp_processor_id"),
    ("bpf_skb_event_output", "bpf_perf_event_output"),
    ("bpf_xdp_event_output", "bpf_perf_event_output"),
    ("bpf_perf_event_output_tp", "bpf_perf_event_output"),
    ("bpf_perf_event_output_raw_tp", "bpf_perf_event_output"),
    ("bpf_xdp_redirect", "bpf_redirect"),
    ("bpf_xdp_redirect_map", "bpf_redirect_map"),
    ("bpf_probe_read_compat", "bpf_probe_read"),
];
/// The helpers whose first argument is a map have one of these in their names, and those whose second is, one of the next.
const MAP_FIRST: &str = "bpf_map_ bpf_redirect_map ringbuf_output ringbuf_reserve ringbuf_query ringbuf_drain \
    for_each_map_elem _storage_get _storage_delete get_local_storage task_under_cgroup perf_event_read";
const MAP_SECOND: &str = "perf_event_output get_stackid sk_redirect_ msg_redirect_ sock_map_update sock_hash_update \
    sk_select_reuseport skb_under_cgroup timer_init";
pub const LOOKUP: &str = MAP_OPERATIONS[0].1;

/// A kfunc, and most helpers, have the name of their symbol.
pub fn helper_name(symbol: &str) -> &str {
    let operation = MAP_OPERATIONS.iter().find(|(word, _)| symbol.contains(word));
    operation.or(RENAMED.iter().find(|(own, _)| *own == symbol)).map_or(symbol, |(_, name)| name)
}

/// Whether a symbol is of the code that a mitigation sends a return or an indirect jump through.
pub fn is_thunk(symbol: &str) -> bool {
    ["_thunk", "_safe_ret", "_untrain_ret"].iter().any(|word| symbol.contains(word))
}

/// The register that a helper takes a map in. Any other may hold one that is left over, or a pointer into a value.
pub fn map_argument(helper: &str) -> Option<Reg> {
    let is_among = |words: &str| words.split(' ').any(|word| helper.contains(word));
    [(MAP_FIRST, R1), (MAP_SECOND, R2)].into_iter().find_map(|(words, reg)| is_among(words).then_some(reg))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_s_own_function_has_the_helper_s_name_and_takes_the_map() {
        for (symbol, name) in
            [("bpf_for_each_array_elem", "bpf_for_each_map_elem"), ("htab_lru_map_update_elem", "bpf_map_update_elem")]
        {
            assert_eq!((helper_name(symbol), map_argument(helper_name(symbol))), (name, Some(R1)));
        }
    }
}
