// Chains for `tune`. Each entry has a site of another kind.
//
//   -DHOT=3,5 give those indexes of `even` a guard, in that order, as `tune` advises; up to three

#include "common.h"

#define OPAQUE(value) asm volatile("" : "+r"(value))
// The low byte of a UDP packet's source port.
#define PORT_AT 35

#define EACH_TARGET(DO) \
    DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15)
#define TARGET(number)                                     \
    SEC("tc") int target_##number(struct __sk_buff *skb) { \
        return 100 + number;                               \
    }
#define SLOT(number) [number] = (void *)target_##number,

EACH_TARGET(TARGET)

int second(struct __sk_buff *skb);
int remember(struct __sk_buff *skb);

PROGRAM_ARRAY(16) targets SEC(".maps") = {.values = {EACH_TARGET(SLOT)}};
PROGRAM_ARRAY(4) few SEC(".maps") = {.values = {[1] = (void *)target_1, [2] = (void *)target_2}};
PROGRAM_ARRAY(4) others SEC(".maps") = {.values = {[1] = (void *)target_3}};
PROGRAM_ARRAY(2) stages SEC(".maps") = {.values = {(void *)second, (void *)remember}};

static __always_inline __u32 port_of(struct __sk_buff *skb) {
    __u8 *data = (void *)(long)skb->data;

    return data + PORT_AT + 1 <= (__u8 *)(long)skb->data_end ? data[PORT_AT] : 0;
}

#define GUARD(hot)                                \
    if (hot < 16 && index == hot)                 \
        bpf_tail_call_static(skb, &targets, hot); \
    else
#define GUARDS_OF(a, b, c, ...) GUARD(a) GUARD(b) GUARD(c)
#define GUARDS(...) GUARDS_OF(__VA_ARGS__, 16, 16, 16)

SEC("tc")
int even(struct __sk_buff *skb) {
    __u32 index = port_of(skb) % 16;
#ifdef HOT
    GUARDS(HOT)
#endif
    bpf_tail_call(skb, &targets, index);
    return 0;
}

// Two calls that the compiler merges, as it does in Tetragon's filter.
SEC("tc")
int merged(struct __sk_buff *skb) {
    if (port_of(skb) % 4)
        bpf_tail_call(skb, &few, 1);
    else
        bpf_tail_call(skb, &few, 2);
    return 0;
}

SEC("tc")
int two_arrays(struct __sk_buff *skb) {
    void *array = port_of(skb) % 4 ? (void *)&few : (void *)&others;
    OPAQUE(array);
    bpf_tail_call(skb, array, 1);
    return 0;
}

// Two indirect sites in a row. The second is in a function, and its index is an expression.
static __noinline int dispatch(struct __sk_buff *skb) {
    int result = 7;
    bpf_tail_call(skb, &few, 1 + port_of(skb) / 200);
    OPAQUE(result);
    return result;
}

SEC("tc")
int second(struct __sk_buff *skb) {
    return dispatch(skb) + 1;
}

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 64);
    __type(key, __u32);
    __type(value, __u64);
} seen SEC(".maps");

// What it leaves depends on the time and on chance.
SEC("tc")
int remember(struct __sk_buff *skb) {
    __u32 key = bpf_get_prandom_u32() % 64;
    __u64 now = bpf_ktime_get_ns();

    bpf_map_update_elem(&seen, &key, &now, BPF_ANY);
    bpf_skb_store_bytes(skb, 44, &now, sizeof now, 0);
    return 0;
}

SEC("tc")
int first(struct __sk_buff *skb) {
    bpf_tail_call(skb, &stages, skb->mark);
    return 0;
}

// Its hop is a small part of its run.
SEC("tc")
int laborious(struct __sk_buff *skb) {
    __u64 value = skb->len;
    WORK(3000, value);
    bpf_tail_call(skb, &few, 1 + port_of(skb) / 200);
    return value;
}

// The verifier takes no more than 1,024 direct sites in a program.
SEC("tc")
int crowded(struct __sk_buff *skb) {
    asm volatile("r6 = %[skb]\n.rept 1024\nr1 = r6\nr2 = %[few] ll\nr3 = 0\ncall 12\n.endr"
                 :
                 : [skb] "r"(skb), [few] "i"(&few)
                 : "r0", "r1", "r2", "r3", "r4", "r5", "r6");
    bpf_tail_call(skb, &few, 1 + port_of(skb) / 200);
    return 0;
}
