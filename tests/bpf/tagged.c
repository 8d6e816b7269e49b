// As Cilium writes them: slots in declaration tags, static programs, a pinning value and a size that only its
// loader understands, and a path that a setting opens.

#include "common.h"

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(key_size, 4);
    __uint(value_size, 4);
    __uint(max_entries, 0);
    __uint(pinning, 16);
} calls SEC(".maps");

const volatile __u32 enabled = 0;

#define TAIL(slot) SEC("tc/tail") __attribute__((btf_decl_tag("tail:calls/" #slot)))

TAIL(4)
static int middle(struct __sk_buff *skb) {
    if (enabled)
        bpf_tail_call_static(skb, &calls, 5);
    if (skb->mark)
        bpf_tail_call_static(skb, &calls, 6);
    return 2;
}

TAIL(5)
static int optional(struct __sk_buff *skb) {
    return 0;
}

SEC("tc/entry")
int entry(struct __sk_buff *skb) {
    bpf_tail_call_static(skb, &calls, 4);
    return 1;
}
