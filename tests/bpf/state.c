// Chains whose path or cost depends on state, on chance, or on what earlier runs did to their input. Each
// entry leads to `slow`, which makes CALLS helper calls, so `always` shows what its slow path costs.

#include "common.h"

#ifndef CALLS
#define CALLS 100
#endif
#ifndef ONE_IN
#define ONE_IN 2
#endif
#ifndef FLOWS
#define FLOWS 4096
#endif
#ifndef TABLE
#define TABLE (1 << 23)
#endif
#ifndef PERIOD
#define PERIOD 1024
#endif

#define TTL_AT 22
#define TOS_AT 15
#define PORTS_AT 34

enum slot { SLOW, SWEEP, WALK, FIRST, SECOND, EMPTY, SLOTS };

const volatile __u32 one_in = ONE_IN;
const volatile __u32 port = 0;
__u64 runs;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 14);
} ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __type(key, __u32);
    __type(value, __u32);
} events SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, FLOWS);
    __type(key, __u32);
    __type(value, __u32);
} flows SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, TABLE);
    __type(key, __u32);
    __type(value, __u64);
} table SEC(".maps");

int slow(struct __sk_buff *skb);
int sweep(struct __sk_buff *skb);
int walk(struct __sk_buff *skb);
int first(struct __sk_buff *skb);
int second(struct __sk_buff *skb);

PROGRAM_ARRAY(SLOTS)
jumps SEC(".maps") = {.values = {(void *)slow, (void *)sweep, (void *)walk, (void *)first, (void *)second}};

static __always_inline int hop_if(struct __sk_buff *skb, int condition) {
    if (condition)
        bpf_tail_call_static(skb, &jumps, SLOW);
    return 0;
}

static __always_inline __u8 *byte_at(struct __sk_buff *skb, int offset) {
    __u8 *data = (void *)(long)skb->data;
    return data + offset + 1 > (__u8 *)(long)skb->data_end ? 0 : data + offset;
}

SEC("tc") int slow(struct __sk_buff *skb) {
    for (int call = 0; call < CALLS; call++)
        bpf_get_prandom_u32();
    return 0;
}

SEC("tc") int always(struct __sk_buff *skb) {
    return hop_if(skb, 1);
}

SEC("tc") int limits(struct __sk_buff *skb) {
    return hop_if(skb, runs++ < 1000);
}

SEC("tc") int tosses(struct __sk_buff *skb) {
    return hop_if(skb, bpf_get_prandom_u32() % one_in == 0);
}

SEC("tc") int fills_ring(struct __sk_buff *skb) {
    __u64 record[8] = {};
    return hop_if(skb, bpf_ringbuf_output(&ring, record, sizeof(record), BPF_RB_NO_WAKEUP) == 0);
}

SEC("tc") int fills_perf_buffer(struct __sk_buff *skb) {
    __u64 record[8] = {};
    return hop_if(skb, bpf_perf_event_output(skb, &events, BPF_F_CURRENT_CPU, record, sizeof(record)) == 0);
}

SEC("tc") int marks_context(struct __sk_buff *skb) {
    __u32 was_marked = skb->mark;
    skb->mark = 1;
    return hop_if(skb, !was_marked);
}

SEC("tc") int marks_rarely(struct __sk_buff *skb) {
    int marks = bpf_get_prandom_u32() % 4096 == 7;
    __u8 *tos = byte_at(skb, TOS_AT);
    if (!tos || *tos)
        return 0;
    if (marks)
        *tos = 3;
    return hop_if(skb, 1);
}

SEC("tc") int ages(struct __sk_buff *skb) {
    __u8 *ttl = byte_at(skb, TTL_AT);
    if (!ttl || *ttl <= 1)
        return 0;
    --*ttl;
    return hop_if(skb, 1);
}

SEC("tc") int tracks(struct __sk_buff *skb) {
    __u32 ports = 0;
    bpf_skb_load_bytes(skb, PORTS_AT, &ports, sizeof(ports));
    if (bpf_map_lookup_elem(&flows, &ports))
        return 0;
    bpf_map_update_elem(&flows, &ports, &ports, BPF_ANY);
    return hop_if(skb, 1);
}

