// The classic chain, compiled by clang: program N hops to N + 1, and the 34th ends the run.

#include "../tests/bpf/common.h"

// clang-format off
#define EACH(DO) \
    DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15) DO(16) \
    DO(17) DO(18) DO(19) DO(20) DO(21) DO(22) DO(23) DO(24) DO(25) DO(26) DO(27) DO(28) DO(29) DO(30) DO(31) \
    DO(32) DO(33)
// clang-format on

#define DECLARE(n) int program_##n(struct __sk_buff *skb);
#define SLOT(n) (void *)program_##n,
#define DEFINE(n)                            \
    SEC("tc")                                \
    int program_##n(struct __sk_buff *skb) { \
        bpf_tail_call(skb, &jumps, n + 1);   \
        return n;                            \
    }

EACH(DECLARE)
PROGRAM_ARRAY(35) jumps SEC(".maps") = {.values = {EACH(SLOT)}};
EACH(DEFINE)
