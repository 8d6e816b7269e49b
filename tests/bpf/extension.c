// A dispatcher with one function to replace. With -DEXTENSION, the program that replaces it, and hops on.

#include "common.h"

#ifdef EXTENSION

SEC("xdp")
int worker(struct xdp_md *ctx) {
    __u64 value = ctx->rx_queue_index;
    WORK(2000, value);
    return XDP_TX;
}

PROGRAM_ARRAY(1) jumps SEC(".maps") = {.values = {(void *)worker}};

SEC("freplace/slot0")
int front(struct xdp_md *ctx) {
    bpf_tail_call_static(ctx, &jumps, 0);
    return XDP_DROP;
}

#else

__noinline int slot0(struct xdp_md *ctx) {
    volatile int verdict = XDP_PASS;
    return ctx ? verdict : XDP_ABORTED;
}

SEC("xdp")
int dispatch(struct xdp_md *ctx) {
    return slot0(ctx);
}

#endif
