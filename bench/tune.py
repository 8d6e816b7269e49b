"""Holds what `tune` predicts against what `profile --vs` measures once the C is written.

To time it on other chains too, such as Cilium's, name their set-up files in BENCH_SETUPS, with colons between them.
"""

import os
import random
import statistics
import struct
import sys
import tempfile
from pathlib import Path

from common import Json, Result, compile_bpf, percent_off, report, tailcost

PAIRS = 5
RUNS = 20


def write_capture(path: Path, ports: list[int]) -> Path:
    """A UDP packet from each source port."""
    records = []
    for port in ports:
        ip = struct.pack("!BBHHHBBH4s4s", 0x45, 0, 50, 0, 0, 64, 17, 0, bytes([10, 0, 0, 1]), bytes([10, 0, 0, 2]))
        frame = bytes.fromhex("0200000000020200000000010800") + ip + struct.pack("!HHHH22x", port, 9, 30, 0)
        records.append(struct.pack("<IIII", 0, 0, len(frame), len(frame)) + frame)
    path.write_bytes(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1) + b"".join(records))
    return path


def recommended(result: Result) -> Json | None:
    return next((rewrite for rewrite in result.json["tuning"]["rewrites"] if rewrite["recommended"]), None)


def is_quiet(result: Result) -> bool:
    """A stall takes twice as long on a busy core, and tailcost marks such a result."""
    return not any(warning["code"] == "busy-core" for warning in result.json["warnings"])


def on_quiet_core(*arguments: str | Path) -> Result:
    for _ in range(RUNS):
        result = tailcost(*arguments)
        if is_quiet(result):
            return result
    sys.exit("the core was never quiet")


def reruns(name: str, results: list[Result], change: str) -> None:
    quiet = [result for result in results if is_quiet(result)]
    savings = [result.figure("saving", change=change)["cycles"] for result in quiet]
    middle = statistics.median(saving["value"] for saving in savings)
    report(f"{name}: the {change} saves, on a quiet core", middle, "cycles")
    holding = sum(saving["low"] <= middle <= saving["high"] for saving in savings)
    report(f"{name}: intervals that hold that", holding, f"of {len(quiet)}")


def prediction(folder: Path) -> None:
    plain = compile_bpf("examples/pipeline.c", folder / "pipeline.o")
    guarded = compile_bpf("examples/pipeline.c", folder / "guard.o", "-DGUARD")
    tuned, measured = [], []
    for _ in range(PAIRS):
        tuned.append(on_quiet_core("tune", plain))
        measured.append(-on_quiet_core("profile", plain, "--vs", guarded).cycles("vs_difference"))
    predicted = [result.cycles("saving", change="guard") for result in tuned]
    report("pipeline: the guard's predicted gain", statistics.median(predicted), "cycles")
    report("pipeline: the same, of a run", statistics.median(result.value("saving_share") for result in tuned), "%")
    report("pipeline: the gain that --vs measures", statistics.median(measured), "cycles")
    worst = max((percent_off(*pair) for pair in zip(predicted, measured)), key=abs)
    report(f"pipeline: the worst of {PAIRS} predictions is off by", worst, "%", most=20)
    report("pipeline: the time of the run that waited least", min(r.seconds for r in tuned), "s")


def false_advice(name: str, folder: Path, entry: str, simplest: str, capture: Path) -> None:
    """Only `even` can be built with a guard, so any advice for another entry counts as false."""
    plain = compile_bpf("tests/bpf/tuning.c", folder / "tuning.o")
    setup: list[str | Path] = ["--entry", entry, "--packet", capture]
    results = [tailcost("tune", plain, *setup) for _ in range(RUNS)]
    advice = [rewrite for rewrite in map(recommended, results) if rewrite]
    confirmed = 0
    for rewrite in advice if entry == "even" else []:
        hot = "-DHOT=" + ",".join(map(str, rewrite["indexes"]))
        written = compile_bpf("tests/bpf/tuning.c", folder / "written.o", hot)
        confirmed += tailcost("profile", plain, "--vs", written, *setup).json["verdict"] == "faster"
    report(f"{name}: runs that recommend something", len(advice), f"of {RUNS}")
    report(f"{name}: runs with no false advice", RUNS - len(advice) + confirmed, f"of {RUNS}", least=RUNS - 1)
    reruns(name, results, simplest)


def other_chain(setup: Path) -> None:
    result = tailcost("tune", "--setup", setup)
    waited = result.json["method"].get("core", {}).get("waited_seconds", 0)
    report(f"{setup.stem}: time, of which {waited:.1f} s of waiting in the final", result.seconds, "s", most=30)
    shares = [figure for figure in result.json["measurements"] if figure["metric"] == "saving_share"]
    report(f"{setup.stem}: rewrites timed", len(shares), "", least=1)
    report(f"{setup.stem}: a run", result.value("per_run"), "ns")
    for share in shares:
        params = share["params"]
        name = f"{setup.stem}: {params['change']} {params['site'][:24]}"
        report(name, result.value("saving", **params), "ns")
        report(f"{name}, ± {(share['high'] - share['low']) / 2:.1f}", share["value"], "%")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prediction(folder)
        ports = list(range(1024, 1040)) * 64
        random.Random(1).shuffle(ports)
        capture = write_capture(folder / "even.pcap", ports)
        on_capture = [tailcost("tune", folder / "pipeline.o", "--packet", capture) for _ in range(RUNS)]
        reruns("pipeline, on a capture", on_capture, "guard")
        false_advice("16 even targets", folder, "even", "guard", capture)
        false_advice("nothing to gain", folder, "laborious", "split", capture)
    for setup in filter(None, os.environ.get("BENCH_SETUPS", "").split(":")):
        other_chain(Path(setup))


if __name__ == "__main__":
    main()
