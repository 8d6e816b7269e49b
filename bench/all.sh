#!/usr/bin/env bash
# Shows the speed and accuracy targets: bench/all.sh TAILCOST [SCRIPT...]. Run it as root on an idle machine.
set -euo pipefail

tailcost=$(realpath "$1")
shift
cd "$(dirname "$0")"
(($#)) || set -- chain shares spread real_load gate boot
export PYTHONDONTWRITEBYTECODE=1 PATH=$PATH:/usr/sbin

for script; do
    echo "== $script"
    # In namespaces of its own, nothing that a script pins or attaches outlives it. Only `boot` downloads.
    namespaces=(--mount --net)
    [[ $script != boot ]] || namespaces=(--mount)
    TAILCOST_BENCH_UNSHARED=1 unshare "${namespaces[@]}" python3 "$script.py" "$tailcost"
done
