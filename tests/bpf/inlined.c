// Chains whose time lies in known places inside one program. Each entry only hops to its worker.
//
// - to_functions: three inlined functions that work 1:2:4. -DFIRST=N gives the first another amount, and
//   -DNO_WORK gives all none.
// - to_maps: lookups in a hash map and in an array. -DHASH=N and -DARRAY=N say how many.
// - to_nested: lookups in an inner map, in a map that a function is given, in one of two maps and in one of
//   three; and a helper that is given a value, and no map.
// - to_division: one slow instruction between two lines that have none.

#include "common.h"

#ifndef FIRST
#define FIRST 200
#endif
#ifndef HASH
#define HASH 16
#endif
#ifndef ARRAY
#define ARRAY 64
#endif

#ifdef NO_WORK
#define MULTIPLY(count, value)
#else
#define MULTIPLY(count, value) WORK(count, value)
#endif

#define TABLE(kind)              \
    struct {                     \
        __uint(type, kind);      \
        __uint(max_entries, 16); \
        __type(key, __u32);      \
        __type(value, __u64);    \
    }

TABLE(BPF_MAP_TYPE_HASH) flows_by_their_address SEC(".maps");
TABLE(BPF_MAP_TYPE_ARRAY) settings SEC(".maps"), first_table SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, __u32);
    __array(values, typeof(first_table));
} tables SEC(".maps") = {.values = {&first_table}};

static __always_inline __u64 light(__u64 value) {
    MULTIPLY(FIRST, value);
    return value;
}

static __always_inline __u64 middling(__u64 value) {
    MULTIPLY(400, value);
    return value;
}

static __always_inline __u64 heavy(__u64 value) {
    MULTIPLY(800, value);
    return value;
}

SEC("xdp")
int functions(struct xdp_md *ctx) {
    __u64 value = heavy(middling(light(ctx->rx_queue_index)));
    // The run waits for the work, or the CPU would overlap it with the next.
    bpf_ktime_get_ns();
    return value == 7 ? XDP_DROP : XDP_PASS;
}

SEC("xdp")
int maps(struct xdp_md *ctx) {
    __u32 key = ctx->rx_queue_index;
#pragma clang loop unroll(full)
    for (int nth = 0; nth < HASH; nth++)
        bpf_map_lookup_elem(&flows_by_their_address, &key);
#pragma clang loop unroll(full)
    for (int nth = 0; nth < ARRAY; nth++)
        bpf_map_lookup_elem(&settings, &key);
    return XDP_PASS;
}

static __noinline int has_key(void *map, __u32 key) {
    return bpf_map_lookup_elem(map, &key) != NULL;
}

SEC("xdp")
int nested(struct xdp_md *ctx) {
    __u32 key = ctx->rx_queue_index;
    void *table = bpf_map_lookup_elem(&tables, &key);
    if (!table)
        return XDP_DROP;
#pragma clang loop unroll(full)
    for (int nth = 0; nth < ARRAY; nth++)
        bpf_map_lookup_elem(table, &key);
    void *chosen = ctx->ingress_ifindex == 77 ? (void *)&settings : table;
    asm volatile("" : "+r"(chosen));
    bpf_map_lookup_elem(chosen, &key);
    if (ctx->ingress_ifindex == 78)
        chosen = &first_table;
    asm volatile("" : "+r"(chosen));
    bpf_map_lookup_elem(chosen, &key);
    __u64 *value = bpf_map_lookup_elem(&settings, &key);
    if (value)
        bpf_probe_read_kernel(value, sizeof(*value), ctx);
    return has_key(&flows_by_their_address, key) + has_key(&settings, key) ? XDP_PASS : XDP_DROP;
}

SEC("xdp")
int division(struct xdp_md *ctx) {
    __u64 value = ~(__u64)ctx->rx_queue_index;
#pragma clang loop unroll(full)
    for (int nth = 0; nth < 64; nth++) {
        asm volatile("%0 ^= -1" : "+r"(value));
        asm volatile("%0 /= 3" : "+r"(value));
        asm volatile("%0 += 1" : "+r"(value));
    }
    return XDP_PASS;
}

SEC("xdp")
int nothing(struct xdp_md *ctx) {
    return XDP_PASS;
}

PROGRAM_ARRAY(4)
jumps SEC(".maps") = {.values = {(void *)functions, (void *)maps, (void *)nested, (void *)division}};

#define ENTRY(name, slot)                        \
    SEC("xdp")                                   \
    int name(struct xdp_md *ctx) {               \
        bpf_tail_call_static(ctx, &jumps, slot); \
        return XDP_ABORTED;                      \
    }

ENTRY(to_functions, 0)
ENTRY(to_maps, 1)
ENTRY(to_nested, 2)
ENTRY(to_division, 3)
