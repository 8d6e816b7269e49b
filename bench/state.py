"""`profile` and `spread` on chains with state and rare paths, beside `bpftool prog run`; and what `--vs` flags there."""

import tempfile
from pathlib import Path

from common import bpftool_run, compile_bpf, percent_off, private_bpffs, report, run, tailcost

# An entry of tests/bpf/state.c, its flags for clang and for tailcost, and the entry that bpftool times. bpftool repeats
# one packet and reads no buffer, so where that would leave the slow path, it times `always`, which cannot.
CASES = (
    ("limits", "", "--state fresh", "always"),
    ("tracks", "", "--state fresh", "always"),
    ("fills_ring", "", "", "always"),
    ("marks_context", "", "", "always"),
    ("marks_rarely", "", "", "always"),
    ("ages", "", "", "always"),
    ("tosses", "", "", "tosses"),
    ("tosses", "-DONE_IN=64 -DCALLS=800", "", "tosses"),
    ("sweeps", "", "", "sweeps"),
    ("sweeps", "-DPERIOD=65536", "", "sweeps"),
)
# A whole number of every period above.
REPEAT = 1 << 17
READINGS = 15


def check_times(folder: Path) -> None:
    packet = folder / "packet"
    packet.write_bytes(bytes(64))
    bpffs = private_bpffs(folder).parent
    for number, (entry, defines, flags, control) in enumerate(CASES):
        built = compile_bpf("tests/bpf/state.c", folder / "state.o", *defines.split())
        pins = bpffs / str(number)
        run(["bpftool", "prog", "loadall", built, pins, "pinmaps", pins / "maps"])
        for command, metric in (("profile", "per_run"), ("spread", "mean")):
            figure = tailcost(command, built, "--entry", entry, *flags.split()).value(metric)
            # bpftool cannot wait for a quiet core, so its fastest reading stands for one.
            truth = min(bpftool_run(pins / control, packet, REPEAT) for _ in range(READINGS))
            name = " ".join(f"{command} {entry} {defines} {flags}".split())
            report(f"{name}: off {truth:.0f} ns", percent_off(figure, truth), "%", most=10)
    run(["umount", bpffs])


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
