// Compiled twice and linked, with -DSECOND once. The linker leaves the losing copy of `shared` in .text, with
// no symbol.
#include "common.h"

__weak __noinline int shared(int length) {
    return length * 3 + 1;
}

#ifndef SECOND
SEC("tc") int entry(struct __sk_buff *ctx) {
    return shared(ctx->len);
}
#endif
