"""`tailcost profile`: shares of a 1:2:4:8 chain, its headline beside bpftool's, and what `--vs` resolves."""

import tempfile
from pathlib import Path
from statistics import median

from common import Result, bpftool_run, compile_bpf, percent_off, private_bpffs, report, run, tailcost, under_traffic

WORK = {"one": 1, "two": 2, "four": 4, "eight": 8}


def worst_share(result: Result) -> float:
    return max(abs(result.value("share", program=name) - 100 * work / 15) for name, work in WORK.items())


def main(folder: Path) -> None:
    pins, packet = private_bpffs(folder), folder / "packet"
    packet.write_bytes(bytes(64))
    shares = compile_bpf("tests/bpf/shares.c", folder / "shares.o")
    run(["bpftool", "prog", "loadall", shares, pins, "pinmaps", pins])
    pairs = [(tailcost("profile", shares), bpftool_run(pins / "one", packet, 100_000)) for _ in range(3)]
    report("test run: worst share", max(worst_share(result) for result, _ in pairs), "points", most=3)
    report("test run: off bpftool", median(percent_off(r.value("per_run"), mean) for r, mean in pairs), "%", most=5)
    report("test run: time", max(result.seconds for result, _ in pairs), "s", most=5)
    with under_traffic(pins / "one"):
        report("live: worst share", worst_share(tailcost("profile", "--pinned", pins / "one")), "points", most=3)
    run(["umount", pins.parent])

    pipeline = compile_bpf("examples/pipeline.c", folder / "pipeline.o")
    for hop, flag in (("indirect", "-DMERGE_DISPATCH"), ("direct", "-DMERGE_REFLECT")):
        other = compile_bpf("examples/pipeline.c", folder / "other.o", flag)
        difference = tailcost("profile", pipeline, "--vs", other).figure("vs_difference")
        report(f"--vs, {hop} hop removed: {difference['low']:.1f} to {difference['high']:.1f}", difference["value"], "ns")
    alike = [tailcost("profile", pipeline, "--vs", pipeline).figure("vs_difference") for _ in range(10)]
    report("--vs, a build and itself: intervals that hold 0", sum(d["low"] <= 0 <= d["high"] for d in alike), "of 10")
    report("--vs, a build and itself: largest difference", max(abs(d["value"]) for d in alike), "ns")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
