"""`--clock replay` and `tailcost explain`: the self-check, and what an ordinary user gets on Debian's kernels."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from common import TAILCOST, Json, Result, report, run, tailcost

SERIES = ("5.10", "6.1", "6.12", "7.3")
TARGETS = {"direct": 5, "indirect": 10}
SELF_CHECKS = 5
RERUNS = 20
NOBODY = 65534


def waited(result: Json) -> float:
    return float(result["method"]["core"]["waited_seconds"])


def self_check() -> None:
    results = [tailcost("chain", "--clock", "replay", "--kind", "all") for _ in range(SELF_CHECKS)]
    for kind in [figure["params"]["kind"] for figure in results[0].json["measurements"] if figure["metric"] == "per_hop"]:
        for hops in (32, 4):
            in_kernel = median(result.value("test_run_per_hop", kind=kind, hops=hops) for result in results)
            metric = "per_hop" if hops == 32 else "short_chain_hop"
            off = median(r.value(metric, kind=kind) - r.value("test_run_per_hop", kind=kind, hops=hops) for r in results)
            name = f"self-check, {kind}, {hops} hops of {in_kernel:.2f} ns"
            if in_kernel > 0:
                report(name, 100 * off / in_kernel, "%", most=TARGETS.get(kind) if hops == 32 else None)
    for skipped in results[0].json["skipped"]:
        print(f"self-check, {skipped['kind']}: {skipped['reason']}")


class User:
    """An ordinary user, with an empty cache."""

    def __init__(self, home: Path) -> None:
        self.home = home
        shutil.copy(TAILCOST, home / "tailcost")
        os.chown(home, NOBODY, NOBODY)

    def text(self, *arguments: str) -> tuple[str, float]:
        become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        environment = ["env", "-C", str(self.home), "-u", "XDG_CACHE_HOME", f"HOME={self.home}"]
        started = time.monotonic()
        return run([*become, *environment, "./tailcost", *arguments]), time.monotonic() - started

    def json(self, *arguments: str) -> tuple[Any, float]:
        text, seconds = self.text(*arguments, "--json")
        return json.loads(text), seconds


def kernels(*series: str) -> list[str]:
    return [word for one in series for word in ("--kernel", f"debian:{one}")]


def other_kernels(user: User) -> None:
    matrix = ["matrix", "--clock", "replay", *kernels(*SERIES)]
    user.text(*matrix)
    # A guest that had to boot again would be out of time.
    results, seconds = user.json(*matrix, "--timeout", "0.01")
    report("matrix, second run: a kernel, less any wait", (seconds - sum(map(waited, results))) / len(SERIES), "s", most=2)
    for result in results:
        for kind in ("direct", "indirect", "subprog"):
            hop = Result(result, 0).figure("per_hop", kind=kind)
            report(f"{result['label']}, {kind}, {hop['instructions']:.0f} instructions", hop["value"], "ns")
    answer, _ = user.json("bisect", "--clock", "replay", *kernels(*SERIES))
    report("bisect names 6.12", answer["first_changed"] == "debian:6.12", "", least=1)

    for result in user.json("explain", *kernels("6.1", "6.12"))[0]:
        cost = Result(result, 0).value("per_hop")
        clear = [f for f in result["measurements"] if f["metric"] == "saving" and f["params"]["change"] != "all" and f["low"] > 0]
        report(f"explain, {result['label']}: edits with a clear saving", len(clear), "", least=1)
        for saving in clear:
            report(f"  {saving['params']['change']} saves", 100 * saving["value"] / cost, "%")


def plain_explain(user: User) -> None:
    times = []
    for _ in range(3):
        text, seconds = user.text("explain", "-o", "plain.json")
        times.append(seconds - waited(json.loads((user.home / "plain.json").read_text(encoding="utf-8"))[0]))
    report("plain explain: longest time, less any wait", max(times), "s", most=5)
    report("plain explain: lines", len(text.splitlines()), "", most=60)
    report("plain explain: columns", max(map(len, text.splitlines())), "", most=100)


def unchanged_version(user: User) -> None:
    for kind in ("direct", "indirect", "subprog"):
        user.text("explain", "--kind", kind, "--emit", "hop.s")
        results = [Result(*user.json("explain", "--try", "hop.s")) for _ in range(RERUNS)]
        savings = [result.figure("saving") for result in results]
        holding = sum(saving["low"] <= 0 <= saving["high"] for saving in savings)
        report(f"--try, {kind} unchanged: intervals that hold 0", 100 * holding / RERUNS, "%", least=85)


if __name__ == "__main__":
    self_check()
    with tempfile.TemporaryDirectory() as scratch:
        nobody = User(Path(scratch))
        other_kernels(nobody)
        plain_explain(nobody)
        unchanged_version(nobody)
