// A chain whose programs work in the ratio 1:2:4:8.

#include "common.h"

int two(struct xdp_md *ctx);
int four(struct xdp_md *ctx);
int eight(struct xdp_md *ctx);

PROGRAM_ARRAY(4) jumps SEC(".maps") = {.values = {[1] = (void *)two, (void *)four, (void *)eight}};

#define STAGE(name, work, next)                                                \
    SEC("xdp")                                                                 \
    int name(struct xdp_md *ctx) {                                             \
        __u64 value = ctx->rx_queue_index;                                     \
        WORK(work, value);                                                     \
        /* The hop waits for the work, or the CPU would overlap the stages. */ \
        bpf_ktime_get_ns();                                                    \
        if (next)                                                              \
            bpf_tail_call_static(ctx, &jumps, next);                           \
        return next ? XDP_ABORTED : XDP_PASS;                                  \
    }

STAGE(one, 400, 1)
STAGE(two, 800, 2)
STAGE(four, 1600, 3)
STAGE(eight, 3200, 0)
