// A chain whose state a loader has set: a map of maps, a per-CPU map, globals, a slot, and two maps that
// cannot be copied. With all of it in place `second` returns 7 + 20 + 300 + 4000, and counts the run.
//
//   -DNEXT_BUILD moves the globals
//   -Dtables_with_a_long_name=NAME renames the map of maps

#include "common.h"

#ifdef NEXT_BUILD
__u64 added_since = 1;
#endif
__u32 runs = 1;
__u32 bonus = 1;
const volatile __u32 setting = 0;

PROGRAM_ARRAY(4) jumps SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
    __uint(max_entries, 4);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_HASH);
            __uint(max_entries, 8);
            __uint(key_size, 4);
            __uint(value_size, 4);
        });
} tables_with_a_long_name SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_HASH);
    __uint(max_entries, 4);
    __type(key, __u32);
    __type(value, __u32);
} per_cpu SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_DEVMAP);
    __uint(max_entries, 4);
    __type(key, __u32);
    __type(value, __u32);
} ports SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 4);
    __type(value, __u32);
} waiting SEC(".maps");

SEC("xdp")
int first(struct xdp_md *ctx) {
    __u32 value, key = 2;
    bpf_map_peek_elem(&waiting, &value);
    bpf_map_lookup_elem(&ports, &key);
    bpf_tail_call_static(ctx, &jumps, 3);
    return 1;
}

SEC("xdp")
int second(struct xdp_md *ctx) {
    __u32 key = 1;
    void *table = bpf_map_lookup_elem(&tables_with_a_long_name, &key);
    __u32 *inner = table ? bpf_map_lookup_elem(table, &key) : NULL;
    __u32 *own = bpf_map_lookup_elem(&per_cpu, &key);
    if (!inner || !own)
        return 2;
    runs += 1;
    bpf_map_update_elem(table, &(__u32){5}, &runs, BPF_ANY);
    return *inner + *own + bonus + setting;
}
