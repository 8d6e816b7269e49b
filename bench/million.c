// A map of each common type, with room for a million entries.

#include "../tests/bpf/common.h"

struct prefix {
    __u32 length;
    __be32 addr;
};

#define MAP(name, kind, key_type, flags)   \
    struct {                               \
        __uint(type, BPF_MAP_TYPE_##kind); \
        __uint(max_entries, 1 << 20);      \
        __uint(map_flags, flags);          \
        __type(key, key_type);             \
        __type(value, __u64);              \
    } name SEC(".maps")

MAP(array, ARRAY, __u32, 0);
MAP(hash, HASH, __u32, 0);
MAP(lru_hash, LRU_HASH, __u32, 0);
MAP(percpu_hash, PERCPU_HASH, __u32, 0);
MAP(lpm_trie, LPM_TRIE, struct prefix, BPF_F_NO_PREALLOC);

SEC("tc")
int entry(struct __sk_buff *ctx) {
    return 0;
}
