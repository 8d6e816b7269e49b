"""`tailcost chain` beside the usual loop of `bpftool prog run`."""

import tempfile
import time
from pathlib import Path
from statistics import median

from common import TAILCOST, Result, bpftool_run, compile_bpf, percent_off, private_bpffs, report, run, tailcost

ROUNDS = 9
SHORT_LOADS = 200


def quiet_hop_by_bpftool(chain: Path, pins: Path, packet: Path) -> float:
    """The median over fresh loads. A busy core slows a run of no hops by a third, so two of those flank each reading."""
    readings = []
    for load in range(SHORT_LOADS):
        place = pins.with_name(f"short{load}")
        run(["bpftool", "prog", "loadall", chain, place, "pinmaps", place])
        readings.append([bpftool_run(place / f"program_{33 - hops}", packet, 100_000) for hops in (0, 32, 0)])
    limit = 1.15 * min(before for before, _, _ in readings)
    return median((long - before) / 32 for before, long, after in readings if max(before, after) <= limit)


def less_wait(results: list[Result]) -> float:
    return float(median(result.seconds - result.json["method"]["core"]["waited_seconds"] for result in results))


def main(folder: Path) -> None:
    pins, packet = private_bpffs(folder), folder / "packet"
    packet.write_bytes(bytes(64))
    chain = compile_bpf("bench/chain.c", folder / "chain.o")
    loops, slopes, direct, default, xdp = [], [], [], [], []
    for round_number in range(ROUNDS):
        place = pins.with_name(str(round_number))
        run(["bpftool", "prog", "loadall", chain, place, "pinmaps", place])
        started = time.monotonic()
        means = [bpftool_run(place / f"program_{33 - hops}", packet, 1_000_000) for hops in range(34)]
        loops.append(time.monotonic() - started)
        slopes.append((means[32] - means[0]) / 32)
        direct.append(tailcost("chain", "--kind", "direct"))
        default.append(tailcost("chain"))
        xdp.append(tailcost("chain", "--prog-type", "xdp"))
    quiet_hop = quiet_hop_by_bpftool(chain, pins, packet)
    run(["umount", pins.parent])

    loop, per_hop = min(loops), median(result.value("per_hop") for result in direct)
    report("bpftool loop, fastest", loop, "s")
    report("bpftool loop: per hop, least", min(slopes), "ns")
    report("bpftool loop: per hop, most", max(slopes), "ns")
    report("direct: per hop", per_hop, "ns")
    report("direct: off bpftool's while quiet", percent_off(per_hop, quiet_hop), "%", most=5)
    report("direct: time less any wait, of the loop's", less_wait(direct) / loop, "x", most=0.15)
    report("direct: time with its wait, of the loop's", median(result.seconds for result in direct) / loop, "x")
    report("direct: half-width in cycles", median(result.half_width("per_hop") for result in direct), "%", most=1.5)
    report("default: time, of the loop's", median(result.seconds for result in default) / loop, "x", most=1.5)
    widths = (result.half_width("per_hop", kind="indirect") for result in default)
    report("default: half-width of indirect, in cycles", median(widths), "%", most=5)
    quiet = [result.json["method"] for result in default if result.json["environment"]["core_state"] == "quiet"]
    precise = sum(method["stopped"] == "the precision was reached" for method in quiet)
    report("default: quiet runs that reach their precision", 100 * precise / max(len(quiet), 1), "%", least=100)
    run(["time", "-f", "%M", "-o", folder / "memory", TAILCOST])
    report("default: memory", int((folder / "memory").read_text()) / 1024, "MB", most=50)
    report("xdp: time less any wait, of the loop's", less_wait(xdp) / loop, "x", most=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
