"""`tailcost profile --by`: shares inside one program beside independent readings, skid, reruns, and the exports.

To hold another chain's helpers against perf's, such as Katran's or Cilium's, name its set-up file in BENCH_SETUP.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

from common import ROOT, TAILCOST, Json, Result, compile_bpf, private_bpffs, report, run, tailcost, under_traffic

WORK = {"light": 1, "middling": 2, "heavy": 4}
HASH, ARRAY = "flows_by_their_address", "settings"
# What follows the last call of the hash map's lookup, and is still part of it, takes this many bytes.
AFTER_CALL = 9
EPILOGUE = 10
RERUNS = 12
TRIES = 40
# perf shows the kernel's function behind a helper.
KERNEL_NAMES = {
    "_lookup_elem": "bpf_map_lookup_elem",
    "_update_elem": "bpf_map_update_elem",
    "_delete_elem": "bpf_map_delete_elem",
    "_event_output": "bpf_perf_event_output",
    "ktime_get_mono_fast_ns": "bpf_ktime_get_ns",
    "bpf_user_rnd_u32": "bpf_get_prandom_u32",
    "bpf_xdp_redirect": "bpf_redirect",
}
FLAME_GRAPH = shutil.which("flamegraph.pl") or "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
PERF_RECORD = ["perf", "record", "-q", "-g", "-e", "cpu-clock", "-F", "4001", "-o"]


def is_quiet(result: Result, signs_of_busy: tuple[str, ...] = ("busy-core", "sampled-busy")) -> bool:
    return not any(warning["code"] in signs_of_busy for warning in result.json["warnings"])


def on_quiet_core(*arguments: str | Path) -> Result:
    """Without `--by`, only the timing must be quiet."""
    for _ in range(TRIES):
        result = tailcost("profile", *arguments)
        if is_quiet(result) or ("--by" not in arguments and is_quiet(result, ("busy-core",))):
            return result
    sys.exit("the core was never quiet")


def parts(result: Result, by: str) -> dict[str, Json]:
    return {part["name"]: part["share"] for part in result.json["breakdown"][by]["parts"]}


def worst(result: Result, by: str, truth: dict[str, float]) -> float:
    return max(abs(float(parts(result, by)[name]["value"]) - share) for name, share in truth.items())


def cycles(folder: Path, entry: str, *flags: str) -> float:
    """What a run of one build takes on a quiet core. That is timed, and owes nothing to samples."""
    built = compile_bpf("tests/bpf/inlined.c", folder / "build.o", *flags)
    return on_quiet_core(built, "--entry", entry).cycles("per_run")


def perf_map_shares(data: Path) -> dict[str, float]:
    """The program `maps` has all of its calls first, and the inlined lookups after the last."""
    stacks = []
    for sample in run(["perf", "script", "-i", data, "-F", "ip,sym"]).split("\n\n"):
        frames = [line.split() for line in sample.strip().splitlines()]
        own = [(depth, int(frame[0], 16), frame[-1]) for depth, frame in enumerate(frames) if frame[-1].startswith("bpf_prog_") and frame[-1].endswith("_maps")]
        stacks += own[:1]
    worker = [(depth, address) for depth, address, name in stacks if not name.endswith("_to_maps")]
    calls = sorted({address for depth, address in worker if depth > 0})
    # The prologue comes before the first lookup, and the epilogue after the last.
    start, middle = calls[0] - (calls[1] - calls[0]) + AFTER_CALL, calls[-1] + AFTER_CALL
    end = max(address for _, address in worker) - EPILOGUE
    counts = {HASH: sum(start < address <= middle for _, address in worker), ARRAY: sum(middle < address <= end for _, address in worker)}
    return {name: 100 * count / len(stacks) for name, count in counts.items()}


def known_shares(folder: Path, pins: Path, inlined: Path) -> Result:
    functions = on_quiet_core(inlined, "--entry", "to_functions", "--by", "function")
    maps = on_quiet_core(inlined, "--entry", "to_maps", "--by", "map")
    # The multiplications take a known ratio of time. A build without them shows what the rest takes.
    whole, rest = (cycles(folder, "to_functions", *flags) for flags in ((), ("-DNO_WORK",)))
    empty = cycles(folder, "nothing")
    by_work = {name: 100 * work / 7 * (whole - rest) / (whole - empty) for name, work in WORK.items()}
    report("functions, test run: worst share against their work", worst(functions, "function", by_work), "points", most=3)
    both, no_hash, no_array = (cycles(folder, "to_maps", *flags) for flags in ((), ("-DHASH=0",), ("-DARRAY=0",)))
    by_time = {HASH: 100 * (both - no_hash) / (both - empty), ARRAY: 100 * (both - no_array) / (both - empty)}
    report("maps, test run: worst share against builds that lack one", worst(maps, "map", by_time), "points", most=3)

    run(["bpftool", "prog", "loadall", inlined, pins, "pinmaps", pins])
    with under_traffic(pins / "to_functions"):
        live = tailcost("profile", "--pinned", pins / "to_functions", "--by", "function")
    report("functions, live: worst share against their work", worst(live, "function", by_work), "points", most=3)
    with under_traffic(pins / "to_maps"), subprocess.Popen([*PERF_RECORD, str(folder / "live.data"), "-a", "sleep", "5"]):
        live = tailcost("profile", "--pinned", pins / "to_maps", "--by", "map", "--frequency", "4999")
    report("maps, live: worst share against perf's", worst(live, "map", perf_map_shares(folder / "live.data")), "points", most=3)
    shutil.rmtree(pins)
    return functions


def helpers_beside_perf(folder: Path) -> None:
    for name in ("root", "balancer"):
        compile_bpf(f"examples/{name}.c", folder / f"{name}.o")
    setup = os.environ.get("BENCH_SETUP") or shutil.copy(ROOT / "examples/balancer.toml", folder)
    scenario = [] if "BENCH_SETUP" in os.environ else ["--scenario", "new flow"]
    ours = parts(tailcost("profile", "--setup", setup, *scenario, "--by", "helper"), "helper")
    data = folder / "helpers.data"
    run([*PERF_RECORD, data, TAILCOST, "profile", "--setup", setup, *scenario, "--by", "helper"], allowed=(0, 3))
    theirs: Counter[str] = Counter()
    for line in run(["perf", "report", "-i", data, "--stdio", "--no-children", "-g", "folded,0,caller,count"]).splitlines():
        if found := re.fullmatch(r"(\d+) .*bpf_prog_[0-9a-f]{16}_(?!tcost)\w*;(?!bpf_prog_[0-9a-f]{16}|\w*_thunk)(\w+).*", line):
            theirs[next((name for word, name in KERNEL_NAMES.items() if word in found[2]), found[2])] += int(found[1])
    dearest = list(ours)[:5]
    print(f"ours: {', '.join(dearest)}\nperf: {', '.join(name for name, _ in theirs.most_common(5))}")
    shared = len(set(dearest) & {name for name, _ in theirs.most_common(len(dearest))})
    report(f"helpers: of our {len(dearest)} dearest, among perf's", shared, "", least=len(dearest))


def reruns(folder: Path) -> None:
    pipeline = compile_bpf("examples/pipeline.c", folder / "pipeline.o")
    results = [tailcost("profile", pipeline) for _ in range(RERUNS)]
    quiet = list(filter(is_quiet, results))
    report("pipeline: runs that found a quiet core", len(quiet), f"of {RERUNS}", least=3)
    shares = [[r.figure("share", program=name) for r in quiet] for name in ("ingress", "ipv4", "udp", "reflect")]
    widest = [max((share["high"] - share["low"]) / 2 for share in of_run) for of_run in zip(*shares)]
    report("pipeline: the widest share's half-width, median", median(widest), "points", most=4)
    holds = [share["low"] <= median(s["value"] for s in of_program) <= share["high"] for of_program in shares for share in of_program]
    report("pipeline: intervals that hold the median of all", 100 * sum(holds) / len(holds), "%", least=80)


def exports(folder: Path, result: Result) -> None:
    saved, folded, pprof = folder / "result.json", folder / "stacks.folded", folder / "stacks.pb.gz"
    saved.write_text(json.dumps(result.json), encoding="utf-8")
    for output in (folded, pprof):
        run([TAILCOST, "export", saved, "-o", output])
    readings = {
        "flamegraph.pl": re.findall(r"<title>heavy \([\d,]+ samples, ([\d.]+)%", run(["perl", FLAME_GRAPH, folded])),
        "pprof": re.findall(r"([\d.]+)% +heavy$", run(["go", "tool", "pprof", "-top", "-symbolize=none", pprof]), re.MULTILINE),
    }
    for reader, [share] in readings.items():
        report(f"{reader}: its share of a function, less ours", worst(result, "function", {"heavy": float(share)}), "points", most=0.01)


def main(folder: Path) -> None:
    pins, inlined = private_bpffs(folder), compile_bpf("tests/bpf/inlined.c", folder / "inlined.o")
    functions = known_shares(folder, pins, inlined)
    run(["umount", pins.parent])
    exports(folder, functions)
    lines = tailcost("profile", inlined, "--entry", "to_division", "--by", "line").json["breakdown"]["line"]["parts"]
    slow, *others = (line["share"]["value"] for line in lines if "asm volatile" in line.get("text", ""))
    report("skid: the lines round a division, of all three", 100 * sum(others) / (slow + sum(others)), "%")
    helpers_beside_perf(folder)
    reruns(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
