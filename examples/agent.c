// A small tracing agent. It counts each system call, and reports those that open a file.
// docs/guides/tracing.md times it.
//
//   -DTHOROUGH hash the process's name into each count

#include <asm/unistd.h>
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct event {
    __u64 time;
    __u32 pid;
    char name[16];
};

int count(struct bpf_raw_tracepoint_args *ctx);
int report(struct bpf_raw_tracepoint_args *ctx);

enum { HANDLER_COUNT, HANDLER_REPORT };

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 2);
    __type(key, __u32);
    __array(values, int(struct bpf_raw_tracepoint_args *));
} handlers SEC(".maps") = {.values = {[HANDLER_COUNT] = count, [HANDLER_REPORT] = report}};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1024);
    __type(key, __u32);
    __type(value, __u64);
} calls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 18);
} events SEC(".maps");

// The arguments of sys_enter are the registers, and the number of the call.
SEC("raw_tp/sys_enter")
int on_syscall(struct bpf_raw_tracepoint_args *ctx) {
    bpf_tail_call_static(ctx, &handlers, HANDLER_COUNT);
    return 0;
}

SEC("raw_tp")
int count(struct bpf_raw_tracepoint_args *ctx) {
    __u32 number = ctx->args[1];
    __u64 *total = bpf_map_lookup_elem(&calls, &number);
    if (total)
        *total += 1;
#ifdef THOROUGH
    char name[16] = {};
    bpf_get_current_comm(name, sizeof name);
    for (int at = 0; total && at < sizeof name; at++)
        *total = *total * 31 + name[at];
#endif
    if (number == __NR_openat)
        bpf_tail_call_static(ctx, &handlers, HANDLER_REPORT);
    return 0;
}

SEC("raw_tp")
int report(struct bpf_raw_tracepoint_args *ctx) {
    struct event *event = bpf_ringbuf_reserve(&events, sizeof *event, 0);
    if (!event)
        return 0;
    event->time = bpf_ktime_get_ns();
    event->pid = bpf_get_current_pid_tgid() >> 32;
    bpf_get_current_comm(event->name, sizeof event->name);
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
