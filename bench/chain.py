"""`tailcost chain` beside the usual loop of `bpftool prog run`."""

import tempfile
import time
from pathlib import Path
from statistics import median

from common import TAILCOST, bpftool_run, compile_bpf, percent_off, private_bpffs, report, run, tailcost

ROUNDS = 9


def while_quiet(readings: list[float]) -> float:
    return median(reading for reading in readings if reading <= 1.2 * min(readings))


def main(folder: Path) -> None:
    pins, packet = private_bpffs(folder), folder / "packet"
    packet.write_bytes(bytes(64))
    chain = compile_bpf("bench/chain.c", folder / "chain.o")
    loops, sweeps, direct, default, xdp = [], [], [], [], []
    for round_number in range(ROUNDS):
        place = pins.with_name(str(round_number))
        run(["bpftool", "prog", "loadall", chain, place, "pinmaps", place])
        started = time.monotonic()
        means = [bpftool_run(place / f"program_{33 - hops}", packet, 1_000_000) for hops in range(34)]
        loops.append(time.monotonic() - started)
        sweeps.append(means)
        direct.append(tailcost("chain", "--kind", "direct"))
        default.append(tailcost("chain"))
        xdp.append(tailcost("chain", "--prog-type", "xdp"))
    run(["umount", pins.parent])

    # The loop cannot tell a busy core, which adds a third or more. So readings near its fastest stand for a quiet one.
    loop = min(loops)
    slopes = [(means[32] - means[0]) / 32 for means in sweeps]
    quiet_slope = (while_quiet([means[32] for means in sweeps]) - while_quiet([means[0] for means in sweeps])) / 32
    per_hop = median(result.value("per_hop") for result in direct)
    waits = [result.json["method"]["core"]["waited_seconds"] for result in direct]
    report("bpftool loop, fastest", loop, "s")
    report("bpftool loop: per hop, least", min(slopes), "ns")
    report("bpftool loop: per hop, most", max(slopes), "ns")
    report("direct: per hop", per_hop, "ns")
    report("direct: off the loop's quiet readings", percent_off(per_hop, quiet_slope), "%", most=5)
    unhindered = median(result.seconds - wait for result, wait in zip(direct, waits, strict=True))
    report("direct: time less its wait for quiet, of the loop's", unhindered / loop, "x", most=0.15)
    report("direct: wait", median(waits), "s")
    report("direct: half-width in cycles", median(result.half_width("per_hop") for result in direct), "%", most=1.5)
    report("default: time, of the loop's", median(result.seconds for result in default) / loop, "x", most=1.5)
    widths = (result.half_width("per_hop", kind="indirect") for result in default)
    report("default: half-width of indirect, in cycles", median(widths), "%", most=5)
    quiet = [result.json["method"] for result in default if result.json["environment"]["core_state"] == "quiet"]
    precise = sum(method["stopped"] == "the precision was reached" for method in quiet)
    report("default: quiet runs that reach their precision", 100 * precise / max(len(quiet), 1), "%", least=100)
    run(["time", "-f", "%M", "-o", folder / "memory", TAILCOST])
    report("default: memory", int((folder / "memory").read_text()) / 1024, "MB", most=50)
    report("xdp: time, of the loop's", median(result.seconds for result in xdp) / loop, "x", most=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
