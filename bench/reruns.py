"""Whether `chain` and `profile` give the same answer twice, and whether their intervals hold when they are run again."""

import tempfile
from pathlib import Path
from statistics import median

from common import Json, Result, compile_bpf, idle_and_beside_a_compile, percent_off, report, tailcost

RERUNS = 100


def report_intervals(name: str, figures: list[Json], least_covered: float, least_near: float | None) -> None:
    centre = median(figure["value"] for figure in figures)
    covered = sum(figure["low"] <= centre <= figure["high"] for figure in figures)
    near = sum(abs(percent_off(figure["value"], centre)) <= 4 for figure in figures)
    half_width = median(50 * (figure["high"] - figure["low"]) / figure["value"] for figure in figures)
    report(f"{name}: median of all", centre, "")
    report(f"{name}: intervals that hold it", 100 * covered / len(figures), "%", least=least_covered)
    report(f"{name}: median half-width", half_width, "%", most=3)
    report(f"{name}: reruns within 4% of it", 100 * near / len(figures), "%", least=least_near)


def is_busy(result: Result) -> bool:
    return bool(result.json["environment"]["core_state"] == "busy")


def trial(name: str, metric: str, *command: str | Path) -> None:
    results = [tailcost(*command) for _ in range(RERUNS)]
    report(f"{name}: reruns that end busy", 100 * sum(map(is_busy, results)) / RERUNS, "%", most=10)
    report(f"{name}: longest wait", max(result.json["method"]["core"]["waited_seconds"] for result in results), "s", most=15)
    report(f"{name}: median time", median(result.seconds for result in results), "s")
    figures = [result.figure(metric) for result in results if not is_busy(result)]
    report_intervals(f"{name}, cycles", [figure["cycles"] for figure in figures], least_covered=85, least_near=95)
    report_intervals(f"{name}, ns", figures, least_covered=80, least_near=None)


if __name__ == "__main__":
    for condition in idle_and_beside_a_compile():
        for its_kind in ("direct", "indirect"):
            trial(f"{its_kind}, {condition}", "per_hop", "chain", "--kind", its_kind)
    with tempfile.TemporaryDirectory() as scratch:
        trial("profile, idle", "per_run", "profile", compile_bpf("examples/pipeline.c", Path(scratch) / "pipeline.o"))
