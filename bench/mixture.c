// An entry that takes a long path in `long_share` of every 1,000 runs, at random, and a short one otherwise.

#include "../tests/bpf/common.h"

int slow(struct __sk_buff *skb);

PROGRAM_ARRAY(1) jumps SEC(".maps") = {.values = {(void *)slow}};

const volatile __u64 long_share = 500;
__u64 state;

SEC("tc")
int entry(struct __sk_buff *skb) {
    state = state * 6364136223846793005 + 1;
    if ((state >> 44) * 1000 >> 20 < long_share)
        bpf_tail_call_static(skb, &jumps, 0);
    return 0;
}

#define EXPANDED(count, value) WORK(count, value)

SEC("tc")
int slow(struct __sk_buff *skb) {
    __u64 value = skb->mark;
    EXPANDED(MULTIPLICATIONS, value);
    return 0;
}
