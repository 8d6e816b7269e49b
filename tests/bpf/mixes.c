// Programs that share an array. -DCALLER=, -DOTHER= and -DENTRY= each add a program of that section: two that
// call through the array, and one that is in it. -DCALLER_STORAGE= and -DENTRY_STORAGE= give
// them a cgroup storage map.

#include "common.h"

#define STORAGE                                    \
    struct {                                       \
        __uint(type, BPF_MAP_TYPE_CGROUP_STORAGE); \
        __type(key, __u64);                        \
        __type(value, __u64);                      \
    }

#if defined(CALLER_STORAGE) || defined(ENTRY_STORAGE)
STORAGE ours SEC(".maps");
STORAGE theirs SEC(".maps");
#endif

#define USE(storage) (*(__u64 *)bpf_get_local_storage(&storage, 0))++

int entry(void *context);

#ifdef ENTRY
PROGRAM_ARRAY(2) jumps SEC(".maps") = {.values = {(void *)entry}};

SEC(ENTRY)
int entry(void *context) {
#ifdef ENTRY_STORAGE
    USE(ENTRY_STORAGE);
#endif
#ifdef ENTRY_OVERRIDES
    bpf_override_return(context, 0);
#endif
    return 0;
}
#else
PROGRAM_ARRAY(2) jumps SEC(".maps");
#endif

SEC(CALLER)
int caller(void *context) {
#ifdef CALLER_STORAGE
    USE(CALLER_STORAGE);
#endif
    bpf_tail_call_static(context, &jumps, 0);
    return 0;
}

#ifdef OTHER
SEC(OTHER)
int other(void *context) {
    bpf_tail_call_static(context, &jumps, 1);
    return 0;
}
#endif
