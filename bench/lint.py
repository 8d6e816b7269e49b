"""How fast and how short `inspect` is. BENCH_OBJECTS names a folder of real objects that load."""

import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from common import TAILCOST, compile_bpf, report, run

RUNS = 5
TWO_SCREENS = 48
REFUSALS = ("incompatible-programs", "refused-site")


def seconds_for(path: Path) -> float:
    started = time.monotonic()
    run([TAILCOST, "inspect", path])
    return time.monotonic() - started


def show(path: Path) -> None:
    description = json.loads(run([TAILCOST, "inspect", path, "--json"]))
    report(f"{path.name}: time", statistics.median(seconds_for(path) for _ in range(RUNS)), "s", most=1)
    lines = len(run([TAILCOST, "inspect", path]).splitlines())
    report(f"{path.name}: output", lines, "lines", most=TWO_SCREENS if "lxc" in path.name else None)
    report(f"{path.name}: unknown forms", sum(site["form"] == "unknown" for site in description["sites"]), "", most=0)
    refusals = sum(finding["code"] in REFUSALS for finding in description["findings"])
    report(f"{path.name}: refusals", refusals, "", most=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        show(compile_bpf("tests/bpf/choices.c", Path(scratch) / "choices.o"))
    if "BENCH_OBJECTS" in os.environ:
        for real in sorted(Path(os.environ["BENCH_OBJECTS"]).iterdir()):
            show(real)
