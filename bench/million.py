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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        compile_bpf("bench/million.c", folder / "million.o")
        dump(folder / "dump.json")
        cases = {name: f"map = '{name}'\nkeys = '1..{ENTRIES}'\nvalue = 1" for name in ("array", "hash", "lru_hash", "percpu_hash")}
        cases["lpm_trie"] = f"map = 'lpm_trie'\nkeys = {{ length = 32, addr = '1..{ENTRIES}' }}\nvalue = 1"
        cases["hash, from a dump"] = "map = 'hash'\nfrom = 'dump.json'"
        for name, entries in cases.items():
            (folder / "setup.toml").write_text(f"objects = 'million.o'\n[[entries]]\n{entries}\n")
            seconds = tailcost("profile", "--setup", folder / "setup.toml", "--trace").seconds
            report(f"a million entries: {name}", seconds / LOADS, "s/load", most=2)
