// Hops that return to a caller. A program whose name ends in a number takes that many hops at most.

#include "common.h"

int counts(struct __sk_buff *skb);
int goes_on(struct __sk_buff *skb);

PROGRAM_ARRAY(4) jumps SEC(".maps") = {.values = {(void *)counts, (void *)goes_on}};

SEC("tc")
int counts(struct __sk_buff *skb) {
    skb->mark++;
    return 1;
}

SEC("tc")
int goes_on(struct __sk_buff *skb) {
    skb->mark++;
    bpf_tail_call_static(skb, &jumps, 0);
    return 0;
}

static __noinline int hop(struct __sk_buff *skb, __u32 slot) {
    volatile int missed = 0;
    bpf_tail_call(skb, &jumps, slot);
    return missed;
}

static __noinline int twice(struct __sk_buff *skb) {
    return hop(skb, 0) + hop(skb, 0);
}

SEC("tc")
int after_return_2(struct __sk_buff *skb) {
    if (hop(skb, 0) == 1)
        bpf_tail_call_static(skb, &jumps, 0);
    return 0;
}

SEC("tc")
int in_a_row_3(struct __sk_buff *skb) {
    return hop(skb, 0) + hop(skb, 1);
}

SEC("tc")
int either_2(struct __sk_buff *skb) {
    if (skb->priority)
        return hop(skb, 0) + 1;
    return twice(skb);
}

#define LOOP(name, rounds, body)                                       \
    SEC("tc") int name(struct __sk_buff *skb) {                        \
        _Pragma("nounroll") for (int nth = 0; nth < (rounds); nth++) { \
            body;                                                      \
        }                                                              \
        return 0;                                                      \
    }

LOOP(in_loop_33, 33, hop(skb, 0))
LOOP(in_loop_34, 17, hop(skb, 1))
LOOP(nested_20, 10, twice(skb))
LOOP(in_one_round_1, 50, if (nth == 7) hop(skb, 0))
LOOP(in_some_rounds_12, 12, if (!skb->priority) hop(skb, 0))
LOOP(in_long_loop, 1000, hop(skb, 0))

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 4);
    __type(key, int);
    __type(value, int);
} enabled SEC(".maps");

LOOP(by_key_4, 4, if (bpf_map_lookup_elem(&enabled, &nth)) hop(skb, 0))

SEC("tc")
int beside_buffer_4(struct __sk_buff *skb) {
    struct {
        long bytes, round;
    } state = {};
    for (; state.round < 4; state.round++) {
        bpf_skb_load_bytes(skb, 0, &state.bytes, sizeof(state.bytes));
        hop(skb, 0);
    }
    return 0;
}

SEC("tc")
int by_pointer_8(struct __sk_buff *skb) {
    char bytes[8];
    bpf_skb_load_bytes(skb, 0, bytes, sizeof(bytes));
#pragma nounroll
    for (char *byte = bytes; byte < bytes + sizeof(bytes); byte++) {
        asm volatile("" : "+r"(byte));
        hop(skb, 0);
    }
    return 0;
}

SEC("tc")
int counting_down_15(struct __sk_buff *skb) {
#pragma nounroll
    for (__u64 left = skb->len & 15; left; left--)
        hop(skb, 0);
    return 0;
}

// Slot 3 is empty.
SEC("tc")
int dispatcher(struct __sk_buff *skb) {
    bpf_tail_call_static(skb, &jumps, 3);
    bpf_tail_call_static(skb, &jumps, 0);
    return 0;
}

SEC("tc")
int guarded(struct __sk_buff *skb) {
    if (skb->mark)
        bpf_tail_call_static(skb, &jumps, 3);
    bpf_tail_call_static(skb, &jumps, 0);
    return 0;
}

SEC("tc")
int with_default(struct __sk_buff *skb) {
    bpf_tail_call(skb, &jumps, skb->mark);
    bpf_tail_call_static(skb, &jumps, 3);
    return 0;
}

static long each_round(__u32 round, struct __sk_buff **skb) {
    bpf_tail_call_static(*skb, &jumps, 1);
    return 0;
}

SEC("?tc")
int in_callback_10(struct __sk_buff *skb) {
    bpf_loop(5, each_round, &skb, 0);
    return 0;
}
