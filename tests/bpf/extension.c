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

// The verifier takes a tail call for a change to the packet, and lets it replace only a function that can
// make one.
__noinline int slot0(struct xdp_md *ctx) {
    return bpf_xdp_adjust_meta(ctx, 0) ? XDP_ABORTED : XDP_PASS;
}

SEC("xdp")
int dispatch(struct xdp_md *ctx) {
    return slot0(ctx);
}

#endif
