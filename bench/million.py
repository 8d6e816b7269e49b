"""How long a set-up file takes to make a map and put a million entries in it."""

import json
import tempfile
from pathlib import Path

from common import compile_bpf, report, tailcost

ENTRIES = 1_000_000
# `--trace` makes the maps twice: for the unchanged programs, and for their copy.
LOADS = 2


def dump(path: Path) -> None:
    def hex_of(number: int, size: int) -> list[str]:
        return [f"{byte:#04x}" for byte in number.to_bytes(size, "little")]

    path.write_text(json.dumps([{"key": hex_of(key, 4), "value": hex_of(key, 8)} for key in range(ENTRIES)]))


def seconds_per_load(folder: Path, map_name: str, entries: str) -> float:
    (folder / "setup.toml").write_text(f"objects = 'million.o'\n[[entries]]\nmap = '{map_name}'\n{entries}\n")
    return tailcost("profile", "--setup", folder / "setup.toml", "--trace").seconds / LOADS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        compile_bpf("bench/million.c", folder / "million.o")
        dump(folder / "dump.json")
        numbers = f"'1..{ENTRIES}'"
        cases = [(name, name, f"keys = {numbers}\nvalue = 1") for name in ("array", "hash", "lru_hash", "percpu_hash")]
        cases.append(("lpm_trie", "lpm_trie", f"keys = {{ length = 32, addr = {numbers} }}\nvalue = 1"))
        cases.append(("hash, with the reading of a dump", "hash", "from = 'dump.json'"))
        for name, map_name, entries in cases:
            empty = seconds_per_load(folder, map_name, "key = 0\nvalue = 1")
            filling = seconds_per_load(folder, map_name, entries) - empty
            report(f"{name} (made in {empty:.1f} s): filled in", filling, "s", most=2)
