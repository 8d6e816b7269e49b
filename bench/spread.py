"""`tailcost spread` on mixtures of a short and a long path, whose distribution is known.

If the long path costs d more and is taken with chance p, the deviation is d * sqrt(p * (1 - p)).
The 99th percentile of a 98/2 mixture is the long path. Each path is measured alone.
"""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

from common import Result, compile_bpf, percent_off, report, tailcost

ROUNDS = 5


def check(name: str, share: float, alone: Callable[[], tuple[float, float]], mixed: Callable[[], Result]) -> None:
    truths, sd_errors, p99_errors = [], [], []
    for _ in range(ROUNDS):
        (short, long), result = alone(), mixed()
        truths.append((long - short) * math.sqrt(share * (1 - share)))
        sd_errors.append(percent_off(result.value("sd"), truths[-1]))
        p99_errors.append(percent_off(result.value("p99"), long))
    truth = median(truths)
    report(f"{name}: sd off the true {truth:.0f} ns", median(sd_errors), "%", most=10 if truth >= 50 else 20)
    if share < 0.1:
        report(f"{name}: p99 off the truth", median(p99_errors), "%", most=10)


def uninstrumented(result: Result) -> float:
    return result.value("mean") - result.value("instrument_shift")


def built_in(hops: int, share: float) -> None:
    chain = ("--kind", "indirect", "--hops", str(hops))

    def alone() -> tuple[float, float]:
        result = tailcost("chain", *chain, "--max-time", "0.3")
        return result.value("per_run", hops=0), result.value("per_run", hops=hops)

    def typically() -> tuple[float, float]:
        """`chain` gives a path's cost in quiet moments. On a busy machine, most runs take longer."""
        short, long = (tailcost("spread", "--kind", "indirect", "--hops", str(n), "--max-time", "0.3") for n in (0, hops))
        return uninstrumented(short), uninstrumented(long)

    mixture = ("--long-share", str(100 * share), "--max-time", "0.5")
    name = f"built-in, {hops} hops, {share:.0%} long"
    check(name, share, alone, lambda: tailcost("spread", *chain, *mixture))
    if share < 0.1:
        check(f"{name}, by medians", share, typically, lambda: tailcost("spread", *chain, *mixture))


def as_object(folder: Path, multiplications: int, share: float) -> None:
    mixture = compile_bpf("bench/mixture.c", folder / "mixture.o", f"-DMULTIPLICATIONS={multiplications}")

    def spread(per_mille: int) -> Result:
        return tailcost("spread", mixture, "--set", f"long_share={per_mille}", "--max-time", "0.3")

    def alone() -> tuple[float, float]:
        """Repeats would let the CPU overlap one run's products with the next run, which single packets do not."""
        return spread(0).value("mean"), spread(1000).value("mean")

    check(f"object, {multiplications} products, {share:.0%} long", share, alone, lambda: spread(round(1000 * share)))


if __name__ == "__main__":
    for length, chance in ((32, 0.5), (32, 0.02), (3, 0.5)):
        built_in(length, chance)
    with tempfile.TemporaryDirectory() as scratch:
        for length, chance in ((600, 0.5), (600, 0.02), (40, 0.5)):
            as_object(Path(scratch), length, chance)
    default = tailcost("spread")
    report("constant chain: noise floor", default.value("noise_floor"), "ns")
    for kind in ("direct", "indirect"):
        report(f"constant chain: sd of {kind}", default.value("sd", kind=kind), "ns")
    report("constant chain: sd of 4 direct hops", tailcost("spread", "--kind", "direct", "--hops", "4").value("sd"), "ns")
    report("default run", default.seconds, "s", most=3)
