// The program on the interface. It offers each packet to whatever is in its slots, in their order.
// With balancer.c and balancer.toml it makes the load balancer of docs/guides/setup.md.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

enum slot { SLOT_FIREWALL, SLOT_BALANCER, SLOT_COUNT };

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, SLOT_COUNT);
    __type(key, enum slot);
    __type(value, __u32);
} root_array SEC(".maps");

// balancer.c has a map of this name and shape too, so the two are one.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} packets SEC(".maps");

SEC("xdp")
int xdp_root(struct xdp_md *ctx) {
    __u32 first = 0;
    __u64 *count = bpf_map_lookup_elem(&packets, &first);
    if (count)
        *count += 1;
    bpf_tail_call_static(ctx, &root_array, SLOT_FIREWALL);
    bpf_tail_call_static(ctx, &root_array, SLOT_BALANCER);
    return XDP_PASS;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
