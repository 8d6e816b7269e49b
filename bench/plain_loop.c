// Preloaded into `tailcost syscall --format bench`, this takes over the first getpgid(), when the programs
// are attached, runs a plain loop of the real call under them for two seconds, and prints its rate.

#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

pid_t getpgid(pid_t pid) {
    double started = now();
    long calls = 0;

    while (now() - started < 2)
        for (int call = 0; call < 100000; call++, calls++)
            syscall(SYS_getpgid, pid);
    dprintf(STDOUT_FILENO, "plain %f\n", calls / (now() - started));
    _exit(0);
}
