// A tracing chain whose filter ends in two calls that the compiler merges, as Tetragon's does.

#include <asm/unistd.h>

#include "common.h"

struct enter {
    __u64 common;
    long number;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 2);
    __type(key, __u32);
    __type(value, __u64);
} latest SEC(".maps");

static __always_inline int note(__u32 kind) {
    __u64 *time = bpf_map_lookup_elem(&latest, &kind);

    if (time)
        *time = bpf_ktime_get_ns();
    return 0;
}

SEC("tracepoint")
int on_read(struct enter *ctx) {
    return note(0);
}

SEC("tracepoint")
int on_other(struct enter *ctx) {
    return note(1);
}

PROGRAM_ARRAY(3) calls SEC(".maps") = {.values = {[1] = (void *)on_read, [2] = (void *)on_other}};

SEC("tracepoint/raw_syscalls/sys_enter")
int filter(struct enter *ctx) {
    if (ctx->number == __NR_read)
        bpf_tail_call(ctx, &calls, 1);
    else
        bpf_tail_call(ctx, &calls, 2);
    return 0;
}
