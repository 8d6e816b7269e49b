// For a guest: attaches extension.o to dispatcher.o, and leaves a child that runs the dispatcher now and
// then. Both objects are built in, since a command travels without its files.

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <unistd.h>

#define BUILT_IN(name)                                                                      \
    __asm__(".section .rodata\n" #name ": .incbin \"" #name ".o\"\n" #name "_end:\n.text"); \
    extern const char name[], name##_end[]

BUILT_IN(dispatcher);
BUILT_IN(extension);

int main(void) {
    struct bpf_object *first = bpf_object__open_mem(dispatcher, dispatcher_end - dispatcher, NULL);
    struct bpf_object *second = bpf_object__open_mem(extension, extension_end - extension, NULL);
    if (!first || !second || bpf_object__load(first))
        errx(1, "cannot load the dispatcher");
    int entry = bpf_program__fd(bpf_object__find_program_by_name(first, "dispatch"));
    struct bpf_program *front = bpf_object__find_program_by_name(second, "front");
    if (bpf_program__set_attach_target(front, entry, "slot0") || bpf_object__load(second) ||
        !bpf_program__attach_freplace(front, 0, NULL))
        errx(1, "cannot attach the extension");
    if (fork())
        return 0;
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    // The guest's end is this child's too.
    for (char packet[64] = {0};; usleep(1000)) {
        LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = packet, .data_size_in = sizeof(packet));
        for (int nth = 0; nth < 100; nth++)
            bpf_prog_test_run_opts(entry, &run);
    }
}
