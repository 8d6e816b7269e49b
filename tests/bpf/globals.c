// A program that returns the sum of globals in every kind of section. libbpf names the sections' maps in
// several ways.
#include "common.h"

const volatile int read_only;
int data = 1;
int zeroed;
const volatile int named_read_only SEC(".rodata.a_long_section_name") = 1;
int named_data SEC(".data.a_long_section_name") = 1;
int named_zeroed SEC(".bss.a_long_section_name");
int oddly_named SEC(".bss.a-b");

SEC("socket") int sum(void *ctx) {
    return read_only + data + zeroed + named_read_only + named_data + named_zeroed + oddly_named;
}
