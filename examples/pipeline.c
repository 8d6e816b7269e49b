// A small XDP pipeline that answers UDP: parse, dispatch on the protocol, count, reflect.
// docs/guides/tutorial.md takes it from `inspect` to a gate.
//
//   -DGUARD          test for the hot protocol, so that its hop is direct
//   -DMERGE_DISPATCH call the UDP stage in place of hopping to it
//   -DMERGE_REFLECT  call the last stage in place of hopping to it

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum { STAGE_IPV4, STAGE_REFLECT };

int ipv4(struct xdp_md *ctx);
int tcp(struct xdp_md *ctx);
int udp(struct xdp_md *ctx);
int reflect(struct xdp_md *ctx);

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 2);
    __type(key, __u32);
    __array(values, int(struct xdp_md *));
} stages SEC(".maps") = {.values = {[STAGE_IPV4] = ipv4, [STAGE_REFLECT] = reflect}};

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 256);
    __type(key, __u32);
    __array(values, int(struct xdp_md *));
} protocols SEC(".maps") = {.values = {[IPPROTO_TCP] = tcp, [IPPROTO_UDP] = udp}};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} answered SEC(".maps");

struct headers {
    struct ethhdr eth;
    struct iphdr ip;
} __attribute__((packed));

static __always_inline struct headers *headers_of(struct xdp_md *ctx) {
    struct headers *headers = (void *)(long)ctx->data;

    return (void *)(headers + 1) <= (void *)(long)ctx->data_end ? headers : 0;
}

static __always_inline int swap_addresses(struct xdp_md *ctx) {
    struct headers *headers = headers_of(ctx);

    if (!headers)
        return XDP_DROP;
    __u32 source = headers->ip.saddr;
    headers->ip.saddr = headers->ip.daddr;
    headers->ip.daddr = source;
    return XDP_TX;
}

static __always_inline int answer(struct xdp_md *ctx) {
    __u32 zero = 0;
    __u64 *count = bpf_map_lookup_elem(&answered, &zero);

    if (count)
        *count += 1;
#ifdef MERGE_REFLECT
    return swap_addresses(ctx);
#else
    bpf_tail_call_static(ctx, &stages, STAGE_REFLECT);
    return XDP_ABORTED;
#endif
}

SEC("xdp")
int ingress(struct xdp_md *ctx) {
    struct headers *headers = headers_of(ctx);

    if (headers && headers->eth.h_proto == bpf_htons(ETH_P_IP))
        bpf_tail_call_static(ctx, &stages, STAGE_IPV4);
    return XDP_PASS;
}

SEC("xdp")
int ipv4(struct xdp_md *ctx) {
    struct headers *headers = headers_of(ctx);

    if (!headers)
        return XDP_DROP;
    __u32 protocol = headers->ip.protocol;
#if defined(GUARD)
    if (protocol == IPPROTO_UDP)
        bpf_tail_call_static(ctx, &protocols, IPPROTO_UDP);
#elif defined(MERGE_DISPATCH)
    if (protocol == IPPROTO_UDP)
        return answer(ctx);
#endif
    bpf_tail_call(ctx, &protocols, protocol);
    return XDP_PASS;
}

SEC("xdp")
int tcp(struct xdp_md *ctx) {
    return XDP_PASS;
}

SEC("xdp")
int udp(struct xdp_md *ctx) {
    return answer(ctx);
}

SEC("xdp")
int reflect(struct xdp_md *ctx) {
    return swap_addresses(ctx);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
