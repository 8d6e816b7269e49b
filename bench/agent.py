"""Tracing chains of known cost under all three drivers, and whether their intervals and verdicts hold."""

import json
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

from common import TAILCOST, Result, compile_bpf, percent_off, report, run, tailcost

COMMAND = ("dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=1000000", "status=none")
RERUNS = 12


def on_command(agent: Path, *flags: str | Path) -> Result:
    return Result(json.loads(run([TAILCOST, "profile", agent, *flags, "--json", "--", *COMMAND], (0, 1, 3))), 0)


def known_costs(agent: Path) -> None:
    for entry in ("empty", "steady", "rare"):
        test_run = tailcost("profile", agent, "--entry", entry)
        figures = {
            "test run": test_run.value("per_run"),
            "syscall": tailcost("syscall", "--object", agent, "--entry", entry).value("per_run"),
            "command": median(on_command(agent, "--entry", entry).value("per_run") for _ in range(5)),
        }
        if entry == "empty":
            for driver, figure in figures.items():
                report(f"{driver}: an empty chain", figure, "ns", most=5)
            continue
        truth = 1200 / test_run.json["method"]["core"]["ghz"]
        for driver, figure in figures.items():
            report(f"{driver}: {entry} work, off 1,200 cycles", percent_off(figure, truth), "%", most=15)


def intervals(name: str, results: list[Result]) -> None:
    quiet = [result for result in results if result.json["environment"]["core_state"] != "busy"]
    report(f"{name}: reruns that end busy", 100 * (1 - len(quiet) / len(results)), "%")
    # A busy spell can outlast them all. They are then alike too.
    figures = [result.figure("per_run") for result in (quiet if len(quiet) > 2 else results)]
    pairs = [(a, b) for a in figures for b in figures if a is not b]
    held = sum(a["low"] <= b["value"] <= a["high"] for a, b in pairs)
    width = median((figure["high"] - figure["low"]) / 2 for figure in figures)
    value = median(figure["value"] for figure in figures)
    report(f"{name}: reruns inside the interval ({value:.0f} ± {width:.0f} ns)", 100 * held / len(pairs), "%", least=80)


def false_alarms(name: str, results: list[Result]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch) / f"{nth}.json" for nth in range(len(results))]
        for file, result in zip(files, results):
            file.write_text(json.dumps(result.json), encoding="utf-8")
        verdicts = [verdict_of("compare", old, new) for old, new in pairwise(files)]
    report(f"{name}: `compare` calls a rerun slower", verdicts.count("slower"), f"of {len(verdicts)}", most=1)


def verdict_of(*arguments: str | Path) -> str:
    return str(json.loads(run([TAILCOST, *arguments, "--json"], (0, 1, 3)))["verdict"])


def intervals_and_verdicts(name: str, example: Path) -> None:
    reruns = {
        "command": [on_command(example) for _ in range(RERUNS)],
        "syscall": [tailcost("syscall", "--object", example, "-d", "2") for _ in range(RERUNS)],
        "test run": [tailcost("profile", example) for _ in range(RERUNS)],
    }
    for driver, results in reruns.items():
        intervals(f"{name}, {driver}", results)
        false_alarms(f"{name}, {driver}", results)
    against_itself = {
        "command": [on_command(example, "--vs", example).json["verdict"] for _ in range(RERUNS)],
        "test run": [verdict_of("profile", example, "--vs", example) for _ in range(RERUNS)],
    }
    for driver, verdicts in against_itself.items():
        report(f"{name}, {driver}: slower than itself", verdicts.count("slower"), f"of {RERUNS}", most=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        known_costs(compile_bpf("bench/agent.c", Path(folder) / "known.o"))
        intervals_and_verdicts("plain", compile_bpf("examples/agent.c", Path(folder) / "plain.o"))
        intervals_and_verdicts("thorough", compile_bpf("examples/agent.c", Path(folder) / "thorough.o", "-DTHOROUGH"))
