// One site that a verifier refuses, or that only looks as if it would. -DNAME chooses it.

#include "common.h"

#define HOP(context) bpf_tail_call_static(context, &jumps, 0)
#define FUNCTION static __noinline
#define MAP(kind, key_type, value_type) \
    struct {                            \
        __uint(type, kind);             \
        __uint(max_entries, 2);         \
        __type(key, key_type);          \
        __type(value, value_type);      \
    }

#if defined(PLAIN_ARRAY)
MAP(BPF_MAP_TYPE_ARRAY, __u32, __u32) jumps SEC(".maps");
#elif defined(WIDE_KEY)
MAP(BPF_MAP_TYPE_PROG_ARRAY, __u64, __u32) jumps SEC(".maps");
#elif defined(WIDE_VALUE)
MAP(BPF_MAP_TYPE_PROG_ARRAY, __u32, __u64) jumps SEC(".maps");
#elif defined(NO_SECTION)
MAP(BPF_MAP_TYPE_PROG_ARRAY, __u32, __u32) jumps;
#elif defined(READ_ONLY_ARRAY)
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 2);
    __uint(map_flags, BPF_F_RDONLY_PROG);
    __type(key, __u32);
    __type(value, __u32);
} jumps SEC(".maps");
#else
PROGRAM_ARRAY(2) jumps SEC(".maps");
#endif

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 16);
} events SEC(".maps");

struct locked {
    struct bpf_spin_lock lock;
    __u32 count;
};
MAP(BPF_MAP_TYPE_ARRAY, __u32, struct locked) locks SEC(".maps");

struct timed {
    struct bpf_timer timer;
};
MAP(BPF_MAP_TYPE_ARRAY, __u32, struct timed) timers SEC(".maps");

const volatile int is_enabled = 0;

// Older headers lack the kernel's struct bpf_iter_num, and a loader ignores such a suffix.
struct bpf_iter_num___own {
    __u64 opaque;
};

struct task_struct {
    int pid;
};

extern unsigned LINUX_KERNEL_VERSION __kconfig;
extern void bpf_rcu_read_lock(void) __ksym;
extern void bpf_rcu_read_unlock(void) __ksym;
extern void bpf_preempt_disable(void) __ksym;
extern void bpf_preempt_enable(void) __ksym;
extern void bpf_local_irq_save(unsigned long *) __ksym;
extern void bpf_local_irq_restore(unsigned long *) __ksym;
extern struct task_struct *bpf_task_from_pid(int) __ksym;
extern void bpf_task_release(struct task_struct *) __ksym;
extern int bpf_iter_num_new(struct bpf_iter_num___own *, int, int) __ksym;
extern void bpf_iter_num_destroy(struct bpf_iter_num___own *) __ksym;

FUNCTION int hop(struct __sk_buff *skb) {
    HOP(skb);
    return skb->len;
}

FUNCTION void hop_of_void(struct __sk_buff *skb) {
    HOP(skb);
}

FUNCTION void *hop_of_pointer(struct __sk_buff *skb) {
    HOP(skb);
    return (void *)(long)skb->len;
}

FUNCTION long hop_for_result(struct __sk_buff *skb) {
    return bpf_tail_call(skb, &jumps, 0);
}

FUNCTION int hop_with_record(struct __sk_buff *skb) {
    void *record = bpf_ringbuf_reserve(&events, 4, 0);
    if (record) {
        HOP(skb);
        bpf_ringbuf_discard(record, 0);
    }
    return skb->len;
}

FUNCTION void *reserve(void) {
    return bpf_ringbuf_reserve(&events, 4, 0);
}

FUNCTION int release(struct bpf_sock *socket) {
    return socket ? bpf_sk_release(socket) : 0;
}

static long each_round(__u32 round, struct __sk_buff **skb) {
    HOP(*skb);
    return 0;
}

static long each_round_by_function(__u32 round, struct __sk_buff **skb) {
    return hop(*skb) & 1;
}

static long idle_round(__u32 round, void *unused) {
    return 0;
}

static int on_timer(void *map, __u32 *key, struct timed *value) {
    HOP(value);
    return 0;
}

static __always_inline struct bpf_sock *find_socket(struct __sk_buff *skb) {
    struct bpf_sock_tuple tuple = {};
    if (skb->mark)
        return bpf_sk_lookup_udp(skb, &tuple, sizeof(tuple.ipv4), BPF_F_CURRENT_NETNS, 0);
    return bpf_sk_lookup_tcp(skb, &tuple, sizeof(tuple.ipv4), BPF_F_CURRENT_NETNS, 0);
}

static __always_inline void *first(void *map) {
    __u32 key = 0;
    return bpf_map_lookup_elem(map, &key);
}

