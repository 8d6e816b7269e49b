//! Keeping off the host any tracing chain that could change what the host does.

use anyhow::{Result, bail};

use super::attach_point::AttachPoint;
use super::effects::is_harmless_kfunc;
use super::setup::Setup;
use crate::bpf::history::helper_name;
use crate::bpf::opcode::Opcode;
use crate::kernel::host;
use crate::object::Link;

/// The helpers whose names start with these only read, or work on the program's own memory, maps and buffers.
const HARMLESS_PREFIXES: &str = "\
    cgrp_storage_ copy_from_user current_task_under_cgroup d_path dynptr_ find_vma for_each_map_elem get_attach_cookie \
    get_branch_snapshot get_current_ get_func_ get_netns_cookie get_ns_current_pid_tgid get_numa_node_id \
    get_prandom_u32 get_smp_processor_id get_socket_cookie get_stack get_task_stack jiffies64 kptr_xchg ktime_get_ loop \
    map_ per_cpu_ptr perf_event_ perf_prog_read_value probe_read read_branch_records ringbuf_ sk_storage_ skb_output \
    skc_to_ snprintf sock_from_file spin_ strncmp strto tail_call task_pt_regs task_storage_ this_cpu_ptr timer_ trace_ \
    user_ringbuf_drain xdp_get_buff_len xdp_output";

fn is_harmless_helper(name: &str) -> bool {
    HARMLESS_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
}

/// The first call that is not known to be harmless, as a clause.
fn harmful_call(setup: &Setup) -> Option<String> {
    for function in setup.functions().into_iter().map(|function| setup.object().function(function)) {
        for (at, insn) in function.insns.iter().enumerate().filter(|(_, insn)| insn.opcode == Opcode::CALL) {
            let callee = if function.links.get(&at) == Some(&Link::Loader) {
                Some(function.externs.get(&at).map_or("a kfunc", String::as_str))
                    .filter(|name| !is_harmless_kfunc(name))
                    .map(str::to_owned)
            } else {
                insn.helper_number().and_then(|number| match helper_name(number) {
                    Some(name) => (!is_harmless_helper(name)).then(|| format!("bpf_{name}")),
                    None => Some(format!("helper {number}")),
                })
            };
            if let Some(callee) = callee {
                return Some(format!("{} calls {callee}", function.name));
            }
        }
    }
    None
}

/// A guest of our own may run anything. `point` is where the chain is to be attached, if it is.
pub fn check_is_harmless(setup: &Setup, point: Option<&AttachPoint>) -> Result<()> {
    let entry = setup.object().function(setup.entry);
    let by_type =
        point.filter(|point| point.decides()).map(|_| format!("{} is for the hook {}", entry.name, entry.section));
    let Some(cause) = by_type.or_else(|| harmful_call(setup)).filter(|_| !host::is_own_guest()) else { return Ok(()) };
    bail!(
        "{cause}, which could change what this machine does, so the chain runs only in a guest. Put this before the \
         command's own words:\n    tailcost matrix --kernel KERNEL --\n`tailcost matrix --list` names some kernels"
    )
}

#[cfg(test)]
mod tests {
    use libbpf_sys as bpf;

    use super::*;

    #[test]
    fn helpers_that_write_outside_are_not_on_the_list() {
        let is_harmless = |number| is_harmless_helper(helper_name(number).unwrap());
        assert!(
            [bpf::BPF_FUNC_probe_read_user_str, bpf::BPF_FUNC_tail_call, bpf::BPF_FUNC_get_stackid]
                .into_iter()
                .all(is_harmless)
        );
        for harmful in [
            bpf::BPF_FUNC_probe_write_user,
            bpf::BPF_FUNC_override_return,
            bpf::BPF_FUNC_send_signal,
            bpf::BPF_FUNC_send_signal_thread,
            bpf::BPF_FUNC_sys_bpf,
            bpf::BPF_FUNC_setsockopt,
            bpf::BPF_FUNC_bprm_opts_set,
        ] {
            assert!(!is_harmless(harmful), "{:?}", helper_name(harmful));
        }
    }
}
