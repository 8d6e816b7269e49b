// Code in the sections where libbpf does not look for it. `front` returns 40 + 2 through one hop.
//
//   -DNO_SECTIONS leaves the programs in .text

#include "common.h"

#ifdef NO_SECTIONS
#define PROGRAM
#else
#define PROGRAM SEC("tc")
#endif

int back(struct __sk_buff *ctx);

PROGRAM_ARRAY(1) jumps SEC(".maps") = {.values = {(void *)back}};

__u32 forty = 40;

__attribute__((section(".text.unlikely."))) static __noinline int rare(struct __sk_buff *ctx) {
    return forty + ctx->mark;
}

static __noinline int usual(struct __sk_buff *ctx) {
    return rare(ctx) + 2;
}

PROGRAM int back(struct __sk_buff *ctx) {
    return usual(ctx);
}

PROGRAM int front(struct __sk_buff *ctx) {
    bpf_tail_call_static(ctx, &jumps, 0);
    return 0;
}