#ifdef SLEEPABLE
SEC("uprobe.s")
#else
SEC("tc")
#endif
int front(struct __sk_buff *skb) {
#if defined(NULL_MAP)
    bpf_tail_call(skb, 0, 0);
#elif defined(LOOKED_UP_MAP)
    void *value = first(&locks);
    if (value)
        bpf_tail_call(skb, value, 0);
#elif defined(NULL_MAP_TESTED)
    void *volatile map = skb->mark ? &jumps : 0;
    void *chosen = map;
    if (chosen)
        bpf_tail_call(skb, chosen, 0);
#elif defined(NULL_MAP_ON_ONE_PATH)
    bpf_tail_call(skb, skb->mark ? &jumps : 0, 0);
#elif defined(ONLY_ON_OLD_KERNELS)
    if (LINUX_KERNEL_VERSION < KERNEL_VERSION(5, 0, 0)) {
        volatile char buffer[300] = {};
        bpf_loop(2, each_round, &skb, 0);
        return bpf_tail_call(skb, 0, buffer[0]);
    }
    return hop(skb);
#elif defined(RECORD_FROM_FUNCTION)
    void *record = reserve();
    if (!record)
        return 0;
    HOP(skb);
    bpf_ringbuf_discard(record, 0);
#elif defined(LOCK_UNDER_ONE_FLAG)
    struct locked *locked = first(&locks);
    __u64 flags = (skb->mark & 4) + 8;
    if (!locked)
        return 0;
    asm volatile("" : "+r"(flags));
    if (flags == 12)
        bpf_spin_lock(&locked->lock);
    asm volatile("" : "+r"(flags));
    if (flags & 4)
        bpf_spin_unlock(&locked->lock);
    HOP(skb);
#elif defined(SWITCHED_OFF)
    if (is_enabled)
        return bpf_tail_call(skb, 0, 0);
#elif defined(RESULT_TESTED)
    if (bpf_tail_call(skb, &jumps, 0) < 0)
        return 2;
#elif defined(RESULT_RETURNED)
    return bpf_tail_call(skb, &jumps, 0);
#elif defined(RESULT_OF_FUNCTION)
    return hop_for_result(skb);
#elif defined(IN_FUNCTION)
    return hop(skb);
#elif defined(DEEP)
    volatile char buffer[DEEP] = {};
    return hop(skb) + buffer[0];
#elif defined(VOID_FUNCTION)
    hop_of_void(skb);
#elif defined(POINTER_FUNCTION)
    return hop_of_pointer(skb) == (void *)7;
#elif defined(IN_CALLBACK)
    bpf_loop(2, each_round, &skb, 0);
#elif defined(BELOW_CALLBACK)
    bpf_loop(2, each_round_by_function, &skb, 0);
#elif defined(BESIDE_CALLBACK)
    bpf_loop(2, idle_round, 0, 0);
    HOP(skb);
#elif defined(IN_TIMER)
    struct timed *timed = first(&timers);
    if (timed)
        bpf_timer_set_callback(&timed->timer, on_timer);
#elif defined(RECORD_UNTESTED)
    void *record = bpf_ringbuf_reserve(&events, 4, 0);
    HOP(skb);
    if (record)
        bpf_ringbuf_discard(record, 0);
#elif defined(RECORD_ON_ONE_PATH) || defined(RECORD_SUBMITTED)
    void *record = bpf_ringbuf_reserve(&events, 4, 0);
#ifdef RECORD_ON_ONE_PATH
    if (record && skb->len > 100)
#else
    if (record)
#endif
        bpf_ringbuf_submit(record, 0);
    HOP(skb);
#elif defined(RECORD_IN_CALLER)
    void *record = bpf_ringbuf_reserve(&events, 4, 0);
    if (record) {
        skb->mark = hop(skb);
        bpf_ringbuf_discard(record, 0);
    }
#elif defined(RECORD_IN_FUNCTION)
    return hop_with_record(skb);
#elif defined(DYNPTR_HELD)
    struct bpf_dynptr record;
    bpf_ringbuf_reserve_dynptr(&events, 4, 0, &record);
    HOP(skb);
    bpf_ringbuf_discard_dynptr(&record, 0);
#elif defined(SOCKET_HELD)
    struct bpf_sock *socket = find_socket(skb);
    if (socket) {
        HOP(skb);
        bpf_sk_release(socket);
    }
#elif defined(SOCKET_TESTED_TWICE)
    struct bpf_sock *volatile socket = find_socket(skb);
    if (socket)
        skb->mark = bpf_get_prandom_u32();
    skb->priority = bpf_get_prandom_u32();
    if (socket)
        bpf_sk_release(socket);
    HOP(skb);
#elif defined(SOCKET_RELEASED_BY_FUNCTION)
    skb->mark = release(find_socket(skb));
    HOP(skb);
#elif defined(LOCK_HELD) || defined(LOCK_RELEASED) || defined(LOCK_IN_CALLER)
    struct locked *locked = first(&locks);
    if (!locked)
        return 0;
    bpf_spin_lock(&locked->lock);
#if defined(LOCK_HELD)
    HOP(skb);
#elif defined(LOCK_IN_CALLER)
    locked->count = hop(skb);
#endif
    bpf_spin_unlock(&locked->lock);
    HOP(skb);
#elif defined(RCU_HELD)
    bpf_rcu_read_lock();
    HOP(skb);
    bpf_rcu_read_unlock();
#elif defined(PREEMPTION_OFF)
    bpf_preempt_disable();
    HOP(skb);
    bpf_preempt_enable();
#elif defined(INTERRUPTS_OFF)
    unsigned long flags;
    bpf_local_irq_save(&flags);
    HOP(skb);
    bpf_local_irq_restore(&flags);
#elif defined(TASK_HELD) || defined(TASK_RELEASED)
    struct task_struct *task = bpf_task_from_pid(1);
#ifdef TASK_HELD
    HOP(skb);
#endif
    if (task)
        bpf_task_release(task);
    HOP(skb);
#elif defined(ITERATOR_OPEN)
    struct bpf_iter_num___own numbers;
    bpf_iter_num_new(&numbers, 0, 4);
    HOP(skb);
    bpf_iter_num_destroy(&numbers);
#elif defined(SITES)
#pragma unroll
    for (int nth = 0; nth < SITES; nth++)
        HOP(skb);
#else
    HOP(skb);
#endif
    return 0;
}
