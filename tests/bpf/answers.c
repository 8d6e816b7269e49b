// A chain whose verdict and output packet are chosen when it is compiled.
//
//   -DVERDICT=...  what it returns
//   -DBYTE=...     what it writes to byte 20
//   -DSTAMP=...    what it writes to bytes 24 to 31
//   -DGROW=N       how many bytes it adds at the end
//   -DSHORTCUT     the entry does the work, with no hop
//   -DSHORT_ONLY   it passes, unchanged, any packet that is not 64 bytes long
#include "common.h"

#ifndef VERDICT
#define VERDICT XDP_TX
#endif
#ifndef BYTE
#define BYTE 1
#endif
#ifndef STAMP
#define STAMP 0
#endif

int last(struct xdp_md *ctx);

PROGRAM_ARRAY(1) jumps SEC(".maps") = {.values = {[0] = (void *)last}};

__u32 choice;
__u32 runs;

// A random bit that is drawn once for each load, as a balancer draws a backend once for each flow.
static __always_inline __u32 remembered_bit(void) {
    if (!choice)
        choice = 2 + bpf_get_prandom_u32() % 2;
    return choice - 2;
}

static __always_inline int answer(struct xdp_md *ctx) {
#ifdef GROW
    bpf_xdp_adjust_tail(ctx, GROW);
#endif
    __u8 *packet = (void *)(long)ctx->data;

#ifdef SHORT_ONLY
    if (packet + 64 > (__u8 *)(long)ctx->data_end || packet + 65 <= (__u8 *)(long)ctx->data_end)
        return XDP_PASS;
#endif
    if (packet + 32 > (__u8 *)(long)ctx->data_end)
        return XDP_ABORTED;
    runs++;
    packet[20] = BYTE;
    *(__u64 *)(packet + 24) = STAMP;
    return VERDICT;
}

SEC("xdp") int entry(struct xdp_md *ctx) {
#ifdef SHORTCUT
    if (runs != ~0u)
        return answer(ctx);
#endif
    bpf_tail_call(ctx, &jumps, 0);
    return XDP_ABORTED;
}

SEC("xdp") int last(struct xdp_md *ctx) {
    return answer(ctx);
}
