// Hops that return to a caller. Each program is named after the most hops that a run of it takes.

#include "common.h"

int counts(struct __sk_buff *skb);
int goes_on(struct __sk_buff *skb);

PROGRAM_ARRAY(2) jumps SEC(".maps") = {.values = {(void *)counts, (void *)goes_on}};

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

static long each_round(__u32 round, struct __sk_buff **skb) {
    bpf_tail_call_static(*skb, &jumps, 1);
    return 0;
}

SEC("?tc")
int in_callback_10(struct __sk_buff *skb) {
    bpf_loop(5, each_round, &skb, 0);
    return 0;
}
