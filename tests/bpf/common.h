#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define PROGRAM_ARRAY(size)                    \
    struct {                                   \
        __uint(type, BPF_MAP_TYPE_PROG_ARRAY); \
        __uint(max_entries, size);             \
        __type(key, __u32);                    \
        __array(values, int(void *));          \
    }

// `count` multiplications, each waiting for the one before, that the compiler must keep.
#define WORK(count, value) asm volatile(".rept " #count "\n%0 *= %0\n.endr" : "+r"(value))

char LICENSE[] SEC("license") = "Dual MIT/GPL";
