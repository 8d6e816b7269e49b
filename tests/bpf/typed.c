// Keys, values and globals of every kind that a set-up file can write, and slots for its patterns.
//
//   -DANOTHER swaps two fields of the key, and makes `ports` larger

#include <stdbool.h>

#include "common.h"

enum mode { MODE_OFF, MODE_ON = 5 };
enum handler { HANDLER_OPEN = 6, HANDLER_CLOSE };

struct key {
    union {
        __be32 addr;
        __be32 addr6[4];
    };
#ifdef ANOTHER
    __u16 plain_port;
    __be16 port;
#else
    __be16 port;
    __u16 plain_port;
#endif
    __u8 low : 3, high : 5;
    __u8 mac[6];
};

struct value {
    char name[8];
    __s16 offsets[2];
    enum mode mode;
    bool is_on;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1024);
    __type(key, struct key);
    __type(value, struct value);
} table SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
#ifdef ANOTHER
    __uint(max_entries, 32);
#else
    __uint(max_entries, 16);
#endif
    __type(key, __u32);
    __type(value, __be16);
} ports SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, 8);
    __uint(value_size, 12);
} untyped SEC(".maps");

PROGRAM_ARRAY(8) jumps SEC(".maps");

const volatile struct value config = {.name = "first", .offsets = {1, 2}};
__be16 port;
char comm[16];

#define STAGE(name)                             \
    SEC("tc") int name(struct __sk_buff *ctx) { \
        return 0;                               \
    }

STAGE(stage_1)
STAGE(stage_2)
STAGE(on_open)
STAGE(on_close)

SEC("tc")
int entry(struct __sk_buff *ctx) {
    volatile enum handler handler = ctx->mark;
    bpf_tail_call(ctx, &jumps, handler);
    return config.mode;
}
