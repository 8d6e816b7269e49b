// A chain of one hop for each kind of hook. Each target does the same work.

#include "common.h"

#define CHAIN(name, section, verdict)                                       \
    int name##_work(void *ctx);                                             \
    PROGRAM_ARRAY(1) name##_jumps SEC(".maps") = {.values = {name##_work}}; \
    SEC(section) int name(void *ctx) {                                      \
        bpf_tail_call_static(ctx, &name##_jumps, 0);                        \
        return verdict;                                                     \
    }                                                                       \
    SEC(section) int name##_work(void *ctx) {                               \
        __u64 value = 3;                                                    \
        WORK(200, value);                                                   \
        return verdict;                                                     \
    }

CHAIN(on_raw_tracepoint, "raw_tp/sys_enter", 0)
CHAIN(on_tracepoint, "tracepoint/syscalls/sys_enter_write", 0)
CHAIN(on_uprobe, "uprobe", 0)
CHAIN(on_timer, "perf_event", 0)
CHAIN(on_kprobe, "ksyscall/write", 0)
CHAIN(on_fentry, "fentry/vfs_write", 0)
CHAIN(on_lsm, "lsm/file_permission", 0)
CHAIN(on_cgroup, "cgroup/dev", 1)

SEC("raw_tp/sys_enter")
int signals(void *ctx) {
    bpf_send_signal(0);
    return 0;
}
