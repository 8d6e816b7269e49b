"""`tailcost syscall` and `tailcost net` beside a plain loop, one another, and `tailcost chain`."""

import tempfile
from pathlib import Path
from statistics import median

from common import ROOT, TAILCOST, percent_off, report, run, tailcost

BENCH = ("syscall", "--format", "bench", "--isolate", "-w", "0")


def system_calls(folder: Path) -> None:
    run(["cc", "-O2", "-shared", "-fPIC", ROOT / "bench/plain_loop.c", "-o", folder / "loop.so"])

    def off_the_loop() -> float:
        plain = float(run(["env", f"LD_PRELOAD={folder / 'loop.so'}", TAILCOST, *BENCH]).split()[-1])
        return percent_off(tailcost(*BENCH, "-d", "1").value("throughput"), plain)

    report("syscall: throughput off a plain loop's", median(off_the_loop() for _ in range(3)), "%", most=15)
    calls, test_run = tailcost("syscall"), tailcost("chain", "--kind", "direct,subprog,mixed,indirect", "--hops", "32")
    for kind in ("direct", "subprog", "mixed", "indirect"):
        name = f"syscall: {kind} per hop (± {calls.half_width('per_hop', kind=kind):.0f}%); chain has"
        report(f"{name} {test_run.value('per_hop', kind=kind):.2f}", calls.value("per_hop", kind=kind), "ns")


def traffic() -> None:
    clock, stats, xdp = tailcost("net"), tailcost("net", "--timer", "stats"), tailcost("net", "--prog-type", "xdp")
    report("net: default run", clock.seconds, "s", most=20)
    for kind in ("direct", "indirect"):
        for name, result in (("tc, clock", clock), ("tc, stats", stats), ("xdp, clock", xdp)):
            name = f"net: {kind} per hop, {name} (± {result.half_width('per_hop', kind=kind):.0f}%); test run"
            report(f"{name} {result.value('test_run_per_hop', kind=kind):.2f}", result.value("per_hop", kind=kind), "ns")
        off = percent_off(stats.value("per_hop", kind=kind), clock.value("per_hop", kind=kind))
        report(f"net: {kind}, stats off clock", off, "%", most=20)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        system_calls(Path(scratch))
    traffic()
