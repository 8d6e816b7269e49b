// Loads each object with plain libbpf, and prints the error's number or 0, and the end of the verifier's
// log. The objects are built in, since a guest's command travels without its files. With an argument, it
// loads those that are only for guests too.

#include <bpf/libbpf.h>
#include <stdio.h>
#include <string.h>

struct built_in {
    const char *start, *end;
    long is_for_guests;
};

// The last is all zeros.
extern const struct built_in objects[];

static const char *last_objection(char *log) {
    const char *last = "";
    for (char *line = strtok(log, "\n"); line; line = strtok(NULL, "\n"))
        if (!strstr(line, "processed "))
            last = line;
    return last;
}

int main(int argc, char **argv) {
    static char log[1 << 20];

    libbpf_set_print(NULL);
    for (const struct built_in *file = objects; file->start; file++) {
        if (file->is_for_guests && argc == 1)
            continue;
        LIBBPF_OPTS(bpf_object_open_opts, options, .kernel_log_buf = log, .kernel_log_size = sizeof(log));
        log[0] = 0;
        struct bpf_object *object = bpf_object__open_mem(file->start, file->end - file->start, &options);
        if (!object)
            return 1;
        int error = bpf_object__load(object);
        printf("loaded\t%d\t%s\n", -error, last_objection(log));
        bpf_object__close(object);
    }
    return 0;
}
