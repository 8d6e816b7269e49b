"""What the benchmark scripts share. Each takes the path of a release build as its first argument."""

import json
import os
import platform
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TAILCOST = str(Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "target/release/tailcost").resolve())

Json = dict[str, Any]
Command = Sequence[str | Path]


def run(command: Command, allowed: Sequence[int] = (0,)) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in allowed:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


@dataclass
class Result:
    json: Json
    seconds: float

    def figure(self, metric: str, **params: object) -> Json:
        figures: list[Json] = self.json["measurements"]
        return next(f for f in figures if f["metric"] == metric and params.items() <= f["params"].items())

    def value(self, metric: str, **params: object) -> float:
        return float(self.figure(metric, **params)["value"])

    def cycles(self, metric: str, **params: object) -> float:
        return float(self.figure(metric, **params)["cycles"]["value"])

    def half_width(self, metric: str, **params: object) -> float:
        """Of the figure in cycles, in percent of its value."""
        figure = self.figure(metric, **params)["cycles"]
        return float(50 * (figure["high"] - figure["low"]) / figure["value"])


def tailcost(*arguments: str | Path) -> Result:
    started = time.monotonic()
    output = run([TAILCOST, *arguments, "--json"], allowed=(0, 1, 3))
    return Result(json.loads(output), time.monotonic() - started)


def compile_bpf(source: str, output: Path, *flags: str) -> Path:
    include = f"-I/usr/include/{platform.machine()}-linux-gnu"
    run(["clang", "-O2", "-g", "-target", "bpf", include, *flags, "-c", ROOT / source, "-o", output])
    return output


def private_bpffs(folder: Path) -> Path:
    """Mounts a bpffs. all.sh runs each script in namespaces of its own, so what is pinned ends with it."""
    if "TAILCOST_BENCH_UNSHARED" not in os.environ:
        sys.exit("run this through bench/all.sh, which gives it its own namespaces")
    pins = folder / "pins"
    pins.mkdir()
    run(["mount", "-t", "bpf", "bpf", pins])
    # bpftool mounts another bpffs over the parent of where it pins, unless that is one already.
    return pins / "objects"


def bpftool_run(program: Path, packet: Path, repeat: int) -> float:
    """The mean that `bpftool prog run` reports, on the CPU that tailcost chooses."""
    cpu = run(["nproc"]).strip()
    command = ["taskset", "-c", str(int(cpu) - 1), "bpftool", "-j", "prog", "run", "pinned", str(program)]
    return float(json.loads(run([*command, "data_in", packet, "repeat", str(repeat)]))["duration"])


@contextmanager
def under_traffic(entry: Path) -> Iterator[None]:
    """Attaches a pinned chain to this namespace's loopback interface, and runs iperf3 over that for 7 s."""
    run(["ip", "link", "set", "lo", "up"])
    run(["bpftool", "net", "attach", "xdpgeneric", "pinned", entry, "dev", "lo", "overwrite"])
    with subprocess.Popen(["timeout", "20", "iperf3", "-s", "-1", "-B", "127.0.0.1"], stdout=subprocess.DEVNULL):
        time.sleep(0.5)
        with subprocess.Popen(["iperf3", "-c", "127.0.0.1", "-u", "-b0", "-l64", "-t7"], stdout=subprocess.DEVNULL):
            yield
    run(["bpftool", "net", "detach", "xdpgeneric", "dev", "lo"])


def idle_and_beside_a_compile() -> Iterator[str]:
    """Names each condition while it holds. The compiler keeps off the CPU that tailcost chooses, which is the last."""
    yield "idle"
    source = '#include <regex>\nbool matches(const char *text) { return std::regex_match(text, std::regex("a+")); }'
    loop = 'while printf "%s" "$0" | g++ -O2 -x c++ -S -o /dev/null -; do :; done'
    cpu = str(min(os.sched_getaffinity(0)))
    command = ["setpriv", "--pdeathsig", "KILL", "taskset", "-c", cpu, "sh", "-c", loop, source]
    with subprocess.Popen(command, start_new_session=True) as compiler:
        try:
            yield "compiling"
            if compiler.poll() is not None:
                sys.exit("the compile that was to run beside the benchmark failed")
        finally:
            if compiler.poll() is None:
                os.killpg(compiler.pid, signal.SIGKILL)


def report(name: str, value: float, unit: str, most: float | None = None, least: float | None = None) -> None:
    """Prints a figure. If it misses its target, the line also goes to the file of misses that all.sh names."""
    met = True
    target = ""
    if most is not None:
        met = abs(value) <= most
        target = f"at most {most:g}: {'met' if met else 'MISSED'}"
    elif least is not None:
        met = value >= least
        target = f"at least {least:g}: {'met' if met else 'MISSED'}"
    line = f"{name:<58}{value:9.2f} {unit:<7}{target}".rstrip()
    print(line, flush=True)
    if not met and "TAILCOST_BENCH_MISSES" in os.environ:
        with open(os.environ["TAILCOST_BENCH_MISSES"], "a", encoding="utf-8") as misses:
            print(f"{Path(sys.argv[0]).stem}: {line}", file=misses)


def percent_off(value: float, truth: float) -> float:
    return 100 * (value / truth - 1)
