"""`profile` and `spread` on chains with state and rare paths, beside bench/reference.c; and what `--vs` flags there."""

import os
import tempfile
from pathlib import Path
from statistics import median, quantiles

from common import ROOT, Result, compile_bpf, percent_off, report, run, tailcost

# An entry of tests/bpf/state.c, its flags for clang, how the reference runs it, and the runs of a batch there.
CASES = (
    ("limits", "", "repeats", 4096),
    ("limits", "", "fresh", 100),
    ("tracks", "", "fresh", 100),
    ("fills_ring", "", "singles", 100),
    ("marks_context", "", "singles", 100),
    ("marks_rarely", "", "singles", 100),
    ("ages", "", "singles", 100),
    ("tosses", "", "repeats", 1024),
    ("tosses", "-DONE_IN=64 -DCALLS=800", "repeats", 8192),
    ("sweeps", "", "repeats", 1024),
    ("sweeps", "-DPERIOD=65536", "repeats", 65536),
)
# Both sides are of a quiet core, and each waits for one this many times.
ATTEMPTS = 10
FEWEST_QUIET_BATCHES = 30


class Reference:
    def __init__(self, folder: Path) -> None:
        binary = folder / "reference"
        run(["cc", "-O2", ROOT / "bench/reference.c", "-o", binary, "-lbpf", "-lm"])
        self.command: list[str | Path] = ["taskset", "-c", str(max(os.sched_getaffinity(0))), binary]
        self.no_ops: list[float] = []

    def cycles(self, *arguments: str | Path) -> float:
        """The median of the batches whose no-ops were about as quick as any so far."""
        batches: list[tuple[float, ...]] = []
        for _ in range(ATTEMPTS):
            new = [tuple(map(float, line.split())) for line in run([*self.command, *arguments]).splitlines()]
            batches += new
            self.no_ops += [no_ops for _, no_ops in new]
            quiet = [cycles for cycles, no_ops in batches if no_ops < 1.03 * quantiles(self.no_ops, n=50)[0]]
            if len(quiet) >= FEWEST_QUIET_BATCHES:
                break
        return median(quiet)


def on_a_quiet_core(*arguments: str | Path) -> Result:
    for _ in range(ATTEMPTS):
        result = tailcost(*arguments)
        if all(warning["code"] != "busy-core" for warning in result.json.get("warnings", [])):
            break
    return result


def check_times(folder: Path) -> None:
    reference = Reference(folder)
    for entry, defines, method, runs in CASES:
        built = compile_bpf("tests/bpf/state.c", folder / "state.o", *defines.split())
        state = "fresh" if method == "fresh" else "steady"
        truth = reference.cycles(built, entry, method, str(runs))
        for command, metric in (("profile", "per_run"), ("spread", "mean")):
            figure = on_a_quiet_core(command, built, "--entry", entry, "--state", state).cycles(metric)
            name = " ".join(f"{command} {entry} {defines}, {state}".split()).replace(" ,", ",")
            report(f"{name}: off {truth:.0f} cycles", percent_off(figure, truth), "%", most=10)


def check_gate(folder: Path) -> None:
    for entry, calls, flags in (("fills_ring", 100, ""), ("tosses", 800, "--set one_in=64"), ("limits", 100, "--state fresh")):
        old = compile_bpf("tests/bpf/state.c", folder / "old.o", f"-DCALLS={calls}")
        new = compile_bpf("tests/bpf/state.c", folder / "new.o", f"-DCALLS={4 * calls}")
        verdicts = [tailcost("profile", old, "--vs", new, "--entry", entry, *flags.split()).json["verdict"] for _ in range(10)]
        report(f"--vs flags four times the work: {entry} {flags}", verdicts.count("slower"), "of 10", least=10)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check_times(Path(scratch))
        check_gate(Path(scratch))