static long call_helper(__u32 round, void *nothing) {
    bpf_get_prandom_u32();
    return 0;
}

SEC("tc") int sweep(struct __sk_buff *skb) {
    bpf_loop(PERIOD * CALLS / 4, call_helper, 0, 0);
    return 0;
}

SEC("tc") int sweeps(struct __sk_buff *skb) {
    if (++runs % PERIOD == 0)
        bpf_tail_call_static(skb, &jumps, SWEEP);
    return 0;
}

SEC("tc") int walk(struct __sk_buff *skb) {
    if (++skb->cb[0] < 30)
        bpf_tail_call_static(skb, &jumps, WALK);
    skb->cb[0] = 0;
    return 0;
}

SEC("tc") int first(struct __sk_buff *skb) {
    return 1;
}

SEC("tc") int second(struct __sk_buff *skb) {
    return 2;
}

static __noinline int to_first(struct __sk_buff *skb) {
    volatile int missed = 10;
    bpf_tail_call_static(skb, &jumps, FIRST);
    return missed;
}

static __noinline int to_second(struct __sk_buff *skb) {
    volatile int missed = 20;
    bpf_tail_call_static(skb, &jumps, SECOND);
    return missed;
}

SEC("tc") int hops_in_functions(struct __sk_buff *skb) {
    int sum = to_first(skb) + to_second(skb);
    bpf_tail_call_static(skb, &jumps, EMPTY);
    return sum;
}

SEC("tc") int mirrors(struct __sk_buff *skb) {
    return hop_if(skb, bpf_clone_redirect(skb, port, 0) == 0);
}

// It hops if its namespace has the interface `port`.
SEC("tc") int routes(struct __sk_buff *skb) {
    struct bpf_fib_lookup query = {.family = 2, .ifindex = port, .ipv4_dst = __builtin_bswap32(0x0a090002)};
    return hop_if(skb, bpf_fib_lookup(skb, &query, sizeof(query), BPF_FIB_LOOKUP_OUTPUT) >= 0);
}

SEC("tc") int reads_table(struct __sk_buff *skb) {
    __u32 length = skb->len;
    return hop_if(skb, bpf_map_lookup_elem(&table, &length) != 0);
}

// It hops for the first packet of each length.
SEC("tc") int writes_table(struct __sk_buff *skb) {
    __u32 length = skb->len;
    __u64 *count = bpf_map_lookup_elem(&table, &length);
    return hop_if(skb, count && ++*count == 1);
}

// As a NAT does, it takes a port at random. It hops if that is free, which it is in an empty table.
SEC("tc") int picks_port(struct __sk_buff *skb) {
    __u32 picked = bpf_get_prandom_u32() % 1024;
    return hop_if(skb, bpf_map_update_elem(&flows, &picked, &picked, BPF_NOEXIST) == 0);
}

// It hops for the first of three backends.
SEC("tc") int takes_turns(struct __sk_buff *skb) {
    runs = (runs + 1) % 3;
    return hop_if(skb, runs == 1);
}

#ifdef NEEDS_MODULE
int kfunc_of_no_module(void) __ksym;

SEC("tc") int needs_module(struct __sk_buff *skb) {
    return kfunc_of_no_module();
}
#endif

// It lets a packet through every 45 µs, which is one in five of 100,000 a second.
SEC("tc") int polices(struct __sk_buff *skb) {
    __u64 now = bpf_ktime_get_ns();
    if (now - runs < 45000)
        return 0;
    runs = now;
    return hop_if(skb, 1);
}

SEC("tc") int bursts(struct __sk_buff *skb) {
    return hop_if(skb, runs++ % 10000 < 2500);
}

SEC("tc") int marks_later(struct __sk_buff *skb) {
    if (skb->mark)
        return 0;
    skb->mark = ++runs > 300000;
    return hop_if(skb, 1);
}

struct with_timer {
    struct bpf_timer timer;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct with_timer);
} timers SEC(".maps");

SEC("tc") int makes_timer(struct __sk_buff *skb) {
    __u32 key = 0;
    struct with_timer *value = bpf_map_lookup_elem(&timers, &key);
    return hop_if(skb, value && bpf_timer_init(&value->timer, &timers, 1) == 0);
}
