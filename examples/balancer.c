// A small load balancer for UDP and TCP over IPv4, which root.c hops to. It finds the service, picks a
// backend from a ring, and sends the packet there. Without the entries of balancer.toml it forwards nothing.

#include <stdbool.h>

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define RING_SIZE 65537
#define MOST_SERVICES 4

struct service {
    __be32 addr;
    __be16 port;
    __u8 proto;
};

struct service_info {
    __u32 ring;
};

struct backend {
    __be32 addr;
    __u8 mac[ETH_ALEN];
};

struct flow {
    __be32 saddr;
    __be16 sport;
    struct service service;
};

// Under MODE_DIRECT only the MAC address changes. MODE_NAT gives the packet the backend's IP address too.
enum mode { MODE_DIRECT, MODE_NAT };

const volatile struct {
    bool remember_flows;
    enum mode mode;
} config = {};

#define MAP(name, kind, size, key_type, value_type) \
    struct {                                        \
        __uint(type, BPF_MAP_TYPE_##kind);          \
        __uint(max_entries, size);                  \
        __type(key, key_type);                      \
        __type(value, value_type);                  \
    } name SEC(".maps")

MAP(services, HASH, MOST_SERVICES, struct service, struct service_info);
MAP(rings, ARRAY, (MOST_SERVICES * RING_SIZE), __u32, __u32);
MAP(backends, HASH, 256, __u32, struct backend);
MAP(flows, LRU_HASH, 4096, struct flow, __u32);
MAP(chosen, PERCPU_ARRAY, 1, __u32, __u32);
MAP(packets, ARRAY, 1, __u32, __u64);

int forward(struct xdp_md *ctx);

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __array(values, int(struct xdp_md *));
} stages SEC(".maps") = {.values = {forward}};

// TCP has its ports where UDP does.
struct headers {
    struct ethhdr eth;
    struct iphdr ip;
    struct udphdr udp;
} __attribute__((packed));

static __always_inline struct headers *headers_of(struct xdp_md *ctx) {
    struct headers *headers = (void *)(long)ctx->data;
    return (void *)(headers + 1) <= (void *)(long)ctx->data_end ? headers : NULL;
}

SEC("xdp")
int balance(struct xdp_md *ctx) {
    struct headers *headers = headers_of(ctx);
    if (!headers || headers->eth.h_proto != bpf_htons(ETH_P_IP) || headers->ip.ihl != 5)
        return XDP_PASS;

    struct flow flow;
    __builtin_memset(&flow, 0, sizeof flow);
    flow.saddr = headers->ip.saddr;
    flow.sport = headers->udp.source;
    flow.service.addr = headers->ip.daddr;
    flow.service.port = headers->udp.dest;
    flow.service.proto = headers->ip.protocol;
    struct service_info *service = bpf_map_lookup_elem(&services, &flow.service);
    if (!service)
        return XDP_DROP;

    __u32 *backend = config.remember_flows ? bpf_map_lookup_elem(&flows, &flow) : NULL;
    if (!backend) {
        __u32 place = service->ring * RING_SIZE + (flow.saddr * 2654435761u + flow.sport) % RING_SIZE;
        backend = bpf_map_lookup_elem(&rings, &place);
        if (!backend)
            return XDP_DROP;
        if (config.remember_flows)
            bpf_map_update_elem(&flows, &flow, backend, BPF_ANY);
    }
    __u32 first = 0;
    bpf_map_update_elem(&chosen, &first, backend, BPF_ANY);
    bpf_tail_call_static(ctx, &stages, 0);
    return XDP_ABORTED;
}

static __always_inline __u16 with_address(__u16 checksum, __be32 old, __be32 new) {
    __u32 sum = (__u16)~checksum + (__u16)~old + (__u16) ~(old >> 16) + (__u16) new + (new >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

SEC("xdp")
int forward(struct xdp_md *ctx) {
    __u32 first = 0;
    __u32 *id = bpf_map_lookup_elem(&chosen, &first);
    __u64 *count = bpf_map_lookup_elem(&packets, &first);
    struct headers *headers = headers_of(ctx);
    // The root has counted this packet, if the two objects share their map.
    if (!id || !headers || !count || !*count)
        return XDP_ABORTED;
    struct backend *backend = bpf_map_lookup_elem(&backends, id);
    if (!backend)
        return XDP_DROP;

    __builtin_memcpy(headers->eth.h_source, headers->eth.h_dest, ETH_ALEN);
    __builtin_memcpy(headers->eth.h_dest, backend->mac, ETH_ALEN);
    if (config.mode == MODE_NAT) {
        // A real one would mend the transport's checksum too.
        headers->ip.check = with_address(headers->ip.check, headers->ip.daddr, backend->addr);
        headers->ip.daddr = backend->addr;
    }
    return XDP_TX;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
