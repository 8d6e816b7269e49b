// Sites whose form the loader, a hidden function or a great many branches might obscure. Each program is
// named after the form that x86-64 gives its site.

#include "common.h"

#include <bpf/bpf_core_read.h>

PROGRAM_ARRAY(4) jumps SEC(".maps");
PROGRAM_ARRAY(4) spares SEC(".maps");

struct sk_buff {
    int len, absent;
} __attribute__((preserve_access_index));

extern unsigned LINUX_KERNEL_VERSION __kconfig;

#define HAS(field) bpf_core_field_exists(((struct sk_buff *)0)->field)
#define TOSS (bpf_get_prandom_u32() & 1)
#define BRANCH(nth) \
    if (TOSS)       \
        seen[nth] = 1;
#define FOUR(nth) BRANCH(nth) BRANCH(nth + 1) BRANCH(nth + 2) BRANCH(nth + 3)
// 65,536 paths, which the verifier prunes.
#define MANY_BRANCHES             \
    volatile __u64 seen[16] = {}; \
    FOUR(0) FOUR(4) FOUR(8) FOUR(12)

#define PROGRAM(name) SEC("tc") int name(struct __sk_buff *skb)

__hidden __noinline int hidden_hop(struct __sk_buff *skb, __u32 slot) {
    bpf_tail_call(skb, &jumps, slot);
    return skb->len;
}

static __noinline int static_hop(struct __sk_buff *skb, __u32 slot) {
    bpf_tail_call(skb, &spares, slot);
    return skb->len;
}

static __noinline __u32 one_of_two(struct __sk_buff *skb) {
    return skb->mark ? 1 : 2;
}

PROGRAM(direct_in_hidden_function) {
    return hidden_hop(skb, 1);
}

PROGRAM(direct_by_relocation) {
    bpf_tail_call(skb, &jumps, HAS(absent));
    return 0;
}

PROGRAM(direct_by_version) {
    MANY_BRANCHES
    bpf_tail_call(skb, &jumps, LINUX_KERNEL_VERSION > KERNEL_VERSION(6, 0, 0) ? 3 : 1);
    return 0;
}

PROGRAM(direct_with_picked_array) {
    bpf_tail_call(skb, HAS(len) ? (void *)&jumps : &spares, 1);
    return 0;
}

PROGRAM(direct_with_picked_argument) {
    return static_hop(skb, HAS(len) ? 3 : 1);
}

PROGRAM(indirect_beside_a_pick) {
    volatile __u64 slot = HAS(len) ? 3 : 1;
    if (TOSS)
        slot = 2;
    bpf_tail_call(skb, &jumps, slot);
    return 0;
}

PROGRAM(indirect_merged_calls) {
    if (skb->mark)
        bpf_tail_call(skb, &jumps, 1);
    else
        bpf_tail_call(skb, &jumps, 2);
    return 0;
}

PROGRAM(indirect_from_function) {
    bpf_tail_call(skb, &jumps, one_of_two(skb));
    return 0;
}

PROGRAM(indirect_after_branches) {
    volatile __u64 slot = 1;
    if (TOSS)
        slot = 2;
    MANY_BRANCHES
    bpf_tail_call(skb, &jumps, slot);
    return 0;
}

PROGRAM(direct_after_branches) {
    volatile __u64 slot = 1, is_wanted = 1;
    if (TOSS)
        slot = 2, is_wanted = 0;
    MANY_BRANCHES
    if (is_wanted)
        bpf_tail_call(skb, &jumps, slot);
    return 0;
}
