"""`tailcost top` beside 2,000 programs: how soon it starts, how much it slows a busy chain, and its CPU time."""

import ctypes
import fcntl
import json
import os
import pty
import struct
import subprocess
import tempfile
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import mean, median

from common import TAILCOST, compile_bpf, percent_off, private_bpffs, report, run, tailcost

# The pipeline has five programs.
COPIES = 400
PAIRS = 15
# A batch takes some 100 us, so most have no interrupt. Each window's median batch is therefore what the chain costs
# undisturbed, whatever state the core is in.
REPEATS, WINDOW = 12, 100


class Chain:
    """Runs a pinned program through libbpf."""

    def __init__(self, pin: Path) -> None:
        self.libbpf = ctypes.CDLL("libbpf.so.1")
        self.fd = self.libbpf.bpf_obj_get(bytes(pin))
        self.packet = ctypes.create_string_buffer(64)

    def batch(self) -> int:
        # These are the fields of `struct bpf_test_run_opts`, up to `repeat` and `duration`.
        fields = struct.pack("NPPIIPPIIIiI4x", 72, ctypes.addressof(self.packet), 0, 64, 0, 0, 0, 0, 0, 0, REPEATS, 0)
        options = ctypes.create_string_buffer(fields, len(fields))
        if self.libbpf.bpf_prog_test_run_opts(self.fd, options):
            raise OSError("the test run failed")
        return int(struct.unpack_from("I", options, 64)[0]) * REPEATS

    def lost(self, seconds: float) -> float:
        """The percentage of its time that went to interruptions."""
        windows, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            batches = [self.batch() for _ in range(WINDOW)]
            windows.append(percent_off(mean(batches), median(batches)))
        return mean(sorted(windows)[: -len(windows) // 10])


@contextmanager
def in_terminal(*flags: str) -> Iterator[float]:
    """Runs `top` at 80 columns, and gives the seconds until it showed its first figures."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
    started, shown = time.monotonic(), b""
    command = ["taskset", "-c", "0", TAILCOST, "top", *flags]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, start_new_session=True):
        os.close(theirs)
        while b"Overhead" not in shown:
            shown += os.read(ours, 65536)

        def read_on() -> None:
            with suppress(OSError):
                while os.read(ours, 65536):
                    pass

        threading.Thread(target=read_on).start()
        try:
            yield time.monotonic() - started
        finally:
            os.write(ours, b"q")


def main(folder: Path) -> None:
    pins = private_bpffs(folder)
    pipeline = compile_bpf("examples/pipeline.c", folder / "pipeline.o")
    for place, built in enumerate([compile_bpf("tests/bpf/shares.c", folder / "shares.o")] + [pipeline] * COPIES):
        run(["bpftool", "prog", "loadall", built, f"{pins}{place}", "pinmaps", f"{pins}{place}"])
    entry = Path(f"{pins}0/one")
    # A program that is attached is in the XDP dispatcher already, so its test runs do not wait for that.
    run(["bpftool", "net", "attach", "xdpgeneric", "pinned", entry, "dev", "lo"])
    once = tailcost("top")
    report(f"--json, {once.json['loaded_programs']} programs in {len(once.json['chains'])} chains", once.seconds, "s", most=2)

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    chain, starts, slowdowns = Chain(entry), [], []
    for _ in range(PAIRS):
        without = chain.lost(2)
        with in_terminal() as start:
            starts.append(start)
            slowdowns.append(chain.lost(2) - without)
    report("terminal: until its first figures, worst", max(starts), "s", most=2)
    report("slowdown of a busy chain, median", median(slowdowns), "%", most=1)
    report("the slowdown that it states", once.json["overhead"]["sampling"], "%")

    # On a CPU that is mostly idle, the kernel's own durations say what the chain took.
    with subprocess.Popen(["taskset", "-c", "0", TAILCOST, "top", "--json", "-d", "20"], stdout=subprocess.PIPE) as top:
        time.sleep(2)
        busy_ns, end = 0, time.monotonic() + 16
        while time.monotonic() < end:
            busy_ns += sum(chain.batch() for _ in range(5))
            time.sleep(0.01)
        seen = json.loads(top.communicate()[0])
    truth = busy_ns / 1e7 / seen["seconds"]
    report(f"CPU time of a chain that takes {truth:.1f}% of one: off by", percent_off(seen["chains"][0]["cpu"]["value"], truth), "%", most=15)
    run(["umount", "--lazy", pins.parent])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
