// An old-style map of maps. `nested` returns what its inner map has under key 0.
//
//   -DIPROUTE2 says which map is inside it, as tc's loader wants. Without that, nothing in the file does.

#include "common.h"

struct old_map {
    __u32 type, key_size, value_size, max_entries, flags;
#ifdef IPROUTE2
    __u32 id, pinning, inner_id, inner_idx;
#endif
};

#ifdef IPROUTE2
struct old_map inner SEC("maps") = {BPF_MAP_TYPE_ARRAY, 4, 4, 1, .id = 7, .inner_idx = 1};
struct old_map outer SEC("maps") = {BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4, 2, .inner_id = 7};
#else
struct old_map inner SEC("maps") = {BPF_MAP_TYPE_ARRAY, 4, 4, 1};
struct old_map outer SEC("maps") = {BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4, 2};
#endif

SEC("tc")
int nested(struct __sk_buff *ctx) {
    void *map = bpf_map_lookup_elem(&outer, &(__u32){1});
    __u32 *value = map ? bpf_map_lookup_elem(map, &(__u32){0}) : NULL;
    return value ? *value : 2;
}
