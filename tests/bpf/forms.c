// One program for each way to a form. Its name starts with the form that the JIT gives its last site.

#include "common.h"

int leaf(struct __sk_buff *skb);

PROGRAM_ARRAY(8) jumps SEC(".maps") = {.values = {[1] = (void *)leaf, [2] = (void *)leaf}};
PROGRAM_ARRAY(8) others SEC(".maps");

const volatile __u32 configured = 2;
__u32 variable = 1;

#define PROGRAM(name) \
    SEC("tc")         \
    int name(struct __sk_buff *skb)
// Hides a value's history from the compiler, and not from the verifier.
#define OPAQUE(value) asm volatile("" : "+r"(value))

PROGRAM(leaf) {
    return 7;
}

PROGRAM(direct_constant) {
    return bpf_tail_call(skb, &jumps, 1), 0;
}

PROGRAM(direct_computed) {
    __u64 index = 8;
    OPAQUE(index);
    return bpf_tail_call(skb, &jumps, (index >> 2) - 1), 0;
}

PROGRAM(direct_through_stack) {
    volatile __u64 index = 2;
    return bpf_tail_call(skb, &jumps, index), 0;
}

PROGRAM(direct_read_only) {
    return bpf_tail_call(skb, &jumps, configured), 0;
}

PROGRAM(direct_after_test) {
    __u64 index = skb->mark, copy = index;
    OPAQUE(copy);
    if (copy == 2)
        bpf_tail_call(skb, &jumps, index);
    return 0;
}

PROGRAM(direct_on_the_only_real_path) {
    __u64 index = 1, go = 0;
    if (skb->mark)
        asm volatile("%0 = 2; %1 = 1" : "+r"(index), "+r"(go));
    OPAQUE(index);
    OPAQUE(go);
    if (go)
        bpf_tail_call(skb, &jumps, index);
    return 0;
}

static __noinline int hop(struct __sk_buff *skb, __u64 index) {
    volatile int result = 3;
    return bpf_tail_call(skb, &jumps, index), result;
}

PROGRAM(direct_in_function) {
    __u64 index = 1;
    OPAQUE(index);
    return hop(skb, index) + 1;
}

PROGRAM(direct_empty_slot) {
    return bpf_tail_call(skb, &jumps, 5), 0;
}

PROGRAM(indirect_from_context) {
    return bpf_tail_call(skb, &jumps, skb->mark & 3), 0;
}

PROGRAM(indirect_variable) {
    return bpf_tail_call(skb, &jumps, variable), 0;
}

PROGRAM(indirect_merged) {
    __u64 index = skb->mark ? 1 : 2;
    OPAQUE(index);
    return bpf_tail_call(skb, &jumps, index), 0;
}

PROGRAM(indirect_two_maps) {
    void *map = skb->mark ? (void *)&jumps : (void *)&others;
    OPAQUE(map);
    return bpf_tail_call(skb, map, 1), 0;
}

PROGRAM(indirect_out_of_range) {
    return bpf_tail_call(skb, &jumps, 9), 0;
}

PROGRAM(indirect_lost_on_stack) {
    __u64 index;
    asm volatile("%0 = 1; *(u32 *)(r10 - 4) = %0; %0 = *(u32 *)(r10 - 4)" : "=r"(index));
    return bpf_tail_call(skb, &jumps, index), 0;
}

PROGRAM(indirect_filled_by_helper) {
    __u64 index = 1;
    bpf_skb_load_bytes(skb, 0, &index, 8);
    return bpf_tail_call(skb, &jumps, index), 0;
}

__noinline int global_hop(struct __sk_buff *skb, __u32 index) {
    return bpf_tail_call(skb, &jumps, index), 0;
}

PROGRAM(indirect_in_global_function) {
    return global_hop(skb, 1);
}
