// A chain of two programs. -DENTRY_SECTION and -DLAST_SECTION give their sections, and -DVERDICT what the
// last returns. -DEMPTY leaves the slot empty.
#include "common.h"

#ifndef LAST_SECTION
#define LAST_SECTION ENTRY_SECTION
#endif

SEC(LAST_SECTION) int last(void *ctx) {
    return VERDICT;
}

#ifdef EMPTY
PROGRAM_ARRAY(1) jumps SEC(".maps");
#else
PROGRAM_ARRAY(1) jumps SEC(".maps") = {.values = {last}};
#endif

SEC(ENTRY_SECTION) int entry(void *ctx) {
    bpf_tail_call(ctx, &jumps, 0);
    return 0;
}
