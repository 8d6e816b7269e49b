// Chains that a kernel refuses or cuts short, and that change their own input.

#include "common.h"

int endless(struct __sk_buff *skb);
int leaf(struct __sk_buff *skb);

PROGRAM_ARRAY(4) jumps SEC(".maps") = {.values = {(void *)endless, (void *)leaf}};

SEC("tc")
int leaf(struct __sk_buff *skb) {
    return 0;
}

SEC("tc")
int endless(struct __sk_buff *skb) {
    bpf_tail_call_static(skb, &jumps, 0);
    return 0;
}

static __noinline int hop(struct __sk_buff *skb) {
    volatile int result = 0;
    bpf_tail_call_static(skb, &jumps, 1);
    return result;
}

SEC("tc")
int deep_stack(struct __sk_buff *skb) {
    volatile char buffer[300] = {};
    return hop(skb) + buffer[0];
}

// Hops only the first time that it sees a packet.
SEC("tc")
int marks_packet(struct __sk_buff *skb) {
    __u8 *data = (void *)(long)skb->data;

    if (data + 64 > (__u8 *)(long)skb->data_end || data[63])
        return 0;
    data[63] = 1;
    bpf_tail_call_static(skb, &jumps, 1);
    return 0;
}

SEC("tc")
int drops(struct __sk_buff *skb) {
    return 2;
}

SEC("kprobe/anything")
int no_test_run(void *registers) {
    return 0;
}
