// As older loaders wanted it: the `maps` section, static programs, and slots named by section.
// With -DIPROUTE2 the sections name the map by its id.

#include "common.h"

struct definition {
    __u32 type, key_size, value_size, max_entries, flags, id, pinning;
};

struct definition SEC("maps") settings = {BPF_MAP_TYPE_ARRAY, 4, 4, 1, 0, 0, 2};
struct definition SEC("maps") jumps = {BPF_MAP_TYPE_PROG_ARRAY, 4, 4, 8, 0, 5, 2};

#ifdef IPROUTE2
#define STAGE(slot) SEC("5/" #slot)
#else
#define STAGE(slot) SEC("socket/" #slot)
#endif

STAGE(3)
static int last(struct __sk_buff *skb) {
    __u32 zero = 0, *value = bpf_map_lookup_elem(&settings, &zero);
    return value ? 40 + *value : 1;
}

SEC("socket/main")
int first(struct __sk_buff *skb) {
    __u16 protocol = 0;

    // A packet socket's filter sees the Ethernet header.
    bpf_skb_load_bytes(skb, 12, &protocol, 2);
    if (protocol == __builtin_bswap16(0x0800))
        bpf_tail_call(skb, &jumps, 3);
    return 0;
}
