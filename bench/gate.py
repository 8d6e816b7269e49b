"""How often `tailcost compare` cries wolf, and how often it catches a planted slow-down, on real runs."""

import json
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from common import TAILCOST, Result, idle_and_beside_a_compile, report, run, tailcost

PAIRS = 100


def measure(kind: str, work: int, *more: str | Path) -> Result:
    return tailcost("chain", "--kind", kind, "--hops", "32", "--work", str(work), *more)


def quiet_cycles(kind: str, work: int) -> float:
    return median(measure(kind, work, "--max-time", "120").cycles("per_hop") for _ in range(3))


def calibrate(kind: str, percent: float) -> int:
    """The work that comes nearest to slowing a hop by that much. A CPU hides the first few instructions."""
    wanted = quiet_cycles(kind, 0) * (1 + percent / 100)
    low, high = 0, 256
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if quiet_cycles(kind, middle) < wanted else (low, middle)
    # Work also moves the code, so one more instruction can cost a tenth more, or less.
    return min(range(max(high - 6, 1), high + 3), key=lambda work: abs(quiet_cycles(kind, work) - wanted))


def judge(old: Path, new: Path) -> tuple[str, float]:
    gate = json.loads(run([TAILCOST, "compare", old, new, "--ignore", "work", "--json"], allowed=(0, 1, 3)))
    return gate["verdict"], gate["comparisons"][0]["measurements"][0]["change_percent"]["value"]


def trial(folder: Path, name: str, kind: str, work: int) -> None:
    old, same, slow = (folder / f"{side}.json" for side in ("old", "same", "slow"))
    unchanged, planted = [], []
    for _ in range(PAIRS):
        for path, its_work in ((same, 0), (old, 0), (slow, work)):
            measure(kind, its_work, "-o", path)
        unchanged.append(judge(old, same))
        planted.append(judge(old, slow))
    quiet, loud = (Counter(verdict for verdict, _ in pairs) for pairs in (unchanged, planted))
    report(f"{name}: slow-down planted by --work {work}", median(change for _, change in planted), "%")
    report(f"{name}: false alarms in {PAIRS} pairs", 100 * quiet["slower"] / PAIRS, "%", most=2)
    report(f"{name}: false improvements", 100 * quiet["faster"] / PAIRS, "%")
    report(f"{name}: conclusive pairs that flag it", 100 * loud["slower"] / (PAIRS - loud["inconclusive"]), "%", least=95)
    inconclusive = quiet["inconclusive"] + loud["inconclusive"]
    report(f"{name}: conclusive pairs", 100 - 100 * inconclusive / (2 * PAIRS), "%", least=85)


def many_files(folder: Path) -> None:
    tailcost("chain", "-o", folder / "one.json")
    for side in ("before", "after"):
        (folder / side).mkdir()
        for host in range(500):
            shutil.copy(folder / "one.json", folder / side / f"host{host}.json")
    for command in ("compare", "export"):
        started = time.monotonic()
        run([TAILCOST, command, folder / "before", folder / "after"], allowed=(0, 3))
        report(f"{command} of 1,000 default results", time.monotonic() - started, "s", most=5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        many_files(Path(scratch))
        plants = {"direct": calibrate("direct", 12), "indirect": calibrate("indirect", 25)}
        for condition in idle_and_beside_a_compile():
            for its_kind, planted_work in plants.items():
                trial(Path(scratch), f"{its_kind}, {condition}", its_kind, planted_work)
