"""Tracing chains of known cost under all three drivers, and whether the intervals of `profile -- COMMAND` hold."""

import json
import tempfile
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


def reruns(name: str, results: list[Result]) -> None:
    figures = [result.figure("per_run") for result in results if result.json["environment"]["core_state"] != "busy"]
    report(f"{name}: reruns that end busy", 100 * (1 - len(figures) / len(results)), "%")
    pairs = [(a, b) for a in figures for b in figures if a is not b]
    held = sum(a["low"] <= b["value"] <= a["high"] for a, b in pairs)
    width = median(50 * (figure["high"] - figure["low"]) / figure["value"] for figure in figures)
    report(f"{name}: reruns inside the interval (± {width:.0f}%)", 100 * held / len(pairs), "%", least=80)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        known = compile_bpf("bench/agent.c", Path(scratch) / "known.o")
        example = compile_bpf("examples/agent.c", Path(scratch) / "agent.o", "-DTHOROUGH")
        known_costs(known)
        reruns("command", [on_command(example) for _ in range(RERUNS)])
        reruns("syscall", [tailcost("syscall", "--object", example, "-d", "2") for _ in range(RERUNS)])
        reruns("test run", [tailcost("profile", example) for _ in range(RERUNS)])
        alarms = sum(on_command(example, "--vs", example).json["verdict"] == "slower" for _ in range(RERUNS))
        report(f"command: a build against itself, slower in {RERUNS} runs", alarms, "runs", most=0)
