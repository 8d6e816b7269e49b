// Times an entry of tests/bpf/state.c with libbpf alone: reference OBJECT ENTRY repeats|singles|fresh RUNS
//
// For two seconds it prints a line for each batch of RUNS: the cycles of a run, and the cycles of a row of
// no-ops just before or after, which are more on a busy core. Unlike `bpftool prog run`, it can give each run
// a fresh packet, an empty ring and fresh maps, and its readings do not move with the core's clock.

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define PROBE_ROUNDS 1000
#define IDLE_RUNS 200
#define PORTS_AT 34

static const __u8 udp_frame[64] = {[12] = 0x08, [14] = 0x45, [17] = 50, [22] = 64, [23] = 17};

static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

// Each addition waits for the last, and takes one cycle.
static double gigahertz(void) {
    double started = now_ns();
    long sum = 0, step = 1;
    for (int round = 0; round < PROBE_ROUNDS; round++) {
#pragma GCC unroll 32
        for (int nth = 0; nth < 32; nth++) {
            asm volatile("" : "+r"(sum), "+r"(step));
            sum += step;
        }
    }
    return 32 * PROBE_ROUNDS / (now_ns() - started);
}

static double no_ops_ns(void) {
    double started = now_ns();
    for (int round = 0; round < PROBE_ROUNDS; round++)
        asm volatile(".rept 120\nnop\n.endr");
    return (now_ns() - started) / PROBE_ROUNDS;
}

static double test_run(int program, int repeat) {
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = udp_frame, .data_size_in = sizeof(udp_frame),
                .repeat = repeat);
    if (bpf_prog_test_run_opts(program, &run))
        err(1, "the test run failed");
    return run.duration;
}

// What a run that is a system call of its own reads beyond a repeat.
static double single_overhead(int idle) {
    double total = 0;
    for (int run = 0; run < IDLE_RUNS; run++)
        total += test_run(idle, 1);
    return total / IDLE_RUNS - test_run(idle, IDLE_RUNS);
}

static int drop_record(void *context, void *data, size_t size) {
    return 0;
}

static double time_singles(struct bpf_object *object, int entry, struct ring_buffer *ring, int runs,
                           bool is_fresh) {
    int globals = bpf_object__find_map_fd_by_name(object, ".bss");
    int flows = bpf_object__find_map_fd_by_name(object, "flows");
    const __u64 zero = 0;
    double total = 0;
    for (int run = 0; run < runs; run++) {
        total += test_run(entry, 1);
        ring_buffer__consume(ring);
        if (is_fresh) {
            bpf_map_update_elem(globals, &zero, &zero, BPF_ANY);
            bpf_map_delete_elem(flows, udp_frame + PORTS_AT);
        }
    }
    return total / runs;
}

int main(int count, char **arguments) {
    if (count != 5)
        errx(2, "usage: reference OBJECT ENTRY repeats|singles|fresh RUNS");
    struct bpf_object *object = bpf_object__open(arguments[1]);
    if (!object || bpf_object__load(object))
        errx(1, "cannot load %s", arguments[1]);
    int entry = bpf_program__fd(bpf_object__find_program_by_name(object, arguments[2]));
    int idle = bpf_program__fd(bpf_object__find_program_by_name(object, "first"));
    struct ring_buffer *ring =
        ring_buffer__new(bpf_object__find_map_fd_by_name(object, "ring"), drop_record, 0, 0);
    const char *method = arguments[3];
    int runs = atoi(arguments[4]);

    for (double started = now_ns(); now_ns() - started < 2e9;) {
        double clock_before = gigahertz(), no_ops_before = no_ops_ns();
        double run_ns = strcmp(method, "repeats") == 0
                            ? test_run(entry, runs)
                            : time_singles(object, entry, ring, runs, strcmp(method, "fresh") == 0) -
                                  single_overhead(idle);
        double clock = gigahertz(), no_ops = fmax(no_ops_before, no_ops_ns());
        if (fabs(clock / clock_before - 1) < 0.02)
            printf("%.1f %.2f\n", run_ns * clock, no_ops * clock);
    }
}
