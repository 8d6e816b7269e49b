// Tracing chains whose cost is known: a multiplication that waits for the one before takes three cycles.

#include "../tests/bpf/common.h"

int steady_work(void *ctx);
int rare_work(void *ctx);

PROGRAM_ARRAY(2) jumps SEC(".maps") = {.values = {steady_work, rare_work}};

__u64 events;

SEC("raw_tp/sys_enter")
int empty(void *ctx) {
    return 0;
}

SEC("raw_tp/sys_enter")
int steady(void *ctx) {
    bpf_tail_call_static(ctx, &jumps, 0);
    return 0;
}

SEC("raw_tp")
int steady_work(void *ctx) {
    __u64 value = 3;
    WORK(400, value);
    return 0;
}

// The same work on average, all of it in one event of 64.
SEC("raw_tp/sys_enter")
int rare(void *ctx) {
    if (events++ % 64 == 0)
        bpf_tail_call_static(ctx, &jumps, 1);
    return 0;
}

SEC("raw_tp")
int rare_work(void *ctx) {
    __u64 value = 3;
    for (volatile int turn = 0; turn < 64; turn++)
        WORK(400, value);
    return 0;
}
